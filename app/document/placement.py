"""Where a cloud's points stand on screen.

Clouds meet in one *world*: RAS millimetres for a cloud that declares its frame and unit, the file's own numbers for
one that does not. A frame or unit that a model inferred moves nothing, or segmenting one of several untagged files
would tear it away from the others.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...core.data.cloud import Cloud
from ...core.geometry.frames import to_ras
from ...core.geometry.neighbours import nearest_alike, spacing_of
from ...core.geometry.normals import normals_of
from ...core.geometry.sampling import spread_rows

PREVIEW_POINTS = 250_000
"""The most points of one cloud that are drawn while the camera moves."""


def world_matrix(cloud: Cloud) -> np.ndarray:
    """The (3, 3) matrix M for which `cloud.points @ M.T` is in the world."""
    return to_ras(cloud.space.declared_frame or "RAS") * (cloud.space.declared_unit or 1.0)


def anatomical_axes(cloud: Cloud) -> np.ndarray | None:
    """The world directions of right, anterior and superior, as rows, or None if the frame is unknown."""
    if cloud.frame is None:
        return None
    return np.eye(3) if cloud.space.declared_frame else to_ras(cloud.frame)


def length_text(length: float, cloud: Cloud) -> str:
    """A length in the cloud's own units, written in millimetres only if those are known."""
    if cloud.mm_per_unit is None:
        return f"{figure(length)} units"
    return f"{'≈ ' * (not cloud.space.declared_unit)}{figure(length * cloud.mm_per_unit)} mm"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


class WorldPoints:
    """Points in the world, as float32 offsets from a float64 origin.

    Graphics cards work in float32, in which points 0.01 apart at 1e7 are one point; their offsets stay distinct.
    `points`, `own_spacing` and `normals` are in the cloud's own coordinates, and the rest in the world's.
    """

    def __init__(
        self, points: np.ndarray, matrix: np.ndarray, own_spacing: float, normals: np.ndarray | None = None
    ) -> None:
        self.points, self.matrix, self.own_spacing = points, matrix, own_spacing
        self.has_normals = normals is not None
        self.normals = np.zeros(points.shape, np.float32) if normals is None else normals
        self.scale = float(np.linalg.norm(matrix[0]))
        self.spacing = own_spacing * self.scale
        centre = _middle(points)
        self.origin = matrix @ centre
        self.offsets = (points - centre).astype(np.float32) @ matrix.T.astype(np.float32)
        self.radius = float(np.sqrt(np.einsum("ij,ij->i", self.offsets, self.offsets).max()))

    @classmethod
    def of(cls, cloud: Cloud) -> WorldPoints:
        """Without normals, which take far longer than the rest."""
        return cls(cloud.points, world_matrix(cloud), spacing_of(cloud.points))

    def with_normals(self, cloud: Cloud) -> WorldPoints:
        structures = (cloud.reference or cloud.labelling).ids
        result = WorldPoints(
            self.points, self.matrix, self.own_spacing, normals_of(self.points, self.own_spacing, structures)
        )
        _ = result.preview
        return result

    def __len__(self) -> int:
        return len(self.points)

    def moved_for(self, cloud: Cloud) -> WorldPoints:
        """This placement for a cloud of the same points, whose frame or unit may have changed."""
        matrix = world_matrix(cloud)
        if np.array_equal(matrix, self.matrix):
            return self
        return WorldPoints(self.points, matrix, self.own_spacing, self.normals if self.has_normals else None)

    def after_edit(self, before: Cloud, cloud: Cloud) -> WorldPoints:
        """For a cloud that may have some other points, which take the normals of the nearest earlier ones."""
        if cloud.points is self.points:
            return self.moved_for(cloud)
        nearest = nearest_alike(self.points, before.labelling.ids, cloud.points, cloud.labelling.ids)
        normals = self.normals[nearest] if self.has_normals else None
        return WorldPoints(cloud.points, world_matrix(cloud), self.own_spacing, normals)

    def part(self, rows: np.ndarray, spread: float = 1.0) -> WorldPoints:
        """Some of the points, `spread` times as far apart as all of them."""
        return WorldPoints(
            self.points[rows], self.matrix, self.own_spacing * spread, self.normals[rows] if self.has_normals else None
        )

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix.T

    def to_own(self, world: np.ndarray) -> np.ndarray:
        return world @ self.matrix / self.scale**2

    @cached_property
    def preview_rows(self) -> np.ndarray:
        return spread_rows(len(self), PREVIEW_POINTS)

    @property
    def preview(self) -> WorldPoints:
        """These points, or as many of them as can be drawn at speed."""
        return self if len(self) <= PREVIEW_POINTS else self._thinned

    @cached_property
    def _thinned(self) -> WorldPoints:
        return self.part(self.preview_rows, float(np.sqrt(len(self) / PREVIEW_POINTS)))


def _middle(points: np.ndarray) -> np.ndarray:
    # Column by column is several times faster than reducing an (N, 3) array along its long axis.
    return np.array([(column.min() + column.max()) / 2 for column in points.T])
