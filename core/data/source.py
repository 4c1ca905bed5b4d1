"""What a cloud's points were drawn from, and which part of it each point stands for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..geometry.components import rows_by_value
from ..geometry.frames import transformed
from ..geometry.neighbours import tree_of
from .mesh import Mesh
from .regions import Sphere

CROPPED = -1
_CROP_NEIGHBOURS = 16
"""A gap among the kept points that could hold this many of them is a crop. Chance leaves none so wide."""


@dataclass(frozen=True, eq=False)
class Source:
    """A mesh, with any voxels, and the whole `sample` drawn from it, each point with its triangle in `faces`.

    `outline` is that mesh, or else stands for one that is traced when `mesh` is first asked for. A point that was drawn
    from an outline has some triangle of its part, and not the one under it.

    `rows` gives each of the cloud's points its place in that sample, or -1 if it was generated. A *part* is what has
    one label in the mesh. A face or a voxel goes with the nearest point of its own part, and follows that one's label.
    Inside the `fills`, generated points have taken the source's place.
    """

    outline: Mesh
    sample: np.ndarray
    faces: np.ndarray
    rows: np.ndarray
    fills: tuple[Sphere, ...] = ()

    @classmethod
    def under(cls, sample: np.ndarray, mesh: Mesh) -> Source | None:
        """For points that lie on a mesh, and of which nobody kept the faces."""
        corners = mesh.vertices.points[mesh.triangles()]
        if not len(sample) or not len(corners):
            return None
        near = tree_of(corners.mean(axis=1)).query(sample, list(range(1, min(8, len(corners)) + 1)))[1]
        a, b, c = corners[near].transpose(2, 0, 1, 3)
        normals = np.cross(b - a, c - a)
        heights = np.abs(((sample[:, None] - a) * normals).sum(-1)) / (np.linalg.norm(normals, axis=-1) + 1e-300)
        faces = near[np.arange(len(near)), heights.round(9).argmin(axis=1)]
        return cls(mesh, sample, faces, np.arange(len(sample)))

    def subset(self, chosen: np.ndarray) -> Source | None:
        rows = self.rows[chosen]
        return replace(self, rows=rows) if (rows >= 0).any() else None

    @property
    def mesh(self) -> Mesh:
        return self.outline.in_full

    def in_full(self) -> Source:
        if not self.outline.trace:
            return self
        return replace(self, outline=self.mesh, faces=np.searchsorted(self.mesh.triangle_labels, self.part_of))

    def with_mesh(self, change: Callable[[Mesh], Mesh]) -> Source:
        """For a change that keeps the faces. It neither causes tracing nor loses what has been traced."""
        source = self if self.outline.is_pending else self.in_full()
        return replace(source, outline=change(source.outline))

    def extended(self, count: int, region: Sphere | None) -> Source:
        fills = (*self.fills, region) if region and count else self.fills
        return replace(self, rows=np.pad(self.rows, (0, count), constant_values=-1), fills=fills)

    def moved(self, affine: np.ndarray) -> Source:
        scale, moved = float(np.linalg.norm(affine[:3, :3], 2)), self.with_mesh(lambda mesh: mesh.moved(affine))
        fills = tuple(Sphere(transformed(np.array([s.centre]), affine)[0], s.radius * scale) for s in self.fills)
        return replace(moved, sample=transformed(self.sample, affine), fills=fills)

    def following(self, before: np.ndarray, after: np.ndarray) -> Source | None:
        """For the same points in other places. The source moves with them if one matrix says how."""
        if len(before) != len(after):
            return None
        centre, probes = before[0], slice(None, None, len(before) // 4096 + 1)
        design = np.column_stack([before[probes] - centre, np.ones(len(before[probes]))])
        fit, _, rank, _ = np.linalg.lstsq(design, np.nan_to_num(after[probes]))
        affine = np.vstack([np.column_stack([fit[:3].T, fit[3] - centre @ fit[:3]]), [0, 0, 0, 1]])
        exact = np.allclose(design @ fit, after[probes], rtol=1e-6, atol=1e-6 * np.ptp(after[probes]))
        return self.moved(affine) if exact and rank == 4 == np.linalg.matrix_rank(affine) else self

    @cached_property
    def part_of(self) -> np.ndarray:
        """For each point of the sample."""
        return self.outline.triangle_labels[self.faces]

    @cached_property
    def parts(self) -> dict[int, np.ndarray]:
        """The places in the sample of each part's points."""
        return rows_by_value(self.part_of)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each point of the sample, the cloud's point that stands for it, or `CROPPED`.

        A point that was masked for a fill, or left out in thinning, is not cropped: the nearest kept one stands for it.
        """
        owners, drawn = np.full(len(self.sample), CROPPED), np.flatnonzero(self.rows >= 0)
        owners[self.rows[drawn]] = drawn
        for places in self.parts.values() if (owners == CROPPED).any() else ():
            kept, gone = places[owners[places] >= 0], places[owners[places] < 0]
            if not len(kept) or not len(gone):
                continue
            tree, missing = tree_of(self.sample[kept]), self.sample[gone]
            gaps, nearest = tree.query(missing)
            reach = np.median(tree.query(tree.data[:512], [min(_CROP_NEIGHBOURS + 1, len(kept))])[0])
            filled = np.any([np.zeros(len(gone), bool), *(region.contains(missing) for region in self.fills)], axis=0)
            cropped = (gaps > reach) & ~filled
            if cropped.any():
                cropped = tree_of(missing[cropped]).query(missing, distance_upper_bound=1.5 * reach)[0] < np.inf
            owners[gone] = np.where(cropped & ~filled, CROPPED, owners[kept[nearest]])
        return owners

    @property
    def is_whole(self) -> bool:
        return bool((self.owners != CROPPED).all())

    def codes_in(self, part: int, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A part's sample, and for each of those points the one of the cloud's `codes` that it has, or `CROPPED`."""
        places = self.parts.get(part, np.arange(len(self.sample)))
        owners = self.owners[places]
        return self.sample[places], np.where(owners == CROPPED, CROPPED, codes[owners])

    def triangle_codes(self, codes: np.ndarray) -> np.ndarray:
        """Codes of the cloud's points, none of them negative, carried to the mesh's triangles."""
        carried = np.empty(len(self.mesh.triangles()), np.int64)
        for part, chosen in self.mesh.triangles_by_label.items():
            sample, own = self.codes_in(part, codes)
            if own.min() == own.max():
                carried[chosen] = own[0]
            else:
                centres = self.mesh.vertices.points[self.mesh.triangles()[chosen]].mean(axis=1)
                carried[chosen] = own[tree_of(sample).query(centres, workers=-1)[1]]
        return carried

    @cached_property
    def kept_mesh(self) -> Mesh:
        if self.is_whole:
            return self.mesh
        return self.mesh.part(self.triangle_codes(np.zeros(len(self.rows), int)) != CROPPED)
