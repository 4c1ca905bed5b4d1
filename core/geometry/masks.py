"""Sets of voxels, stored as runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .components import connected
from .voxels import Box, Grid, Voxels, shifted

_SMALL_BOX = 1 << 16
_WIDE_GAP = 4
"""Voxels this far apart do not bend each other's surface."""


@dataclass(frozen=True, eq=False)
class Mask:
    """Some of a grid's voxels, as runs along its first axis, so that the cost of a structure follows its own size.

    A run covers the indices from `starts` up to `ends`, counted with the first axis fastest. Runs are in order, and
    each lies within one row.
    """

    grid: Grid
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def each_in(cls, grid: Grid, values: np.ndarray, corner: Iterable[int] = (0, 0, 0)) -> dict[int, Mask]:
        """A mask for each value but 0 in a box of the grid that begins at `corner`. Fractions are rounded."""
        width = len(values)
        # Slice by slice, so that nothing as large as the image is asked of the system.
        runs = [_runs_in(values[:, :, depth].ravel("F"), width) for depth in range(values.shape[2])]
        starts, lengths, found = map(np.concatenate, zip(*runs, strict=True))
        x, y, z = corner
        depths = z + np.repeat(np.arange(len(runs)), [len(each[0]) for each in runs])
        starts = starts + x + starts // width * (grid.shape[0] - width) + grid.shape[0] * (y + grid.shape[1] * depths)
        order = np.argsort(found, kind="stable")
        starts, lengths = starts[order], lengths[order]
        labels, firsts = np.unique(found[order].astype(np.int64), return_index=True)
        runs = zip(np.split(starts, firsts[1:]), np.split(starts + lengths, firsts[1:]), strict=True)
        return {label: cls(grid, *run) for label, run in zip(labels.tolist(), runs, strict=False)}

    @classmethod
    def union(cls, masks: list[Mask]) -> Mask:
        """Of masks on one grid."""
        starts, ends = (np.concatenate([getattr(mask, name) for mask in masks]) for name in ("starts", "ends"))
        order, grid = np.argsort(starts, kind="stable"), masks[0].grid
        starts, ends = starts[order], np.maximum.accumulate(ends[order])
        new = np.r_[True, (starts[1:] > ends[:-1]) | ((starts[1:] == ends[:-1]) & (starts[1:] % grid.shape[0] == 0))]
        return cls(grid, starts[new[: len(starts)]], ends[np.roll(new, -1)[: len(starts)]])

    @property
    def count(self) -> int:
        return int((self.ends - self.starts).sum())

    def intersection(self, other: Mask) -> Mask:
        ours, theirs = _overlapping(self.starts, self.ends, other)
        starts, ends = (
            np.maximum(self.starts[ours], other.starts[theirs]),
            np.minimum(self.ends[ours], other.ends[theirs]),
        )
        return Mask(self.grid, starts, ends)

    def without(self, other: Mask) -> Mask:
        starts, ends = np.r_[0, other.ends], np.r_[other.starts, np.prod(self.grid.shape)]
        return self.intersection(Mask(self.grid, starts[starts < ends], ends[starts < ends]))

    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """Each run's piece, numbered from 0, and each piece's volume. Voxels that touch at a corner are one piece."""
        width, height, _ = self.grid.shape
        row, links = self.starts // width, []
        starts, ends = np.maximum(self.starts - 1, row * width), np.minimum(self.ends + 1, (row + 1) * width)
        for down, deeper in ((0, 0), (1, 0), (-1, 1), (0, 1), (1, 1)):
            shift = (down + deeper * height) * width
            ours, theirs = _overlapping(starts + shift, ends + shift, self)
            on_the_grid = (row[ours] % height + down) // height == 0
            links.append(np.stack([ours, theirs])[:, on_the_grid])
        piece_of = connected(len(row), *np.concatenate(links, axis=1))
        return piece_of, np.bincount(piece_of, self.ends - self.starts) * self.grid.voxel_volume

    def moved(self, affine: np.ndarray) -> Mask:
        return replace(self, grid=replace(self.grid, affine=affine @ self.grid.affine))

    def boxes(self) -> Iterator[tuple[Box, Voxels]]:
        """Boxes that hold all the voxels, each with its own. A stray voxel does not widen the others' box."""
        if not len(self.starts):
            return
        lows = np.array(np.unravel_index(self.starts, self.grid.shape, "F"))
        highs = lows + np.array([self.ends - self.starts, *np.ones((2, len(self.starts)), int)])
        waiting = [(lows, highs)]
        while waiting:
            lows, highs = waiting.pop()
            corner, shape = lows.min(axis=1), highs.max(axis=1) - lows.min(axis=1)
            if (clusters := _apart(lows, highs, corner, shape)) is not None:
                waiting += [(lows[:, rows], highs[:, rows]) for rows in clusters]
                continue
            starts = np.ravel_multi_index(tuple(lows - corner[:, None]), tuple(shape), order="F")
            edges = np.r_[0, np.column_stack([starts, starts + highs[0] - lows[0]]).ravel(), shape.prod()]
            values = np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges)).reshape(shape, order="F")
            box = tuple(slice(start, start + size) for start, size in zip(corner.tolist(), shape.tolist(), strict=True))
            yield box, Voxels(values, shifted(self.grid.affine, corner))


def _runs_in(flat: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, lengths and values of the runs, within rows of this `width`, whose value does not round to 0."""
    begins = np.empty(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:-1])
    begins[::width] = True
    edges = np.flatnonzero(begins)
    found = flat[edges[:-1]]
    if found.dtype.kind == "f":
        found = np.rint(np.nan_to_num(found, posinf=0, neginf=0))
    kept = np.flatnonzero(found)
    return edges[kept], edges[kept + 1] - edges[kept], found[kept]


def _overlapping(starts: np.ndarray, ends: np.ndarray, mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of one of these runs and one of the mask's that share a voxel."""
    first = np.searchsorted(mask.ends, starts, "right")
    counts = np.searchsorted(mask.starts, ends) - first
    ours = np.repeat(np.arange(len(starts)), counts)
    return ours, np.arange(len(ours)) + np.repeat(first - np.cumsum(counts) + counts, counts)


def _apart(lows: np.ndarray, highs: np.ndarray, corner: np.ndarray, shape: np.ndarray) -> list[np.ndarray] | None:
    """The runs on either side of the widest empty slab of their box, if it is large and has one."""
    if shape.prod() < _SMALL_BOX:
        return None
    widest, cut = _WIDE_GAP, None
    for axis, (low, high, size) in enumerate(zip(lows - corner[:, None], highs - corner[:, None], shape, strict=True)):
        used = np.flatnonzero(np.cumsum(np.bincount(low, minlength=size + 1) - np.bincount(high)))
        if len(gaps := np.diff(used)) and gaps.max() > widest:
            widest, cut = gaps.max(), lows[axis] - corner[axis] > used[gaps.argmax()]
    return None if cut is None else [np.flatnonzero(cut), np.flatnonzero(~cut)]
