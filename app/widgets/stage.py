"""The middle of the window: one pane, or two with one camera, showing what the current tool asks for."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
from PyQt6.QtCore import QTimer, pyqtSignal
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QHBoxLayout, QWidget

from ...core.data.cloud import Cloud
from ..document.layer import Layer
from ..document.picture import Pins
from ..document.placement import WorldPoints, anatomical_axes
from ..scene.camera import Camera
from ..scene.scene import Viewpoint
from .context import Context
from .pane import Pane
from .pointer import Interaction
from .theme import THEMES

_SETTLE_MS = 250
_ZOOM_RANGE = 1e5


class Stage(QWidget):
    hovered = pyqtSignal(object)
    """The `Hit` under the cursor, or None."""
    pointed = pyqtSignal(object)
    """The world position that has become the 3D cursor."""
    refreshed = pyqtSignal()

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.document = context.document
        self.tool = Interaction()
        self.view = Viewpoint()
        self.theme = THEMES["dark"]
        self.invitation = ""
        self.camera_moving = False
        self.pin: Pins | None = None
        self._pinned: Cloud | None = None
        self._matrices: dict[int, np.ndarray] = {}
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS)  # pyright: ignore[reportCallIssue]
        self._settle.timeout.connect(self._come_to_rest)
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(0, 0, 0, 0)
        self._row.setSpacing(2)
        self.panes: list[Pane] = []
        self._add_pane()
        self._after_frame: list[Callable[[], object]] = []
        self.panes[0].canvas.frameSwapped.connect(self._follow_frame)
        self.setFocusProxy(self.panes[0])
        context.changed.connect(self._follow_document)

    def use(self, tool: Interaction) -> None:
        self.tool = tool
        self.setCursor(tool.cursor_shape)
        tool.enter()
        self.refresh()

    def refresh(self) -> None:
        pictures = self.tool.pictures()
        while len(self.panes) < len(pictures):
            self._add_pane()
        for place, pane in enumerate(self.panes):
            pane.setVisible(place < len(pictures))
            pane.set_picture(pictures[place] if place < len(pictures) else replace(pane.picture, dots={}))
        self.refreshed.emit()

    def refresh_cursor(self) -> None:
        for pane in self.panes:
            pane.glass.update()

    def set_view(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        for pane in self.panes:
            pane.redraw()

    def keep_moving(self, **changes: Any) -> None:
        """Change the view as part of a gesture: large clouds are thinned until it has been still for a moment."""
        self._settle.start()
        self.set_view(moving=True, **changes)

    def move_camera(self, camera: Camera) -> None:
        size = max((layer.placement.radius + layer.placement.spacing for layer in self.document.layers), default=1)
        limited = size / _ZOOM_RANGE < camera.reach < size * _ZOOM_RANGE
        if limited or abs(np.log(camera.reach / size)) <= abs(np.log(self.view.camera.reach / size)):
            # Nothing is picked meanwhile, since that would project every point for every frame.
            self.camera_moving = True
            self.keep_moving(camera=camera)

    def face(self, side: str) -> None:
        layer = self.document.active
        self.set_view(camera=self.view.camera.facing(side, anatomical_axes(layer.cloud) if layer else None))

    def fit(self, parts: list[tuple[WorldPoints, np.ndarray]] | None = None) -> None:
        """Fill the pane with the points that these masks choose, or with all that is shown."""
        if parts is None:
            parts = [(layer.placement, layer.shown) for layer in self.document.layers if layer.look.visible]
        self.set_view(camera=self.view.camera.fitted(parts))

    def point_at(self, world: np.ndarray | None, words: str = "") -> None:
        """Put the 3D cursor there, or take it away. It lasts until the cloud is edited, or another is chosen."""
        layer = self.document.active
        self.pin = None if world is None else Pins(world[None], (255, 255, 255), 10, words)
        self._pinned = layer.cloud if layer else None
        self.refresh()
        if world is not None:
            self.pointed.emit(world)

    def reveal(self, layer: Layer, labels: Collection[int], position: np.ndarray, words: str) -> None:
        """Show these structures alone, or with none all, with a position in the cloud in sight and words beside it."""
        others = frozenset(layer.editable.used) - set(labels)
        layer = layer.with_hidden(others if len(others) < len(layer.editable.used) else frozenset())
        self.document.restyle(layer.with_look(visible=True))
        self.look_at(layer, layer.in_shown_structures, position, words)

    def look_at(self, layer: Layer, rows: np.ndarray, position: np.ndarray, words: str) -> None:
        """Fit the view to the points that `rows` chooses, from where they do not hide the position."""
        placement, camera = layer.placement, self.view.camera
        world, sparse = placement.to_world(position), placement.preview
        if not rows.all():
            shown = sparse.origin + sparse.offsets[rows[placement.preview_rows]]
            up = camera.facing("A", anatomical_axes(layer.cloud)).axes[1]
            camera = camera.with_sight_of(world, shown, 1.5 * sparse.spacing, up)
        camera = camera.fitted([(placement, rows)])
        self.set_view(camera=replace(camera, reach=max(1.3 * camera.reach, 12 * placement.spacing)))
        self.point_at(world, words)

    def after_next_frame(self, action: Callable[[], object]) -> None:
        """For work that would take the processor from a frame that the user is waiting for."""
        # Not as a single-shot connection: PyQt would keep the action, and all that it refers to, for ever.
        self._after_frame.append(action)
        self.panes[0].canvas.update()

    def screenshot(self) -> QImage:
        for pane in self.panes:
            pane.forget_cursor()
        self._come_to_rest()
        return self.grab().toImage()

    def release_graphics(self) -> None:
        self._settle.stop()
        for pane in self.panes:
            pane.canvas.close()

    def _add_pane(self) -> None:
        self.panes.append(Pane(self, self))
        self.panes[-1].hovered.connect(self.hovered)
        self._row.addWidget(self.panes[-1], 1)

    def _follow_frame(self) -> None:
        actions, self._after_frame = self._after_frame, []
        for action in actions:
            action()

    def _come_to_rest(self) -> None:
        self._settle.stop()
        self.camera_moving = False
        self.set_view(moving=False)

    def _follow_document(self) -> None:
        before, self._matrices = self._matrices, {layer.key: layer.placement.matrix for layer in self.document.layers}
        if any(not np.array_equal(before.get(key, ()), matrix) for key, matrix in self._matrices.items()):
            self.fit()
        layer = self.document.active
        if layer is None or layer.cloud is not self._pinned:
            self.pin = self._pinned = None
        self.tool.follow_document()
        self.refresh()
