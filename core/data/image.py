"""A scan."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ..geometry.voxels import Grid
from .space import Space


@dataclass(frozen=True, eq=False)
class Image:
    """Its `values` have its grid's shape. `space` says what the grid's positions mean."""

    values: np.ndarray
    grid: Grid
    space: Space = field(default_factory=Space)
    name: str = "image"
    notices: tuple[str, ...] = ()

    def moved(self, affine: np.ndarray) -> Image:
        return replace(self, grid=self.grid.moved(affine))
