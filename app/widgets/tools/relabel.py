"""The brush, the lasso and the piece tool, which give what is shown to a structure. Each stroke is one step of undo."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtWidgets import QComboBox, QLayout, QWidget

from ....core.anatomy.classes import CLASS_NAMES, STRUCTURE_NAMES
from ....core.anatomy.names import natural
from ....core.data.edits import Selection
from ....core.data.regions import Paint
from ...document import edits
from ...document.layer import Layer
from ...document.picture import Ball, Dots, Mark, Outline, Picture
from ...document.structures import amount_text, structures_in
from ...scene.picking import Picker
from ..context import Context
from ..parts import form, label, slider, swatch
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool

_ADVICE = (
    "Ctrl+click a point to take its structure, or type a new name. "
    "What is hidden, see-through or clipped is never changed, so hide what must stay, or show only what is doubtful."
)


class RelabelTool(Tool):
    cursor_shape = Qt.CursorShape.CrossCursor
    drags = True

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self._names: list[str] = []
        self._aimed_in: tuple[int, int] | None = None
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

    def lay_out_with(self, rows: dict[str, QWidget | QLayout], advice: str = _ADVICE, *more: QWidget | QLayout) -> None:
        self.lay_out(form({"Relabel as": self.target, **rows}), *more, label(advice, "hint"), self.outcome)

    def enter(self) -> None:
        self.outcome.clear()
        super().enter()

    def follow_document(self) -> None:
        if self._aimed_in not in [(self.document.resets, each.key) for each in self.document.layers]:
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

    def commit(self, layer: Layer, choose: Callable[[Layer], Selection]) -> None:
        name = self.target.currentText().strip()

        def work(layer: Layer) -> tuple[Layer, str] | None:
            chosen = choose(layer)
            return (edits.relabelled(layer, chosen, name), amount_text(layer.cloud, chosen)) if len(chosen) else None

        def done(now: Layer, result: tuple[Layer, str] | None) -> None:
            self.drop_preview()
            if result:
                self.document.edit(self.title, edits.rebased(result[0], now))
                self.outcome.setText(f"{result[1]} now {name}.")
                self._announce()
            self.stage.refresh()

        self.context.work_on("Relabelling", layer, work, done)

    def drop_preview(self) -> None:
        """Of an edit that has now been made."""

    def _announce(self) -> None:
        self.stage.setFocus()  # or the next shortcut would be typed into the name
        self.context.structure_chosen.emit(self.target.currentText().strip())

    def _aim_at(self, name: str) -> None:
        self.target.setCurrentIndex(self.target.findText(name))
        self.target.setEditText(name)
        self._note_cloud()

    def _note_cloud(self) -> None:
        self._aimed_in = (self.document.resets, self.document.active.key) if self.document.active else None


class BrushTool(RelabelTool):
    title = "Brush"
    hint = "Drag to relabel what the ball covers; [ and ] resize it. Drag the background, or Ctrl+drag, to rotate."

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self._stroke: tuple[Layer, Dots] | None = None
        self._dabs: list[np.ndarray] = []
        self._labels: set[int] = set()
        self._picker: Picker | None = None
        self._is_ended = False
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
        layer, dots = self._stroke
        return [replace(picture, dots=picture.dots | {str(layer.key): dots})]

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        if pointer is None or pointer.hit is None:
            return []
        radius = self.radius.value() / pointer.picker.camera.pixels_per_unit(pointer.picker.size)
        return [Ball(pointer.hit.world, radius, (255, 255, 255))]

    def begin_drag(self, pointer: Pointer) -> bool:
        layer = self.layer_under(pointer)
        if layer is None or pointer.hit is None or not self.has_target():
            return False
        self.document.activate(layer.key)
        self._stroke, self._picker, self._is_ended = (layer, layer.drawing[0]), pointer.picker, False
        self._dabs, self._labels = [pointer.hit.world], {*layer.solid_labels, int(layer.editable.ids[pointer.hit.row])}
        self._last = np.array([pointer.x, pointer.y])
        self._colour = edits.colour_for(layer, self.target.currentText())
        self.drag(pointer)
        return True

    def drag(self, pointer: Pointer) -> None:
        if self._stroke is None:
            return
        layer, dots = self._stroke
        own, here = Picture({"own": dots}), np.array([pointer.x, pointer.y])
        colours = dots.colours.copy()
        # A quick hand moves further between two events than the brush is wide.
        steps = int(np.linalg.norm(here - self._last) / self.radius.value() * 2) + 1
        for x, y in np.linspace(self._last, here, steps + 1)[1:]:
            if hit := pointer.picker.pick(own, x, y):
                rows = pointer.picker.in_ball(dots, hit.world, self.radius.value())
                colours[rows[np.isin(layer.editable.ids[rows], list(self._labels))], :3] = self._colour
                self._dabs.append(hit.world)
        self._last, self._stroke = here, (layer, replace(dots, colours=colours))
        self.stage.keep_moving()
        self.stage.refresh()

    def end_drag(self) -> None:
        if self._stroke and not self._is_ended:
            layer, picker = self._stroke[0], self._picker
            assert picker
            balls = Paint(self._dabs, self.radius.value() / picker.camera.pixels_per_unit(picker.size))
            self._is_ended = True
            self.commit(layer, partial(edits.in_region, depths=picker.unclipped(balls.depths), labels=self._labels))

    def drop_preview(self) -> None:
        if self._is_ended:
            self.leave()


class LassoTool(RelabelTool):
    title = "Lasso"
    hint = "Draw round what is to be relabelled. The lasso goes right through the cloud. Ctrl+drag rotates."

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
            depths = trail[-1].picker.within_outline(_pixels(trail))
            self.commit(layer, partial(edits.in_region, depths=depths, labels=layer.solid_labels))


class PieceTool(RelabelTool):
    title = "Relabel a piece"
    hint = "Click a structure to relabel all of it that is joined to that place, even behind the clipping plane."
    drags = False

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.lay_out_with({}, 'Ctrl+click a structure to take its name, or type one. "unlabelled" erases the piece.')

    def click(self, pointer: Pointer) -> None:
        if pointer.control:
            super().click(pointer)
        elif pointer.hit and (layer := self.layer_under(pointer)) and self.has_target():
            label, position = int(layer.editable.ids[pointer.hit.row]), layer.placement.to_own(pointer.hit.world)
            self.document.activate(layer.key)
            self.commit(layer, partial(edits.piece_of, label=label, position=position))


def _pixels(trail: list[Pointer]) -> np.ndarray:
    return np.array([(pointer.x, pointer.y) for pointer in trail])
