"""The bone that a CT shows, which is finer than a label map's and includes what the labels missed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...data.cloud import Cloud
from ...geometry.isosurfaces import Surface, contour
from ...geometry.thresholds import BONE_HOUNSFIELD, coarsened, suggested_threshold
from ...geometry.voxels import CUBE, Grid, Voxels, shifted
from .fields import dilated, occupancy

_STEP_MM = 0.8
"""Finer voxels are averaged, which takes their noise."""
_MISSED_MM = 2.0
"""Bright voxels this near to a bone's label are its own."""
_LEAST_BRIGHT_SHARE = 0.1
_CONTRAST = 600.0
"""Across a cortex's edge, in HU. A label's outline is given the same, so that the two surfaces meet smoothly."""


@dataclass(frozen=True, eq=False)
class Scan:
    """Hounsfield units, on a grid in millimetres."""

    values: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, cloud: Cloud) -> Scan | None:
        """None unless the cloud was drawn on a CT."""
        if (image := cloud.image) is None or suggested_threshold(image.values) != BONE_HOUNSFIELD:
            return None
        return cls(image.values, image.grid.moved(np.diag([cloud.space.mm] * 3 + [1])))

    def refined(self, labelled: Surface, is_another: Callable[[np.ndarray], np.ndarray]) -> Surface:
        """The labelled bone with the bright voxels that join it, but for those at which another structure lies."""
        if (box := self._box(labelled[0].min(axis=0), labelled[0].max(axis=0))) is None:
            return labelled
        excess, grid = box
        inside = occupancy(labelled, grid)
        if (inside & (excess > 0)).sum() <= _LEAST_BRIGHT_SHARE * inside.sum():
            return labelled
        reach = np.ceil(_MISSED_MM / Voxels(excess, grid.affine).steps).astype(int)
        missed = (excess > 0) & ~inside & dilated(inside, reach)
        missed[missed] = ~is_another(grid.positions(np.argwhere(missed)))
        parts = np.zeros(grid.shape, np.int32)
        ndimage.label(inside | missed, output=parts)
        own = np.isin(parts, np.unique(parts[inside]))
        outline = _CONTRAST * (ndimage.gaussian_filter(inside.astype(np.float32), 0.7) - 0.5)
        field = np.maximum(np.where(own | (excess < 0), excess, -_CONTRAST), outline)
        return _traced(field, own, grid)

    def other_bone(
        self, own: Surface, low: np.ndarray, high: np.ndarray, is_resected: Callable[[np.ndarray], np.ndarray] | None
    ) -> Surface | None:
        """What is bright in a box, besides the bone whose surface is `own`."""
        if (box := self._box(low, high)) is None:
            return None
        excess, grid = box
        other = (excess > 0) & ~occupancy(own, grid)
        if is_resected:
            other[other] = ~is_resected(grid.positions(np.argwhere(other)))
        return _traced(np.where(other | (excess < 0), excess, -_CONTRAST), other, grid) if other.any() else None

    def _box(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, Grid] | None:
        """How far the values in a box lie above bone's least, and their grid."""
        cells = self.grid.indices(np.where(CUBE, high + 2 * _MISSED_MM, low - 2 * _MISSED_MM))
        first = np.floor(cells.min(axis=0)).astype(int).clip(0)
        values = self.values[tuple(map(slice, first, np.ceil(cells.max(axis=0) + 1).astype(int).clip(0)))]
        if not values.size:
            return None
        voxels = coarsened(Voxels(values, shifted(self.grid.affine, first)), _STEP_MM)
        excess = np.nan_to_num(voxels.values.astype(np.float32)) - np.float32(BONE_HOUNSFIELD)
        return excess, Grid(excess.shape, voxels.affine)


def _traced(field: np.ndarray, inside: np.ndarray, grid: Grid) -> Surface:
    # A value at the level would put several vertices in one place.
    least = 0.02 * _CONTRAST
    field = np.where(inside, field.clip(least), field.clip(None, -least))
    vertices, triangles = contour(np.pad(field, 1, constant_values=-_CONTRAST).astype(np.float32), 0.0)
    return grid.positions(vertices - 1), triangles[:, ::-1] if np.linalg.det(grid.affine) < 0 else triangles
