"""Taking a piece out of a shape."""

import numpy as np

from ...core.data.regions import PAPER_SHARE, Sphere
from ...core.inputs.holes import RIM_WIDTH
from ...core.kernels.cpu.neighbours import nearest


def random_share(rng: np.random.Generator) -> float:
    return rng.uniform(0.12, 0.28) if rng.random() < 0.5 else float(np.exp(rng.uniform(np.log(0.015), np.log(0.45))))


def mask(points: np.ndarray, share: float, rng: np.random.Generator, off_surface: bool = False) -> Sphere:
    """A sphere that holds this share of the points, centred on one of them or near it."""
    centre = points[rng.integers(len(points))]
    if off_surface:
        reach = Sphere.holding(points[:512], centre, PAPER_SHARE).radius
        centre = centre + rng.normal(size=3) * reach * rng.uniform(0.03, 0.25)
    return Sphere.holding(points[:2048], centre, share)


def hole(points: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Which points a hole takes. Half of all holes are round, and the rest have a ragged outline."""
    offsets = points - points[rng.integers(len(points))]
    distances = np.sqrt(np.einsum("nd,nd->n", offsets, offsets))
    if rng.random() < 0.5:
        waves = rng.normal(0, 1.5 / (np.quantile(distances[:512], share) + 1e-9), (3, 5))
        distances = distances * np.exp(0.2 * np.sin(offsets @ waves + rng.uniform(0, 6, 5)).sum(1))
    return distances <= np.quantile(distances[:2048], share)


def is_rim(kept: np.ndarray, missing: np.ndarray, radius: float) -> np.ndarray:
    """Which kept points border the missing ones. `radius` is the kept points' `neighbourhood_radius`."""
    return np.linalg.norm(missing[nearest(missing, kept, 1)[:, 0]] - kept, axis=1) < RIM_WIDTH * radius
