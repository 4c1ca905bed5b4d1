"""Regions that mask part of a cloud."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import MedPointsError
from ..geometry.frames import transformed

PAPER_SHARE = 0.2
"""The share of a structure's points that the paper masks."""
Vector = tuple[float, float, float]


@dataclass(frozen=True, init=False)
class Sphere:
    """A ball in a cloud's own coordinates and units."""

    centre: Vector
    radius: float

    def __init__(self, centre: ArrayLike, radius: float) -> None:
        object.__setattr__(self, "centre", _vector(centre, "A sphere's centre"))
        object.__setattr__(self, "radius", _length(radius, "A sphere's radius"))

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

    def depths(self, points: np.ndarray) -> np.ndarray:
        return self.radius - self.distances(points)

    def scaled(self, factor: float) -> Sphere:
        return Sphere(np.multiply(self.centre, factor), self.radius * factor)

    def moved(self, similarity: np.ndarray) -> Sphere:
        return Sphere(transformed(np.array(self.centre), similarity), self.radius * _scale_of(similarity))


@dataclass(frozen=True, init=False)
class Plane:
    """All that lies beyond a plane through `centre`, where its `normal` points. With a `thickness`, only that far."""

    centre: Vector
    normal: Vector
    thickness: float | None

    def __init__(self, centre: ArrayLike, normal: ArrayLike, thickness: float | None = None) -> None:
        direction = np.array(_vector(normal, "A plane's normal"))
        if not direction.any():
            raise MedPointsError("A plane's normal must have a direction, and (0, 0, 0) has none.")
        object.__setattr__(self, "centre", _vector(centre, "A point of a plane"))
        object.__setattr__(self, "normal", tuple((direction / np.linalg.norm(direction)).tolist()))
        object.__setattr__(self, "thickness", None if thickness is None else _length(thickness, "A slab's thickness"))

    def depths(self, points: np.ndarray) -> np.ndarray:
        beyond = (points - self.centre) @ np.array(self.normal)
        return np.minimum(beyond, self.thickness - beyond) if self.thickness else beyond

    def scaled(self, factor: float) -> Plane:
        return Plane(np.multiply(self.centre, factor), self.normal, self.thickness and self.thickness * factor)

    def moved(self, similarity: np.ndarray) -> Plane:
        centre, normal = transformed(np.array(self.centre), similarity), similarity[:3, :3] @ self.normal
        return Plane(centre, normal, self.thickness and self.thickness * _scale_of(similarity))


@dataclass(frozen=True, init=False)
class Paint:
    """What a round brush covered: all within `radius` of any of the `dabs`."""

    dabs: tuple[Vector, ...]
    radius: float

    def __init__(self, dabs: Iterable[ArrayLike], radius: float) -> None:
        object.__setattr__(self, "dabs", tuple(_vector(dab, "A dab of paint") for dab in dabs))
        object.__setattr__(self, "radius", _length(radius, "A brush's radius"))
        if not self.dabs:
            raise MedPointsError("Nothing is painted.")

    @property
    def centre(self) -> Vector:
        return tuple(np.mean(self.dabs, axis=0).tolist())

    def depths(self, points: np.ndarray) -> np.ndarray:
        from scipy.spatial import KDTree

        return self.radius - KDTree(self.dabs).query(points)[0]

    def scaled(self, factor: float) -> Paint:
        return Paint(np.multiply(self.dabs, factor), self.radius * factor)


@dataclass(frozen=True)
class Wedge:
    """What lies between two planes that may have any tilt. Each one's normal points into it."""

    first: Plane
    second: Plane

    def __post_init__(self) -> None:
        if not (isinstance(self.first, Plane) and isinstance(self.second, Plane)):
            raise MedPointsError("A wedge lies between two Planes.")

    @property
    def centre(self) -> Vector:
        return tuple(np.mean([self.first.centre, self.second.centre], axis=0).tolist())

    def depths(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(self.first.depths(points), self.second.depths(points))

    def scaled(self, factor: float) -> Wedge:
        return Wedge(self.first.scaled(factor), self.second.scaled(factor))


Region = Sphere | Plane | Paint | Wedge
"""Each has a `centre`, and gives the `depths` of points in it, which are negative outside."""


def _scale_of(similarity: np.ndarray) -> float:
    return float(np.linalg.norm(similarity[:3, 0]))


def _vector(values: ArrayLike, title: str) -> Vector:
    vector = np.asarray(values, dtype=float)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise MedPointsError(f"{title} is three finite numbers, not {values}.")
    return tuple(vector.tolist())


def _length(value: float, title: str) -> float:
    if not 0 < value < np.inf:
        raise MedPointsError(f"{title} is a positive number, not {value}.")
    return float(value)
