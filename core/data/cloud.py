"""A point cloud with all that travels with it."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import MedPointsError
from .frames import checked_frame

Colour = tuple[int, int, int]

PER_POINT_TYPES = {
    "labels": np.int64,
    "reference_labels": np.int64,
    "confidence": np.float32,
    "generated": np.bool_,
    "colours": np.uint8,
}


@dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """Points in their file's own coordinates and order. Never changed in place: edits return a new cloud.

    Label 0 means unlabelled. `reference_labels` are those that a cloud had before it was segmented.
    `generated` flags the points that a model made up. `fields` holds every other per-point value of the file.
    `frame` and `mm_per_unit` are declared by the file or the user unless `inferred` names them.
    """

    points: np.ndarray
    labels: np.ndarray | None = None
    label_names: dict[int, str] = field(default_factory=dict)
    _: KW_ONLY
    label_colours: dict[int, Colour] = field(default_factory=dict)
    reference_labels: np.ndarray | None = None
    reference_names: dict[int, str] = field(default_factory=dict)
    confidence: np.ndarray | None = None
    generated: np.ndarray | None = None
    colours: np.ndarray | None = None
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    frame: str | None = None
    mm_per_unit: float | None = None
    inferred: frozenset[str] = frozenset()
    mesh: Mesh | None = None
    name: str = "cloud"
    notices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            points = np.ascontiguousarray(self.points, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise MedPointsError(f"Points must be numbers: {error}") from error
        if points.ndim != 2 or points.shape[1] != 3:
            raise MedPointsError(f"Points must have the shape (N, 3), not {points.shape}.")
        self._set("points", points)
        for name, dtype in PER_POINT_TYPES.items():
            if (values := getattr(self, name)) is not None:
                self._set(
                    name, _per_point(name, values, dtype, (len(points), 3) if name == "colours" else (len(points),))
                )
        for name, values in self.fields.items():
            if len(values) != len(points):
                raise MedPointsError(f"The field {name!r} has {len(values)} values for {len(points)} points.")
        if self.frame is not None:
            self._set("frame", checked_frame(self.frame))
        if self.mm_per_unit is not None and not 0 < self.mm_per_unit < np.inf:
            raise MedPointsError(f"mm_per_unit must be a positive number, not {self.mm_per_unit}.")
        if not np.isfinite(points).all():
            self._drop_non_finite()

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"<Cloud {self.name!r}: {len(self):,} points, {len(self.label_names)} named labels, frame {self.frame}>"

    @property
    def declared_frame(self) -> str | None:
        return None if "frame" in self.inferred else self.frame

    @property
    def declared_unit(self) -> float | None:
        return None if "mm_per_unit" in self.inferred or self.mm_per_unit is None else float(self.mm_per_unit)

    def replace(self, **changes: Any) -> Cloud:
        return replace(self, **changes)

    def with_notice(self, notice: str) -> Cloud:
        return self if notice in self.notices else self.replace(notices=(*self.notices, notice))

    def subset(self, chosen: np.ndarray) -> Cloud:
        """The points at an index array or a boolean mask. The mesh no longer matches them, and is left behind."""
        return self.replace(**self._rows(chosen), mesh=None)

    def with_generated(self, points: np.ndarray, labels: np.ndarray | None = None) -> Cloud:
        """This cloud followed by made-up points: flagged, and with nothing in the fields that hold measurements."""

        def padded(values: np.ndarray) -> np.ndarray:
            blank = np.zeros((len(points), *values.shape[1:]), values.dtype)
            return np.concatenate([values, blank + np.nan if values.dtype.kind == "f" else blank])

        arrays = {name: padded(values) for name in PER_POINT_TYPES if (values := getattr(self, name)) is not None}
        earlier = np.zeros(len(self), bool) if self.generated is None else self.generated
        arrays["generated"] = np.concatenate([earlier, np.ones(len(points), bool)])
        if self.labels is not None and labels is not None:
            arrays["labels"] = np.concatenate([self.labels, labels])
        fields = {name: padded(values) for name, values in self.fields.items()}
        return self.replace(points=np.concatenate([self.points, points]), fields=fields, mesh=None, **arrays)

    def _rows(self, chosen: np.ndarray) -> dict[str, Any]:
        arrays = {name: values[chosen] for name in PER_POINT_TYPES if (values := getattr(self, name)) is not None}
        return {"points": self.points[chosen], "fields": {k: v[chosen] for k, v in self.fields.items()}, **arrays}

    def _drop_non_finite(self) -> None:
        finite = np.asarray(np.isfinite(self.points).all(axis=1))
        if not finite.any():
            raise MedPointsError("There are no finite points.")
        for name, values in self._rows(finite).items():
            self._set(name, values)
        dropped = len(finite) - len(self)
        notice = f"Dropped {dropped:,} point{'s' * (dropped > 1)} with a coordinate that is not a finite number."
        self._set("notices", (*self.notices, notice))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False)
class Mesh:
    """The surface that a cloud was sampled from: its vertices with their fields, and its faces, in the file's order.

    Face i has `face_sizes[i]` corners, whose vertex indices follow each other in the flat array `corners`.
    `face_labels` are those of a file that labels faces, since a vertex between two groups can keep only one label.
    `contour_points` counts the points of a file that held contours, from which this surface was built.
    """

    vertices: Cloud
    corners: np.ndarray
    face_sizes: np.ndarray
    face_labels: np.ndarray | None = None
    contour_points: int | None = None

    def triangles(self) -> np.ndarray:
        """(T, 3) vertex indices, with each polygon cut into a fan."""
        if (self.face_sizes == 3).all():
            return self.corners.reshape(-1, 3)
        fan_sizes = np.maximum(self.face_sizes - 2, 0)
        first = np.repeat(np.cumsum(self.face_sizes) - self.face_sizes, fan_sizes)
        step = np.arange(len(first)) - np.repeat(np.cumsum(fan_sizes) - fan_sizes, fan_sizes)
        return self.corners[np.stack([first, first + step + 1, first + step + 2], axis=1)]


def _per_point(name: str, values: Any, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != shape:
        raise MedPointsError(f"{name} must have the shape {shape} to match the points, not {array.shape}.")
    if array.dtype.kind not in "biuf":
        raise MedPointsError(f"{name} must be numbers, not {array.dtype}.")
    if dtype is np.int64 and array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.rint(array))).all():
        raise MedPointsError(f"{name} must be whole numbers.")
    return array.astype(dtype, copy=False)
