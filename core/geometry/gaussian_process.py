"""Gaussian-process regression: a spline that also says how unsure it is."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

Scales = tuple[tuple[float, float], ...]
"""For each term of a covariance, how far a surface strays and over what length."""

_ROWS_AT_ONCE = 32


def covariance(a: np.ndarray, b: np.ndarray, scales: Scales) -> np.ndarray:
    """A sum of Matérn 5/2 kernels between two sets of positions."""
    from scipy.spatial.distance import cdist

    distances = cdist(a, b)
    total = np.zeros_like(distances)
    for size, length in scales:
        reach = distances * (5**0.5 / length)
        total += (size**2 + reach * (size**2 + reach * (size**2 / 3))) * np.exp(-reach)
    return total


def spread(at: np.ndarray, places: np.ndarray, weights: np.ndarray, scales: Scales) -> np.ndarray:
    """`covariance(at, places) @ weights`, without ever holding the whole matrix."""
    batches = np.split(at, range(_ROWS_AT_ONCE, len(at), _ROWS_AT_ONCE))
    return np.concatenate([covariance(batch, places, scales) @ weights for batch in batches])


@dataclass(frozen=True, eq=False)
class Solution:
    """Of `matrix @ weights = values`. A lower `surprise`, the negative log likelihood, means a likelier model."""

    weights: np.ndarray
    factor: np.ndarray
    surprise: float

    @classmethod
    def of(cls, matrix: np.ndarray, noise: np.ndarray | float, values: np.ndarray) -> "Solution":
        """`noise` is each value's variance. `matrix` is overwritten."""
        matrix[np.diag_indices(len(matrix))] += noise
        factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, values, check_finite=False)
        return cls(weights, factor[0], float(values @ weights / 2 + np.log(factor[0].diagonal()).sum()))

    def deviation(self, prior: np.ndarray | float, cross: np.ndarray) -> np.ndarray:
        """What is left of a `prior` variance at places with these (m, n) covariances with the values, as an SD."""
        explained = solve_triangular(self.factor, cross.T, lower=True, check_finite=False)
        return np.sqrt((prior - np.square(explained).sum(axis=0)).clip(0))


class Spline:
    """One number over positions in any dimension, which tends to `mean`, or that of the values, far from them."""

    def __init__(
        self, places: np.ndarray, values: np.ndarray, scales: Scales, noise: float, mean: float | None = None
    ) -> None:
        self._places, self._scales, self._mean = places, scales, values.mean() if mean is None else mean
        self._solution = Solution.of(covariance(places, places, scales), noise**2, values - self._mean)
        self.misses = noise**2 * self._solution.weights

    def __call__(self, at: np.ndarray) -> np.ndarray:
        return self._mean + spread(at, self._places, self._solution.weights, self._scales)

    def deviation(self, at: np.ndarray) -> np.ndarray:
        prior = sum(size**2 for size, _ in self._scales)
        return self._solution.deviation(prior, covariance(at, self._places, self._scales))
