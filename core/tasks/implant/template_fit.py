"""Estimates from an example of the bone: a guide, a shape model, or the bone's own mirror image."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ...errors import MedPointsError
from ...geometry.frames import transformed
from ...geometry.isosurfaces import Surface
from ...geometry.nonrigid_icp import Bend, Template
from ...geometry.oriented import Oriented
from ...geometry.registration import Registration, poses
from ...geometry.voxels import Grid
from . import atlas
from .defects import Defect, Estimate
from .fields import corners_of, depth_in, distance_from_points, values_at

_BETWEEN_SIDES, _STRETCH = ((1.5, 60.0), (0.5, 16.0), (0.2, 5.0)), 0.01
_SAME_PERSON_MM, _SYMMETRIC_MM, _WORST_GUIDE_MM = 1.5, 1.9, 3.2
_GUIDE_DOUBT, _MODEL_DOUBT = 1.25, 1.7
"""A fit is too sure of itself by about these factors."""
_EVEN = 350
_STEPS = ((_EVEN, 3.0), (_EVEN, 2.0), (_EVEN, 1.2), (600, 0.8), (600, 0.6), (1200, 0.4), (1200, 0.25))


class Example:
    """A posed shape, bent to lie on the intact surface, and most closely at the rim."""

    cautions: tuple[str, ...] = ()

    def __init__(self, defect: Defect, shape: Template, basis: str) -> None:
        self.basis = basis
        self.bend = Bend(shape, defect.around_the_rim(_STEPS[-1][0], _EVEN), _STEPS)

    def extent(self, defect: Defect) -> np.ndarray:
        points = self.bend.surface_points(1500).points
        to_seat = defect.seat[:1500].distances(points)
        return points[to_seat < 1.2 * defect.intact[:20_000].distances(points)]

    def depth(self, grid: Grid) -> np.ndarray:
        low, high = corners_of(grid)
        return depth_in((self.bend.vertices(low - 15, high + 15), self.bend.shape.triangles), grid)

    def doubt(self, points: np.ndarray) -> np.ndarray:
        return (_GUIDE_DOUBT if self.bend.shape.modes is None else _MODEL_DOUBT) * self.bend.deviation(points)


class MisfitError(MedPointsError):
    """The guide is of some other bone."""


def guide_poses(
    bone: Oriented, guide: Surface, stretch: float = 1.0, hands: tuple[int, ...] = (1, -1)
) -> list[Registration]:
    fits = poses(bone, Oriented.on(guide, 1.0, 20_000), hands, stretch)
    if fits[0].misfit > _WORST_GUIDE_MM:
        raise MisfitError(
            "The guide does not fit the bone in any pose, mirrored or not. It must be the same bone, in the same unit."
        )
    return fits


def posed_guide(intact: Oriented, guide: Surface) -> tuple[Template, bool]:
    """The guide on the bone, and whether it was mirrored. One that fits closely is taken for the same person's."""
    fits = guide_poses(intact, guide, atlas.LARGEST_RATIO)
    kin = atlas.between_people(intact.points), atlas.STRETCH
    if fits[0].misfit < _SAME_PERSON_MM:
        kin = _BETWEEN_SIDES, _STRETCH
    pose, trial = atlas.likeliest(intact, Template(*guide, *kin), fits)
    return trial.shape, pose.mirrored


def symmetries_of(intact: Oriented) -> list[np.ndarray]:
    """The reflections that take the bone to itself, the best first."""
    return [pose.affine for pose in poses(intact, intact, hands=(-1,), each=4) if pose.misfit < _SYMMETRIC_MM]


def mirror_image(surface: Surface, symmetry: np.ndarray, unknown: np.ndarray | None = None) -> Template:
    return Template(*surface, _BETWEEN_SIDES, _STRETCH, unknown=unknown).moved(symmetry)


class WithMirror:
    """The bone's own mirror image, by a share of `trust`, wherever that is whole. Elsewhere, another estimate."""

    cautions: tuple[str, ...] = ()

    def __init__(self, defect: Defect, affine: np.ndarray, other: Estimate, trust: float) -> None:
        vertices, triangles = defect.surface
        unknown = defect.cut.distances(vertices[triangles].mean(axis=1), 1.5) < 1.5
        shape = mirror_image(defect.surface, affine, unknown)
        self._mirror, self._other, self._trust = Example(defect, shape, ""), other, trust
        self._cut, self._intact = (transformed(part.points, affine) for part in (defect.cut, defect.intact))
        self.basis = f"the bone's own mirror image and {other.basis}"

    @classmethod
    def if_useful(cls, defect: Defect, symmetry: np.ndarray | None, other: Estimate, trust: float) -> Estimate:
        return other if symmetry is None or not cls.is_useful(defect, symmetry) else cls(defect, symmetry, other, trust)

    @staticmethod
    def is_useful(defect: Defect, symmetry: np.ndarray | None) -> bool:
        """A defect on the midline is its own mirror image, as is any defect in a plain tube."""
        if symmetry is None:
            return False
        return (defect.cut.distances(transformed(defect.seat[:500].points, symmetry), 6.0) == 6.0).mean() > 0.5

    def extent(self, defect: Defect) -> np.ndarray:
        return np.concatenate([self._mirror.extent(defect), self._other.extent(defect)])

    def depth(self, grid: Grid) -> np.ndarray:
        whole = (distance_from_points(self._cut, grid) - distance_from_points(self._intact, grid) - 1) / 8
        self._grid, self._share = grid, self._trust * ndimage.gaussian_filter(whole.clip(0, 1), 2)
        return self._share * self._mirror.depth(grid) + (1 - self._share) * self._other.depth(grid)

    def doubt(self, points: np.ndarray) -> np.ndarray:
        share = values_at(self._share, self._grid, points)
        return share * self._mirror.doubt(points) + (1 - share) * self._other.doubt(points)
