"""Distances between points."""

from __future__ import annotations

from typing import Any

import numpy as np
from PyQt6.QtCore import Qt

from ...document.picture import Mark, Pins, Segments
from ...document.placement import length_text
from ..context import Context
from ..parts import Table, button
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool
from .unit_prompt import UnitPrompt

_COLOUR = (255, 196, 61)


class RulerTool(Tool):
    title = "Ruler"
    hint = "Click two points, on one cloud or on two. You can turn the view between the clicks."
    cursor_shape = Qt.CursorShape.CrossCursor

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        # In each cloud's own coordinates, so that a ruler stays on its points when the frame or unit is set.
        self._ends: list[tuple[int, np.ndarray]] = []
        self.table = Table()
        self.lay_out(UnitPrompt(context), self.table, button("Clear", self._clear))

    def leave(self) -> None:
        del self._ends[len(self._ends) // 2 * 2 :]

    def follow_document(self) -> None:
        if not all(self.document.layer(key) for key, _ in self._ends):
            self._ends.clear()
        lengths = [text for _, text in self._rulers(self._ends)]
        self.table.fill(("Ruler", "Length"), ((str(number), text) for number, text in enumerate(lengths, 1)))

    def click(self, pointer: Pointer) -> None:
        self._ends += self._end_under(pointer)
        self.follow_document()

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        ends = self._ends
        if len(ends) % 2:
            ends = ends + (self._end_under(pointer) or ends[-1:])
        marks: list[Mark] = []
        for world, text in self._rulers(ends):
            marks += [
                Segments(world[None], np.array([_COLOUR]), 2),
                Pins(world, _COLOUR, text=text * bool(np.ptp(world, axis=0).any())),
            ]
        return marks

    def to_json(self, keys: list[int]) -> Any:
        whole = self._ends[: len(self._ends) // 2 * 2] if all(key in keys for key, _ in self._ends) else []
        return [(keys.index(key), point.tolist()) for key, point in whole]

    def restore(self, stored: Any) -> None:
        self._ends = [(key, np.array(point, float)) for key, point in stored or ()]
        self.follow_document()

    def _end_under(self, pointer: Pointer | None) -> list[tuple[int, np.ndarray]]:
        layer = self.layer_under(pointer)
        return [(layer.key, layer.placement.to_own(pointer.hit.world))] if layer and pointer and pointer.hit else []

    def _rulers(self, ends: list[tuple[int, np.ndarray]]) -> list[tuple[np.ndarray, str]]:
        layers, rulers = {layer.key: layer for layer in self.document.layers}, []
        for pair in zip(ends[::2], ends[1::2], strict=False):
            world = np.array([layers[key].placement.to_world(point) for key, point in pair])
            # Between two clouds, a length is only as well known as the less well known of their units.
            layer = min(
                (layers[key] for key, _ in pair),
                key=lambda each: (bool(each.cloud.mm_per_unit), bool(each.cloud.space.declared_unit)),
            )
            length = float(np.linalg.norm(world[1] - world[0])) / layer.placement.scale
            rulers.append((world, length_text(length, layer.cloud)))
        return rulers

    def _clear(self) -> None:
        self._ends.clear()
        self.follow_document()
        self.stage.refresh_cursor()
