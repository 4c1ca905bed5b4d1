"""Which way the surface faces at each of some bare points, as far as drawing needs it."""

import numpy as np

_NEIGHBOURS = 9
_FITTED_POINTS = 120_000


def normals_of(points: np.ndarray, spacing: float, structures: np.ndarray | None = None) -> np.ndarray:
    """(N, 3) float32 normals of either sign: of length 1 where the surface is clear, and shorter where it is not.

    Neighbours are taken within a point's own structure, so that a rib is not blurred with the lung that it touches.
    """
    from scipy.spatial import KDTree  # slow to import, and not needed until a cloud is on screen

    if len(points) <= _NEIGHBOURS:
        return np.zeros(points.shape, np.float32)
    points = points - points[0]
    if len(points) > 2 * _FITTED_POINTS:
        # One point in each cell of a grid stands for the rest. Cells that collide in the hash only misplace a shadow.
        cells = np.floor(points / (spacing * np.sqrt(len(points) / _FITTED_POINTS))).astype(np.int64)
        _, first, cell_of = np.unique(cells @ np.array([1, 1 << 21, 1 << 42]), return_index=True, return_inverse=True)
        fitted = first if len(first) > _NEIGHBOURS else np.arange(_NEIGHBOURS + 1)
    else:
        fitted = cell_of = slice(None)
    points = points[fitted] / spacing
    apart = points if structures is None else np.column_stack([points, structures[fitted] % 4096 * 1e4])
    rows = KDTree(apart, balanced_tree=False).query(apart, _NEIGHBOURS + 1, eps=0.5, workers=-1)[1]
    spread = (points[rows] - points[:, None]).astype(np.float32)
    spread -= spread.sum(axis=1, keepdims=True) / (_NEIGHBOURS + 1)
    return _flattest_directions(spread.transpose(0, 2, 1) @ spread)[cell_of]


def _flattest_directions(covariances: np.ndarray) -> np.ndarray:
    """The adjugate's main axis is a covariance's least, and is found ten times faster than by `np.linalg.eigh`."""
    tiny = np.float32(1e-20)
    covariances = covariances / (np.einsum("nii->n", covariances)[:, None, None] + tiny)
    adjugates = np.cross(covariances[:, [1, 2, 0]], covariances[:, [2, 0, 1]])
    adjugates /= np.abs(np.einsum("nii->n", adjugates))[:, None, None] + np.float32(1e-6)
    squared = adjugates @ adjugates
    diagonals = np.einsum("nii->ni", squared)
    directions = squared[np.arange(len(squared)), diagonals.argmax(axis=1)]
    # The trace is 1 for points on a plane, and a third for points that fill a ball.
    clarity = np.clip(2.2 * diagonals.sum(axis=1) - 0.9, 0, 1)
    return directions * (clarity / (np.linalg.norm(directions, axis=1) + tiny))[:, None]
