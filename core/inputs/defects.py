"""The solid model's view: a damaged bone on a lattice that is fine at the defect and coarse far from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SIDE = 32
FEATURES = 3
OUTPUTS = ("depth", "error")
"""The whole bone's signed distance, positive inside, and the logarithm of its expected error. Both are in cells."""
DEEPEST = 3.0
"""In cells: depths are learnt only this far."""
SEAT_REACH = 1.5

_EVEN = (np.arange(SIDE) + 0.5) * 2 / SIDE - 1
_TICKS = 2.6 * _EVEN + 6.5 * _EVEN**5
"""Where the cells lie along an axis, in spreads of the defect. The outer ones show what bone it is part of."""
_WIDTHS = np.log(np.gradient(_TICKS))


@dataclass(frozen=True, eq=False)
class Lattice:
    """`axes` are orthonormal rows, and `spreads` the defect's size in mm along each."""

    centre: np.ndarray
    axes: np.ndarray
    spreads: np.ndarray

    @classmethod
    def about(cls, seat: np.ndarray, normals: np.ndarray) -> Lattice:
        """Around the cut faces and the space that they look into."""
        reach = 0.9 * np.sqrt(seat.var(axis=0).sum())
        points = np.concatenate([seat, seat + reach * normals])
        variances, vectors = np.linalg.eigh(np.cov(points.T))
        return cls(points.mean(axis=0), vectors.T, np.sqrt(variances + 0.12 * variances.sum()).clip(2.0))

    @cached_property
    def cell_mm(self) -> float:
        """The mean side of the finest cells."""
        return float(np.exp(np.log(self.spreads).mean() + _WIDTHS.min()))

    @cached_property
    def positions(self) -> np.ndarray:
        """(SIDE³, 3)."""
        x, y, z = ((_TICKS[:, None] * arm).astype(np.float32) for arm in self.axes * self.spreads[:, None])
        return (x[:, None, None] + y[:, None] + (z + self.centre.astype(np.float32))).reshape(-1, 3)

    def indices(self, points: np.ndarray) -> np.ndarray:
        """(3, n) fractional ones."""
        return np.interp((self.axes / self.spreads[:, None]) @ (points - self.centre).T, _TICKS, np.arange(SIDE))

    def features(self, depth: np.ndarray, to_seat: np.ndarray) -> np.ndarray:
        """From each position's depth in what is left of the bone, and its distance from the cut faces, in mm."""
        size = np.log(self.cell_mm / 0.3) + (_WIDTHS[:, None, None] + _WIDTHS[:, None] + _WIDTHS).ravel() / 3
        bone, seat = (depth / self.cell_mm).clip(-1, 1) + 1, (SEAT_REACH - to_seat / self.cell_mm).clip(0)
        return np.stack([bone, 1.5 * seat, size - 0.7], axis=-1, dtype=np.float32).reshape(SIDE, SIDE, SIDE, FEATURES)
