"""Choosing the points that a model is shown."""

import numpy as np

from ..data.cloud import Cloud
from ..errors import MedPointsError
from ..inputs.geometry import Placement
from ..kernels.cpu.neighbours import nearest
from ..kernels.cpu.points import distinct

FEWEST_POINTS = 64
_POOL = 400_000
_NEIGHBOURS = 24


def require_enough(cloud: Cloud) -> None:
    count = len(distinct(cloud.points[:: 1 + len(cloud) // 2000]))
    if count < FEWEST_POINTS and (count := len(distinct(cloud.points))) < FEWEST_POINTS:
        raise MedPointsError(f"{cloud.name} has {count} distinct points, and a model needs at least {FEWEST_POINTS}.")


def even_sample(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` points in a seeded random order, as the models saw them in training.

    That is: distinct, without far strays, and about even by area, however a mesher spread its vertices.
    """
    rng = np.random.default_rng(0)
    index = rng.choice(len(points), min(len(points), _POOL), replace=False)
    index = index[distinct(points.take(index, axis=0))]
    pool = points.take(index, axis=0)
    centre = np.median(pool[:4096], axis=0)
    offsets = pool - centre
    radii = np.sqrt(np.einsum("nd,nd->n", offsets, offsets))
    reach = np.quantile(radii, 0.95) or 1.0
    index, pool = (rows.compress(radii <= 4 * reach, axis=0) for rows in (index, pool))
    kept = rng.random(len(index)) < _chances(Placement(centre, reach).apply(pool))
    return (index[kept] if kept.sum() >= FEWEST_POINTS else index)[:count]


def sample_of(cloud: Cloud, count: int) -> np.ndarray:
    require_enough(cloud)
    return even_sample(cloud.points, count)


def nearest_of(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The index of each query's nearest point. Both are centred first, as float32 is too coarse far from 0."""
    placement = Placement(points[0], Placement.by_spread(points).size or 1.0)
    return nearest(placement.apply(points), placement.apply(queries), 1)[:, 0]


def _chances(points: np.ndarray) -> np.ndarray | float:
    """Each point's chance of being kept: below 1 where points crowd far more than touching organs explain."""

    def areas(queries: np.ndarray) -> np.ndarray:
        return np.square(points[nearest(points, queries, min(_NEIGHBOURS, len(points)))[:, -1]] - queries).sum(1)

    probed = np.sort(areas(points[:2048]))
    covered = np.cumsum(np.minimum(probed, probed[int(0.97 * len(probed))]))
    typical = probed[np.searchsorted(covered, covered[-1] / 2)]  # half of the surface is sampled more thinly
    return 1.0 if (probed < typical / 4).mean() < 0.2 else 1.5 * areas(points) / typical
