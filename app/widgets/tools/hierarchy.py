"""The points that a model keeps at each level, and the neighbours that each of them reads."""

from __future__ import annotations

from PyQt6.QtCore import Qt

from ....core.data.cloud import Cloud
from ....core.data.forward_pass import LevelView
from ...document.levels import level_picture, level_words
from ...document.picture import Picture
from ...workers.models import Engine
from ...workers.worker import Job
from ..context import Context
from ..parts import Choice, form, label
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool

_JOB = "hierarchy"
_NOTHING = ""


class HierarchyTool(Tool):
    title = "Hierarchy"
    hint = "Each level keeps fewer points. Click one to see the neighbours that it reads; [ and ] change the level."
    cursor_shape = Qt.CursorShape.CrossCursor

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.levels: dict[str | None, list[LevelView]] = {}
        """By weights file."""
        self._cloud: Cloud | None = None
        self._row: int | None = None
        self.level, self.left, self.right = Choice(self._show), Choice(self._run), Choice(self._run)
        self.note = label(kind="hint")
        self.lay_out(form({"Level": self.level, "Model": self.left, "Beside it": self.right}), self.note)
        context.models_changed.connect(self._offer_models)
        self._offer_models()

    def leave(self) -> None:
        self.context.inference.cancel(_JOB)
        self._cloud, self.levels = None, {}

    def follow_document(self) -> None:
        cloud = self.document.active.cloud if self.document.active else None
        if cloud is not self._cloud:
            self._cloud, self._row = cloud, None
            self._run()

    def pictures(self) -> list[Picture]:
        layer, pictures = self.document.active, []
        for model, levels in self.levels.items() if layer else ():
            place = min(self.level.value or 0, len(levels) - 1)
            assert layer is not None
            pictures.append(level_picture(layer, levels[place], self._row, f"{self._titles[model]}, level {place + 1}"))
        return pictures or super().pictures()

    def click(self, pointer: Pointer) -> None:
        if pointer.hit and self.levels:
            self._row = pointer.hit.row
            self.stage.refresh()

    def scale_by(self, factor: float) -> None:
        self.level.setCurrentIndex(
            min(max(self.level.currentIndex() + (1 if factor > 1 else -1), 0), self.level.count() - 1)
        )
        self._show()

    def _offer_models(self) -> None:
        self._titles = titles = self.context.whole_cloud_models()
        self.left.offer(titles, self.left.value)
        self.right.offer({_NOTHING: "Nothing", **titles}, self.right.value if self.right.count() else _NOTHING)

    def _run(self) -> None:
        self.levels = {}
        self.context.inference.cancel(_JOB)
        if (cloud := self._cloud) is None:
            return
        engines = [Engine(box.value, self.context.device) for box in (self.left, self.right) if box.value != _NOTHING]
        self.context.inference.submit(
            Job(
                "Reading the hierarchy",
                lambda _: {e.model: e.hierarchy(cloud).levels for e in engines},
                self._arrive,
                kind=_JOB,
            )
        )

    def _arrive(self, levels: dict[str | None, list[LevelView]]) -> None:
        self.levels = levels
        first = next(iter(levels.values()))
        titles = {place: f"{place + 1}: {len(level.points):,} points" for place, level in enumerate(first)}
        by_feature = next((place for place, level in enumerate(first) if level.feature_space), 0)
        self.level.offer(titles, self.level.value if self.level.value in titles else by_feature)
        self._show()

    def _show(self) -> None:
        if self.levels:
            self.note.setText(level_words(next(iter(self.levels.values()))[self.level.value]))
        self.stage.refresh()
