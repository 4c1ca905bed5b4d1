"""The controls for how an implant goes in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from PyQt6.QtWidgets import QLayout, QWidget

from ..parts import Handler, check_box, number_box, row, set_quietly

if TYPE_CHECKING:
    from ....core.tasks.implant.results import Implant


class Insertion:
    """The direction's boxes show the one that was found, until the user types another."""

    def __init__(self, changed: Handler) -> None:
        self._changed = changed
        self.boxes = [number_box(-1, 1, 0, "", self._type, step=0.05, decimals=2) for _ in "xyz"]
        self.automatic = check_box("Find it", changed, checked=True)
        self.undercuts = check_box("Keep undercuts", changed)

    @property
    def rows(self) -> dict[str, QWidget | QLayout]:
        return {"Direction": row(*self.boxes), "": row(self.automatic, self.undercuts)}

    @property
    def direction(self) -> tuple[float, ...] | None:
        return None if self.automatic.isChecked() else tuple(box.value() for box in self.boxes)

    def show(self, implant: Implant) -> None:
        if self.automatic.isChecked() and implant.direction is not None:
            self._set(implant.direction)

    def to_json(self) -> dict[str, Any]:
        return {"direction": self.direction, "undercuts": self.undercuts.isChecked()}

    def restore(self, stored: dict[str, Any]) -> None:
        self.automatic.setChecked(stored.get("direction") is None)
        self.undercuts.setChecked(stored.get("undercuts", False))
        self._set(np.array(stored.get("direction") or (0, 0, 0), float))

    def _set(self, direction: np.ndarray) -> None:
        for box, value in zip(self.boxes, direction.tolist(), strict=True):
            set_quietly(box, value)

    def _type(self) -> None:
        self.automatic.setChecked(False)
        self._changed()
