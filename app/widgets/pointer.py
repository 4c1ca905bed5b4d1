"""The cursor in a pane, and what a pane asks of the tool in hand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PyQt6.QtCore import Qt

from ...core.geometry.masks import Mask
from ..document.picture import Mark, Picture
from ..scene.picking import Hit, Picker


@dataclass(frozen=True, eq=False)
class Pointer:
    x: float
    y: float
    picker: Picker
    picture: Picture
    control: bool = False

    @cached_property
    def hit(self) -> Hit | None:
        return self.picker.pick(self.picture, self.x, self.y)


@dataclass(frozen=True, eq=False)
class Spot:
    """A place in a slice, and the slice's unit normal, in the coordinates of the cloud that is sliced."""

    position: np.ndarray
    normal: np.ndarray
    shift: bool = False
    control: bool = False


@dataclass(frozen=True, eq=False)
class Stroke:
    """Voxels that are being painted, and the `code_of` their colour, or `NO_LABEL` if they are being erased."""

    mask: Mask
    code: int


class Interaction:
    """What the stage shows, and what the mouse and the keys do in it. By default, nothing."""

    cursor_shape = Qt.CursorShape.ArrowCursor
    drags = False
    """Whether it takes the plain drag, which leaves Ctrl+drag to rotate."""
    stroke: Stroke | None = None

    @property
    def slice_brush_mm(self) -> float | None:
        """The radius of its brush, if it takes the drag in a slice."""
        return None

    @property
    def holds_cloud(self) -> bool:
        """Whether it has unfinished work on the chosen cloud, which then stays chosen when a file is opened."""
        return False

    def enter(self) -> None:
        self.follow_document()

    def leave(self) -> None:
        """Drop whatever is unfinished."""

    def follow_document(self) -> None:
        """The document has changed, and the stage is about to ask for `pictures`."""

    def pictures(self) -> list[Picture]:
        return [Picture()]

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        """Asked for at every move of the mouse, so it must be quick."""
        return []

    def describe(self, pointer: Pointer) -> str:
        return ""

    def click(self, pointer: Pointer) -> None:
        """A press and release with no drag between them."""

    def double_click(self, pointer: Pointer) -> bool:
        """False to have it treated as one more press."""
        return False

    def begin_drag(self, pointer: Pointer) -> bool:
        """True to take this press, and the drag that follows, from the camera."""
        return False

    def drag(self, pointer: Pointer) -> None: ...

    def end_drag(self) -> None: ...

    def paint(self, spot: Spot, *, begins: bool) -> None:
        """A press in a slice, and each move after it. `end_drag` follows."""

    def to_json(self, keys: list[int]) -> Any:
        """What a workspace keeps of it. It names a layer by its place among these `keys`."""

    def restore(self, stored: Any) -> None:
        """From what `to_json` gave, or from None. Each layer's key is then its place."""

    def scale_by(self, factor: float) -> None:
        """The [ and ] keys."""

    def accept(self) -> None:
        """The Enter key."""
