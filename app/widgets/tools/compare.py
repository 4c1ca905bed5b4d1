"""Two models on one cloud, side by side. Nothing in the document changes."""

from __future__ import annotations

from functools import partial

from ....core.data.cloud import Cloud
from ....core.data.regions import PAPER_SHARE, Sphere
from ....core.progress import Progress
from ...document.comparison import Comparison, of_fills, of_rankings, of_segmentations
from ...document.fill import Fill, Masks
from ...document.picture import Mark, Picture
from ...workers.models import TASKS, Engine
from ...workers.worker import Job
from .. import dialogs
from ..context import Context, weights_title
from ..parts import Choice, Table, button, check_box, form, label
from ..pointer import Pointer
from ..stage import Stage
from .fill import ball_of
from .tool import Tool

_JOB = "compare"
_FILE_LABELS = ""


class CompareTool(Tool):
    title = "Compare models"
    hint = "Run two models on this cloud, side by side. A weights file comes from “medpoints train”."

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.comparison: Comparison | None = None
        self._cloud: Cloud | None = None
        self._sphere: Sphere | None = None
        self.task = Choice(self._choose_task, TASKS)
        self.left, self.right = Choice(self._run), Choice(self._run)
        self.only_differences = check_box("Only the points where they differ", stage.refresh)
        self.outcome, self.table = label(), Table()
        self.open_button = button("Open a weights file…", self._open)
        choices = form({"Task": self.task, "Left": self.left, "Right": self.right})
        self.lay_out(choices, self.open_button, self.outcome, self.only_differences, self.table)

    def leave(self) -> None:
        self.context.inference.cancel(_JOB)
        self._cloud = self._sphere = self.comparison = None

    def follow_document(self) -> None:
        cloud = self.document.active.cloud if self.document.active else None
        if cloud is not self._cloud:
            self._cloud, self._sphere = cloud, None
            self._offer_models()
            self._run()

    def pictures(self) -> list[Picture]:
        compared = self.comparison
        if compared and compared.differences and self.only_differences.isChecked():
            return compared.differences
        return (compared and compared.pictures) or super().pictures()

    def describe(self, pointer: Pointer) -> str:
        if self.comparison and self.comparison.layers and pointer.hit:
            return "   |   ".join(
                layer.describe(pointer.hit.row).split("  ·  file")[0] for layer in self.comparison.layers
            )
        return super().describe(pointer)

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        layer = self.document.active
        return [ball_of(self._sphere, layer, placed=True)] if self._sphere and layer else []

    def click(self, pointer: Pointer) -> None:
        layer = self.layer_under(pointer)
        if self.task.value == "complete" and pointer.hit and layer and layer is self.document.active:
            row = pointer.hit.row
            self._sphere = Masks(layer.cloud).holding(layer.cloud.points[row], row, PAPER_SHARE)
            self._run()

    def _open(self) -> None:
        for path in dialogs.weights_to_open(self, self.context.settings):
            self.context.open_weights(path, self._use_on_the_right)

    def _use_on_the_right(self, task: str, path: str) -> None:
        self.task.select(task)
        self._offer_models()
        self.right.select(path)
        self._run()

    def _choose_task(self) -> None:
        self._sphere = None
        self._offer_models()
        self._run()

    def _offer_models(self) -> None:
        task, layer = self.task.value, self.document.active
        own = {path: weights_title(path) for path, its_task in self.context.weights.items() if its_task == task}
        shipped = {None: weights_title(None)}
        truth = {_FILE_LABELS: "File's labels"} if task == "segment" and layer and layer.file_labelling else {}
        self.left.offer(shipped | own, self.left.value)
        self.right.offer(own | truth | shipped, self.right.value or next(iter(own | truth), None))

    def _run(self) -> None:
        self.context.inference.cancel(_JOB)
        layer, task, sphere = self.document.active, self.task.value, self._sphere
        if self._cloud is None or layer is None:
            self._show(None, "")
        elif self.left.value == self.right.value:
            self._show(None, "Open a second model's weights to compare it with the shipped one.")
        elif task == "complete" and sphere is None:
            self._show(None, f"Click the cloud to mask {PAPER_SHARE:.0%} of a structure.")
        else:
            titles = (self.left.currentText(), self.right.currentText())
            engines = [
                Engine(box.value, self.context.device, self.context.segment_by) for box in (self.left, self.right)
            ]

            def work(progress: Progress) -> Comparison:
                runs = [(engine, partial(_half, progress, side)) for side, engine in enumerate(engines)]
                if task == "classify":
                    shown = layer.cloud.subset(layer.in_shown_structures)
                    return of_rankings([engine.classify(shown, half) for engine, half in runs])
                if task == "complete":
                    fills = [Fill.measured(layer, sphere, e.complete(layer.cloud, sphere, half)) for e, half in runs]
                    return of_fills(layer, fills, titles)
                clouds = [None if e.model == _FILE_LABELS else e.segment(layer.cloud, half) for e, half in runs]
                return of_segmentations(layer, clouds, titles)

            self._show(None, "")
            self.context.inference.submit(
                Job("Comparing", work, lambda done: self._show(done, done.summary), kind=_JOB)
            )

    def _show(self, comparison: Comparison | None, words: str) -> None:
        self.comparison = comparison
        self.outcome.setText(words)
        self.only_differences.setVisible(bool(comparison and comparison.differences))
        self.table.fill(*((comparison.headings, comparison.rows) if comparison else (("",), ())))
        self.stage.refresh()


def _half(progress: Progress, side: int, done: float, step: str) -> None:
    progress((side + done) / 2, step)
