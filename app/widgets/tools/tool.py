"""A panel that is also the stage's interaction."""

from __future__ import annotations

from PyQt6.QtWidgets import QLayout, QWidget

from ...document.layer import Layer
from ...document.picture import Picture
from ..context import Context
from ..parts import column, label
from ..pointer import Interaction, Pointer
from ..stage import Stage


class Tool(QWidget, Interaction):
    title = ""
    hint = ""

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self.context, self.document, self.stage = context, context.document, stage

    def lay_out(self, *parts: QWidget | QLayout) -> None:
        column(self, label(self.hint, "hint"), *parts).setSpacing(8)

    def pictures(self) -> list[Picture]:
        return [self.document.picture()]

    def describe(self, pointer: Pointer) -> str:
        layer = self.layer_under(pointer)
        return layer.describe(pointer.hit.row) if layer and pointer.hit else ""

    def layer_under(self, pointer: Pointer | None) -> Layer | None:
        return self.document.layer(pointer.hit.layer) if pointer and pointer.hit else None
