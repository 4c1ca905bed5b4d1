"""A closed surface through bare points.

Points may be noisy, and often form two walls close together, as in the wing of a hip bone, so normals fitted to them
cannot be trusted. They are wrapped instead, which gives a surface that faces outwards and has no holes, and that is
drawn onto them.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from .isosurfaces import Surface, contour, joined, volume_gradient
from .neighbours import spacing_of
from .sampling import spread_rows
from .welding import welded

FEWEST_POINTS = 16
MOST_POINTS = 100_000
_MOST_CELLS = 400_000
_VERTICES_WANTED = 4000
_ROUNDS = 4
_BALL_RADII = (2.2, 3.5, 6.0)
"""In spacings. A ball is rolled over the outside; the smallest that does not fall in through a gap is used."""


def reconstructed(points: np.ndarray) -> Surface:
    """Empty if there are too few points."""
    points = welded(points[spread_rows(len(points), MOST_POINTS)])[0]
    if len(points) <= FEWEST_POINTS:
        return joined([])
    spacing, cell = spacing_of(points, 0.85), spacing_of(points)
    # Sparse points may lie round a rib that is thinner than they are far apart, so their grid is finer than they are.
    cell /= np.clip(np.sqrt(_VERTICES_WANTED / len(points)), 1, 3)
    while np.prod((np.ptp(points, axis=0) + 2 * _BALL_RADII[-1] * max(spacing, cell)) / cell) > _MOST_CELLS:
        cell *= 1.1
    fineness = max(spacing / cell, 1)
    origin = points.min(axis=0) - (_BALL_RADII[-1] * fineness + 2) * cell
    points = (points - origin) / cell
    vertices, triangles = _wrapping(points, fineness)
    if len(triangles):
        vertices = _drawn_onto(points, vertices, triangles, fineness)
    return vertices * cell + origin, triangles


def _wrapping(points: np.ndarray, fineness: float) -> Surface:
    """The surface that a ball touches as it rolls over the outside of the points, which are counted in cells."""
    empty = np.ones(np.ceil(points.max(axis=0) + _BALL_RADII[-1] * fineness + 3).astype(int), bool)
    empty[tuple(np.rint(points).astype(int).T)] = False
    clearance, depths = np.asarray(ndimage.distance_transform_edt(empty)), []
    for radius in np.multiply(_BALL_RADII, fineness):
        room = np.asarray(ndimage.label(clearance > radius)[0])  # pyright: ignore[reportIndexIssue]
        depths.append(np.asarray(ndimage.distance_transform_edt(room != room[0, 0, 0])) - radius)
    volumes = [(depth > 0).sum() for depth in depths]
    depth = next(depth for depth, volume in zip(depths, volumes, strict=True) if volume >= 0.75 * volumes[-1])
    # A little outside the points, so that a wall one cell thick survives the smoothing.
    return contour(ndimage.gaussian_filter(depth, 1.0), -0.7 * fineness)


def _drawn_onto(points: np.ndarray, vertices: np.ndarray, triangles: np.ndarray, fineness: float) -> np.ndarray:
    """Each point pulls its nearest vertex along the normal, and that one's neighbours follow.

    Asking the vertices for the middle of their nearest points would shrink whatever is curved.
    """
    averaging = averaging_over(np.stack([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()], 1), len(vertices))
    for _ in range(_ROUNDS):
        vertices = averaging @ vertices
        normals = averaging @ volume_gradient(vertices, triangles)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        nearest = KDTree(vertices).query(points)[1]
        heights = np.einsum("nd,nd->n", points - vertices[nearest], normals[nearest]) / fineness
        # Points far below the surface belong to something inside it.
        weights = np.exp(-0.5 * np.square(heights / 1.5))
        pulls = np.stack([np.bincount(nearest, each, len(vertices)) for each in (weights * heights, weights)], axis=1)
        for _ in range(round(5 * fineness**2)):
            pulls = averaging @ pulls
        vertices = vertices + normals * (fineness * pulls[:, :1] / (pulls[:, 1:] + 1e-3))
    return vertices


def averaging_over(edges: np.ndarray, count: int) -> csr_array:
    """The matrix that gives each vertex the mean of itself and those that these edges join it to."""
    rows, columns = np.concatenate([edges, edges[:, ::-1], np.arange(count).repeat(2).reshape(-1, 2)]).T
    return csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=(count, count))
