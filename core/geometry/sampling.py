"""Drawing even points from a surface."""

import numpy as np

_TRIANGLES_AT_ONCE = 1 << 16


def triangle_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(T,) areas of (T, 3) vertex indices."""
    areas = np.empty(len(triangles))
    for start in range(0, len(triangles), _TRIANGLES_AT_ONCE):
        a, b, c = (vertices.take(corners, axis=0) for corners in triangles[start : start + _TRIANGLES_AT_ONCE].T)
        normals = np.cross(b - a, c - a)
        areas[start : start + len(a)] = np.sqrt(np.einsum("nd,nd->n", normals, normals)) / 2
    return areas


def sample_triangles(
    vertices: np.ndarray, triangles: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` independent points, even by area and in no order, and the index of each one's triangle."""
    chosen = choose_by_area(triangle_areas(vertices, triangles), count, rng)
    return scatter_in(vertices[triangles[chosen]], rng)[0], chosen


def spread_rows(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` rows, ascending. Random, because a stride would show the file's order as stripes."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def choose_by_area(areas: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(areas), count, p=areas / areas.sum())


def scatter_in(corners: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One point in each of (n, 3, 3) triangles, and its barycentric weights."""
    weights = rng.dirichlet(np.ones(3), len(corners))
    # Offsets from one corner keep a flat face exactly flat, and a distant one precise.
    return corners[:, 0] + np.einsum("nk,nkd->nd", weights, corners - corners[:, :1]), weights
