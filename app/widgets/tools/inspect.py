"""The tool that is in hand when no other is: look, point and choose."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QWidget

from ...document.picture import Mark, Pins
from ...scene.picking import Hit
from ..context import Context
from ..parts import button, column, label, row
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool

_STEPS = (
    ("Segment  (S)", "segment", "Label every point with its organ or bone."),
    ("Brush  (B)", "brush", "Correct the labels that are wrong."),
    ("Mask and fill  (M)", "fill", "Click a structure to rebuild that part of it."),
    ("Scan orders  (O)", "scans", "See the orders in which the model reads."),
    ("Export…", "export", "Save the points with their labels."),
)


class InspectTool(Tool):
    title = "Inspect"
    hint = "Drag to rotate, Shift+drag to pan, scroll to zoom. Double-click a point to turn about it."
    asked = pyqtSignal(str)
    """The name of a command."""
    fill_asked = pyqtSignal(Hit)

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self._hit: Hit | None = None
        self._chosen_in: np.ndarray | None = None
        self.name, self._chosen = label(kind="heading"), QWidget()
        self.fill_here = button("Mask and fill here", lambda: self.fill_asked.emit(self._hit), "main")
        self._isolate = button("Isolate", self._isolate_chosen)
        column(self._chosen, self.name, row(self.fill_here, self._isolate), margin=0)
        steps = []
        for title, command, purpose in _STEPS:
            steps += [button(title, lambda command=command: self.asked.emit(command)), label(purpose, "hint")]
        self.lay_out(*steps, self._chosen)

    def leave(self) -> None:
        self._hit = None

    def follow_document(self) -> None:
        layer = self.document.active
        if layer is None or layer.cloud.points is not self._chosen_in:
            self._hit = None
        self._chosen.setVisible(self._hit is not None)
        if layer and self._hit:
            self.name.setText(layer.describe(self._hit.row) or layer.cloud.name)
            self._isolate.setVisible(layer.labelling is not None)

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        if (layer := self.document.active) and self._hit and layer.shown[self._hit.row]:
            return [Pins(layer.placement.to_world(layer.cloud.points[[self._hit.row]]), (255, 255, 255))]
        return []

    def click(self, pointer: Pointer) -> None:
        layer, self._hit = self.layer_under(pointer), pointer.hit
        if layer and pointer.hit:
            self._chosen_in = layer.cloud.points
            self.document.activate(layer.key)
            self._name_chosen()
        self.follow_document()

    def double_click(self, pointer: Pointer) -> bool:
        if pointer.hit:
            self.stage.set_view(camera=replace(self.stage.view.camera, focus=pointer.hit.world))
        return pointer.hit is not None

    def _name_chosen(self) -> None:
        layer = self.document.active
        if self._hit and layer and layer.labelling:
            self.context.structure_chosen.emit(layer.labelling.name_of(int(layer.labelling.ids[self._hit.row])))

    def _isolate_chosen(self) -> None:
        self.stage.setFocus()
        self._name_chosen()
        self.asked.emit("isolate")
