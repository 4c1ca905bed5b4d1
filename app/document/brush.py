"""The voxels that a brush covers in a slice."""

from dataclasses import dataclass

import numpy as np

from ...core.data.cloud import Cloud
from ...core.geometry.masks import Mask
from .slices import grid_of, intensities


@dataclass(frozen=True)
class Brush:
    """A disc in the slice, or a ball. It takes only voxels whose value is within `hounsfield`, if that is given."""

    radius: float
    """In the cloud's own units."""
    is_ball: bool = False
    hounsfield: tuple[float, float] | None = None

    def swept(self, cloud: Cloud, start: np.ndarray, end: np.ndarray, normal: np.ndarray) -> Mask:
        """Between two positions in the slice that has this unit normal. However small, it takes the voxel under it."""
        grid = grid_of(cloud)
        assert grid is not None
        cells = np.rint(grid.indices(np.array([start, end]))).astype(np.int64)
        first, last = grid.positions(cells)
        # Half a voxel to either side, which in an oblique image is all that the slice passes through.
        along, thickness = last - first, 0.499 * np.abs(normal @ grid.affine[:3, :3]).sum()
        radius = max(self.radius, 0.5 * np.linalg.norm(grid.affine[:3, :3], axis=0).min())

        def depths(points: np.ndarray) -> np.ndarray:
            share = ((points - first) @ along / (along @ along or 1)).clip(0, 1)
            offsets = points - first - share[:, None] * along
            depth = radius * (1 + 1e-9) - np.linalg.norm(offsets, axis=1)
            return depth if self.is_ball else np.minimum(depth, thickness - np.abs(offsets @ normal))

        reach = np.ceil(radius * np.linalg.norm(np.linalg.inv(grid.affine[:3, :3]), axis=1)).astype(np.int64)
        covered = Mask.of_box(grid, cells.min(axis=0) - reach, cells.max(axis=0) + reach).inside(depths)
        if self.hounsfield is None or (image := cloud.image) is None:
            return covered
        low, high = sorted(self.hounsfield)
        return covered.where(lambda points: (low <= (values := intensities(image, points, 0))) & (values <= high))
