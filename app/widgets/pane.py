"""One 3D view, and the mouse in it, which works as in 3D Slicer."""

from __future__ import annotations

import math
import time
from typing import Any, Protocol

from PyQt6.QtCore import QEvent, QPointF, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QMouseEvent, QNativeGestureEvent, QPainter, QWheelEvent
from PyQt6.QtWidgets import QGridLayout, QWidget
from pyvistaqt import QtInteractor

from ..document.document import Document
from ..document.picture import Picture, Pins
from ..scene.camera import Camera, Size
from ..scene.picking import Picker
from ..scene.scene import Scene, Viewpoint
from .overlay import MARKER_SPOT, OverlayPainter, marker_spots
from .pointer import Interaction, Pointer
from .theme import Theme

_CLICK_SLACK = 4
"""Pixels that the mouse may slip between press and release before a click becomes a drag."""
_DEGREES_PER_PIXEL = 0.4
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}
_Button, _Modifier = Qt.MouseButton, Qt.KeyboardModifier


class Host(Protocol):
    """What the panes share."""

    document: Document
    view: Viewpoint
    theme: Theme
    tool: Interaction
    invitation: str
    camera_moving: bool
    pin: Pins | None

    def face(self, side: str) -> None: ...

    def move_camera(self, camera: Camera) -> None: ...


class _Canvas(QtInteractor):
    """Only draws. pyvistaqt's own keys, picking on press, file drops and render timer are all left out."""

    def __init__(self, pane: Pane) -> None:
        super().__init__(pane, auto_update=False, multi_samples=0, lighting="none", off_screen=False)
        self.setAcceptDrops(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def _leave_to_pane(self, ev: Any) -> None:
        ev.ignore()

    mousePressEvent = mouseReleaseEvent = mouseDoubleClickEvent = mouseMoveEvent = _leave_to_pane  # pyright: ignore
    wheelEvent = keyPressEvent = keyReleaseEvent = enterEvent = leaveEvent = _leave_to_pane  # pyright: ignore

    def paintGL(self) -> None:
        # Here, so that any number of changes between two frames cost one update of the scene.
        pane = self.parent()
        if not isinstance(pane, Pane) or self.render_window is None:
            super().paintGL()
            return
        pane.update_scene()
        start = time.perf_counter()
        super().paintGL()
        if pane.scene.share_drawn < 1:
            self.render_window.WaitForCompletion()
            if pane.scene.time_thinned_frame(time.perf_counter() - start):
                QTimer.singleShot(0, pane.redraw)


class _Glass(QWidget):
    def __init__(self, pane: Pane) -> None:
        super().__init__(pane)
        self._pane = pane
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)

    def paintEvent(self, a0: Any) -> None:
        with QPainter(self) as painter:
            self._pane.paint_overlay(painter)


