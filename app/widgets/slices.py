"""Axial, coronal and sagittal slices of the chosen cloud's CT, through the 3D cursor."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PyQt6.QtWidgets import QWidget

from ...core.data.image import Image
from ...core.geometry.frames import transformed
from ..document.layer import Layer
from ..document.placement import anatomical_axes
from ..document.slices import CONTRASTS, Contrast, intensities, label_codes, slice_colours
from ..scene.camera import Camera
from .context import Context
from .parts import Choice, check_box, column, label, row
from .stage import Stage

_PLANES = {"I": ("Axial", "R", "A"), "A": ("Coronal", "R", "S"), "L": ("Sagittal", "A", "S")}
"""By the side that each is seen from, as radiologists do: its title, and the sides at its left and its top."""
_CROSSHAIR, _GAP = QColor(255, 214, 90, 190), 6
_Align = Qt.AlignmentFlag


class Slices(QWidget):
    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self._document, self._stage = context.document, stage
        self._image: Image | None = None
        self.wanted = True
        self.position = np.zeros(3)
        """In the cloud's own coordinates."""
        self.contrast, self.zoom = next(iter(CONTRASTS)), 1.0
        self.views = [SliceView(self, side) for side in _PLANES]
        self.preset = Choice(lambda: self.set_contrast(self.preset.value))
        self.preset.setMinimumContentsLength(14)
        self.with_labels = check_box("Labels", self._refresh, checked=True)
        self.reading = label(kind="hint", wrap=False)
        self.reading.setMinimumWidth(1)
        self.setToolTip("Scroll steps through the slices, Ctrl+scroll zooms, and right drag sets window and level.")
        views, controls = row(*self.views), row(self.preset, self.with_labels, self.reading)
        views.setSpacing(2)
        controls.setContentsMargins(9, 0, 9, 4)
        controls.setStretchFactor(self.reading, 1)
        column(self, views, controls, margin=0).setStretchFactor(views, 1)
        self.set_contrast(self.contrast)
        self.hide()
        context.changed.connect(self._follow_document)
        stage.pointed.connect(self._follow_cursor)

    @property
    def layer(self) -> Layer | None:
        layer = self._document.active
        return layer if layer and layer.image else None

    def toggle(self) -> None:
        self.wanted = not self.wanted
        self._follow_document()

    def point_at(self, world: np.ndarray) -> None:
        if layer := self.layer:
            self._stage.point_at(layer.placement.to_world(self._in_image(layer, world)))

    def set_contrast(self, contrast: Contrast) -> None:
        self.contrast = contrast
        self.preset.offer({contrast: "Own window"} | CONTRASTS, contrast)
        self._refresh()

    def magnify(self, factor: float) -> None:
        self.zoom = float(np.clip(self.zoom * factor, 1, 20))
        for view in self.views:
            view.centre = self.position
        self._refresh()

    def _in_image(self, layer: Layer, world: np.ndarray) -> np.ndarray:
        """The nearest place among the voxels, in the cloud's coordinates. A surface may lie just outside them."""
        assert layer.image
        grid = layer.image.grid
        index = transformed(layer.placement.to_own(world[None]), np.linalg.inv(grid.affine))
        return transformed(index.clip(0, np.subtract(grid.shape, 1)), grid.affine)[0]

    def _follow_cursor(self, world: np.ndarray) -> None:
        if layer := self.layer:
            self.position = self._in_image(layer, world)
            # A view that moved under the hand that points in it would run away.
            for view in (each for each in self.views if not each.underMouse()):
                view.centre = self.position
            self._refresh()

    def _follow_document(self) -> None:
        layer = self.layer
        if layer and layer.image is not self._image:
            self.position, self.zoom = self._in_image(layer, layer.placement.origin), 1.0
        self._image = layer and layer.image
        self.setVisible(self.wanted and layer is not None)
        self._refresh()

    def _refresh(self) -> None:
        if self._image:
            value, contrast = float(intensities(self._image, self.position)), self.contrast
            self.reading.setText(f"W {contrast.window:.0f}  L {contrast.level:.0f}  ·  {value:.0f} HU at the cursor")
        for view in self.views:
            view.update()


