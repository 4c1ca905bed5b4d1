"""Painting and erasing voxels in the slices."""

from __future__ import annotations

import numpy as np
from PyQt6.QtCore import Qt

from ....core.geometry.masks import Mask
from ....core.geometry.voxelising import shared
from ...document import edits
from ...document.brush import Brush
from ...document.layer import Layer
from ...document.slices import NO_LABEL, code_of, grid_of
from ...document.structures import amount_text
from ..context import Context
from ..parts import Choice, check_box, number_box, row
from ..pointer import Pointer, Spot, Stroke
from ..stage import Stage
from .relabel import RelabelTool

_ADVICE = (
    "Erasing takes only from the chosen structure. Painting takes from any other that is shown, so hide what must "
    "stay. A click in the 3D view brings the slices there."
)


class PaintTool(RelabelTool):
    title = "Paint"
    hint = "Drag in a slice to paint, and Shift+drag to erase. Ctrl+click takes a structure; [ and ] resize the brush."
    cursor_shape = Qt.CursorShape.ArrowCursor
    drags = False

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.radius = number_box(0.1, 50, 4, " mm", stage.refreshed.emit, step=0.5)
        self.shape = Choice(lambda: None, {False: "round, in one slice", True: "a ball"})
        self.mode = Choice(lambda: None, {False: "paint", True: "erase"})
        self.limited = check_box("Only voxels within a range of HU", self.follow_document)
        self.hounsfield = [number_box(-10_000, 30_000, value, " HU", lambda: None, 10, 0) for value in (150, 3000)]
        self._layer: Layer | None = None
        self._last = np.zeros(3)
        rows = {"A drag will": self.mode, "Brush": self.shape, "Radius": self.radius}
        self.lay_out_with(rows, _ADVICE, self.limited, row(*self.hounsfield))

    @property
    def slice_brush_mm(self) -> float:
        return self.radius.value()

    def leave(self) -> None:
        self.stroke = self._layer = None

    def follow_document(self) -> None:
        super().follow_document()
        layer = self.document.active
        self.limited.setEnabled(bool(layer and layer.cloud.image))
        for box in self.hounsfield:
            box.setEnabled(self.limited.isEnabled() and self.limited.isChecked())

    def scale_by(self, factor: float) -> None:
        self.radius.setValue(self.radius.value() * factor + np.sign(factor - 1) * 0.05)

    def click(self, pointer: Pointer) -> None:
        super().click(pointer)
        if pointer.hit and not pointer.control:
            self.stage.point_at(pointer.hit.world)

    def paint(self, spot: Spot, *, begins: bool) -> None:
        if begins:
            self._begin(spot)
        if self.stroke and (layer := self._layer):
            low, high = (box.value() for box in self.hounsfield)
            limits = (low, high) if self.limited.isChecked() else None
            brush = Brush(self.radius.value() / layer.cloud.space.mm, self.shape.value, limits)
            swept = self._allowed(layer, brush.swept(layer.cloud, self._last, spot.position, spot.normal))
            self.stroke, self._last = Stroke(Mask.union([self.stroke.mask, swept]), self.stroke.code), spot.position

    def end_drag(self) -> None:
        stroke, layer, name = self.stroke, self._layer, self.target.currentText().strip()
        self.leave()
        if stroke and stroke.mask and layer and (now := self.context.unchanged(layer)):
            chosen, erases = {edits.label_for(now, name): stroke.mask}, stroke.code == NO_LABEL
            if erases and edits.label_for(now, name):
                self.document.edit("Erase", edits.relabelled(now, chosen, now.editable.name_of(0)))
            else:
                self.document.edit("Erase" if erases else "Paint", edits.painted(now, stroke.mask, name))
            self.outcome.setText(f"{amount_text(now.cloud, chosen)} now {'erased' if erases else name}.")
        self.stage.refresh()

    def _begin(self, spot: Spot) -> None:
        self.leave()
        if (layer := self.document.active) is None or (grid := grid_of(layer.cloud)) is None:
            return
        if spot.control:
            self._take_structure(layer, spot)
        elif self.has_target():
            name = self.target.currentText()
            label = edits.label_for(layer, name)
            erases = self.mode.value != spot.shift or label == 0
            code = NO_LABEL if erases else code_of(edits.colour_for(layer, name), label)
            self.stroke, self._layer, self._last = Stroke(Mask.empty(grid), code), layer, spot.position
            if label in layer.hidden:
                self.document.restyle(layer.with_hidden(layer.hidden - {label}))
                self._layer = self.document.active

    def _take_structure(self, layer: Layer, spot: Spot) -> None:
        for label, mask in sorted(_masks_of(layer).items(), key=lambda pair: pair[1].count):
            if (
                label not in layer.hidden
                and mask.run_at(np.rint(mask.grid.indices(spot.position[None])).astype(int)) >= 0
            ):
                self.context.structure_chosen.emit(layer.editable.name_of(label))
                return

    def _allowed(self, layer: Layer, swept: Mask) -> Mask:
        """So that the stroke on screen is the one that will be made."""
        assert self.stroke
        masks, label = _masks_of(layer), edits.label_for(layer, self.target.currentText())
        if self.stroke.code == NO_LABEL and label:
            return shared(swept, masks[label]) if label in masks else Mask.empty(swept.grid)
        for hidden in layer.hidden & masks.keys():
            swept = swept.without(shared(swept, masks[hidden]))
        return swept


def _masks_of(layer: Layer) -> dict[int, Mask]:
    assert layer.as_listed.label_map
    return {label: segment.mask for label, segment in layer.as_listed.label_map.segments.items()}
