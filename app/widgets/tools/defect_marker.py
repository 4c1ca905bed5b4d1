"""Marking a defect or a resection: by a sphere, by one or two planes, or by painting."""

from __future__ import annotations

from typing import Any

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QDoubleSpinBox, QLayout, QWidget

from ....core.data.regions import Paint, Plane, Region, Sphere, Wedge
from ...document.layer import Layer
from ...document.picture import Mark, Segments
from ..parts import Choice, button, column, form, label, number_box, row, set_quietly
from ..pointer import Pointer
from .fill import MASK_COLOUR, ball_of

_HINTS = {
    Sphere: "Click a cut face, or type a centre; [ and ] resize the sphere. Ctrl+click moves it into a gap.",
    Plane: "Drag a line across the bone. The arrow shows the marked side. Ctrl+drag rotates.",
    Wedge: "Drag a line across the bone for each cut. A further line moves the nearer one. Ctrl+drag rotates.",
    Paint: "Paint the cut faces, or what is to be cut out; [ and ] resize the brush. Ctrl+drag rotates.",
}
_LEAST_DRAG = 8
_RAYS = 24
_PLANE_MM = 40.0


class DefectMarker(QWidget):
    """Positions are in the bone's own coordinates, and lengths in mm."""

    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._is_placed = self._has_first = False
        self._dabs: list[np.ndarray] = []
        self._line: list[Pointer] = []
        self.kind = Choice(self._switch, {Sphere: "a sphere", Plane: "a plane", Wedge: "two planes", Paint: "paint"})
        self.centre = [number_box(-1e7, 1e7, 0, "", self._place) for _ in "xyz"]
        self.normal = [number_box(-1, 1, axis == "z", "", self._place, step=0.05, decimals=2) for axis in "xyz"]
        self.second_centre = [number_box(-1e7, 1e7, 0, "", self._place) for _ in "xyz"]
        self.second_normal = [number_box(-1, 1, -(axis == "z"), "", self._place, 0.05, 2) for axis in "xyz"]
        self.radius = number_box(1, 500, 45, " mm", self._resize)
        self.brush = number_box(1, 50, 5, " mm", self._resize)
        self.length = number_box(0, 500, 0, " mm", self._resize)
        self.length.setSpecialValueText("to the end")
        self.flip_button, self._hint = button("Flip", self._flip), label(kind="hint")
        rows = {"Mark with": self.kind, "Centre": row(*self.centre), "Normal": row(*self.normal)}
        rows |= {"Length": row(self.length, self.flip_button), "Radius": self.radius, "Brush": self.brush}
        rows |= {"Second centre": row(*self.second_centre), "Second normal": row(*self.second_normal)}
        self._form, self._own_rows = form(rows), len(rows)
        column(self, self._hint, self._form, margin=0)
        self._show_rows()

    def add_rows(self, rows: dict[str, QWidget | QLayout]) -> None:
        """Below its own, so that the titles of both line up."""
        for title, widget in rows.items():
            self._form.addRow(title, widget)

    @property
    def drags(self) -> bool:
        return self.kind.value is not Sphere

    def region(self, layer: Layer) -> Region | None:
        unit = layer.cloud.space.mm
        if self.kind.value is Paint:
            return Paint(self._dabs, self.brush.value() / unit) if self._dabs else None
        centre, normal = _values(self.centre), _values(self.normal)
        if self._is_placed and self.kind.value is Sphere:
            return Sphere(centre, self.radius.value() / unit)
        if self.kind.value is Wedge:
            second = _values(self.second_centre), _values(self.second_normal)
            is_whole = self._is_placed and normal.any() and second[1].any()
            return Wedge(Plane(centre, normal), Plane(*second)) if is_whole else None
        return Plane(centre, normal, self.length.value() / unit or None) if self._is_placed and normal.any() else None

    def clear(self) -> None:
        self._is_placed, self._has_first, self._dabs, self._line = False, False, [], []

    def to_json(self) -> dict[str, Any]:
        boxes = {name: _values(own).tolist() for name, own in self._boxes.items()}
        dabs = [dab.tolist() for dab in self._dabs]
        return boxes | {"kind": self.kind.value.__name__, "placed": self._is_placed, "dabs": dabs}

    def restore(self, stored: dict[str, Any]) -> None:
        self.kind.select({kind.__name__: kind for kind in _HINTS}[stored["kind"]])
        self._is_placed, self._dabs = stored["placed"], [np.array(dab, float) for dab in stored["dabs"]]
        for name, own in self._boxes.items():
            _set(own, np.array(stored.get(name, _values(own)), float))
        self._show_rows()

    @property
    def _boxes(self) -> dict[str, list[QDoubleSpinBox]]:
        first = {"centre": self.centre, "normal": self.normal, "sizes": [self.radius, self.brush, self.length]}
        return first | {"second_centre": self.second_centre, "second_normal": self.second_normal}

    def follow(self, layer: Layer) -> None:
        for box in (*self.centre, *self.second_centre):
            box.setDecimals(4 if layer.cloud.space.mm > 1 else 1)

    def scale_by(self, factor: float) -> None:
        if box := {Sphere: self.radius, Plane: self.length, Paint: self.brush}.get(self.kind.value):
            box.setValue(box.value() * factor)

    def move_to(self, centre: np.ndarray) -> None:
        _set(self.centre, centre)
        self._place()

    def drag(self, pointer: Pointer, layer: Layer) -> None:
        if self.kind.value in (Plane, Wedge):
            self._line = [*self._line[:1], pointer]
        elif pointer.hit and pointer.hit.layer == layer.key:
            dab, step = layer.placement.to_own(pointer.hit.world), 0.5 * self.brush.value() / layer.cloud.space.mm
            if all(np.linalg.norm(dab - other) > step for other in self._dabs):
                self._dabs.append(dab)

    def end_drag(self, layer: Layer) -> None:
        line, self._line = self._line, []
        if self.kind.value is Paint:
            self.changed.emit()
        elif len(line) == 2 and (plane := _plane_across(line[0], line[1], layer)):
            if self.kind.value is Wedge:
                self._add_cut(plane)
            else:
                _set(self.normal, np.array(plane.normal))
                self.move_to(np.array(plane.centre))

    def _add_cut(self, plane: Plane) -> None:
        """The first, the second, or else in place of the nearer. Once there are two, they are turned to face."""
        cuts = [(self.centre, self.normal), (self.second_centre, self.second_normal)]
        apart = [np.linalg.norm(_values(centre) - plane.centre) for centre, _ in cuts]
        centre, normal = cuts[int(np.argmin(apart)) if self._is_placed else self._has_first]
        _set(centre, np.array(plane.centre))
        _set(normal, np.array(plane.normal))
        if self._is_placed or self._has_first:
            for (centre, normal), (other, _) in zip(cuts, cuts[::-1], strict=True):
                _set(normal, _values(normal) * np.copysign(1, _values(normal) @ (_values(other) - _values(centre))))
            self._place()
        self._has_first = True

    def marks(self, layer: Layer) -> list[Mark]:
        if len(self._line) == 2:
            return [_segments(np.array([[_in_world(end, layer.placement.origin) for end in self._line]]))]
        match self.region(layer):
            case Sphere() as sphere:
                return [ball_of(sphere, layer, placed=True)]
            case Paint(dabs, radius):
                return [ball_of(Sphere(dab, radius), layer, placed=True) for dab in dabs]
            case Plane() as plane:
                planes = [plane]
            case Wedge(first, second):
                planes = [first, second]
            case None:
                normal = _values(self.normal)
                planes = [Plane(_values(self.centre), normal)] if self._has_first and normal.any() else []
        return [
            _segments(layer.placement.to_world(_outline(each, _PLANE_MM / layer.cloud.space.mm))) for each in planes
        ]

    def marks_under_pointer(self, layer: Layer, point: np.ndarray) -> list[Mark]:
        box = {Sphere: self.radius, Paint: self.brush}.get(self.kind.value)
        return [ball_of(Sphere(point, box.value() / layer.cloud.space.mm), layer, placed=False)] if box else []

    def _show_rows(self) -> None:
        self._hint.setText(_HINTS[self.kind.value])
        shown = {Sphere: (1, 4), Plane: (1, 2, 3), Wedge: (1, 2, 6, 7), Paint: (5,)}[self.kind.value]
        for place in range(1, self._own_rows):
            self._form.setRowVisible(place, place in shown)

    def _switch(self) -> None:
        self.clear()
        self._show_rows()
        self.changed.emit()

    def _place(self) -> None:
        self._is_placed = True
        self.changed.emit()

    def _resize(self) -> None:
        if self._is_placed or self._dabs:
            self.changed.emit()

    def _flip(self) -> None:
        _set(self.normal, -_values(self.normal))
        self._resize()


