"""A point cloud with all that travels with it."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..anatomy.identity import covers
from ..anatomy.names import natural
from ..errors import MedPointsError
from ..geometry.frames import affine_between
from .following import cropped, followed
from .image import Image
from .label_map import LabelMap
from .mesh import Mesh
from .point_set import AS_IT_IS, PointSet
from .source import Source, labelled_mesh


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Cloud(PointSet):
    """Points, and the `source` that they were drawn from, if there is one. On a mesh, each lies on one of its `faces`.

    The points are what a model sees, and the source is what is drawn, measured and exported. `edits` changes the source
    and has the points follow. A change that is given here as points reaches the source when it is made.
    """

    source: Source | None
    faces: np.ndarray | None

    def __init__(
        self,
        points: ArrayLike,
        labels: ArrayLike | None = AS_IT_IS,
        label_names: dict[int, str] = AS_IT_IS,
        *,
        source: Source | None = None,
        faces: np.ndarray | None = None,
        **values: Any,
    ) -> None:
        super().__init__(points, labels, label_names, **values)
        if isinstance(source, Mesh) and faces is None:
            faces = source.faces_under(self.points, self.labelling.ids)
        vars(self).update(source=source, faces=faces if isinstance(source, Mesh) else None)

    @classmethod
    def of(cls, points: PointSet, source: Source | None = None, faces: np.ndarray | None = None) -> Self:
        return cls(**{each.name: getattr(points, each.name) for each in fields(PointSet)}, source=source, faces=faces)

    def __getitem__(self, name: str) -> Self:
        """One structure, such as "Left Kidney", or all of a class, such as "rib"."""
        labels = self.require_named(name)
        names = {label: own for label, own in self.label_names.items() if label in labels}
        return self.subset(np.isin(self.labelling.ids, labels)).replace(label_names=names)

    def __contains__(self, name: str) -> bool:
        return bool(self.labels_named(name))

    __iter__ = None  # or Python would try the indices 0, 1, 2 as names

    def require_named(self, name: str) -> list[int]:
        if not (labels := self.labels_named(name)):
            known = ", ".join(sorted(map(self.labelling.name_of, filter(None, self.labelling.used)), key=natural))
            advice = f"It has: {known}." if known else "It has no labels, so segment it first."
            raise MedPointsError(f"{self.name} has no structure called {name!r}. {advice}")
        return labels

    def labels_named(self, name: str) -> list[int]:
        if not isinstance(name, str):
            raise MedPointsError(f'A structure is asked for by its name, as in cloud["liver"], not by {name!r}.')
        names = {label: self.labelling.name_of(label) for label in self.labelling.used}
        return [label for label, own in names.items() if own == name] or [
            label for label, own in names.items() if covers(name, own)
        ]

    @cached_property
    def mesh(self) -> Mesh | None:
        """The source's surface, with the labels that it has now. A label map's is traced when first asked for."""
        return self.source and labelled_mesh(self.source, self)

    @property
    def label_map(self) -> LabelMap | None:
        return self.source if isinstance(self.source, LabelMap) else None

    @property
    def image(self) -> Image | None:
        return self.label_map and self.label_map.image

    def without_source(self) -> Self:
        return replace(self, source=None) if self.source else self

    def replace(self, **changes: Any) -> Self:
        """Labels, a frame or a unit that are changed in this way are a person's."""
        if "source" in changes or self.source is None:
            return replace(self, **{"faces": None} | changes)
        before, after, source = self, replace(self, **changes), self.source
        if len(after) != len(before):
            return after.without_source()
        if after.points is not before.points:
            affine = affine_between(before.points, after.points)
            before, source = replace(before, points=after.points), source if affine is None else source.moved(affine)
        source = followed(source, before, after)
        return after if source is self.source else replace(after, source=source)

    def subset(self, chosen: np.ndarray) -> Self:
        """The points at an index array or a boolean mask. The source is cropped with them, but never thinned."""
        source, faces = cropped(self.source, self, self.faces, chosen) if self.source else (None, None)
        return replace(self, **self._rows(chosen), source=source, faces=faces)

    def swapped(self) -> Self:
        if self.source is None or self.source.reference is None:
            return super().swapped()
        return replace(self, labelling=self.reference, reference=self.labelling, source=self.source.swapped())

    def with_reference_as_labels(self) -> Self:
        """As its file labelled it, with no prediction."""
        return self.swapped().replace(reference=None) if self.reference else self

    def moved(self, affine: np.ndarray) -> Self:
        return replace(super().moved(affine), source=self.source and self.source.moved(affine))

    def with_generated(self, points: np.ndarray, labels: np.ndarray | None = None) -> Self:
        """Its points followed by made-up ones, which are flagged and have nothing in the fields that hold measurements.

        The result has no source: `convert.fills` makes the one that belongs to it.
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
            source=None,
        )

    def to_pyvista(self) -> Any:
        """A `PolyData` with the labels and fields: of the source's surface if there is one, else of the points."""
        return _converter("pyvista").to_pyvista(self)

    def to_trimesh(self) -> Any:
        """A `Trimesh` of the source's surface if there is one, else a `PointCloud`, coloured by label."""
        return _converter("trimesh").to_trimesh(self)

    def plot(self, **options: Any) -> Any:
        """Show it in pyvista's window, or in its notebook view. The options are those of `pyvista.plot`."""
        return _converter("pyvista").plot(self, **options)


def _converter(library: str) -> Any:
    """By name, as the registry finds a format: the converters stand above this module."""
    return import_module(f"...convert.{library}_objects", __name__)
