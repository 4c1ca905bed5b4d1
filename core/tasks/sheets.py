"""Making one even surface of several guesses at it."""

import numpy as np

from ..inputs.geometry import Placement
from ..kernels.cpu.neighbours import nearest

_ROUNDS, _MOST_TO_SPREAD = 3, 20_000
_ANCHORS = 1500
"""So many points decide where the surface lies, however dense it is. More would follow each guess on its own."""
_PLANE_POINTS, _BLENDED_PLANES = 12, 3


def as_one_sheet(guesses: np.ndarray, count: int, around: np.ndarray) -> np.ndarray:
    """`count` points for the shuffled `guesses`. The points `around` them are as dense as that, and stay."""
    if min(count, len(guesses)) <= _PLANE_POINTS:
        return guesses[:count]
    placement = Placement.by_spread(guesses)
    guesses, around = placement.apply(guesses), placement.apply(around)
    points = guesses[:count].copy()
    for _ in range(_ROUNDS if count <= _MOST_TO_SPREAD else 0):  # Lloyd's, which leave no clump and no gap
        owners = nearest(points, guesses, 1)[:, 0]
        sizes = np.bincount(owners, minlength=len(points))[:, None]
        sums = np.stack([np.bincount(owners, column, len(points)) for column in guesses.T], axis=1)
        np.divide(sums, sizes, out=points, where=sizes > 0)
    anchors = np.concatenate([points[:_ANCHORS], around[:: max(1, count // _ANCHORS)]])
    return placement.undo(_projected(points, anchors))


def _projected(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Onto the planes that fit the anchors near each: moving least squares."""
    patches = anchors[nearest(anchors, anchors, _PLANE_POINTS)]
    middles = patches.mean(axis=1)
    arms = patches - middles[:, None]
    normals = np.linalg.eigh(arms.mT @ arms)[1][..., 0]
    near = nearest(anchors, points, _BLENDED_PLANES)
    heights = np.einsum("nkd,nkd->nk", points[:, None] - middles[near], normals[near])
    return points - np.einsum("nk,nkd->nd", heights, normals[near]) / _BLENDED_PLANES
