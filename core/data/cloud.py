"""A point cloud with all that travels with it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..anatomy.colours import Colour
from ..errors import MedPointsError
from ..geometry.frames import checked_frame, transformed
from .labelling import Labelling, per_point
from .mesh import Mesh
from .regions import Sphere
from .source import Source

_AS_IT_IS: Any = object()
_NORMALS = (("nx", "ny", "nz"), ("Nx", "Ny", "Nz"), ("normal_x", "normal_y", "normal_z"))


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Cloud:
    """Points in their file's own coordinates and order. Never changed in place: edits return a new cloud.

    `reference` is the labelling that a cloud had before a model gave it another; it is never itself a prediction.
    `generated` flags the points that a model made up. `fields` holds every other per-point value of the file.
    `frame` and `mm_per_unit` are the user's, unless `tagged` names them as the file's or `inferred` as a model's.
    `source` is the mesh, and any voxels, that the points were drawn from.

    `labels`, `label_names` and the like are the parts of the two labellings, and may be given in their place.
    """

    points: np.ndarray
    labelling: Labelling
    reference: Labelling
    generated: np.ndarray | None
    colours: np.ndarray | None
    fields: dict[str, np.ndarray]
    frame: str | None
    mm_per_unit: float | None
    inferred: frozenset[str]
    tagged: frozenset[str]
    source: Source | None
    name: str
    notices: tuple[str, ...]

    def __init__(
        self,
        points: ArrayLike,
        labels: ArrayLike | None = _AS_IT_IS,
        label_names: dict[int, str] = _AS_IT_IS,
        *,
        label_colours: dict[int, Colour] = _AS_IT_IS,
        confidence: ArrayLike | None = _AS_IT_IS,
        reference_labels: ArrayLike | None = _AS_IT_IS,
        reference_names: dict[int, str] = _AS_IT_IS,
        mesh: Mesh | None = _AS_IT_IS,
        labelling: Labelling | None = None,
        reference: Labelling | None = None,
        generated: ArrayLike | None = None,
        colours: ArrayLike | None = None,
        fields: dict[str, np.ndarray] | None = None,
        frame: str | None = None,
        mm_per_unit: float | None = None,
        inferred: frozenset[str] = frozenset(),
        tagged: frozenset[str] = frozenset(),
        source: Source | None = None,
        name: str = "cloud",
        notices: tuple[str, ...] = (),
    ) -> None:
        points = _checked_points(points)
        count = len(points)
        for title, values in (fields or {}).items():
            if len(values) != count:
                raise MedPointsError(f"The field {title!r} has {len(values)} values for {count} points.")
        if mm_per_unit is not None and not 0 < mm_per_unit < np.inf:
            raise MedPointsError(f"mm_per_unit must be a positive number, not {mm_per_unit}.")
        vars(self).update(
            points=points,
            labelling=_revised("labels", count, labelling, labels, label_names, label_colours, confidence),
            reference=_revised("reference_labels", count, reference, reference_labels, reference_names),
            generated=None if generated is None else per_point("generated", generated, np.bool_, count),
            colours=None if colours is None else per_point("colours", colours, np.uint8, count, 3),
            fields=fields or {},
            frame=None if frame is None else checked_frame(frame),
            mm_per_unit=mm_per_unit,
            inferred=inferred,
            tagged=tagged,
            source=source if source and len(source.rows) == count else None,
            name=name,
            notices=notices,
        )
        if not np.isfinite(points).all():
            self._drop_non_finite()
        if mesh is not _AS_IT_IS:
            vars(self)["source"] = mesh and Source.under(self.points, mesh)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"<Cloud {self.name!r}: {len(self):,} points, {len(self.label_names)} named labels, frame {self.frame}>"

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
    def mesh(self) -> Mesh | None:
        """The source's surface with the labels that it came with, less what was cropped away with its points."""
        return self.source and self.source.kept_mesh

    @property
    def is_generated(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.generated is None else self.generated

    @property
    def declared_frame(self) -> str | None:
        return None if "frame" in self.inferred else self.frame

    @property
    def declared_unit(self) -> float | None:
        return None if "mm_per_unit" in self.inferred or self.mm_per_unit is None else float(self.mm_per_unit)

    def replace(self, **changes: Any) -> Cloud:
        """Labels, a frame or a unit that are changed in this way are a person's."""
        given = changes.keys() & {"frame", "mm_per_unit"}
        changes = {"inferred": self.inferred - given, "tagged": self.tagged - given} | changes
        if self.source and "points" in changes and not changes.keys() & {"source", "mesh"}:
            changes["source"] = self.source.following(self.points, _checked_points(changes["points"]))
        return replace(self, **changes)

    def with_notice(self, *notices: str) -> Cloud:
        new = tuple(notice for notice in notices if notice not in self.notices)
        return self.replace(notices=self.notices + new) if new else self

    def subset(self, chosen: np.ndarray) -> Cloud:
        """The points at an index array or a boolean mask. The source is cropped with them, but never thinned."""
        return replace(self, **self._rows(chosen))

    def with_generated(
        self, points: np.ndarray, labels: np.ndarray | None = None, region: Sphere | None = None
    ) -> Cloud:
        """This cloud followed by made-up points, which take the place of the source inside `region`.

        They are flagged, and have nothing in the fields that hold measurements.
        """

        def padded(values: np.ndarray) -> np.ndarray:
            blank = np.zeros((len(points), *values.shape[1:]), values.dtype)
            return np.concatenate([values, blank + np.nan if values.dtype.kind == "f" else blank])

        unlabelled = np.zeros(len(points), np.int64)
        return replace(
            self,
            points=np.concatenate([self.points, points]),
            labelling=self.labelling.extended(unlabelled if labels is None else labels),
            reference=self.reference.extended(unlabelled),
            generated=np.concatenate([self.is_generated, np.ones(len(points), bool)]),
            colours=None if self.colours is None else padded(self.colours),
            fields={name: padded(values) for name, values in self.fields.items()},
            source=self.source and self.source.extended(len(points), region),
        )

    def moved(self, affine: np.ndarray) -> Cloud:
        """With its normals and its source, by a (4, 4) matrix. The frame and the unit are left for the caller."""
        fields, turn = dict(self.fields), np.linalg.inv(affine[:3, :3]).T
        turn /= np.linalg.norm(turn[0])
        for names in _NORMALS:
            if all(name in fields for name in names):
                normals = np.stack([fields[name] for name in names])
                fields |= dict(zip(names, (turn @ normals).astype(normals.dtype), strict=True))
        source = self.source and self.source.moved(affine)
        return replace(self, points=transformed(self.points, affine), fields=fields, source=source)

    def to_pyvista(self) -> Any:
        """A `PolyData` with the labels and fields: of the source's surface if there is one, else of the points."""
        from ..formats.objects import to_pyvista

        return to_pyvista(self)

    def to_trimesh(self) -> Any:
        """A `Trimesh` of the source's surface if there is one, else a `PointCloud`, coloured by label."""
        from ..formats.objects import to_trimesh

        return to_trimesh(self)

    def _rows(self, chosen: np.ndarray) -> dict[str, Any]:
        arrays = {name: values[chosen] for name in ("generated", "colours") if (values := vars(self)[name]) is not None}
        return arrays | {
            "points": self.points[chosen],
            "labelling": self.labelling.subset(chosen),
            "reference": self.reference.subset(chosen),
            "fields": {name: values[chosen] for name, values in self.fields.items()},
            "source": self.source and self.source.subset(chosen),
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
    colours: Any = _AS_IT_IS,
    confidence: Any = _AS_IT_IS,
) -> Labelling:
    """The `earlier` labelling with the parts that are given, which are then a person's changes to it."""
    same_points = earlier is not None and len(earlier.ids) == count
    base = Labelling.blank(count) if earlier is None else earlier
    if (same_points or earlier is None) and all(part is _AS_IT_IS for part in (ids, names, colours, confidence)):
        return base
    given = Labelling.given(
        count,
        (base.ids if base else None) if ids is _AS_IT_IS else ids,
        base.confidence if confidence is _AS_IT_IS else confidence,
        title,
        names=base.names if names is _AS_IT_IS else names or {},
        colours=base.colours if colours is _AS_IT_IS else colours or {},
        private_names=base.private_names,
    )
    if not (same_points and given):
        return given
    revised = base.corrected(given.ids, given.names).replace(colours=given.colours)
    return revised if confidence is _AS_IT_IS else revised.replace(confidence=given.confidence)
