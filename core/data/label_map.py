"""The voxels of each structure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..geometry.isosurfaces import Surface, mask_surface
from ..geometry.masks import Mask
from ..geometry.voxelising import on_grid
from ..geometry.voxels import Grid
from .image import Image
from .regions import Plane

_TRACE = 0.2
"""The share of generated voxels above which a place on a surface counts as generated."""


@dataclass(frozen=True, eq=False)
class Segment:
    """One structure's `mask`. Of its voxels, a person labelled the `corrected`, and a model made up the `generated`.

    A mask that is given to it may lie on any grid.
    """

    mask: Mask
    corrected: Mask
    generated: Mask

    @classmethod
    def of(cls, mask: Mask, *, corrected: bool = False, generated: bool = False) -> Segment:
        none = Mask.empty(mask.grid)
        return cls(mask, mask if corrected else none, mask if generated else none)

    @classmethod
    def union(cls, segments: list[Segment]) -> Segment:
        """On the first one's grid, which grows if the others reach beyond it."""
        if len(segments) == 1:
            return segments[0]
        grid = segments[0].grid.holding(np.concatenate([each.mask.corners() for each in segments]))
        return cls(*map(Mask.union, map(list, zip(*(each.on(grid) for each in segments), strict=True))))

    def __bool__(self) -> bool:
        return bool(self.mask)

    def __iter__(self) -> Iterator[Mask]:
        return iter((self.mask, self.corrected, self.generated))

    @property
    def grid(self) -> Grid:
        return self.mask.grid

    def on(self, grid: Grid) -> Segment:
        if self.grid.matches(grid):
            return self
        whole = on_grid(self.mask, grid)
        return self._each(lambda mask: whole if mask is self.mask else on_grid(mask, grid).intersection(whole))

    def within(self, mask: Mask) -> Segment:
        return self._each(on_grid(mask, self.grid).intersection)

    def without(self, mask: Mask) -> Segment:
        mask = on_grid(mask, self.grid)
        return self._each(lambda own: own.without(mask)) if mask.intersection(self.mask) else self

    def moved(self, affine: np.ndarray) -> Segment:
        return self._each(lambda mask: mask.moved(affine))

    def traced(self) -> tuple[Surface, np.ndarray | None]:
        """Its closed surface, and which of the vertices are generated, if any."""
        vertices, triangles = mask_surface(self.mask)
        return (vertices, triangles), self.is_generated(vertices) if self.generated else None

    def is_generated(self, positions: np.ndarray) -> np.ndarray:
        """For positions on its surface."""
        wholly = self.generated.count == self.mask.count
        flags = np.ones(len(positions), bool) if wholly else self.generated.touches(positions)
        if not wholly:  # by their share of the voxels around, or the border would zigzag along a slice's centres
            flags[flags] = self.generated.share_at(positions[flags]) > _TRACE * self.mask.share_at(positions[flags])
        return flags

    def _each(self, change: Callable[[Mask], Mask]) -> Segment:
        return Segment(*map(change, self))


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A segment for each label, which may overlap the others. The cloud that is drawn from it has their names.

    The segment 0 is what has voxels but no label, such as a threshold's. `reference` has the segments from before a
    model labelled them, and `image` is the scan that they were drawn on, in their coordinates. The rest is kept for the
    file's sake: the voxels that it marks as `ignored` by a negative label, every name that it numbers, whether or not
    that has voxels, and the number of its points if it held contours.
    """

    segments: dict[int, Segment]
    reference: dict[int, Segment] | None = None
    image: Image | None = None
    ignored: dict[int, Mask] = field(default_factory=dict)
    listed_names: dict[int, str] = field(default_factory=dict)
    contour_points: int | None = None

    @property
    def grid(self) -> Grid | None:
        """The one that has the voxels of all the segments. Contours, and some folders of masks, have none."""
        grid, *others = (segment.grid for segment in self.segments.values())
        others = [other for other in others if not other.matches(grid)]
        if grid.header is None or any(other.reindexing(grid) is None for other in others):
            return None
        return grid.holding(np.concatenate([other.corners() for other in others])) if others else grid

    def replace(self, **changes: Any) -> LabelMap:
        return replace(self, **changes)

    def with_segments(self, segments: Iterable[tuple[int, Segment]]) -> LabelMap:
        """In place of its own. Those of one label are united, and one with no voxel is left out."""
        groups: dict[int, list[Segment]] = {}
        for label, segment in segments:
            if segment:
                groups.setdefault(label, []).append(segment)
        return replace(self, segments={label: Segment.union(groups[label]) for label in sorted(groups)})

    def with_reference(self, other: LabelMap | None) -> LabelMap:
        return replace(self, reference=other and other.segments)

    def swapped(self) -> LabelMap:
        assert self.reference is not None
        return replace(self, segments=self.reference, reference=self.segments)

    def moved(self, affine: np.ndarray) -> LabelMap:
        def each(parts: dict[int, Any]) -> dict[int, Any]:
            return {label: part.moved(affine) for label, part in parts.items()}

        reference, image = self.reference and each(self.reference), self.image and self.image.moved(affine)
        return replace(self, segments=each(self.segments), reference=reference, image=image, ignored=each(self.ignored))

    def is_cut_off(self, label: int) -> bool:
        """Whether the structure ends at the edge of its image."""
        return bool(self._edges_reached(label))

    def edges_of(self, label: int) -> list[Plane]:
        """The outermost slices of the image in which the structure ends, facing out. The widest cut comes first."""
        mask, found = self.segments[label].mask, []
        for side in self._edges_reached(label):
            if face := mask.inside(side.plane(-0.5).depths):
                middle, edge = face.corners().mean(axis=0), side.plane(0)
                found.append((face.volume, Plane(middle - edge.depths(middle) * np.array(edge.normal), edge.normal)))
        return [plane for _, plane in sorted(found, key=lambda pair: -pair[0])]

    def sides_of(self, label: int) -> list[Side]:
        """Those of its image. A grid of our own has none."""
        mask = self.segments[label].mask
        grid = self.image.grid if self.image else mask.grid
        cells = np.rint(grid.indices(mask.corners()))
        ends = [(axis, index, sign) for axis in range(3) for index, sign in ((0, -1), (grid.shape[axis] - 1, 1))]
        sides = [Side(grid, *end, int((end[2] * (end[1] - cells[:, end[0]])).min())) for end in ends]
        return [] if grid.header is None else sides

    def _edges_reached(self, label: int) -> list[Side]:
        """A fill that goes beyond an edge has mended it."""
        filled = bool(self.segments[label].generated)
        return [side for side in self.sides_of(label) if side.gap == 0 or (side.gap < 0 and not filled)]


@dataclass(frozen=True)
class Side:
    """An image's outermost slice, and by how many slices a structure stops short of it."""

    grid: Grid
    axis: int
    index: int
    sign: int
    gap: int

    def plane(self, beyond: float) -> Plane:
        """Facing out, so many slices beyond the centres of this one."""
        centre = self.grid.positions(np.eye(3)[self.axis] * (self.index + self.sign * beyond))
        return Plane(centre, self.sign * np.linalg.inv(self.grid.affine)[self.axis, :3])
