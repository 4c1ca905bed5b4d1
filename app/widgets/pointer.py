"""The cursor in a pane, and what a pane asks of the tool in hand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from PyQt6.QtCore import Qt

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


class Interaction:
    """What the stage shows, and what the mouse and the keys do in it. By default, nothing."""

    cursor_shape = Qt.CursorShape.ArrowCursor
    drags = False
    """Whether it takes the plain drag, which leaves Ctrl+drag to rotate."""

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

    def scale_by(self, factor: float) -> None:
        """The [ and ] keys."""

    def accept(self) -> None:
        """The Enter key."""
