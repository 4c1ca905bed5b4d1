"""Estimates that know no anatomy, and only carry the bone's own surface on."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from ..data.volume import Grid
from ..geometry.kriging import Spline
from ..geometry.oriented import dot, unit
from .defects import Defect
from .fields import interpolated, step_of

_STUMP_MM = 30.0
_SECTION = ((3.0, 25.0), (0.4, 7.0))
_SLENDERNESS = 6.0
"""A shaft's section changes this many times more slowly along it than around it."""
_SMOOTH = ((25.0, 90.0), (0.3, 10.0))


class Loft:
    """A tube between two stumps: its radius is a spline over the angle around their axis and the way along it."""

    basis = "the sections of the two stumps"
    cautions: tuple[str, ...] = ()

    def __init__(self, defect: Defect, start: np.ndarray, end: np.ndarray) -> None:
        axis = unit(end - start)
        self._start, self._axes = start, np.vstack([np.linalg.svd(axis[None])[2][1:], axis])
        length, seat = float(np.linalg.norm(end - start)), defect.seat.points
        self._width = widest = float(np.linalg.norm((seat - start) @ self._axes[:2].T, axis=1).max())
        rim = defect.around_the_rim(1200)
        places, radii = self._cylindrical(rim.points)
        along, outward = (rim.points - start) @ axis, dot(unit(places[:, :2]), rim.normals @ self._axes[:2].T)
        wall = (outward > 0.4) & (radii < 1.6 * widest) & (along > -_STUMP_MM) & (along < length + _STUMP_MM)
        self.is_tube = wall.mean() > 0.3
        if self.is_tube:
            self._radius = Spline(places[wall], radii[wall], _SECTION, 0.15)

    @classmethod
    def across(cls, defect: Defect) -> Loft | None:
        """If the seat is mostly two faces that look at each other."""
        numbers = defect.faces[defect.wanted]
        largest = np.argsort(-np.bincount(numbers))[: min(len(np.unique(numbers)), 3)]
        for pair in combinations(largest, 2):
            first, second = (defect.sample[defect.faces == face] for face in pair)
            start, end = first.points.mean(axis=0), second.points.mean(axis=0)
            facing = min(
                first.normals.mean(axis=0) @ unit(end - start), second.normals.mean(axis=0) @ unit(start - end)
            )
            if facing > 0.6 and np.isin(numbers, pair).mean() > 0.9 and (loft := cls(defect, start, end)).is_tube:
                return loft
        return None

    def extent(self, defect: Defect) -> np.ndarray:
        return defect.seat.points

    def depth(self, grid: Grid) -> np.ndarray:
        def at(points: np.ndarray) -> np.ndarray:
            places, radii = self._cylindrical(points)
            return self._radius(places) - radii

        return interpolated(at, grid, max(2.0, 3.5 * step_of(grid)))

    def doubt(self, points: np.ndarray) -> np.ndarray:
        return self._radius.deviation(self._cylindrical(points)[0])

    def _cylindrical(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places on a cylinder, which is squashed along its axis, and distances from the axis."""
        local = (points - self._start) @ self._axes.T
        around = self._width * unit(local[:, :2])
        return np.c_[around, local[:, 2] / _SLENDERNESS], np.linalg.norm(local[:, :2], axis=1)


class Continuation:
    """The smoothest implicit surface that leaves the rim in the direction in which the bone reaches it."""

    basis = "the surface around the defect alone"
    cautions: tuple[str, ...] = (
        "No shape model fits this bone, so its surface was only carried on smoothly. A guide would do better.",
    )

    def __init__(self, defect: Defect) -> None:
        rim = defect.around_the_rim(500, reach=6.0)
        places = np.concatenate([rim.points + 0.5 * rim.normals, rim.points - 0.5 * rim.normals])
        self._depth = Spline(places, np.repeat([-0.5, 0.5], len(rim)), _SMOOTH, 0.1)

    def extent(self, defect: Defect) -> np.ndarray:
        seat = defect.seat.points
        return np.concatenate([seat, seat + defect.seat.normals * np.linalg.norm(seat.std(axis=0))])

    def depth(self, grid: Grid) -> np.ndarray:
        return interpolated(self._depth, grid, 2.5)

    def doubt(self, points: np.ndarray) -> np.ndarray:
        return self._depth.deviation(points)
