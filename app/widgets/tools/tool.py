"""What the stage and the window ask of a tool."""

from __future__ import annotations

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLayout, QWidget

from ...document.layer import Layer
from ...document.picture import Mark, Picture
from ..context import Context
from ..pane import Pointer
from ..parts import column, label
from ..stage import Stage


class Tool(QWidget):
    title = ""
    hint = ""
    cursor_shape = Qt.CursorShape.ArrowCursor
    drags = False
    """Whether the tool takes the plain drag, which leaves Ctrl+drag to rotate."""

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self.context, self.document, self.stage = context, context.document, stage

    def lay_out(self, *parts: QWidget | QLayout) -> None:
        column(self, label(self.hint, "hint"), *parts).setSpacing(8)

    def enter(self) -> None:
        self.follow_document()

    def leave(self) -> None:
        """Drop whatever is unfinished."""

    def follow_document(self) -> None:
        """The document has changed, and the stage is about to ask for `pictures`."""

    def pictures(self) -> list[Picture]:
        return [self.document.picture()]

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        """Asked for at every move of the mouse, so it must be quick."""
        return []

    def describe(self, pointer: Pointer) -> str:
        layer = self.layer_under(pointer)
        return layer.describe(pointer.hit.row) if layer and pointer.hit else ""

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

    def layer_under(self, pointer: Pointer | None) -> Layer | None:
        return self.document.layer(pointer.hit.layer) if pointer and pointer.hit else None
