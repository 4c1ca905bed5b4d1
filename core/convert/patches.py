"""What a model generated, as an open surface: part of a cloud's source, or else of its points' reconstruction."""

from __future__ import annotations

from typing import Any

import numpy as np
import trimesh
from scipy.spatial import KDTree

from ..data.cloud import Cloud
from ..errors import MedPointsError
from ..geometry.components import compacted
from ..geometry.isosurfaces import Surface, joined
from ..geometry.reconstruction import FEWEST_POINTS, MOST_POINTS, averaging_over, reconstructed
from .solids import Solid, solids_of

_CRUMB_SHARE = 0.02


def patch_surface(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) vertices in the cloud's coordinates, and (T, 3) triangles that face out of the structure."""
    generated, labels = cloud.is_generated, cloud.labelling.ids
    if cloud.source:
        vertices, triangles = joined(list(map(_generated_part, solids_of(cloud, set(labels[generated].tolist())))))
        if len(triangles):
            return vertices, triangles
    parts = []
    for label in np.unique(labels[generated]):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(labels == label))[:MOST_POINTS]
        points, made_up = cloud.points[rows], generated[rows]
        if len(np.unique(points[made_up], axis=0)) > FEWEST_POINTS:
            part = _patch(points, made_up)
            if not len(part.faces):
                # The patch lies inside something else of the same label, as in an unsegmented torso.
                part = _patch(points[made_up], made_up[made_up])
            parts.append(part)
    if not parts:
        raise MedPointsError(f"A surface needs more than {FEWEST_POINTS} distinct generated points.")
    surface: Any = trimesh.util.concatenate(parts)
    return np.asarray(surface.vertices), np.asarray(surface.faces)


def _generated_part(solid: Solid) -> Surface:
    if solid.generated is None or not (chosen := solid.generated[solid.triangles].all(axis=1)).any():
        return joined([])
    used, triangles = compacted(solid.triangles[chosen])
    return solid.vertices[used], triangles


def _patch(points: np.ndarray, made_up: np.ndarray) -> trimesh.Trimesh:
    tree, mesh = KDTree(points), trimesh.Trimesh(*reconstructed(points), process=False)
    if len(mesh.faces):
        averaging = averaging_over(mesh.edges_unique, len(mesh.vertices))
        shares = averaging @ (averaging @ made_up[tree.query(mesh.vertices, 7)[1]].mean(axis=1))
        _keep(mesh, shares[mesh.faces].mean(axis=1) > 0.5)
    if len(mesh.faces):
        piece_of = trimesh.graph.connected_component_labels(mesh.face_adjacency, len(mesh.faces))
        sizes = np.bincount(piece_of)
        _keep(mesh, sizes[piece_of] >= _CRUMB_SHARE * sizes.max())
        rim = mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, require_count=1)].reshape(-1, 2)
        # The cut follows the triangles' edges, and leaves a saw's teeth.
        along_rim, averaging = (averaging_over(edges, len(mesh.vertices)) for edges in (rim, mesh.edges_unique))
        vertices, on_rim = np.asarray(mesh.vertices), np.isin(np.arange(len(mesh.vertices)), rim)[:, None]
        for _ in range(2):
            vertices = np.where(on_rim, along_rim @ vertices, averaging @ vertices)
        mesh.vertices = vertices
    return mesh


def _keep(mesh: trimesh.Trimesh, faces: np.ndarray) -> None:
    mesh.update_faces(faces)
    mesh.remove_unreferenced_vertices()
