"""Made-up shapes that are not anatomy, from which the models learn to say so."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import ConvexHull

from ...core.surfaces import sample_triangles
from .sampler import pick
from .warps import deformed, roughened, turned

Rng = np.random.Generator
_SIDE = 25
_U, _V = (grid.ravel() for grid in np.meshgrid(np.linspace(0, 1, _SIDE), np.linspace(0, 1, _SIDE)))
_CORNERS = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)[:-1, :-1].ravel()
_GRID = np.concatenate([_CORNERS[:, None] + offsets for offsets in ([0, 1, _SIDE], [1, _SIDE + 1, _SIDE])])


def not_anatomy(count: int, rng: Rng) -> np.ndarray:
    """`count` shuffled points with a size of order 1."""
    if rng.random() < 0.1:
        return pick((_filled, _curves), rng)(count, rng).astype(np.float32)
    parts = [pick(_SURFACES, rng)(rng) for _ in range(pick((1, 1, 1, 2, 3, 5, 9), rng))]
    askew, vertices, triangles = rng.random() < 0.4, [], []
    for corners, faces in parts:
        corners = corners[:, rng.permutation(3)]
        corners = corners * np.exp(rng.normal(0, pick((0, 0.3, 0.9), rng), 3) + rng.normal(0, 0.4))
        triangles.append(faces + sum(map(len, vertices)))
        vertices.append((turned(corners, rng) if askew else corners) + rng.normal(0, 0.8, 3))
    points = sample_triangles(np.concatenate(vertices), np.concatenate(triangles), 2 * count, rng)[0].astype(np.float32)
    if len(parts) > 1 and rng.random() < 0.3:  # a figurine rather than a machine part
        points = deformed(points, (4, 1.5), rng, strain=0.15)
    if rng.random() < 0.3:
        return _scanned(points, count, rng)
    return roughened(points[:count], pick((0, 0, 0, 0.01), rng), rng)


def _scanned(points: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    """The half that faces a range scanner, perhaps in scan lines."""
    axis = rng.integers(3)
    points = points[np.sort(np.argsort(points[:, axis])[:count])]
    if rng.random() < 0.5:
        lines = points[:, axis - 1]
        step = np.ptp(lines) / rng.uniform(12, 60) + 1e-6
        lines[:] = np.rint(lines / step) * step
    return roughened(points, rng.uniform(0, 0.02), rng)


def _revolved(radius: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.stack([radius * np.cos(2 * np.pi * _U), radius * np.sin(2 * np.pi * _U), height], axis=1), _GRID


def _superquadric(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Spheres, boxes, cylinders and what lies between."""

    def power(x: np.ndarray, exponent: float) -> np.ndarray:
        return np.sign(x) * np.abs(x.round(9)) ** exponent

    around, along = (pick((0.02, 0.02, 0.3, 1, 1, 2), rng) for _ in range(2))
    ring, turn = power(np.sin(np.pi * _V), along), 2 * np.pi * _U
    axes = ring * power(np.cos(turn), around), ring * power(np.sin(turn), around), power(np.cos(np.pi * _V), along)
    return np.stack(axes, axis=1), _GRID


def _vase(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    profile = rng.uniform(0.1, 1, rng.integers(2, 8))
    profile[[0, -1]] *= rng.random(2) < 0.5
    return _revolved(np.interp(_V, np.linspace(0, 1, len(profile)), profile + 0.01), 2 * _V - 1)


def _torus(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    tube = rng.uniform(0.05, 0.6)
    return _revolved(1 + tube * np.cos(2 * np.pi * _V), tube * np.sin(2 * np.pi * _V))


def _terrain(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    plane = 2 * np.stack([_U, _V], axis=1) - 1
    height = np.sin(plane @ rng.normal(0, 3, (2, 6)) + rng.uniform(0, 6, 6)).sum(1) * pick((0, 0.02, 0.1), rng)
    return np.column_stack([plane, height]), _GRID


def _polyhedron(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    corners = rng.normal(0, 0.7, (rng.integers(4, 14), 3))
    return corners, ConvexHull(corners).simplices


def _prism(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    outline = rng.normal(0, 0.7, (rng.integers(3, 8), 2))
    corners = np.concatenate([np.column_stack([outline, np.full(len(outline), z)]) for z in (-0.6, 0.6)])
    return corners, ConvexHull(corners).simplices


def _filled(count: int, rng: Rng) -> np.ndarray:
    points = rng.uniform(-1, 1, (count, 3)) if rng.random() < 0.5 else rng.normal(0, 0.5, (count, 3))
    clusters = rng.normal(0, 2, (pick((1, 1, 4), rng), 3))
    return points * np.exp(rng.normal(0, pick((0, 1), rng), 3)) + rng.choice(clusters, count)


def _curves(count: int, rng: Rng) -> np.ndarray:
    along = rng.uniform(-1, 1, (count, 1))
    points = np.sin(along * rng.normal(0, 6, 3) + rng.uniform(0, 6, 3)) * rng.random(3) + along * rng.normal(size=3)
    return points + rng.normal(0, pick((0, 0.02), rng), points.shape)


_SURFACES: tuple[Callable[[Rng], tuple[np.ndarray, np.ndarray]], ...] = (
    *[_superquadric] * 4,
    _vase,
    _vase,
    _torus,
    _terrain,
    _polyhedron,
    _prism,
)
