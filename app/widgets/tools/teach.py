"""Teaching the segmenter from labelled cases, with its marks as it learns. Nothing in the document changes."""

from __future__ import annotations

import threading
from pathlib import Path

from PyQt6.QtCore import QPointF, pyqtSignal
from PyQt6.QtGui import QPainter, QPaintEvent, QPen, QPolygonF
from PyQt6.QtWidgets import QWidget

from ....core import formats
from ....core.data.cloud import Cloud
from ....core.data.results import Marks
from ....core.progress import Progress
from ...workers.models import Engine
from ...workers.worker import Job
from .. import dialogs
from ..context import Context
from ..parts import Choice, Table, button, form, label, row
from ..stage import Stage
from .tool import Tool

_JOB = "teach"
_THIS, _OPEN, _FILES = "this", "open", "files"


class TeachTool(Tool):
    title = "Teach"
    hint = (
        "Teach the segmenter your own structures from a few labelled cases, or from your corrections to this one. "
        "It keeps those that it knows."
    )
    _marked = pyqtSignal(object, object)

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self._files: list[Path] = []
        self._stop = threading.Event()
        self.cases = Choice(self._show_buttons)
        self.choose_button = button("Choose cases…", self._choose_files)
        self.teach_button = button("Teach…", self.teach, "main")
        self.stop_button = button("Stop and keep", lambda: self._stop.set())
        self.stop_button.setToolTip("Save the model as it is now.")
        self.outcome, self.curve, self.table = label(), _Curve(), Table()
        buttons = row(self.teach_button, self.stop_button)
        choices = form({"Learn from": self.cases})
        self.lay_out(choices, self.choose_button, buttons, self.outcome, self.curve, self.table)
        self._marked.connect(self._show_marks)
        context.inference.changed.connect(self._show_buttons)
        context.inference.interrupted.connect(lambda job: job.kind == _JOB and self._clear("Nothing was saved."))

    def follow_document(self) -> None:
        offered = {_THIS: "This cloud", _OPEN: f"The open clouds that have labels ({len(self._clouds(_OPEN))})"}
        files = {_FILES: f"The chosen files ({len(self._files)})"} if self._files else {}
        self.cases.offer(offered | files, self.cases.value)
        self._show_buttons()

    def teach(self) -> None:
        cases = self._chosen()
        path = dialogs.file_to_save(
            self, self.context.settings, "Save the model as", "taught", {dialogs.WEIGHTS_SUFFIX: "Weights"}
        )
        if path is None:
            return
        stop = self._stop = threading.Event()

        def watch(marks: Marks) -> bool:
            self._marked.emit(stop, marks)
            return stop.is_set()

        def work(progress: Progress) -> str:
            return Engine().teach(cases, path, progress, watch)

        self._clear("Reading the cases…")
        job = Job("Teaching", work, lambda summary: self._use(path, summary), self._failed, kind=_JOB)
        self.context.inference.submit(job)

    def _chosen(self) -> list[Path] | list[Cloud]:
        return self._files if self.cases.value == _FILES else self._clouds(self.cases.value)

    def _clouds(self, which: str) -> list[Cloud]:
        layers = [each for each in self.document.layers if which == _OPEN or each is self.document.active]
        return [layer.as_listed for layer in layers if any(layer.editable.used)]

    def _choose_files(self) -> None:
        kinds = {"Label maps, and labelled clouds and meshes": formats.READ_SUFFIXES}
        if paths := dialogs.files_to_open(self, self.context.settings, "Choose labelled cases", kinds):
            self._files = paths
            self.follow_document()
            self.cases.select(_FILES)
            self._show_buttons()

    def _show_buttons(self) -> None:
        running = self.context.inference.is_running(_JOB)
        self.teach_button.setEnabled(not running and bool(self._chosen()))
        self.stop_button.setEnabled(running)

    def _show_marks(self, stop: threading.Event, marks: Marks) -> None:
        if stop is not self._stop or not self.context.inference.is_running(_JOB):
            return
        if marks.mean_dice is None:
            self.outcome.setText("No case can be spared, so there is no Dice. Check the model on another case.")
            return
        self.outcome.setText(f"Dice {marks.mean_dice:.2f} on {marks.left_out}, which was left out.")
        self.curve.show_marks([*self.curve.marks, marks])
        self.table.fill(("Structure", "Dice"), ((name, f"{dice:.2f}") for name, dice in marks.dice.items()))

    def _use(self, path: Path, summary: str) -> None:
        self.context.weights[str(path)] = "segment"
        self.context.choose_weights("segment", str(path))
        self.context.tell(f"{path.name} is saved, and Segment now uses it. {summary}")

    def _failed(self, error: Exception) -> None:
        self._clear("")
        self.context.report(error)

    def _clear(self, words: str) -> None:
        self.outcome.setText(words)
        self.curve.show_marks([])
        self.table.fill(("",), ())


class _Curve(QWidget):
    """The mean Dice, from 0 at the bottom to 1 at the top, over all the steps."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(80)
        self.show_marks([])

    def show_marks(self, marks: list[Marks]) -> None:
        self.marks = marks
        self.setVisible(bool(marks))
        self.update()

    def paintEvent(self, a0: QPaintEvent | None) -> None:
        width, height, painter = self.width() - 2, self.height() - 2, QPainter(self)
        painter.fillRect(self.rect(), self.palette().base())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(self.palette().highlight(), 2))
        spots = [(0, 0), *((each.step / each.steps, each.mean_dice or 0) for each in self.marks)]
        painter.drawPolyline(QPolygonF([QPointF(1 + x * width, 1 + (1 - y) * height) for x, y in spots]))
