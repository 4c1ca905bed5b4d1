"""Placing points for a network."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class View(NamedTuple):
    """A network's input for one cloud: float32 positions (n, 3) and features (n, F)."""

    xyz: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, xyz: np.ndarray, *features: np.ndarray | tuple[float, ...]) -> View:
        """`features` are joined; one without a row a point is repeated for each."""
        columns = [np.broadcast_to(part, (len(xyz), np.shape(part)[-1])) for part in features]
        return cls(xyz, np.concatenate(columns, axis=1, dtype=np.float32))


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
        centre = mean(points)
        return cls(centre, float(np.linalg.norm(points - centre)) / len(points) ** 0.5)

    def turned(self, axes: np.ndarray) -> Placement:
        return Placement(self.centre, self.size, axes)

    def apply(self, points: np.ndarray) -> np.ndarray:
        return ((points - self.centre) @ (self.axes.T / self.size).astype(points.dtype)).astype(np.float32)

    def undo(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes * self.size + self.centre


def mean(points: np.ndarray) -> np.ndarray:
    """As a matrix product, which is ten times as fast as NumPy's mean down three columns."""
    return np.ones(len(points), points.dtype) @ points / len(points)


def principal_axes(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows from the narrowest direction to the widest. Their signs are arbitrary, so they are drawn at random."""
    centred = points - mean(points)
    return np.linalg.eigh((centred.T @ centred).astype(float))[1].T * rng.choice([-1, 1], (3, 1))


def some(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Exactly `count` of the points in random order, repeating them only if there are too few."""
    return points[np.resize(rng.choice(len(points), min(count, len(points)), replace=False), count)]


def plain_view(points: np.ndarray, placement: Placement) -> View:
    xyz = placement.apply(points)
    return View(xyz, xyz)
