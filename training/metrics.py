"""Scores, each by the authors' protocol and by a sound one."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..core.geometry.neighbours import distances_to


def soft_dice(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each class. Smoothing makes a class that is absent, and given no probability at all, score 1."""
    classes = probabilities.shape[1]
    overlap = np.bincount(truth, probabilities[np.arange(len(truth)), truth], classes)
    return (2 * overlap + 1e-5) / (probabilities.sum(0) + np.bincount(truth, minlength=classes) + 1e-5)


def mean_distance(points: np.ndarray, to: np.ndarray) -> float:
    return float(distances_to(to, points).mean()) if len(points) else 0.0


def chamfer_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Unsquared, and the mean of both directions."""
    return (mean_distance(a, b) + mean_distance(b, a)) / 2


def patch_error(fill: np.ndarray, kept: np.ndarray, removed: np.ndarray, missing_surface: np.ndarray) -> float:
    """The worse of two mean distances: the removed points to the result, and the fill to the missing surface."""
    return max(mean_distance(removed, np.concatenate([kept, fill])), mean_distance(fill, missing_surface))


def exact_emd(a: np.ndarray, b: np.ndarray) -> float:
    """The mean distance between partners in the best pairing of two clouds of one size."""
    distances = cdist(a, b)
    return float(distances[linear_sum_assignment(distances)].mean())


def sinkhorn_emd(a: np.ndarray, b: np.ndarray) -> float:
    """The authors' EMD: squared distances under a plan so blurred (regularisation 1) that no cloud matches itself."""
    costs = cdist(a, b, "sqeuclidean")
    kernel, columns = np.exp(-costs), np.ones(len(b))
    rows = np.ones(len(a))
    for _ in range(50):
        rows = 1 / (len(a) * (kernel @ columns))
        columns = 1 / (len(b) * (rows @ kernel))
    return float(rows @ (kernel * costs) @ columns)
