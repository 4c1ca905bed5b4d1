"""Placing points for a network."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..kernels.cpu.launch import plain
from ..kernels.cpu.points import moments, transformed


@dataclass(frozen=True)
class Placement:
    """A shift, a scale and a turn (perhaps mirrored) from a cloud's coordinates to a network's."""

    centre: np.ndarray
    size: float
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))

    @classmethod
    def in_box(cls, points: np.ndarray) -> Placement:
        """The paper's: centred on the bounding box and scaled to [-1, 1]."""
        low, high = points.min(0), points.max(0)
        return cls((low + high) / 2, float((high - low).max()) / 2)

    @classmethod
    def by_spread(cls, points: np.ndarray) -> Placement:
        """Centred on the mean, with a root-mean-square radius of 1."""
        centre, covariance = moments(plain(points))
        return cls(centre.astype(points.dtype), float(covariance.trace()) ** 0.5)

    def turned(self, axes: np.ndarray) -> Placement:
        return Placement(self.centre, self.size, axes)

    def apply(self, points: np.ndarray) -> np.ndarray:
        return transformed(
            plain(points), np.array(self.centre, float), np.divide(self.axes, self.size, order="C", dtype=float)
        )

    def undo(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes * self.size + self.centre


def mean(points: np.ndarray) -> np.ndarray:
    return Placement.by_spread(points).centre


def principal_axes(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows from the narrowest direction to the widest. Their signs are arbitrary, so they are drawn at random."""
    return np.linalg.eigh(moments(plain(points))[1])[1].T * rng.choice([-1, 1], (3, 1))


def some(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Exactly `count` of the points in random order, repeating them only if there are too few."""
    return points[np.resize(rng.choice(len(points), min(count, len(points)), replace=False), count)]
