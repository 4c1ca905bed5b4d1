"""Sets of voxels, stored as runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .components import connected
from .voxels import CUBE, Box, Grid, Voxels, shifted

Depths = Callable[[np.ndarray], np.ndarray]
"""How deep (n, 3) positions lie in a region: negative outside it, and changing no faster than the position does."""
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
    def empty(cls, grid: Grid) -> Mask:
        return cls(grid, *np.empty((2, 0), np.int64))

    @classmethod
    def of_runs(cls, grid: Grid, starts: np.ndarray, ends: np.ndarray) -> Mask:
        """Which may be in any order, and may meet."""
        return _merged([cls(grid, starts, ends)])

    @classmethod
    def of_box(cls, grid: Grid, low: np.ndarray, high: np.ndarray) -> Mask:
        """From the index `low` to `high`, both included, as far as the grid goes."""
        (left, front, bottom), (right, back, top) = np.maximum(low, 0), np.minimum(high + 1, grid.shape)
        rows = (np.arange(front, back) + grid.shape[1] * np.arange(bottom, top)[:, None]).ravel() * grid.shape[0]
        return cls(grid, rows + left, rows + right) if left < right else cls.empty(grid)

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
        if len(masks := [mask for mask in masks if mask] or masks[:1]) == 1:
            return masks[0]
        return _merged(masks)

    def __bool__(self) -> bool:
        return len(self.starts) > 0

    @property
    def count(self) -> int:
        return int((self.ends - self.starts).sum())

    @property
    def volume(self) -> float:
        return self.count * self.grid.voxel_volume

    def run_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 3) indices of each run's first voxel, and those of its last."""
        firsts = np.column_stack(np.unravel_index(self.starts, self.grid.shape, "F"))
        return firsts, firsts + np.outer(self.ends - self.starts - 1, [1, 0, 0])

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and the highest index along each axis."""
        firsts, lasts = self.run_cells()
        return np.array([[column.min() for column in firsts.T], [column.max() for column in lasts.T]])

    def corners(self) -> np.ndarray:
        """The positions of the eight corners of its `bounds`."""
        return self.grid.positions(self.bounds[CUBE, np.arange(3)])

    def runs(self, chosen: np.ndarray) -> Mask:
        return Mask(self.grid, self.starts[chosen], self.ends[chosen])

    def run_at(self, cells: np.ndarray) -> np.ndarray:
        """The run that holds each of the (n, 3) indices, or -1."""
        found = np.full(len(cells), -1)
        if self:
            low, high = self.bounds
            near = np.flatnonzero(np.all([(a <= c) & (c <= b) for a, c, b in zip(low, cells.T, high, strict=True)], 0))
            flat = np.ravel_multi_index(tuple(cells[near].T), self.grid.shape, order="F")
            runs = np.searchsorted(self.starts, flat, "right") - 1
            found[near] = np.where(flat < self.ends[runs], runs, -1)
        return found

    def run_beside(self, positions: np.ndarray) -> np.ndarray:
        """A run among the eight voxels around each position, or -1. A point on the mask's surface has one."""
        cells = np.floor(self.grid.indices(positions)).astype(np.int64)
        return np.max([self.run_at(cells + corner) for corner in CUBE], axis=0)

    def touches(self, positions: np.ndarray) -> np.ndarray:
        return self.run_beside(positions) >= 0 if self else np.zeros(len(positions), bool)

    def share_at(self, positions: np.ndarray) -> np.ndarray:
        """Its ones and zeros, interpolated."""
        cells, within = np.divmod(self.grid.indices(positions), 1)
        weights = (np.abs(1 - corner - within).prod(axis=1) for corner in CUBE)
        inside = (self.run_at(cells.astype(np.int64) + corner) >= 0 for corner in CUBE)
        return np.sum([weight * own for weight, own in zip(weights, inside, strict=True)], axis=0)

    def inside(self, depths: Depths) -> Mask:
        """The voxels whose centres lie in a region. Only a run that its border may cross is halved and tried again."""
        if not self:
            return self
        corners = self.corners()
        if depths(corners.mean(axis=0)[None])[0] < -np.linalg.norm(corners - corners.mean(axis=0), axis=1).max():
            return Mask.empty(self.grid)
        waiting, found, step = self, [], np.linalg.norm(self.grid.affine[:3, 0])
        while waiting:
            depth = depths(self.grid.positions(np.add(*waiting.run_cells()) / 2))
            reach = (waiting.ends - waiting.starts - 1) * step / 2
            found.append(waiting.runs(depth >= reach))
            crossed = waiting.runs((depth < reach) & (depth >= -reach))
            middles = (crossed.starts + crossed.ends) // 2
            waiting = Mask(self.grid, np.r_[crossed.starts, middles], np.r_[middles, crossed.ends])
        return _merged(found)

    def where(self, chosen: Callable[[np.ndarray], np.ndarray]) -> Mask:
        """The voxels whose positions are `chosen`. Each is tried, so this is for small masks."""
        lengths = self.ends - self.starts
        flat = np.arange(self.count) + np.repeat(self.starts - np.cumsum(lengths) + lengths, lengths)
        each = Mask(self.grid, flat, flat + 1)
        return _merged([each.runs(chosen(self.grid.positions(each.run_cells()[0])))]) if self else self

    def contacts(self, other: Mask) -> np.ndarray:
        """For each run, how many faces of its voxels have a voxel of the other mask beyond them."""
        (width, height, _), counts = self.grid.shape, np.zeros(len(self.starts))
        row = self.starts // width
        for across, down, deeper in (*np.eye(3, dtype=int).tolist(), *(-np.eye(3, dtype=int)).tolist()):
            shift = (down + deeper * height) * width
            starts, ends = (
                (edge + across).clip(row * width, (row + 1) * width) + shift for edge in (self.starts, self.ends)
            )
            ours, theirs = _overlapping(starts, ends, other)
            shared = np.minimum(ends[ours], other.ends[theirs]) - np.maximum(starts[ours], other.starts[theirs])
            counts += np.bincount(ours, shared * ((row[ours] % height + down) // height == 0), len(counts))
        return counts

    def intersection(self, other: Mask) -> Mask:
        ours, theirs = _overlapping(self.starts, self.ends, other)
        starts, ends = (
            np.maximum(self.starts[ours], other.starts[theirs]),
            np.minimum(self.ends[ours], other.ends[theirs]),
        )
        return Mask(self.grid, starts, ends)

    def without(self, other: Mask) -> Mask:
        """The same object if they share no voxel, so that what was worked out for it still holds."""
        if not other.intersection(self):
            return self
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

    def sides_reached(self, piece_of: np.ndarray) -> np.ndarray:
        """(pieces, 6): whether each comes within a voxel of the grid's low sides, and of its high ones."""
        firsts, lasts = self.run_cells()
        reached = np.column_stack([firsts <= 1, lasts >= np.subtract(self.grid.shape, 2)])
        return np.column_stack([np.bincount(piece_of, column) for column in reached.T]) > 0

    def thinned(self, factors: np.ndarray) -> Mask:
        """Every so many voxels along each axis, on a grid that is coarser by these factors."""
        (firsts, lasts), shape = self.run_cells(), -(-np.array(self.grid.shape) // factors)
        grid = Grid(tuple(shape.tolist()), self.grid.affine * [*factors, 1])
        rows = (firsts[:, 1] // factors[1] + shape[1] * (firsts[:, 2] // factors[2])) * shape[0]
        starts, ends = rows - (-firsts[:, 0] // factors[0]), rows + lasts[:, 0] // factors[0] + 1
        kept = (firsts[:, 1] % factors[1] == 0) & (firsts[:, 2] % factors[2] == 0) & (starts < ends)
        return Mask.of_runs(grid, starts[kept], ends[kept])

    def moved(self, affine: np.ndarray) -> Mask:
        return replace(self, grid=self.grid.moved(affine))

    def boxes(self) -> Iterator[tuple[Box, Voxels]]:
        """Boxes that hold all the voxels, each with its own. A stray voxel does not widen the others' box."""
        if not len(self.starts):
            return
        firsts, lasts = self.run_cells()
        waiting = [(firsts.T.copy(), lasts.T.copy() + 1)]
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


def _merged(masks: list[Mask]) -> Mask:
    """With the runs in order, and those that meet within a row made one."""
    starts, ends = (np.concatenate([getattr(mask, name) for mask in masks]) for name in ("starts", "ends"))
    order, grid = np.argsort(starts, kind="stable"), masks[0].grid
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    new = np.r_[True, (starts[1:] > ends[:-1]) | ((starts[1:] == ends[:-1]) & (starts[1:] % grid.shape[0] == 0))]
    return Mask(grid, starts[new[: len(starts)]], ends[np.roll(new, -1)[: len(starts)]])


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
