"""Taking a piece out of a shape."""

import numpy as np

from ...core.data.regions import PAPER_SHARE, Plane, Sphere
from ...core.inputs.holes import RIM_WIDTH, neighbourhood_radius
from ...core.inputs.masks import Gap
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


def masked_or_holed(points: np.ndarray, rng: np.random.Generator) -> tuple[Gap, np.ndarray]:
    """A gap as a user or the rim finder would give it, and which points it takes."""
    share = random_share(rng)
    if rng.random() < 0.14:
        gone = hole(points, share, rng)
        kept = points[~gone]
        rim = kept[is_rim(kept, points[gone], neighbourhood_radius(kept))]
        if len(rim) >= 12:
            return Gap.within(rim[: int(len(rim) * rng.uniform(0.6, 1))]), gone
    sphere = mask(points, share, rng, off_surface=rng.random() < 0.3)
    return Gap.of(sphere, points), sphere.contains(points)


def beyond_plane(points: np.ndarray, rng: np.random.Generator) -> tuple[Gap, np.ndarray]:
    """Mostly what the top or the bottom of a scan leaves out; sometimes an oblique cut, or a slab."""
    normal = np.array([0, 0, rng.choice([-1.0, 1.0])]) if rng.random() < 0.85 else rng.normal(size=3)
    heights = Plane((0, 0, 0), normal).depths(points[:1024])
    share, thickness = rng.uniform(0.03, 0.58), None
    if rng.random() < 0.06:
        share = rng.uniform(0.35, 0.8)
        thickness = float(np.ptp(np.quantile(heights, [1 - share, 1 - share + rng.uniform(0.05, 0.25)]))) or None
    plane = Plane(np.quantile(heights, 1 - share) * normal / np.linalg.norm(normal), normal, thickness)
    gone = plane.depths(points) > 0
    return Gap.of(plane, points[~gone]), gone
