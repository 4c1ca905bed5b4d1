"""Watch a model scan a cloud: its orders, what it writes and forgets, and what each order is worth."""

from __future__ import annotations

from PyQt6.QtCore import QElapsedTimer, QTimer, pyqtSignal

from ....core.data.cloud import Cloud
from ....core.data.forward_pass import ForwardPass
from ....core.geometry.orders import MORTON, SCAN_ORDERS
from ...document.layer import Layer
from ...document.picture import Picture
from ...document.scans import Cells, OrderedPoints, ablation_picture, order_title
from ...workers.models import Engine
from ...workers.worker import Job
from ..context import Context
from ..parts import Choice, button, form, label, row, slider
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool

_PASS_JOB, _VIEW_JOB = "forward pass", "view of a scan"
_STEPS = 1000
_PLAY_MS = 8000
_VIEWS = {
    "order": "The order",
    "steps": "Δ, the step",
    "reach": "What reaches a point",
    "ablation": "The labels without it",
}
_NOTES = {
    "order": "The paper's z-order sorts the points by z, on the model's own axes; inside-out sorts them by distance "
    "from the centre. Elsewhere “z-order” means the Morton curve, which is here to compare.",
    "steps": "Where Δ is large, the scan writes the point into its state and forgets what came before.",
    "reach": "Click a point. The colours show how much of each earlier point is left in the state when it is read.",
    "ablation": "The model runs again with that order silent in every block.",
}


class ScansTool(Tool):
    title = "Scan orders"
    hint = "The model scans a few hundred of the points, in eight orders. Each patch has the colour of one of them."
    asked = pyqtSignal(str)
    """The name of a command."""

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.scans: list[OrderedPoints] = []
        self._cloud: Cloud | None = None
        self._layer: Layer | None = None
        self._pass: ForwardPass | None = None
        self._row: int | None = None
        self._ablations: list[Picture] = []
        titles = {name: order_title(name) for name in (*SCAN_ORDERS, MORTON)}
        self.left, self.right = Choice(self._rescan, titles), Choice(self._rescan, {None: "Nothing", **titles})
        self.left.select("z")
        self.right.select("inside-out")
        self.model, self.block, self.view = Choice(self._run), Choice(self._rescan), Choice(self._rescan, _VIEWS)
        self.position = slider(0, _STEPS, _STEPS, stage.refresh)
        self.position.sliderPressed.connect(self._pause)
        self.play = button("Play", self.accept, "main")
        self.play.setMinimumWidth(70)
        self._timer, self._clock, self._started_at = QTimer(self), QElapsedTimer(), 0
        self._timer.timeout.connect(self._advance)
        self.save_button = button("Save as an animation…", lambda: self.asked.emit("animation"))
        self.note = label(kind="hint")
        choices = {"Show": self.view, "Order": self.left, "Beside it": self.right, "Model": self.model}
        self.lay_out(form(choices | {"Block": self.block}), row(self.play, self.position), self.save_button, self.note)
        context.models_changed.connect(self._offer_models)
        self._offer_models()

    def leave(self) -> None:
        self._pause()
        self._cloud = self._layer = None
        self._run()

    def follow_document(self) -> None:
        before, self._layer = self._layer, self.document.active
        if (cloud := self._layer and self._layer.cloud) is not self._cloud:
            self._cloud, self._row = cloud, None
            self._run()
        elif self._layer is not before:
            self._rescan()

    def pictures(self) -> list[Picture]:
        match self.view.value:
            case "order":
                pictures = [scan.picture(self.position.value() / _STEPS) for scan in self.scans]
            case "steps":
                pictures = [scan.steps_picture() for scan in self.scans]
            case "reach":
                pictures = [scan.reach_picture(self._row) for scan in self.scans]
            case _:
                pictures = self._ablations
        return pictures or super().pictures()

    def click(self, pointer: Pointer) -> None:
        if pointer.hit and self.scans:
            self._row = pointer.hit.row
            self._show_view("reach")

    def accept(self) -> None:
        if self._timer.isActive():
            self._pause()
            return
        self._show_view("order")
        self._started_at = self.position.value() % _STEPS
        self._clock.start()
        self._timer.start(33)
        self.play.setText("Pause")

    def _pause(self) -> None:
        self._timer.stop()
        self.play.setText("Play")

    def _advance(self) -> None:
        # By the clock, so that a slow machine drops frames and still takes the same time.
        self.position.setValue(self._started_at + _STEPS * self._clock.elapsed() // _PLAY_MS)
        if self.position.value() == _STEPS:
            self._pause()

    def _show_view(self, view: str) -> None:
        self.view.select(view)
        self.note.setText(_NOTES[view])
        self.stage.refresh()

    def _offer_models(self) -> None:
        self.model.offer(self.context.whole_cloud_models(), self.model.value)

    def _run(self) -> None:
        self._pass, self.scans, self._ablations = None, [], []
        self.save_button.setEnabled(False)
        for kind in (_PASS_JOB, _VIEW_JOB):
            self.context.inference.cancel(kind)
        if (cloud := self._cloud) is not None:
            engine = Engine(self.model.value, self.context.device)
            job = Job("Running the model", lambda _: engine.hierarchy(cloud), self._arrive, kind=_PASS_JOB)
            self.context.inference.submit(job)

    def _arrive(self, recorded: ForwardPass) -> None:
        self._pass = recorded
        titles = {
            f"{place} {block}": f"level {place + 1}, block {block + 1}: {len(level.points):,} points"
            for place, level in enumerate(recorded.levels)
            for block in range(len(level.scans))
        }
        self.block.offer(titles, self.block.value if self.block.value in titles else next(iter(titles), None))
        self._rescan()

    def _rescan(self) -> None:
        recorded, layer, view = self._pass, self._layer, self.view.value
        self.context.inference.cancel(_VIEW_JOB)
        if recorded is None or layer is None:
            return
        if self.block.value is None:
            self.note.setText("This model has no global scan.")
            self.stage.refresh()
            return
        place, block = map(int, self.block.value.split())
        level, names = recorded.levels[place], [choice.value for choice in (self.left, self.right) if choice.value]

        def work(_: object) -> tuple[list[OrderedPoints], list[tuple[Picture, str]]]:
            cells, silenced = Cells(layer, level.points), [n for n in names if view == "ablation" and n != MORTON]
            ablations = [ablation_picture(layer, recorded.without_order(SCAN_ORDERS.index(n)), n) for n in silenced]
            return [OrderedPoints(cells, level, name, block) for name in names], ablations

        def done(result: tuple[list[OrderedPoints], list[tuple[Picture, str]]]) -> None:
            self.scans, self._ablations = result[0], [picture for picture, _ in result[1]]
            self.note.setText(" ".join([_NOTES[self.view.value], *(words for _, words in result[1])]))
            self.save_button.setEnabled(True)
            self.stage.refresh()

        self.context.inference.submit(Job("", work, done, kind=_VIEW_JOB))
