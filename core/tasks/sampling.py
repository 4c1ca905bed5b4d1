"""Choosing the points that a model is shown."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..cloud import Cloud
from ..errors import MedPointsError
from ..inputs.geometry import View
from ..kernels.cpu.neighbours import nearest

FEWEST_POINTS = 64
_POOL = 400_000
_NEIGHBOURS = 24


def require_enough(cloud: Cloud) -> None:
    distinct = len(_distinct(cloud.points[:: 1 + len(cloud) // 2000]))
    if distinct < FEWEST_POINTS and (distinct := len(_distinct(cloud.points))) < FEWEST_POINTS:
        raise MedPointsError(
            f"{cloud.name} has {distinct} distinct points, and a model needs at least {FEWEST_POINTS}."
        )


def even_sample(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` points in a seeded random order, as the models saw them in training.

    That is: distinct, without far strays, and about even by area, however a mesher spread its vertices.
    """
    rng = np.random.default_rng(0)
    index = rng.choice(len(points), min(len(points), _POOL), replace=False)
    index = index[_distinct(points[index])]
    offsets = points[index] - np.median(points[index[:4096]], axis=0)
    radii = np.linalg.norm(offsets, axis=1)
    reach = np.quantile(radii, 0.95) or 1.0
    index, offsets = index[radii <= 4 * reach], offsets[radii <= 4 * reach]
    kept = rng.random(len(index)) < _chances((offsets / reach).astype(np.float32))
    return (index[kept] if kept.sum() >= FEWEST_POINTS else index)[:count]


def sample_of(cloud: Cloud, count: int) -> np.ndarray:
    require_enough(cloud)
    return even_sample(cloud.points, count)


def nearest_of(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The index of each query's nearest point. Both are centred first, as float32 is too coarse far from 0."""
    centre, size = points[0], float(np.ptp(points, axis=0).max()) or 1.0
    points, queries = (((part - centre) / size).astype(np.float32) for part in (points, queries))
    return nearest(points, queries, 1)[:, 0]


def batched(views: Sequence[View], device: torch.device) -> tuple[Tensor, Tensor]:
    xyz, features = (torch.from_numpy(np.stack(arrays)).to(device) for arrays in zip(*views, strict=True))
    return xyz, features


def _distinct(points: np.ndarray) -> np.ndarray:
    """The first index of each distinct point, in order. One number stands for a point: sorting rows is far slower."""
    return np.sort(np.unique((points - points[:1]) @ [1, np.e, np.pi**2], return_index=True)[1])


def _chances(points: np.ndarray) -> np.ndarray | float:
    """Each point's chance of being kept: below 1 where points crowd far more than touching organs explain."""

    def areas(queries: np.ndarray) -> np.ndarray:
        return np.square(points[nearest(points, queries, min(_NEIGHBOURS, len(points)))[:, -1]] - queries).sum(1)

    probed = np.sort(areas(points[:2048]))
    covered = np.cumsum(np.minimum(probed, probed[int(0.97 * len(probed))]))
    typical = probed[np.searchsorted(covered, covered[-1] / 2)]  # half of the surface is sampled more thinly
    return 1.0 if (probed < typical / 4).mean() < 0.2 else 1.5 * areas(points) / typical
