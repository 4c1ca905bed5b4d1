"""The tool that is in hand when no other is: look, point and choose."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QWidget

from ...document.layer import Layer
from ...document.picture import Picture
from ...scene.picking import Hit
from ..context import Context
from ..parts import button, column, label, row
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool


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
        self.advice = label()
        self.lay_out(self.advice, self._chosen)
        stage.pointed.connect(self._follow_cursor)

    def leave(self) -> None:
        self._hit = None

    def follow_document(self) -> None:
        layer = self.document.active
        if layer is None or layer.cloud.points is not self._chosen_in:
            self._hit = None
        self.advice.setText(_advice(layer))
        self.advice.setVisible(self._hit is None)
        self._chosen.setVisible(self._hit is not None)
        if layer and self._hit:
            self.name.setText(layer.describe(self._hit.row) or layer.cloud.name)
            self._isolate.setVisible(layer.labelling is not None)

    def pictures(self) -> list[Picture]:
        picture, layer = self.document.picture(), self.document.active
        if layer and layer.look.visible and self.stage.pin and self.stage.pin.text:
            # A finding about a side or a level means nothing without the rest of the body.
            rest = replace(layer.drawing[0].as_backdrop(~layer.in_shown_structures), layer=None)
            picture = replace(picture, dots=picture.dots | {"rest": rest})
        return [picture]

    def click(self, pointer: Pointer) -> None:
        layer, self._hit = self.layer_under(pointer), pointer.hit
        if layer and pointer.hit:
            self._chosen_in = layer.cloud.points
            self.document.activate(layer.key)
            self._name_chosen()
        self.stage.point_at(pointer.hit.world if pointer.hit else None)
        self.follow_document()

    def double_click(self, pointer: Pointer) -> bool:
        if pointer.hit:
            self.stage.set_view(camera=replace(self.stage.view.camera, focus=pointer.hit.world))
        return pointer.hit is not None

    def _follow_cursor(self, world: np.ndarray) -> None:
        if self._hit and world is not self._hit.world:
            self._hit = None
            self.follow_document()

    def _name_chosen(self) -> None:
        layer = self.document.active
        if self._hit and layer and layer.labelling:
            self.context.structure_chosen.emit(layer.labelling.name_of(int(layer.labelling.ids[self._hit.row])))

    def _isolate_chosen(self) -> None:
        self.stage.setFocus()
        self._name_chosen()
        self.asked.emit("isolate")


def _advice(layer: Layer | None) -> str:
    if layer is None:
        return ""
    if layer.prediction:
        return "Press N to visit the doubtful regions, and W or B to correct them."
    return "Click a structure to choose it." if layer.labelling else "Press S to name every organ and bone."
