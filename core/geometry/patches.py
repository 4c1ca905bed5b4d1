"""A triangle surface through the generated points of a cloud.

Generated points are noisy, and often form two walls close together, as in the wing of a hip bone, so normals fitted to
them alone cannot be trusted. The whole structure is wrapped instead, which gives a surface that faces outwards and has
no holes; that is drawn onto the points, and all but the patch is cut away.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import trimesh
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from ..data.cloud import Cloud
from ..errors import MedPointsError

_NEIGHBOURS = 16
_MOST_POINTS = 100_000
_MOST_CELLS = 400_000
_BALL_RADII = (2.2, 3.5, 6.0)
"""In cells. A ball is rolled over the outside; the smallest that does not fall in through a gap is used."""
_CRUMB_SHARE = 0.02


def patch_surface(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) vertices in the cloud's coordinates, and (T, 3) triangles that face out of the structure."""
    generated = np.zeros(len(cloud), bool) if cloud.generated is None else cloud.generated
    labels = np.zeros(len(cloud), np.int64) if cloud.labels is None else cloud.labels
    parts = []
    for label in np.unique(labels[generated]):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(labels == label))[:_MOST_POINTS]
        points, made_up = cloud.points[rows], generated[rows]
        if len(np.unique(points[made_up], axis=0)) > _NEIGHBOURS:
            part = _patch(points, made_up)
            if not len(part.faces):
                # The patch lies inside something else of the same label, as in an unsegmented torso.
                part = _patch(points[made_up], made_up[made_up])
            parts.append(part)
    if not parts:
        raise MedPointsError(f"A surface needs more than {_NEIGHBOURS} distinct generated points.")
    surface: Any = trimesh.util.concatenate(parts)
    return np.asarray(surface.vertices), np.asarray(surface.faces)


def _patch(points: np.ndarray, made_up: np.ndarray) -> trimesh.Trimesh:
    distinct = np.unique(points, axis=0)
    reach = np.median(KDTree(distinct).query(distinct[:: len(distinct) // 500 + 1], _NEIGHBOURS + 1)[0], axis=0)[-1]
    cell = reach * np.sqrt(np.pi / _NEIGHBOURS)
    while np.prod(np.ptp(points, axis=0) / cell + 2 * _BALL_RADII[-1]) > _MOST_CELLS:
        cell *= 1.1
    origin = points.min(axis=0) - (_BALL_RADII[-1] + 2) * cell
    points = (points - origin) / cell
    tree, mesh = KDTree(points), _wrapping(points)
    _keep(mesh, KDTree(points[made_up]).query(mesh.triangles_center, distance_upper_bound=5)[0] < 5)
    if len(mesh.faces):
        _draw_onto(mesh, tree)
        averaging = _averaging(mesh.edges_unique, len(mesh.vertices))
        shares = averaging @ (averaging @ made_up[tree.query(mesh.vertices, 7)[1]].mean(axis=1))
        _keep(mesh, shares[mesh.faces].mean(axis=1) > 0.5)
    if len(mesh.faces):
        piece_of = trimesh.graph.connected_component_labels(mesh.face_adjacency, len(mesh.faces))
        sizes = np.bincount(piece_of)
        _keep(mesh, sizes[piece_of] >= _CRUMB_SHARE * sizes.max())
        rim = mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, require_count=1)].reshape(-1, 2)
        # The cut follows the triangles' edges, and leaves a saw's teeth.
        along_rim, averaging = (_averaging(edges, len(mesh.vertices)) for edges in (rim, mesh.edges_unique))
        vertices, on_rim = np.asarray(mesh.vertices), np.isin(np.arange(len(mesh.vertices)), rim)[:, None]
        for _ in range(2):
            vertices = np.where(on_rim, along_rim @ vertices, averaging @ vertices)
        mesh.vertices = vertices * cell + origin
    return mesh


def _wrapping(points: np.ndarray) -> trimesh.Trimesh:
    """The surface that a ball touches as it rolls over the outside of the points, which are counted in cells."""
    empty = np.ones(np.ceil(points.max(axis=0) + _BALL_RADII[-1] + 3).astype(int), bool)
    empty[tuple(np.rint(points).astype(int).T)] = False
    clearance, depths = np.asarray(ndimage.distance_transform_edt(empty)), []
    for radius in _BALL_RADII:
        room = np.asarray(ndimage.label(clearance > radius)[0])  # pyright: ignore[reportIndexIssue]
        depths.append(np.asarray(ndimage.distance_transform_edt(room != room[0, 0, 0])) - radius)
    volumes = [(depth > 0).sum() for depth in depths]
    depth = next(depth for depth, volume in zip(depths, volumes, strict=True) if volume >= 0.75 * volumes[-1])
    # A little outside the points, so that a wall one cell thick survives the smoothing.
    vertices, faces, _, _ = marching_cubes(ndimage.gaussian_filter(depth, 1.0), -0.7, gradient_direction="ascent")
    return trimesh.Trimesh(vertices, faces, process=False)


def _draw_onto(mesh: trimesh.Trimesh, tree: KDTree) -> None:
    """Move each vertex along its normal to the middle of the points near it, as its neighbours move."""
    averaging = _averaging(mesh.edges_unique, len(mesh.vertices))
    normals = averaging @ (averaging @ mesh.vertex_normals)
    for _ in range(4):
        vertices = averaging @ mesh.vertices
        heights = np.einsum("nki,ni->nk", tree.data[tree.query(vertices, _NEIGHBOURS)[1]] - vertices[:, None], normals)
        # Points far along the normal belong to the other wall.
        weights = np.exp(-0.5 * np.square(heights)) + 1e-9
        moves = np.clip((weights * heights).sum(axis=1) / weights.sum(axis=1), -1, 1)
        mesh.vertices = vertices + normals * (averaging @ moves)[:, None]


def _averaging(edges: np.ndarray, count: int) -> csr_array:
    """The matrix that gives each vertex the mean of itself and those that these edges join it to."""
    rows, columns = np.concatenate([edges, edges[:, ::-1], np.arange(count).repeat(2).reshape(-1, 2)]).T
    return csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=(count, count))


def _keep(mesh: trimesh.Trimesh, faces: np.ndarray) -> None:
    mesh.update_faces(faces)
    mesh.remove_unreferenced_vertices()
