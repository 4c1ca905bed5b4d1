"""A bone beside an intact example: what lies buried in that is a defect's face, and what lies outside is displaced."""

from typing import NamedTuple

import numpy as np

from ...geometry.neighbours import tree_of
from ...geometry.nonrigid_icp import Bend, Template
from ...geometry.oriented import Oriented, dot
from .cuts import patches_of, renumbered

_STIFF = ((400, 4.0), (400, 2.5), (400, 1.5), (600, 1.2), (600, 1.0))
_POINTS, _SPACING_MM = 25_000, 1.2
_MM_PER_NORMAL, _STRANGE_MM = 3.0, 3.0
_LEAST_AREA_MM2 = 130.0


class Comparison(NamedTuple):
    """`faces` has each point's face, or 0. They need no clean edge, which a break or a label map does not leave."""

    faces: np.ndarray
    displaced: Oriented


def compared_with(sample: Oriented, shape: Template) -> Comparison:
    """`shape` is an intact example, posed on the bone."""
    few = sample[: min(_POINTS, int(len(sample) * sample.area / _SPACING_MM**2))]
    area = len(sample) * sample.area / len(few)
    normals, near = few.smoothed(12)
    seen = Oriented(few.points, normals, few.faces, area)
    # The second fit is not drawn into the faces that the first one found.
    strange, depths, _ = _compared(seen, near, Bend(shape, seen, _STIFF))
    unbroken = Comparison(np.zeros(len(sample), np.int64), seen[depths < -_STRANGE_MM])
    if strange.mean() > 0.5:
        return unbroken
    strange, depths, across = _compared(seen, near, Bend(shape, seen[~strange], _STIFF))
    # A bone that is only smaller than the example lies parallel to it. A cut runs across it.
    patches = patches_of(strange, near)
    sizes, crossing = (np.bincount(patches, chosen) * area for chosen in (strange, strange & across))
    found = ((sizes > _LEAST_AREA_MM2) & (crossing > 0.45 * sizes))[patches]
    if not found.any():
        return unbroken
    # Towards its edge, and all through a thin plate, a face is too shallow to have looked strange.
    patches = patches_of(found | (across & (depths > -0.7)), near)
    faces = np.where(np.isin(patches, patches[found]), patches + 1, 0)
    return unbroken._replace(faces=renumbered(faces[few.tree.query(sample.points, eps=0.5)[1]]))


def _compared(seen: Oriented, near: np.ndarray, bend: Bend) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point: whether it lies in the example with nothing like it nearby, how deep, and whether across it."""
    whole = bend.surface_points(_POINTS)
    apart, nearest = whole.tree.query(seen.points, eps=0.2)
    depths = np.copysign(apart, dot(whole.points[nearest] - seen.points, whole.normals[nearest]))
    theirs, ours = (np.c_[each.points, _MM_PER_NORMAL * each.normals] for each in (whole, seen))
    unlike = np.isinf(tree_of(theirs).query(ours, eps=0.2, distance_upper_bound=_STRANGE_MM)[0])
    return (unlike & (depths > -0.5))[near].mean(axis=1) > 0.5, depths, dot(seen.normals, whole.normals[nearest]) < 0.5
