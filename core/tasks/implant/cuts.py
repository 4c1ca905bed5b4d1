"""Finding cut faces: smooth patches that end, all the way round, at an outward edge. They need not be flat."""

import numpy as np

from ...geometry.components import connected
from ...geometry.isosurfaces import Surface
from ...geometry.oriented import Oriented, dot, face_normals, unit
from ...geometry.sampling import triangle_areas

_LEAST_AREA_MM2, _LEAST_WIDTH_MM, _MOST_SHARE = 15.0, 0.9, 0.35
_SMOOTH_DEGREES = (1.0, 4.0, 7.0, 12.0, 20.0)
"""Each is tried, since a face leaks into the bone's surface wherever the cut only grazed it."""
_SHARP_DEGREES, _SHARP_SHARE = 28.0, 0.7
_MOST_BULGE = 0.4

_ROUNDED_POINTS, _NEIGHBOURS, _ROUNDED_MOST_SHARE = 40_000, 8, 0.15
_ROUNDED_LEAST_AREA_MM2, _ROUNDED_DEGREES, _ROUNDED_REACH_MM = 60.0, 45.0, 3.0


def sharp_faces(surface: Surface, sample: Oriented) -> np.ndarray:
    """For each point of the sample, the number of its face, or 0. For meshes that were cut as meshes."""
    vertices, triangles = surface
    starts, ends = triangles.ravel().astype(np.int64), np.roll(triangles, -1, axis=1).ravel()
    order = np.argsort(np.minimum(starts, ends) * len(vertices) + np.maximum(starts, ends))
    paired = np.flatnonzero((starts[order[:-1]] == ends[order[1:]]) & (ends[order[:-1]] == starts[order[1:]]))
    edges, left, right = order[paired], order[paired] // 3, order[paired + 1] // 3
    along, normals = vertices[ends[edges]] - vertices[starts[edges]], face_normals(vertices, triangles)
    lengths, areas = np.sqrt(dot(along, along)), triangle_areas(vertices, triangles)
    turns = np.degrees(
        np.arctan2(dot(np.cross(normals[left], normals[right]), unit(along)), dot(normals[left], normals[right]))
    )
    # Thick slices leave terraces with edges of their own, so a rough mesh must show a sharper one.
    least_turn = min(_SHARP_DEGREES + 2.2 * np.average(np.abs(turns), weights=lengths), 62.0)
    faces = np.zeros(len(triangles), np.int64)
    for limit in _SMOOTH_DEGREES:
        smooth = np.abs(turns) < limit
        patches = connected(len(triangles), left[smooth], right[smooth])
        border = patches[left] != patches[right]
        sides, size = np.r_[patches[left[border]], patches[right[border]]], np.bincount(patches, areas)
        length, turn = np.tile(lengths[border], 2), np.tile(turns[border], 2)
        # Where two cuts meet, the edge turns inwards. That speaks neither for a face nor against it.
        rim, outward, inward, turned = (
            np.bincount(sides, length * chosen, len(size))
            for chosen in (1, turn > _SHARP_DEGREES, turn < -_SHARP_DEGREES, turn * (turn > _SHARP_DEGREES))
        )
        is_face = (outward > _SHARP_SHARE * (rim - inward)) & (outward > 0.25 * rim) & (turned > least_turn * outward)
        is_face &= (size > _LEAST_AREA_MM2) & (2 * size > _LEAST_WIDTH_MM * rim) & (size < _MOST_SHARE * areas.sum())
        faces = np.where(is_face[patches], faces.max() + 1 + patches, faces)
    faces = renumbered(faces[sample.faces])
    # A stump's own skin ends at the same sharp edge as its cut face does, but it bulges.
    bulging = [face for face in range(1, faces.max() + 1) if bulge_of(sample[faces == face]) > _MOST_BULGE]
    return renumbered(np.where(np.isin(faces, bulging), 0, faces))


def bulge_of(patch: Oriented) -> float:
    """1 for a ball, 0 for a plane, and below that for a hollow."""
    arms = patch.points - patch.points.mean(axis=0)
    return float(dot(arms, patch.normals).mean() / (np.linalg.norm(arms, axis=1).mean() + 1e-9))


def rounded_faces(sample: Oriented) -> np.ndarray:
    """As `sharp_faces`, for edges that voxels or smoothing have rounded. Some natural facets pass for these too."""
    few = sample[: min(_ROUNDED_POINTS, int(len(sample) * sample.area / 0.8))]
    area = len(sample) * sample.area / len(few)
    normals, near = few.smoothed(3 * _NEIGHBOURS)
    bends = np.degrees(np.arccos(dot(normals[near], normals[:, None]).clip(-1, 1))).mean(axis=1)
    faces = np.zeros(len(few), np.int64)
    for limit in (6.0, 8.0, 11.0, 15.0, 20.0):
        patches = patches_of(bends < limit, near)
        sizes = np.bincount(patches) * area
        for patch in np.flatnonzero((sizes > _ROUNDED_LEAST_AREA_MM2) & (sizes < _ROUNDED_MOST_SHARE * sizes.sum())):
            if (face := _with_its_edge(few, normals, patches == patch)) is not None:
                faces[face] = faces.max() + 1
    if not faces.any():
        return np.zeros(len(sample), np.int64)
    return renumbered(faces[few.tree.query(sample.points)[1]])


def _with_its_edge(points: Oriented, normals: np.ndarray, patch: np.ndarray) -> np.ndarray | None:
    """The rows of a patch and of its half of the rounded edge, if the surface beyond falls away all round."""
    own = points[patch]
    low, high = own.points.min(axis=0) - 3 * _ROUNDED_REACH_MM, own.points.max(axis=0) + 3 * _ROUNDED_REACH_MM
    rows = np.flatnonzero(((points.points > low) & (points.points < high)).all(axis=1))
    apart, nearest = own.tree.query(points.points[rows], distance_upper_bound=2.2 * _ROUNDED_REACH_MM)
    rows, nearest, apart = (values[np.isfinite(apart)] for values in (rows, nearest, apart))
    facing = normals[patch][nearest]
    agreement, rise = dot(normals[rows], facing), dot(points.points[rows] - own.points[nearest], facing)
    beyond = apart > 1.5 * _ROUNDED_REACH_MM
    falls = (agreement < np.cos(np.radians(_ROUNDED_DEGREES))) & (rise < 0)
    if not beyond.any() or falls[beyond].mean() < 0.85:
        return None
    return rows[(agreement > 0.6) & (np.abs(rise) < 1.5) & ~beyond]


def overlaid(faces: np.ndarray, others: np.ndarray) -> np.ndarray:
    return renumbered(np.where(others > 0, others + faces.max(), faces))


def renumbered(faces: np.ndarray) -> np.ndarray:
    return np.unique(np.r_[0, faces], return_inverse=True)[1][1:]


def patches_of(chosen: np.ndarray, near: np.ndarray) -> np.ndarray:
    """A number for each connected patch of the chosen points, and one of its own for every other point."""
    starts, ends = np.repeat(np.arange(len(near)), _NEIGHBOURS), near[:, 1 : _NEIGHBOURS + 1].ravel()
    linked = chosen[starts] & chosen[ends]
    return connected(len(near), starts[linked], ends[linked])
