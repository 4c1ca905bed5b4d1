"""The brush, the lasso and the piece tool, which give shown points to a structure. Each stroke is one step of undo."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtWidgets import QComboBox, QLayout, QWidget

from ....core.anatomy.classes import CLASS_NAMES, STRUCTURE_NAMES
from ....core.anatomy.names import natural
from ...document import edits
from ...document.layer import Layer
from ...document.picture import Ball, Dots, Mark, Outline, Picture
from ...document.pieces import piece_at
from ...document.structures import structures_in
from ..context import Context
from ..parts import form, label, slider, swatch
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool

_ADVICE = (
    "Ctrl+click a point to take its structure, or type a new name. "
    "Hidden and clipped points are never changed, so hide what must stay, or show only the doubtful points."
)


class _RelabelTool(Tool):
    cursor_shape = Qt.CursorShape.CrossCursor
    drags = True

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self._names: list[str] = []
        self._aimed_in: tuple[int, str, str] | None = None
        self.target = QComboBox()
        self.target.setEditable(True)
        self.target.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.target.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.target.setMaxVisibleItems(20)
        if field := self.target.lineEdit():
            field.setPlaceholderText("Choose a structure")
        self.target.activated.connect(lambda: self._announce())
        self.target.editTextChanged.connect(self._note_cloud)
        self.outcome = label()
        context.structure_chosen.connect(self._aim_at)

    def lay_out_with(self, rows: dict[str, QWidget | QLayout], advice: str = _ADVICE) -> None:
        self.lay_out(form({"Relabel as": self.target, **rows}), label(advice, "hint"), self.outcome)

    def enter(self) -> None:
        self.outcome.clear()
        super().enter()

    def follow_document(self) -> None:
        if self._aimed_in not in [_identity(each) for each in self.document.layers]:
            self._aim_at("")
        if (layer := self.document.active) is None:
            return
        labelling = layer.editable
        present = {each.name: each.colour for each in structures_in(labelling)}
        absent = {*labelling.names.values(), *CLASS_NAMES, *STRUCTURE_NAMES, labelling.name_of(0)} - present.keys()
        names = sorted(present, key=natural) + sorted(absent, key=natural)
        if names != self._names:
            self._names, typed = names, self.target.currentText()
            with QSignalBlocker(self.target):
                self.target.clear()
                for name in names:
                    self.target.addItem(swatch(present[name]), name) if name in present else self.target.addItem(name)
                self._aim_at(typed)

    def click(self, pointer: Pointer) -> None:
        layer = self.layer_under(pointer)
        if pointer.control and pointer.hit and layer and layer.labelling:
            self.context.structure_chosen.emit(layer.labelling.name_of(int(layer.labelling.ids[pointer.hit.row])))

    def has_target(self) -> bool:
        if not self.target.currentText().strip():
            self.context.tell("First choose what to relabel as: in the list, or with Ctrl+click on a point.")
        return bool(self.target.currentText().strip())

    def commit(self, layer: Layer, rows: np.ndarray, name: str = "") -> None:
        name, now = name or self.target.currentText().strip(), self.context.unchanged(layer)
        if len(rows) and now:
            self.document.edit(self.title, edits.relabelled(now, rows, name))
            self.outcome.setText(f"{len(rows):,} points are now {name}.")
            self._announce()
        self.stage.refresh()

    def _announce(self) -> None:
        self.stage.setFocus()  # or the next shortcut would be typed into the name
        self.context.structure_chosen.emit(self.target.currentText().strip())

    def _aim_at(self, name: str) -> None:
        self.target.setCurrentIndex(self.target.findText(name))
        self.target.setEditText(name)
        self._note_cloud()

    def _note_cloud(self) -> None:
        self._aimed_in = _identity(self.document.active) if self.document.active else None


class BrushTool(_RelabelTool):
    title = "Brush"
    hint = "Drag over the points to paint them; [ and ] resize the brush. Drag the background, or Ctrl+drag, to rotate."

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self._stroke: tuple[Layer, np.ndarray, Dots] | None = None
        self._last, self._colour = np.zeros(2), (0, 0, 0)
        self.radius = slider(4, 150, 24, stage.refresh_cursor)
        self.lay_out_with({"Size": self.radius})

    def leave(self) -> None:
        self._stroke = None

    def scale_by(self, factor: float) -> None:
        self.radius.setValue(round(self.radius.value() * factor))

    def pictures(self) -> list[Picture]:
        picture = self.document.picture()
        if self._stroke is None:
            return [picture]
        layer, _, dots = self._stroke
        return [replace(picture, dots=picture.dots | {str(layer.key): dots})]

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        if pointer is None or pointer.hit is None:
            return []
        radius = self.radius.value() / pointer.picker.camera.pixels_per_unit(pointer.picker.size)
        return [Ball(pointer.hit.world, radius, (255, 255, 255))]

    def begin_drag(self, pointer: Pointer) -> bool:
        layer = self.layer_under(pointer)
        if layer is None or not self.has_target():
            return False
        self.document.activate(layer.key)
        self._stroke = layer, np.zeros(len(layer.cloud), bool), layer.drawing[0]
        self._last = np.array([pointer.x, pointer.y])
        self._colour = edits.colour_for(layer, self.target.currentText())
        self.drag(pointer)
        return True

    def drag(self, pointer: Pointer) -> None:
        if self._stroke is None:
            return
        layer, painted, dots = self._stroke
        own, here = Picture({"own": dots}), np.array([pointer.x, pointer.y])
        colours = dots.colours.copy()
        # A quick hand moves further between two events than the brush is wide.
        steps = int(np.linalg.norm(here - self._last) / self.radius.value() * 2) + 1
        for x, y in np.linspace(self._last, here, steps + 1)[1:]:
            if hit := pointer.picker.pick(own, x, y):
                rows = pointer.picker.in_ball(dots, hit.world, self.radius.value())
                painted[rows], colours[rows, :3] = True, self._colour
        self._last, self._stroke = here, (layer, painted, replace(dots, colours=colours))
        self.stage.keep_moving()
        self.stage.refresh()

    def end_drag(self) -> None:
        stroke, self._stroke = self._stroke, None
        if stroke:
            self.commit(stroke[0], np.flatnonzero(stroke[1]))


class LassoTool(_RelabelTool):
    title = "Lasso"
    hint = "Draw round the points to relabel. The lasso goes right through the cloud. Ctrl+drag rotates."

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self._trail: list[Pointer] = []
        self.lay_out_with({})

    def leave(self) -> None:
        self._trail = []

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        return [Outline(_pixels(self._trail))] if self._trail else []

    def begin_drag(self, pointer: Pointer) -> bool:
        self._trail = [pointer] if self.has_target() else []
        return bool(self._trail)

    def drag(self, pointer: Pointer) -> None:
        if self._trail:
            self._trail.append(pointer)

    def end_drag(self) -> None:
        trail, self._trail, layer = self._trail, [], self.document.active
        if len(trail) > 2 and layer and layer.look.visible:
            self.commit(layer, trail[-1].picker.in_outline(layer.drawing[0], _pixels(trail)))


class PieceTool(_RelabelTool):
    title = "Relabel a piece"
    hint = "Click a structure to relabel all of it that is joined to that place, even behind the clipping plane."
    drags = False

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.lay_out_with({}, 'Ctrl+click a structure to take its name, or type one. "unlabelled" erases the piece.')

    def click(self, pointer: Pointer) -> None:
        if pointer.control:
            super().click(pointer)
        elif pointer.hit and self.has_target():
            row, done = pointer.hit.row, partial(self.commit, name=self.target.currentText().strip())
            self.document.activate(pointer.hit.layer)
            self.context.work_on("Finding the piece", self.document.active, partial(piece_at, row=row), done)


def _identity(layer: Layer) -> tuple[int, str, str]:
    """The key alone will not do, since keys start again with each workspace."""
    return layer.key, layer.source, layer.cloud.name


def _pixels(trail: list[Pointer]) -> np.ndarray:
    return np.array([(pointer.x, pointer.y) for pointer in trail])
