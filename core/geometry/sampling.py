"""Drawing even points from a surface."""

import numpy as np

from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..data.source import Source
from .mask_sampling import sample_masks

POINTS_FOR_MANY_STRUCTURES = 65_536
POINTS_FOR_ONE_STRUCTURE = 16_384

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
    chosen = _choose(triangle_areas(vertices, triangles), count, rng)
    return _scatter(vertices[triangles[chosen]], rng)[0], chosen


def sample_mesh(mesh: Mesh, count: int) -> Cloud:
    """An even sample that is the same on every run, with the values of each point's nearest corner.

    Every structure gets a point, however small it is. A mesh with no area gives its vertices.
    """
    rng = np.random.default_rng(0)
    vertices, triangles, labels = mesh.vertices, mesh.triangles(), mesh.triangle_labels
    if mesh.trace:
        points, chosen = sample_masks([mesh.masks[label] for label in labels.tolist()], count, rng)
        corners, weights = triangles[chosen], np.ones((count, 3))
    else:
        areas = triangle_areas(vertices.points, triangles)
        if not 0 < areas.sum() < np.inf:
            return vertices.with_notice("The faces enclose no area, so the vertices are used as points.")
        chosen = _choose(areas, count, rng)
        _include_every_label(chosen, labels)
        corners = triangles[chosen]
        points, weights = _scatter(vertices.points[corners], rng)
    sample = vertices.subset(corners[np.arange(count), weights.argmax(axis=1)])
    return sample.replace(
        points=points,
        labelling=sample.labelling.replace(ids=labels[chosen]),
        generated=None if vertices.generated is None else vertices.generated[corners].any(axis=1),
        source=Source(mesh, points, chosen, np.arange(count)),
    )


def spread_rows(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` rows, ascending. Random, because a stride would show the file's order as stripes."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _choose(areas: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(areas), count, p=areas / areas.sum())


def _scatter(corners: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One point in each of (n, 3, 3) triangles, and its barycentric weights."""
    weights = rng.dirichlet(np.ones(3), len(corners))
    # Offsets from one corner keep a flat face exactly flat, and a distant one precise.
    return corners[:, 0] + np.einsum("nk,nkd->nd", weights, corners - corners[:, :1]), weights


def _include_every_label(chosen: np.ndarray, labels: np.ndarray) -> None:
    """Move points of `chosen` that their own label can spare onto the labels that have none."""
    run_starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    present, first_run = np.unique(labels[run_starts], return_index=True)
    sampled, first_point = np.unique(labels[chosen], return_index=True)
    spare = np.setdiff1d(np.arange(len(chosen)), first_point)[::-1]
    missing = run_starts[first_run[~np.isin(present, sampled)]][: len(spare)]
    chosen[spare[: len(missing)]] = missing