def _plane_across(start: Pointer, end: Pointer, layer: Layer) -> Plane | None:
    """Through a line on the screen and along the line of sight, set where it first meets the bone."""
    if np.hypot(end.x - start.x, end.y - start.y) < _LEAST_DRAG:
        return None
    pixels = np.linspace((start.x, start.y), (end.x, end.y), _RAYS)
    hits = [hit for x, y in pixels if (hit := end.picker.pick(end.picture, x, y)) and hit.layer == layer.key]
    if not hits:
        return None
    middle, own = hits[len(hits) // 2], layer.placement.to_own
    first, last = (_in_world(pointer, middle.world) for pointer in (start, end))
    centre = own(middle.world)
    normal = np.cross(own(last) - own(first), own(middle.world + end.picker.camera.axes[2]) - centre)
    # What is replaced is mostly the smaller part.
    labels = layer.cloud.labelling.ids
    beyond = Plane(centre, normal).depths(layer.cloud.points[labels == labels[middle.row]]) > 0
    return Plane(centre, normal if beyond.mean() < 0.5 else -normal)


def _outline(plane: Plane, size: float) -> np.ndarray:
    """(n, 2, 3): a square on the plane and on any far face, and an arrow into what is marked."""
    normal, (_, across, up) = np.array(plane.normal), size * np.linalg.svd([plane.normal])[2]
    corners = np.array([across + up, across - up, -across - up, up - across])
    square, tip = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1), 0.5 * size * normal
    arrow = [(tip, 0 * tip), *((tip, 0.7 * tip + 0.1 * side) for side in (across, -across, up, -up))]
    far = [square + plane.thickness * normal] if plane.thickness else []
    return np.concatenate([square, arrow, *far]) + plane.centre


def _in_world(pointer: Pointer, level_with: np.ndarray) -> np.ndarray:
    return pointer.picker.camera.unproject(pointer.x, pointer.y, pointer.picker.size, level_with)


def _segments(ends: np.ndarray) -> Segments:
    return Segments(ends, np.tile(MASK_COLOUR, (len(ends), 1)))


def _values(boxes: list[QDoubleSpinBox]) -> np.ndarray:
    return np.array([box.value() for box in boxes])


def _set(boxes: list[QDoubleSpinBox], values: np.ndarray) -> None:
    for box, value in zip(boxes, values.tolist(), strict=True):
        set_quietly(box, value)
