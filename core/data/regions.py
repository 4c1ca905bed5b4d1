"""Regions that mask part of a cloud."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import MedPointsError

PAPER_SHARE = 0.2
"""The share of a structure's points that the paper masks."""


@dataclass(frozen=True, init=False)
class Sphere:
    """A ball in a cloud's own coordinates and units."""

    centre: tuple[float, float, float]
    radius: float

    def __init__(self, centre: ArrayLike, radius: float) -> None:
        position = np.asarray(centre, dtype=float)
        if position.shape != (3,) or not np.isfinite(position).all():
            raise MedPointsError(f"A sphere's centre is three finite numbers, not {centre}.")
        if not 0 < radius < np.inf:
            raise MedPointsError(f"A sphere's radius is a positive number, not {radius}.")
        object.__setattr__(self, "centre", tuple(position.tolist()))
        object.__setattr__(self, "radius", float(radius))

    @classmethod
    def holding(cls, points: np.ndarray, centre: ArrayLike, fraction: float) -> Sphere:
        """The sphere about `centre` that holds this share of `points`."""
        if not 0 < fraction < 1:
            raise MedPointsError(f"The masked share of the points lies between 0 and 1, and {fraction} does not.")
        return cls(centre, float(np.quantile(cls(centre, 1).distances(points), fraction)))

    def distances(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.centre, axis=1)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.distances(points) <= self.radius
