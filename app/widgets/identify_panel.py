"""The five likeliest names of a shape."""

from __future__ import annotations

from PyQt6.QtWidgets import QGridLayout, QProgressBar, QWidget

from ...core.data.cloud import Cloud
from ...core.data.results import Ranking
from ..document.structures import structures_in
from ..workers.worker import Job
from .context import Context
from .parts import RIGHT, column, label

TOP = 5


class IdentifyPanel(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._subject: Cloud | None = None
        self.heading, self.note = label(kind="heading"), label(kind="hint")
        self.rows = [(label(wrap=False), QProgressBar(), label(wrap=False)) for _ in range(TOP)]
        grid = QGridLayout()
        for place, (name, bar, share) in enumerate(self.rows):
            name.setMaximumWidth(170)
            bar.setTextVisible(False)
            bar.setFixedHeight(10)
            share.setAlignment(RIGHT)
            for across, widget in enumerate((name, bar, share)):
                grid.addWidget(widget, place, across)
        column(self, self.heading, grid, self.note)
        self.hide()
        context.changed.connect(self._follow_document)

    def identify(self) -> None:
        """Name what is shown of the chosen cloud, so that isolating a structure asks about that structure."""
        layer, engine = self._context.document.active, self._context.engine("classify")
        if layer is None:
            return
        cloud, shown = layer.cloud, layer.in_shown_structures
        names = [s.name for s in structures_in(layer.labelling) if s.label not in layer.hidden]
        subject = cloud.name if shown.all() else names[0] if len(names) == 1 else f"{len(names)} shown structures"
        advice = ("This names one structure at a time: isolate one in the list, and press I.",) * (len(names) > 1)
        self._context.inference.submit(
            Job(
                "Identifying",
                lambda progress: engine.classify(cloud if shown.all() else cloud.subset(shown), progress),
                lambda ranking: self._show(cloud, subject, ranking, advice),
                kind="identify",
            )
        )

    def _show(self, cloud: Cloud, subject: str, ranking: Ranking, advice: tuple[str, ...]) -> None:
        self._subject = cloud
        self.heading.setText(f"Identified: {subject}")
        for place, (name, bar, share) in enumerate(self.rows):
            for widget in (name, bar, share):
                widget.setVisible(place < len(ranking))
            if place < len(ranking):
                name.setText(ranking[place].name + f" ({ranking.detail})" * bool(ranking.detail and not place))
                bar.setValue(round(100 * ranking[place].probability))
                share.setText(f"{ranking[place].probability:.1%}")
        self.note.setText(" ".join((*ranking.notices, *advice)))
        self._follow_document()

    def _follow_document(self) -> None:
        layer = self._context.document.active
        self.setVisible(layer is not None and self._subject is not None and layer.cloud.points is self._subject.points)
