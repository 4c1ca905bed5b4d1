"""Bending one surface so that it meets another at the wall of a region."""

import numpy as np

from .isosurfaces import Surface, volume_gradient
from .masks import Depths
from .neighbours import tree_of
from .oriented import Oriented, dot, unit

_WIDTH = 5
"""In edges of the bent surface: how far from the wall the bend fades out."""
_RIM_POINTS, _BLENDED = 20_000, 8
_SAME_SIDE = 0.5
"""The cosine above which two normals belong to one sheet, and not to a cut or to the far side of a thin plate."""


def meeting(drawn: Surface, measured: Surface, depths: Depths) -> Surface:
    """The `drawn` surface, moved along its normals so that it leaves no ledge where the `measured` one ends."""
    vertices, triangles = drawn
    step = float(np.linalg.norm(vertices[triangles[:, 0]] - vertices[triangles[:, 1]], axis=1).mean())
    corners, inside = depths(measured[0])[measured[1]], depths(vertices)
    crossing = measured[1][(corners.min(axis=1) < 0) & (corners.max(axis=1) > -step)]
    near = np.flatnonzero(np.abs(inside) < _WIDTH * step)
    if not len(crossing) or not len(near):
        return drawn
    rim, normals = Oriented.on((measured[0], crossing), step / 4, _RIM_POINTS), unit(volume_gradient(*drawn)[near])
    rim = rim[np.abs(depths(rim.points) + step / 4) < step / 4]
    under = tree_of(vertices[near]).query(rim.points)[1]
    misses = dot(rim.points - vertices[near[under]], normals[under])
    sound = (dot(rim.normals, normals[under]) > _SAME_SIDE) & (np.abs(misses) < 2 * step)
    if sound.sum() < _BLENDED:
        return drawn
    gaps, rows = tree_of(vertices[near[under[sound]]]).query(vertices[near], _BLENDED)
    weights = (dot(normals[under[sound]][rows], normals[:, None]) > _SAME_SIDE) / (np.square(gaps / step) + 0.1)
    moves = (weights * misses[sound][rows]).sum(axis=1) / (weights.sum(axis=1) + 1e-9)
    moved = vertices.copy()
    faded = ((gaps[:, 0] / step - 1) / (_WIDTH - 2)).clip(0, 1)
    moved[near] += normals * (moves * np.cos(np.pi / 2 * faded) ** 2)[:, None]
    return moved, triangles
