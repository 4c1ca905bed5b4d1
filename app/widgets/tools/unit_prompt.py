"""Asks for a cloud's unit where lengths are shown without it."""

from __future__ import annotations

from PyQt6.QtWidgets import QWidget

from ...document import edits
from ..context import Context
from ..parts import button, column, label


class UnitPrompt(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._document = context.document
        self.button = button("It is in millimetres", self._declare)
        column(self, label("This file does not say what its unit is."), self.button, margin=0)
        self.hide()
        context.changed.connect(self._follow_document)

    def _follow_document(self) -> None:
        layer = self._document.active
        self.setVisible(layer is not None and layer.cloud.mm_per_unit is None)

    def _declare(self) -> None:
        if layer := self._document.active:
            self._document.edit("Set the unit", edits.declared(layer, "mm_per_unit", 1.0))
