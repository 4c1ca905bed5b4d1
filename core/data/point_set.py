"""Points with a value of each kind for every one: a cloud's points, or a mesh's vertices."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..anatomy.colours import Colour
from ..errors import MedPointsError
from ..geometry.frames import transformed
from .labelling import Labelling, per_point
from .space import Basis, Space

AS_IT_IS: Any = object()
_NORMALS = (("nx", "ny", "nz"), ("Nx", "Ny", "Nz"), ("normal_x", "normal_y", "normal_z"))


@dataclass(frozen=True, eq=False, repr=False, init=False)
class PointSet:
    """Points in their file's own coordinates and order. Never changed in place: edits return a new set.

    `reference` is the labelling that they had before a model gave them another; it is never itself a prediction.
    `generated` flags the points that a model made up. `fields` holds every other per-point value of the file.
    `labels`, `label_names` and the like are the parts of the two labellings, and may be given in their place, as
    `frame` and `mm_per_unit` may in place of `space`.
    """

    points: np.ndarray
    labelling: Labelling
    reference: Labelling
    generated: np.ndarray | None
    colours: np.ndarray | None
    fields: dict[str, np.ndarray]
    space: Space
    name: str
    notices: tuple[str, ...]

    def __init__(
        self,
        points: ArrayLike,
        labels: ArrayLike | None = AS_IT_IS,
        label_names: dict[int, str] = AS_IT_IS,
        *,
        label_colours: dict[int, Colour] = AS_IT_IS,
        confidence: ArrayLike | None = AS_IT_IS,
        reference_labels: ArrayLike | None = AS_IT_IS,
        reference_names: dict[int, str] = AS_IT_IS,
        frame: str | None = AS_IT_IS,
        mm_per_unit: float | None = AS_IT_IS,
        labelling: Labelling | None = None,
        reference: Labelling | None = None,
        generated: ArrayLike | None = None,
        colours: ArrayLike | None = None,
        fields: dict[str, np.ndarray] | None = None,
        space: Space | None = None,
        name: str = "cloud",
        notices: tuple[str, ...] = (),
    ) -> None:
        points, space = _checked_points(points), space or Space()
        count = len(points)
        for title, values in (fields or {}).items():
            if len(values) != count:
                raise MedPointsError(f"The field {title!r} has {len(values)} values for {count} points.")
        space = space if frame is AS_IT_IS else space.with_frame(frame)
        vars(self).update(
            points=points,
            labelling=_revised("labels", count, labelling, labels, label_names, label_colours, confidence),
            reference=_revised("reference_labels", count, reference, reference_labels, reference_names),
            generated=None if generated is None else per_point("generated", generated, np.bool_, count),
            colours=None if colours is None else per_point("colours", colours, np.uint8, count, 3),
            fields=fields or {},
            space=space if mm_per_unit is AS_IT_IS else space.with_unit(mm_per_unit),
            name=name,
            notices=notices,
        )
        if not np.isfinite(points).all():
            self._drop_non_finite()

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        facts = f"{len(self):,} points, {len(self.label_names)} named labels, frame {self.frame}"
        return f"<{type(self).__name__} {self.name!r}: {facts}>"

    @property
    def labels(self) -> np.ndarray | None:
        return self.labelling.ids if self.labelling else None

    @property
    def label_names(self) -> dict[int, str]:
        return self.labelling.names

    @property
    def label_colours(self) -> dict[int, Colour]:
        return self.labelling.colours

    @property
    def confidence(self) -> np.ndarray | None:
        return self.labelling.confidence

    @property
    def reference_labels(self) -> np.ndarray | None:
        return self.reference.ids if self.reference else None

    @property
    def reference_names(self) -> dict[int, str]:
        return self.reference.names

    @property
    def is_generated(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.generated is None else self.generated

    @property
    def frame(self) -> str | None:
        return self.space.frame

    @property
    def mm_per_unit(self) -> float | None:
        return self.space.mm_per_unit

    @property
    def inferred(self) -> frozenset[str]:
        return self.space.names_with(Basis.INFERRED)

    def replace(self, **changes: Any) -> Self:
        """Labels, a frame or a unit that are changed in this way are a person's."""
        return replace(self, **changes)

    def with_notice(self, *notices: str) -> Self:
        new = tuple(notice for notice in notices if notice not in self.notices)
        return self.replace(notices=self.notices + new) if new else self

    def subset(self, chosen: np.ndarray) -> Self:
        """The points at an index array or a boolean mask."""
        return replace(self, **self._rows(chosen))

    def swapped(self) -> Self:
        """With its labels and its reference in each other's place, so that whatever works on the one does on both."""
        return self.replace(labelling=self.reference, reference=self.labelling)

    def moved(self, affine: np.ndarray) -> Self:
        """With its normals, by a (4, 4) matrix. The frame and the unit are left for the caller."""
        fields, turn = dict(self.fields), np.linalg.inv(affine[:3, :3]).T
        turn /= np.linalg.norm(turn[0])
        for names in _NORMALS:
            if all(name in fields for name in names):
                normals = np.stack([fields[name] for name in names])
                fields |= dict(zip(names, (turn @ normals).astype(normals.dtype), strict=True))
        return replace(self, points=transformed(self.points, affine), fields=fields)

    def _rows(self, chosen: np.ndarray) -> dict[str, Any]:
        arrays = {name: values[chosen] for name in ("generated", "colours") if (values := vars(self)[name]) is not None}
        return arrays | {
            "points": self.points[chosen],
            "labelling": self.labelling.subset(chosen),
            "reference": self.reference.subset(chosen),
            "fields": {name: values[chosen] for name, values in self.fields.items()},
        }

    def _drop_non_finite(self) -> None:
        finite = np.asarray(np.isfinite(self.points).all(axis=1))
        if not finite.any():
            raise MedPointsError("There are no finite points.")
        dropped = int((~finite).sum())
        notice = f"Dropped {dropped:,} point{'s' * (dropped > 1)} with a coordinate that is not a finite number."
        vars(self).update(self._rows(finite), notices=(*self.notices, notice))


def _checked_points(values: ArrayLike) -> np.ndarray:
    try:
        points = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise MedPointsError(f"Points must be numbers: {error}") from error
    if points.ndim != 2 or points.shape[1] != 3:
        raise MedPointsError(f"Points must have the shape (N, 3), not {points.shape}.")
    return points


def _revised(
    title: str,
    count: int,
    earlier: Labelling | None,
    ids: Any,
    names: Any,
    colours: Any = AS_IT_IS,
    confidence: Any = AS_IT_IS,
) -> Labelling:
    """The `earlier` labelling with the parts that are given, which are then a person's changes to it."""
    same_points = earlier is not None and len(earlier.ids) == count
    base = Labelling.blank(count) if earlier is None else earlier
    if (same_points or earlier is None) and all(part is AS_IT_IS for part in (ids, names, colours, confidence)):
        return base
    given = Labelling.given(
        count,
        (base.ids if base else None) if ids is AS_IT_IS else ids,
        base.confidence if confidence is AS_IT_IS else confidence,
        title,
        names=base.names if names is AS_IT_IS else names or {},
        colours=base.colours if colours is AS_IT_IS else colours or {},
        private_names=base.private_names,
    )
    if not (same_points and given):
        return given
    revised = base.corrected(given.ids, given.names).replace(colours=given.colours)
    return revised if confidence is AS_IT_IS else revised.replace(confidence=given.confidence)
