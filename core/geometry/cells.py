"""Grouping points by the cell of a grid that each lies in."""

import numpy as np


def cell_keys(indices: np.ndarray) -> np.ndarray:
    """One number for each (n, 3) index, whose fractions are dropped. The grid may span a million cells each way."""
    return indices.astype(np.int64) @ np.array([1, 1 << 20, 1 << 40])
