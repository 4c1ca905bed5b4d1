"""Made-up shapes that are not anatomy, from which the models learn to say so."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ...core.geometry.sampling import sample_triangles
from ...core.inputs.deformation import deformed
from ...core.inputs.geometry import Placement, some
from .sampler import pick
from .warps import roughened, sliced, turned

Rng = np.random.Generator
_SIDE = 25
_U, _V = (grid.ravel() for grid in np.meshgrid(np.linspace(0, 1, _SIDE), np.linspace(0, 1, _SIDE)))
_CORNERS = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)[:-1, :-1].ravel()
_GRID = np.concatenate([_CORNERS[:, None] + offsets for offsets in ([0, 1, _SIDE], [1, _SIDE + 1, _SIDE])])


def not_anatomy(count: int, rng: Rng) -> np.ndarray:
    """`count` shuffled points with a size of order 1."""
    chance = rng.random()
    if chance < 0.06:
        return pick((_filled, _curves), rng)(count, rng).astype(np.float32)
    points = (_figurine if chance < 0.22 else _assembly)(2 * count, rng).astype(np.float32)
    points = Placement.by_spread(points).apply(points)
    if rng.random() < 0.3:
        return _scanned(points, count, rng)
    return roughened(points[:count], pick((0, 0, 0, 0, 0.005, 0.02), rng), rng)


def beside(body: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    """`count` points of something that a scan shows beside a body: a couch behind it, or an object."""
    low, high = body[:2000].min(0), body[:2000].max(0)
    if rng.random() < 0.4:
        direction = np.eye(3)[rng.integers(2)] * pick((-1, 1), rng)
        size = rng.uniform(20, 120)
        points = size * not_anatomy(max(count, 64), rng)[:count]
        return points + (low + high) / 2 + direction * ((high - low) / 2 + size * rng.uniform(1.5, 3))
    across, half_width = rng.uniform(-1, 1, count), rng.uniform(150, 280)
    sheet = rng.integers(pick((1, 2, 2), rng), size=count) * pick((2, 5, 20, 45), rng) * (1 - across**4)
    depth = low[1] - rng.uniform(10, 70) + pick((0, 20, 50), rng) * across**2 - sheet
    return np.column_stack([(low + high)[0] / 2 + half_width * across, depth, rng.uniform(low[2], high[2], count)])


def _assembly(count: int, rng: Rng) -> np.ndarray:
    """One primitive, or many: joined as in a machine or a vehicle, or set apart as in a room or on a shelf."""
    askew, spread = rng.random() < 0.3, np.array([pick((0, 0.4, 0.8, 0.8, 3), rng) for _ in range(3)])
    alike, vertices, triangles = pick(_SURFACES, rng) if rng.random() < 0.3 else None, [], []
    for _ in range(pick((1, 1, 1, 2, 2, 3, 5, 8, 14), rng)):
        corners, faces = (alike or pick(_SURFACES, rng))(rng)
        corners = corners[:, rng.permutation(3)]
        corners = corners * np.exp(rng.normal(0, pick((0, 0, 0.3, 0.8), rng), 3) + rng.normal(0, 0.4))
        triangles.append(faces + sum(map(len, vertices)))
        vertices.append((turned(corners, rng) if askew else corners) + rng.normal(size=3) * spread)
    points = sample_triangles(np.concatenate(vertices), np.concatenate(triangles), count, rng)[0].astype(np.float32)
    return deformed(points, (5, 2), rng, strain=0.12) if len(vertices) > 1 and rng.random() < 0.25 else points


def _figurine(count: int, rng: Rng) -> np.ndarray:
    """The outside of a body with a head and limbs, all ellipsoids: smooth like an organ, yet none."""
    limbs = rng.integers(2, 8)
    centres = np.concatenate([np.zeros((1, 3)), rng.normal(0, 0.65, (limbs, 3))])
    radii = np.concatenate([rng.uniform(0.6, 1.3, (1, 3)), rng.uniform(0.12, 0.5, (limbs, 3))])
    radii[1:, 0] *= rng.uniform(1, 2.5, limbs)
    maps = radii[..., None] * Rotation.from_quat(rng.normal(size=(limbs + 1, 4))).as_matrix()
    areas = radii.prod(1) ** (2 / 3)
    directions, owners = rng.normal(size=(2 * count, 3)), rng.choice(limbs + 1, 2 * count, p=areas / areas.sum())
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = centres[owners] + np.einsum("nd,nde->ne", directions, maps[owners])
    depths = np.square((points - centres[:, None]) @ np.linalg.inv(maps)) @ np.ones(3)
    return deformed(some(points[depths.min(0) > 0.999], count, rng).astype(np.float32), (3, 0.8), rng, strain=0.12)


def _scanned(points: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    """The half that faces a range scanner, perhaps in scan lines."""
    axis = int(rng.integers(3))
    points = points[np.sort(np.argsort(points @ (np.eye(3)[axis] + rng.normal(0, 0.3, 3)))[:count])]
    if rng.random() < 0.5:
        points = sliced(points, axis - 1, np.ptp(points[:, axis - 1]) / rng.uniform(12, 60) + 1e-6)
    return roughened(points, rng.uniform(0, 0.03), rng)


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
    """Cones, cups, bottles and chess pieces."""
    profile = rng.uniform(0.1, 1, rng.integers(2, 8))
    radius = np.interp(_V, np.linspace(0, 1, len(profile)), profile)
    ends = np.array([0, 1])[rng.random(2) < 0.7]
    return _revolved(
        np.where(np.isin(_V, ends), 0, radius), np.clip(2 * _V - 1, -0.92, 0.92) * pick((0.5, 1, 2, 4), rng)
    )


def _torus(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    tube = rng.uniform(0.05, 0.6)
    return _revolved(1 + tube * np.cos(2 * np.pi * _V), tube * np.sin(2 * np.pi * _V))


def _terrain(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    plane = 2 * np.stack([_U, _V], axis=1) - 1
    height = np.sin(plane @ rng.normal(0, 3, (2, 6)) + rng.uniform(0, 6, 6)).sum(1) * pick((0, 0.02, 0.1), rng)
    return np.column_stack([plane, height]), _GRID


def _polyhedron(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    corners = rng.normal(0, 0.7, (rng.integers(4, pick((14, 24, 120), rng)), 3))
    if rng.random() < 0.5:
        corners /= np.linalg.norm(corners, axis=1, keepdims=True)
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
    _polyhedron,
    _prism,
)
