"""Watch the orders in which the model reads a cloud."""

from __future__ import annotations

from PyQt6.QtCore import QElapsedTimer, QTimer, pyqtSignal

from ....core.geometry.orders import MORTON, SCAN_ORDERS
from ...document.picture import Picture
from ...document.scans import OrderedPoints, order_title
from ..context import Context
from ..parts import Choice, button, check_box, form, label, row, slider
from ..stage import Stage
from .tool import Tool

_STEPS = 1000
_PLAY_MS = 8000
_NOTE = (
    "The paper's z-order sorts the points by z; inside-out sorts them by distance from the centre. "
    "Elsewhere “z-order” means the Morton curve, which is here to compare."
)


class ScansTool(Tool):
    title = "Scan orders"
    hint = "The model reads a cloud as a sequence, in eight orders. The path joins evenly spread points in that order."
    asked = pyqtSignal(str)
    """The name of a command."""

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.scans: list[OrderedPoints] = []
        titles = {name: order_title(name) for name in (*SCAN_ORDERS, MORTON)}
        self.left, self.right = Choice(self._rescan, titles), Choice(self._rescan, {None: "Nothing", **titles})
        self.left.select("z")
        self.right.select("inside-out")
        self.stops = Choice(self._rescan, {count: f"{count:,} points" for count in (32, 64, 128, 256, 512, 1024)})
        self.stops.select(64)
        self.path = check_box("Show the path", stage.refresh, checked=True)
        self.position = slider(0, _STEPS, _STEPS, stage.refresh)
        self.position.sliderPressed.connect(self._pause)
        self.play = button("Play", self.accept, "main")
        self.play.setMinimumWidth(70)
        self._timer, self._clock, self._started_at = QTimer(self), QElapsedTimer(), 0
        self._timer.timeout.connect(self._advance)
        self.save_button = button("Save as an animation…", lambda: self.asked.emit("animation"))
        choices = form({"Order": self.left, "Beside it": self.right, "Path through": self.stops})
        self.lay_out(choices, self.path, row(self.play, self.position), self.save_button, label(_NOTE, "hint"))

    def leave(self) -> None:
        self._pause()
        self.scans = []

    def follow_document(self) -> None:
        layer = self.document.active
        names = [choice.value for choice in (self.left, self.right) if choice.value]
        self.scans = [OrderedPoints(layer, name, self.stops.value) for name in names] if layer else []

    def pictures(self) -> list[Picture]:
        position = self.position.value() / _STEPS
        return [scan.picture(position, path=self.path.isChecked()) for scan in self.scans] or super().pictures()

    def accept(self) -> None:
        if self._timer.isActive():
            self._pause()
            return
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

    def _rescan(self) -> None:
        self.follow_document()
        self.stage.refresh()
