"""Voxels, and the grid that they lie on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .frames import transformed

Box = tuple[slice, ...]
CUBE = np.argwhere(np.ones((2, 2, 2)))
_MOST_DRIFT = 0.2
"""In voxels, across a whole image. DICOM rounds its positions and directions to a few digits."""


@dataclass(frozen=True, eq=False)
class Voxels:
    """A 3D array, and the `affine` that takes an index into it to a position."""

    values: np.ndarray
    affine: np.ndarray

    @property
    def steps(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return transformed(indices, self.affine)

    def indices(self, positions: np.ndarray) -> np.ndarray:
        """Not rounded."""
        return transformed(positions, np.linalg.inv(self.affine))

    def within(self, box: Box) -> Voxels:
        return Voxels(self.values[box], shifted(self.affine, [side.start for side in box]))

    def occupied_box(self) -> Box | None:
        """The box around the voxels that are not 0, or None if there are none."""
        box = [slice(0, size) for size in self.values.shape]
        # The slowest axis goes first: its scan is sequential, and leaves little for the other two.
        for axis in np.argsort(np.abs(self.values.strides))[::-1].tolist():
            used = np.flatnonzero(self.values[tuple(box)].any(axis=tuple({0, 1, 2} - {axis})))
            if not len(used):
                return None
            box[axis] = slice(int(used[0]), int(used[-1]) + 1)
        return tuple(box)

    def in_memory_order(self) -> Voxels:
        """The same voxels with the last index running fastest, which SciPy walks several times faster."""
        if abs(self.values.strides[0]) < abs(self.values.strides[2]):
            return Voxels(self.values.T, self.affine[:, [2, 1, 0, 3]])
        return self


@dataclass(frozen=True, eq=False)
class Grid:
    """An image's voxels. `affine` takes an index to the cloud's coordinates, and moves with the cloud.

    `header` does the same in the image's own `frame` and `mm_per_unit`, and never changes, so that a label map is
    written where its image lies. It is None for a grid of our own, such as contours are filled on.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    header: np.ndarray | None = None
    frame: str | None = None
    mm_per_unit: float | None = None

    @property
    def voxel_volume(self) -> float:
        return abs(float(np.linalg.det(self.affine)))

    def matches(self, other: Grid) -> bool:
        if self is other:
            return True
        tolerance = 1e-3 * self.voxel_volume ** (1 / 3)
        return self.shape == other.shape and np.allclose(self.affine, other.affine, rtol=0, atol=tolerance)

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return transformed(indices, self.affine)

    def indices(self, positions: np.ndarray) -> np.ndarray:
        """Not rounded."""
        return transformed(positions, np.linalg.inv(self.affine))

    def corners(self) -> np.ndarray:
        """The positions of its eight outermost voxels."""
        return self.positions(CUBE * np.subtract(self.shape, 1))

    def moved(self, affine: np.ndarray) -> Grid:
        return replace(self, affine=affine @ self.affine)

    def reindexing(self, other: Grid) -> np.ndarray | None:
        """The whole-numbered (4, 4) matrix from its indices to the other's, if the two have the same voxels.

        They may differ in extent, and in the order and direction of their axes, as a NIfTI and its DICOM series do.
        """
        exact = np.linalg.inv(other.affine) @ self.affine
        whole = np.rint(exact)
        drift = np.abs(transformed(CUBE * self.shape, exact - whole)).max()
        turn = np.abs(whole[:3, :3])
        is_turn = (turn.sum(axis=0) == 1).all() and (turn.sum(axis=1) == 1).all()
        return whole.astype(np.int64) if is_turn and drift < _MOST_DRIFT else None

    def in_world_order(self) -> Grid:
        """The same voxels with the axes along +x, +y and +z, as nearly as they go."""
        order = np.abs(self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)).argmax(axis=1)
        if len(set(order.tolist())) < 3:
            return self
        shape, affine = np.take(self.shape, order), self.affine[:, [*order, 3]]
        backwards = affine.diagonal()[:3] < 0
        return Grid(tuple(shape.tolist()), shifted(affine, backwards * (shape - 1)) * [*np.where(backwards, -1, 1), 1])

    def holding(self, positions: np.ndarray) -> Grid:
        """This grid, with as many more voxels at each side as it takes to hold these positions."""
        cells = np.rint(self.indices(positions)).astype(np.int64)
        low, high = cells.min(axis=0, initial=0), np.maximum(cells.max(axis=0, initial=0) + 1, self.shape)
        if (shape := tuple((high - low).tolist())) == self.shape:
            return self
        header = None if self.header is None else shifted(self.header, low)
        return replace(self, shape=shape, affine=shifted(self.affine, low), header=header)


def shifted(affine: np.ndarray, start: object) -> np.ndarray:
    """The affine of the box that begins at the voxel `start`."""
    moved = affine.astype(np.float64)
    moved[:3, 3] += moved[:3, :3] @ np.asarray(start, float)
    return moved
