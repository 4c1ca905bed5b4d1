"""Axial, coronal and sagittal slices of the chosen label map and its CT, through the 3D cursor."""

from __future__ import annotations

from typing import Any

import numpy as np
from PyQt6.QtWidgets import QWidget

from ..document.layer import Layer
from ..document.slices import CONTRASTS, Contrast, grid_of, intensities
from .context import Context
from .parts import Choice, check_box, column, label, row
from .slice_view import PLANES, SliceView
from .stage import Stage


class Slices(QWidget):
    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self._document, self._stage = context.document, stage
        self._sliced: tuple[int, int] | None = None
        self._wanted: bool | None = None
        """Until the user says, they are shown for a CT."""
        self.position = np.zeros(3)
        """In the cloud's own coordinates."""
        self.contrast, self.zoom = next(iter(CONTRASTS)), 1.0
        self.views = [SliceView(self, stage, side) for side in PLANES]
        self.preset = Choice(lambda: self.set_contrast(self.preset.value))
        self.preset.setMinimumContentsLength(14)
        self.with_labels = check_box("Labels", self.redraw, checked=True)
        self.reading = label(kind="hint", wrap=False)
        self.reading.setMinimumWidth(1)
        self.reading.setToolTip("Scroll steps through the slices, Ctrl+scroll zooms, and right drag sets the window.")
        views, controls = row(*self.views), row(self.preset, self.with_labels, self.reading)
        views.setSpacing(2)
        controls.setContentsMargins(9, 0, 9, 4)
        controls.setStretchFactor(self.reading, 1)
        column(self, views, controls, margin=0).setStretchFactor(views, 1)
        self.set_contrast(self.contrast)
        self.hide()
        stage.refreshed.connect(self._follow_stage)
        stage.pointed.connect(self._follow_cursor)

    @property
    def layer(self) -> Layer | None:
        layer = self._document.active
        return layer if layer and grid_of(layer.cloud) else None

    @property
    def wanted(self) -> bool:
        by_default = bool(self.layer and self.layer.cloud.image)
        return self._stage.tool.slice_brush_mm is not None or (by_default if self._wanted is None else self._wanted)

    @property
    def shows_labels(self) -> bool:
        return self.with_labels.isChecked()

    def toggle(self) -> None:
        self._wanted = not self.wanted
        self._follow_stage()

    def point_at(self, world: np.ndarray) -> None:
        if layer := self.layer:
            self._stage.point_at(layer.placement.to_world(_in_grid(layer, world)))

    def set_contrast(self, contrast: Contrast) -> None:
        self.contrast = contrast
        self.preset.offer({contrast: "Own window"} | CONTRASTS, contrast)
        self.redraw()

    def magnify(self, factor: float) -> None:
        self.zoom = float(np.clip(self.zoom * factor, 1, 40))
        for view in self.views:
            view.centre = self.position
        self.redraw()

    def redraw(self) -> None:
        image, contrast = self.layer and self.layer.cloud.image, self.contrast
        self.preset.setEnabled(image is not None)
        self.reading.setText("Open the CT too, and it is shown under the labels.")
        if image:
            value = intensities(image, self.position[None])[0]
            self.reading.setText(f"W {contrast.window:.0f}  L {contrast.level:.0f}  ·  {value:.0f} HU at the cursor")
        for view in self.views:
            view.update()

    def to_json(self) -> dict[str, Any]:
        contrast = [self.contrast.window, self.contrast.level]
        return {"position": self.position.tolist(), "zoom": self.zoom, "contrast": contrast, "wanted": self._wanted}

    def restore(self, stored: dict[str, Any]) -> None:
        self._wanted = stored["wanted"]
        self._follow_stage()
        self.position, self.zoom = np.array(stored["position"], float), 1.0
        self.set_contrast(Contrast(*stored["contrast"]))
        self.magnify(stored["zoom"])

    def _follow_cursor(self, world: np.ndarray) -> None:
        if layer := self.layer:
            self.position = _in_grid(layer, world)
            # A view that moved under the hand that points in it would run away.
            for view in (each for each in self.views if not each.underMouse()):
                view.centre = self.position
            self.redraw()

    def _follow_stage(self) -> None:
        layer = self.layer
        if (sliced := layer and (self._document.resets, layer.key)) != self._sliced:
            self._sliced = sliced
            for view in self.views:
                view.forget()
            if layer:
                self.position, self.zoom = _in_grid(layer, layer.placement.origin), 1.0
        self.setVisible(layer is not None and self.wanted)
        self.redraw()


def _in_grid(layer: Layer, world: np.ndarray) -> np.ndarray:
    """The nearest place among the voxels, in the cloud's coordinates. A surface may lie just outside them."""
    grid = grid_of(layer.cloud)
    assert grid is not None
    index = grid.indices(layer.placement.to_own(world)).clip(0, np.subtract(grid.shape, 1))
    # Midway between two voxels, rounding would choose one of them for some pixels and the other for the rest.
    return grid.positions(np.rint(index) + (index - np.rint(index)).clip(-0.499, 0.499))