class SliceView(QWidget):
    def __init__(self, owner: Slices, side: str) -> None:
        super().__init__()
        self._owner, self._side = owner, side
        self.centre = np.zeros(3)
        """What a magnified view shows in its middle, in the cloud's own coordinates."""
        self._last = QPointF()
        self._sampled: tuple[tuple[object, ...], np.ndarray, np.ndarray] | None = None
        self.setMinimumSize(80, 120)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def camera(self, layer: Layer) -> Camera:
        """With its focus on the slice."""
        assert layer.image
        grid, to_world = layer.image.grid, layer.placement.to_world
        camera = Camera().facing(self._side, anatomical_axes(layer.cloud))
        corners = np.array(list(product(*((-0.5, size - 0.5) for size in grid.shape))))
        seen = to_world(transformed(corners, grid.affine)) @ camera.axes.T
        half, size = np.ptp(seen[:, :2], axis=0) / 2, np.array([self.width(), self.height()])
        scale = (half / size).max() / self._owner.zoom
        slack, middle = np.maximum(half - scale * size, 0), seen[:, :2].mean(axis=0)
        across = (camera.axes[:2] @ to_world(self.centre)).clip(middle - slack, middle + slack)
        focus = np.r_[across, camera.axes[2] @ to_world(self._owner.position)] @ camera.axes
        return replace(camera, focus=focus, reach=float(scale * size.min()))

    def paintEvent(self, a0: QPaintEvent | None) -> None:
        if (layer := self._owner.layer) is None:
            return
        camera, (width, height) = self.camera(layer), (self.width(), self.height())
        values, codes = self._sample(layer, camera)
        shown = codes if self._owner.with_labels.isChecked() else None
        colours = slice_colours(layer, values, shown, self._owner.contrast).tobytes()
        x, y, _ = camera.project(layer.placement.to_world(self._owner.position), (width, height)).round().astype(int)
        with QPainter(self) as painter:
            painter.drawImage(0, 0, QImage(colours, width, height, 3 * width, QImage.Format.Format_RGB888))
            painter.setPen(_CROSSHAIR)
            for line in ((0, y, x - _GAP, y), (x + _GAP, y, width, y), (x, 0, x, y - _GAP), (x, y + _GAP, x, height)):
                painter.drawLine(*map(int, line))
            painter.setPen(QColor(230, 233, 238))
            places = _Align.AlignLeft, _Align.AlignLeft | _Align.AlignVCenter, _Align.AlignHCenter
            for text, place in zip(_PLANES[self._side] if layer.cloud.frame else (), places, strict=False):
                painter.drawText(self.rect().adjusted(5, 3, -5, -3), place, text)

    def mousePressEvent(self, a0: QMouseEvent | None) -> None:
        assert a0 is not None
        self._last = a0.position()
        self.mouseMoveEvent(a0)

    def mouseMoveEvent(self, a0: QMouseEvent | None) -> None:
        assert a0 is not None
        owner, step, self._last = self._owner, a0.position() - self._last, a0.position()
        if Qt.MouseButton.RightButton in a0.buttons():
            window = float(np.clip(owner.contrast.window * 1.01 ** step.x(), 2, 20_000))
            owner.set_contrast(Contrast(window, owner.contrast.level + step.y() * window / 300))
        elif Qt.MouseButton.LeftButton in a0.buttons() and owner.layer:
            camera = self.camera(owner.layer)
            owner.point_at(
                camera.unproject(self._last.x(), self._last.y(), (self.width(), self.height()), camera.focus)
            )

    def wheelEvent(self, a0: QWheelEvent | None) -> None:
        assert a0 is not None
        owner, layer, notches = self._owner, self._owner.layer, a0.angleDelta().y() / 120
        if Qt.KeyboardModifier.ControlModifier in a0.modifiers():
            owner.magnify(1.2**notches)
        elif layer and layer.image:
            normal = self.camera(layer).axes[2]
            thickness = np.abs(layer.placement.to_world(layer.image.grid.affine[:3, :3].T) @ normal).max()
            owner.point_at(layer.placement.to_world(owner.position) - notches * thickness * normal)

    def _sample(self, layer: Layer, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Kept until the plane or the labels change, so that moving the crosshair or the window costs little."""
        assert layer.image
        width, height = size = self.width(), self.height()
        state = layer.cloud, layer.labelling, layer.hidden, size, camera.reach, *camera.focus.round(6)
        if self._sampled is None or self._sampled[0] != state:
            down, across = (np.indices((height, width)) + 0.5 - np.reshape([height, width], (2, 1, 1)) / 2)[..., None]
            world = camera.focus + (across * camera.axes[0] - down * camera.axes[1]) / camera.pixels_per_unit(size)
            points = layer.placement.to_own(world)
            self._sampled = state, intensities(layer.image, points), label_codes(layer, points)
        return self._sampled[1:]