class Pane(QWidget):
    hovered = pyqtSignal(object)

    def __init__(self, stage: Host, parent: QWidget) -> None:
        super().__init__(parent)
        self._stage = stage
        self.picture = Picture()
        self.canvas: Any = _Canvas(self)
        self.glass = _Glass(self)
        self.scene = Scene(self.canvas.renderer)
        self.fixed: tuple[str, Viewpoint] | None = None
        """A plain background and a view, in place of the stage's."""
        self._picker: Picker | None = None
        self._hover: QPointF | None = None
        self._pressed: QPointF | None = None
        self._last = QPointF()
        self._gesture: str | None = None
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.canvas, 0, 0)
        layout.addWidget(self.glass, 0, 0)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(160, 160)

    @property
    def extent(self) -> Size:
        return self.width(), self.height()

    def set_picture(self, picture: Picture) -> None:
        if picture.dots != self.picture.dots:
            self.canvas.update()
        self.picture = picture
        self.glass.update()

    def redraw(self) -> None:
        self.canvas.update()
        self.glass.update()

    def update_scene(self) -> None:
        theme = self._stage.theme
        ground, view = self.fixed or (None, self._stage.view)
        self.canvas.renderer.set_background(ground or theme.view_bottom, top=None if ground else theme.view_top)
        share = self.scene.share_drawn
        self.scene.show(self.picture, view, self.extent, self.devicePixelRatioF())
        if share != self.scene.share_drawn:
            QTimer.singleShot(0, self.glass.update)  # the caption may have been painted before this frame

    def paint_overlay(self, painter: QPainter) -> None:
        stage, picture, layer = self._stage, self.picture, self._stage.document.active
        overlay = OverlayPainter(painter, stage.view.camera, self.extent, stage.theme)
        if layer is None:
            overlay.invitation(stage.invitation)
            return
        pointer = self.pointer(self._hover) if self._hover is not None and not stage.camera_moving else None
        for mark in (*picture.marks, *filter(None, [stage.pin]), *stage.tool.cursor_marks(pointer)):
            overlay.mark(mark)
        thinned = self.scene.share_drawn < 1 and not stage.view.moving
        if captions := [
            *filter(None, [picture.caption]),
            *[f"Drawing {self.scene.share_drawn:.0%} of the points"] * thinned,
        ]:
            overlay.caption("  ·  ".join(captions))
        if picture.key:
            overlay.key(picture.key)
        overlay.scale_bar(layer)
        overlay.orientation(layer)
        if pointer and self._gesture is None and (words := stage.tool.describe(pointer)):
            overlay.tag(words, QPointF(pointer.x + 16, pointer.y + 18))

    def pointer(self, position: QPointF, control: bool = False) -> Pointer:
        view, known = self._stage.view, self._picker
        if known is None or (known.camera, known.size, known.clip) != (view.camera, self.extent, view.clip):
            known = self._picker = Picker(view.camera, self.extent, view.clip)
        return Pointer(position.x(), position.y(), known, self.picture, control)

    def forget_cursor(self) -> None:
        self._hover = None
        self.glass.update()

    def mousePressEvent(self, a0: QMouseEvent | None) -> None:
        if a0 is None or self._pressed is not None:
            return
        self.setFocus()
        self._pressed = self._last = a0.position()
        plain = a0.button() == _Button.LeftButton and a0.modifiers() == _Modifier.NoModifier
        if plain and not self._side_at(a0.position()) and self._stage.tool.begin_drag(self.pointer(a0.position())):
            self._gesture = "tool"

    def mouseMoveEvent(self, a0: QMouseEvent | None) -> None:
        assert a0 is not None
        position = self._hover = a0.position()
        if not a0.buttons():
            # The release may have gone to a dialog that opened in the middle of a drag.
            self._pressed = self._gesture = None
        if self._pressed is None:
            self.hovered.emit(None if self._stage.camera_moving else self.pointer(position).hit)
        elif self._gesture == "tool":
            self._stage.tool.drag(self.pointer(position))
        elif self._gesture or (position - self._pressed).manhattanLength() > _CLICK_SLACK:
            self._gesture = "camera"
            self._drag_camera(a0)
            self._last = position
        self.glass.update()

    def mouseReleaseEvent(self, a0: QMouseEvent | None) -> None:
        if a0 is None or self._pressed is None or a0.buttons():
            return
        gesture, self._gesture, self._pressed = self._gesture, None, None
        if gesture == "tool":
            self._stage.tool.end_drag()
        elif gesture is None and a0.button() == _Button.LeftButton:
            if side := self._side_at(a0.position()):
                self._stage.face(side)
            else:
                self._stage.tool.click(self.pointer(a0.position(), _Modifier.ControlModifier in a0.modifiers()))
        self.glass.update()

    def mouseDoubleClickEvent(self, a0: QMouseEvent | None) -> None:
        assert a0 is not None
        if not self._stage.tool.double_click(self.pointer(a0.position())):
            self.mousePressEvent(a0)

    def wheelEvent(self, a0: QWheelEvent | None) -> None:
        assert a0 is not None
        self._zoom(1.2 ** (a0.angleDelta().y() / 120), a0.position())

    def event(self, a0: QEvent | None) -> bool:
        if isinstance(a0, QNativeGestureEvent) and a0.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self._zoom(1 + a0.value(), a0.position())
            return True
        return super().event(a0)

    def keyPressEvent(self, a0: QKeyEvent | None) -> None:
        assert a0 is not None
        for key, (right, down) in _ARROWS.items():
            if a0.key() == key:
                self._stage.move_camera(self._stage.view.camera.orbited(10 * right, 10 * down))
                return
        a0.ignore()

    def leaveEvent(self, a0: QEvent | None) -> None:
        self.forget_cursor()
        self.hovered.emit(None)

    def _zoom(self, factor: float, position: QPointF) -> None:
        camera = self._stage.view.camera
        self._stage.move_camera(
            camera.zoomed(factor, camera.unproject(position.x(), position.y(), self.extent, camera.focus))
        )

    def _drag_camera(self, event: QMouseEvent) -> None:
        camera, step = self._stage.view.camera, event.position() - self._last
        if _Button.RightButton in event.buttons():
            camera = camera.zoomed(1.006 ** step.y())
        elif _Button.MiddleButton in event.buttons() or _Modifier.ShiftModifier in event.modifiers():
            camera = camera.panned(step.x(), step.y(), self.extent)
        elif _Modifier.ControlModifier in event.modifiers() and not self._stage.tool.drags:
            camera = camera.turned(2, self._bearing(event.position()) - self._bearing(self._last))
        else:
            camera = camera.orbited(step.x() * _DEGREES_PER_PIXEL, step.y() * _DEGREES_PER_PIXEL)
        self._stage.move_camera(camera)

    def _bearing(self, position: QPointF) -> float:
        return math.degrees(math.atan2(position.y() - self.height() / 2, position.x() - self.width() / 2))

    def _side_at(self, position: QPointF) -> str | None:
        layer = self._stage.document.active
        spots = marker_spots(self._stage.view.camera, self.extent, layer) if layer else []
        near = (side for side, spot in reversed(spots) if (spot - position).manhattanLength() <= 1.3 * MARKER_SPOT)
        return next(near, None)
