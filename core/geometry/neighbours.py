"""How far points lie from each other."""

from typing import Any

import numpy as np

from .components import rows_by_value
from .sampling import spread_rows

_SPACING_POINTS = 65_536
_SPACING_PROBES = 64
_NEIGHBOURS = 9


def distances_to(surface: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From each of the points to the nearest of those on the `surface`."""
    return np.asarray(tree_of(surface).query(points)[0])


def nearest_alike(points: np.ndarray, labels: np.ndarray, queries: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each query, the nearest of the points that has its `wanted` label, or of all if none has it."""
    found, groups = np.empty(len(queries), np.int64), rows_by_value(labels)
    for label, asking in rows_by_value(wanted).items():
        rows = groups[label] if label in groups else np.arange(len(points))
        own, theirs = points[rows], queries[asking]
        found[asking] = rows if np.array_equal(own, theirs) else rows[tree_of(own).query(theirs, workers=-1)[1]]
    return found


def spacing_of(points: np.ndarray, share: float = 0.5) -> float:
    """The side of the square of surface that a point has to itself. This `share` of the points have no more."""
    sample = points[spread_rows(len(points), _SPACING_POINTS)]
    reach = 0.0
    if len(sample) > _NEIGHBOURS:
        # A few probes by brute force take less time than importing a tree.
        columns, probes = sample.T.copy(), sample[spread_rows(len(sample), _SPACING_PROBES)]
        squares = (np.square(columns - probe[:, None]).sum(axis=0) for probe in probes)
        reach = np.sqrt(np.quantile([np.partition(each, _NEIGHBOURS)[_NEIGHBOURS] for each in squares], share))
    if not reach:
        return float(np.ptp(sample, axis=0).max()) / 100 or 0.01
    # On a surface, each neighbour has an equal share of the disc that holds them.
    return float(reach * np.sqrt(np.pi / _NEIGHBOURS * len(sample) / len(points)))


def most_central(points: np.ndarray) -> np.ndarray:
    """The one nearest to their mean, which itself may lie outside a curved shape."""
    return points[np.square(points - points.mean(0)).sum(1).argmin()]


def tree_of(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # slow to import, and not needed to open a file

    return KDTree(points, balanced_tree=False)
