"""One slice, and the mouse in it."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np
from PyQt6.QtCore import QEvent, QLineF, QPointF, Qt
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PyQt6.QtWidgets import QWidget

from ...core.geometry.components import rows_by_value
from ...core.geometry.voxels import CUBE, Grid
from ..document.layer import Layer
from ..document.picture import Dots
from ..document.placement import anatomical_axes
from ..document.slices import NO_LABEL, Contrast, Slice, grid_of
from ..scene.camera import Camera
from ..scene.outlines import outline_of
from .pointer import Spot
from .stage import Stage

PLANES = {"I": ("Axial", "R", "A"), "A": ("Coronal", "R", "S"), "L": ("Sagittal", "A", "S")}
"""By the side that each is seen from, as radiologists do: its title, and the sides at its left and its top."""
_CROSSHAIR, _GAP = QColor(255, 214, 90, 190), 6
_Align, _Button, _Modifier = Qt.AlignmentFlag, Qt.MouseButton, Qt.KeyboardModifier

_Lines = list[tuple[QColor, list[QLineF]]]


class Owner(Protocol):
    """What the three slices share."""

    position: np.ndarray
    contrast: Contrast
    zoom: float

    @property
    def layer(self) -> Layer | None: ...
    @property
    def shows_labels(self) -> bool: ...
    def point_at(self, world: np.ndarray) -> None: ...
    def set_contrast(self, contrast: Contrast) -> None: ...
    def magnify(self, factor: float) -> None: ...
    def redraw(self) -> None: ...


class SliceView(QWidget):
    def __init__(self, owner: Owner, stage: Stage, side: str) -> None:
        super().__init__()
        self._owner, self._stage, self._side = owner, stage, side
        self.centre = np.zeros(3)
        """What a magnified view shows in its middle, in the cloud's own coordinates."""
        self._last, self._hover = QPointF(), False
        self._is_painting = False
        self._sampled: tuple[tuple[object, ...], Slice] | None = None
        self._labelled: tuple[tuple[object, ...], np.ndarray] | None = None
        self._outlined: dict[Dots, _Lines] = {}
        self.setMinimumSize(80, 120)
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.CrossCursor)

    @property
    def extent(self) -> tuple[int, int]:
        return self.width(), self.height()

    def camera(self, layer: Layer) -> Camera:
        """With its focus on the slice."""
        grid, to_world = _grid(layer), layer.placement.to_world
        camera = Camera().facing(self._side, anatomical_axes(layer.cloud))
        seen = to_world(grid.positions(CUBE * grid.shape - 0.5)) @ camera.axes.T
        half, size = np.ptp(seen[:, :2], axis=0) / 2, np.array(self.extent)
        scale = (half / size).max() / self._owner.zoom
        slack, middle = np.maximum(half - scale * size, 0), seen[:, :2].mean(axis=0)
        across = (camera.axes[:2] @ to_world(self.centre)).clip(middle - slack, middle + slack)
        focus = np.r_[across, camera.axes[2] @ to_world(self._owner.position)] @ camera.axes
        return replace(camera, focus=focus, reach=float(scale * size.min()))

    def forget(self) -> None:
        """What it keeps of a cloud that is no longer sliced."""
        self._sampled, self._labelled, self._outlined = None, None, {}

    def paintEvent(self, a0: QPaintEvent | None) -> None:
        if (layer := self._owner.layer) is None:
            return
        camera, (width, height), tool = self.camera(layer), self.extent, self._stage.tool
        section = self._section(layer, camera)
        labels = self._labels(layer, section) if self._owner.shows_labels else None
        if tool.stroke:
            labels = np.full(width * height, NO_LABEL) if labels is None else labels.copy()
            labels[section.covered_by(tool.stroke.mask)] = tool.stroke.code
        colours = section.colours(labels, self._owner.contrast).tobytes()
        x, y, _ = camera.project(layer.placement.to_world(self._owner.position), self.extent).round().astype(int)
        with QPainter(self) as painter:
            painter.drawImage(0, 0, QImage(colours, width, height, 3 * width, QImage.Format.Format_RGB888))
            painter.setPen(_CROSSHAIR)
            for line in ((0, y, x - _GAP, y), (x + _GAP, y, width, y), (x, 0, x, y - _GAP), (x, y + _GAP, x, height)):
                painter.drawLine(*map(int, line))
            for colour, lines in self._outlines(layer, camera) if self._owner.shows_labels else ():
                painter.setPen(QPen(colour, 2))
                painter.drawLines(lines)
            painter.setPen(QColor(230, 233, 238))
            places = _Align.AlignLeft, _Align.AlignLeft | _Align.AlignVCenter, _Align.AlignHCenter
            for text, place in zip(PLANES[self._side] if layer.cloud.frame else (), places, strict=False):
                painter.drawText(self.rect().adjusted(5, 3, -5, -3), place, text)
            if self._hover and (mm := tool.slice_brush_mm):
                radius = mm / layer.cloud.space.mm * layer.placement.scale * camera.pixels_per_unit(self.extent)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.drawEllipse(self._last, radius, radius)

    def mousePressEvent(self, a0: QMouseEvent | None) -> None:
        assert a0 is not None
        self._last = a0.position()
        self._stage.setFocus()  # or the next shortcut would be typed into a tool's field
        self._is_painting = a0.button() == _Button.LeftButton and self._stage.tool.slice_brush_mm is not None
        self._paint(a0, begins=True) if self._is_painting else self.mouseMoveEvent(a0)

    def mouseMoveEvent(self, a0: QMouseEvent | None) -> None:
        assert a0 is not None
        owner, step, self._last, self._hover = self._owner, a0.position() - self._last, a0.position(), True
        if (layer := owner.layer) is None:
            return
        if _Button.RightButton in a0.buttons():
            window = float(np.clip(owner.contrast.window * 1.01 ** step.x(), 2, 20_000))
            owner.set_contrast(Contrast(window, owner.contrast.level + step.y() * window / 300))
        elif _Button.MiddleButton in a0.buttons():
            self.centre = layer.placement.to_own(self.camera(layer).panned(step.x(), step.y(), self.extent).focus)
            self.update()
        elif _Button.LeftButton in a0.buttons():
            self._paint(a0, begins=False) if self._is_painting else owner.point_at(self._world(layer, self._last))
        elif self._stage.tool.slice_brush_mm:
            self.update()

    def mouseReleaseEvent(self, a0: QMouseEvent | None) -> None:
        if self._is_painting:
            self._is_painting = False
            self._stage.tool.end_drag()

    def leaveEvent(self, a0: QEvent | None) -> None:
        self._hover = False
        self.update()

    def wheelEvent(self, a0: QWheelEvent | None) -> None:
        assert a0 is not None
        owner, notches = self._owner, a0.angleDelta().y() / 120
        if (layer := owner.layer) is None or self._is_painting:
            return
        if _Modifier.ControlModifier in a0.modifiers():
            owner.magnify(1.2**notches)
        else:
            normal = self.camera(layer).axes[2]
            thickness = np.abs(layer.placement.to_world(_grid(layer).affine[:3, :3].T) @ normal).max()
            owner.point_at(layer.placement.to_world(owner.position) - notches * thickness * normal)

    def _world(self, layer: Layer, pixel: QPointF) -> np.ndarray:
        camera = self.camera(layer)
        return camera.unproject(pixel.x(), pixel.y(), self.extent, camera.focus)

    def _paint(self, event: QMouseEvent, *, begins: bool) -> None:
        if layer := self._owner.layer:
            placement, keys = layer.placement, event.modifiers()
            normal = placement.to_own(self.camera(layer).axes[2]) * placement.scale
            position = placement.to_own(self._world(layer, event.position()))
            spot = Spot(position, normal, _Modifier.ShiftModifier in keys, _Modifier.ControlModifier in keys)
            self._stage.tool.paint(spot, begins=begins)
            self._owner.redraw()

    def _section(self, layer: Layer, camera: Camera) -> Slice:
        """Kept until the plane changes, so that a stroke, or a move of the crosshair or the window, costs little."""
        width, height = size = self.extent
        state = layer.cloud.image, layer.placement.matrix.tobytes(), size, camera.reach, *camera.focus.round(6)
        if self._sampled is None or self._sampled[0] != state:
            down, across = (np.indices((height, width)) + 0.5 - np.reshape([height, width], (2, 1, 1)) / 2)[..., None]
            world = camera.focus + (across * camera.axes[0] - down * camera.axes[1]) / camera.pixels_per_unit(size)
            self._sampled, self._outlined = (state, Slice(layer.placement.to_own(world), layer.cloud.image)), {}
        return self._sampled[1]

    def _labels(self, layer: Layer, section: Slice) -> np.ndarray:
        state = section, layer.cloud, layer.editable, layer.hidden
        if self._labelled is None or self._labelled[0] != state:
            self._labelled = state, section.labels(layer)
        return self._labelled[1]

    def _outlines(self, layer: Layer, camera: Camera) -> _Lines:
        """Of all else that the 3D view shows: other clouds, and a tool's preview."""

        def lines_of(dots: Dots) -> _Lines:
            ends, colours = outline_of(dots, camera, self.extent)
            groups = rows_by_value(colours @ np.array([1 << 16, 1 << 8, 1]))
            return [(QColor(rgb), [QLineF(*row) for row in ends[rows].reshape(-1, 4)]) for rgb, rows in groups.items()]

        others = [
            dots for dots in self._stage.panes[0].picture.dots.values() if dots.layer != layer.key and not dots.backdrop
        ]
        self._outlined = {dots: self._outlined.get(dots) or lines_of(dots) for dots in others}
        return [each for lines in self._outlined.values() for each in lines]


def _grid(layer: Layer) -> Grid:
    grid = grid_of(layer.cloud)
    assert grid is not None
    return grid
