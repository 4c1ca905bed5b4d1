"""A scan."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..geometry.voxels import Grid


@dataclass(frozen=True, eq=False)
class Image:
    """A CT, whose `values` have its grid's shape. `given` is the user's "frame" and "mm_per_unit", if any."""

    values: np.ndarray
    grid: Grid
    name: str = "image"
    notices: tuple[str, ...] = ()
    given: dict[str, Any] = field(default_factory=dict)
