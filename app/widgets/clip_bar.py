"""The clipping plane's controls."""

from __future__ import annotations

from typing import Any

import numpy as np
from PyQt6.QtWidgets import QWidget

from ..document.placement import anatomical_axes
from ..scene.camera import Clip
from .context import Context
from .parts import Choice, check_box, label, row, set_quietly, slider
from .stage import Stage

_STEPS = 1000
_PLANES = {1: "Coronal", 0: "Sagittal", 2: "Axial", None: "Facing me"}
_UNKNOWN_PLANES = {1: "Across y", 0: "Across x", 2: "Across z", None: "Facing me"}


class ClipBar(QWidget):
    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self._document, self._stage = context.document, stage
        self.on = False
        self._facing = np.array([0.0, 1.0, 0.0])
        self.plane = Choice(self._choose_plane, _PLANES)
        self.plane.select(1)
        self.position = slider(0, _STEPS, _STEPS // 2, self._apply)
        self.flip = check_box("Other side", self._apply)
        layout = row(label("Clipping plane", wrap=False), self.plane, self.position, self.flip)
        layout.setContentsMargins(9, 4, 9, 4)
        self.setLayout(layout)
        self.hide()
        context.changed.connect(self._apply)

    def toggle(self) -> None:
        self._switch(not self.on)

    def to_json(self) -> dict[str, Any] | None:
        state = {"axis": self.plane.value, "facing": self._facing.tolist(), "flipped": self.flip.isChecked()}
        return state | {"position": self.position.value() / _STEPS} if self.on else None

    def restore(self, stored: dict[str, Any] | None) -> None:
        if stored:
            self.plane.select(stored["axis"])
            self._facing = np.array(stored["facing"], float)
            self.flip.setChecked(stored["flipped"])
            set_quietly(self.position, round(stored["position"] * _STEPS))
        self._switch(bool(stored))

    def _switch(self, on: bool) -> None:
        self.on = on
        self.setVisible(on)
        self._apply()

    def _choose_plane(self) -> None:
        self._facing = self._stage.view.camera.axes[2]
        self._apply()

    def _apply(self) -> None:
        clip, layer = None, self._document.active
        if self.on and layer:
            axes = anatomical_axes(layer.cloud)
            self.plane.offer(_UNKNOWN_PLANES if axes is None else _PLANES, self.plane.value)
            axes = np.eye(3) if axes is None else axes
            normal = self._facing if self.plane.value is None else axes[self.plane.value]
            previews = [each.placement.preview for each in self._document.layers if each.look.visible or each is layer]
            heights = np.concatenate([each.offsets @ normal + each.origin @ normal for each in previews])
            offset = heights.min() + np.ptp(heights) * (1.02 * self.position.value() / _STEPS - 0.01)
            sign = -1 if self.flip.isChecked() else 1
            clip = Clip(tuple((sign * normal).tolist()), float(sign * offset))
        if clip != self._stage.view.clip:
            self._stage.keep_moving(clip=clip)
