"""Making one even surface of several guesses at it."""

import numpy as np

from ...inputs.geometry import Placement
from ...kernels.cpu.neighbours import nearest

_ROUNDS, _GUESSES_PER_ANCHOR = 3, 10
_ANCHORS = 2000
"""So many points decide where the surface lies, however dense it is. More would follow each guess on its own."""
_PLANE_POINTS, _BLENDED_PLANES = 12, 3


def as_one_sheet(guesses: np.ndarray, count: int, around: np.ndarray) -> np.ndarray:
    """`count` points for the shuffled `guesses`. The points `around` them are as dense as that, and stay."""
    if min(count, len(guesses)) <= _PLANE_POINTS:
        return guesses[:count]
    placement = Placement.by_spread(guesses)
    guesses, around = placement.apply(guesses), placement.apply(around)
    spread = _spread(guesses[: _GUESSES_PER_ANCHOR * _ANCHORS], min(count, _ANCHORS))
    anchors = np.concatenate([spread, around[:: max(1, count // _ANCHORS)]])
    return placement.undo(_projected(np.concatenate([spread, guesses[len(spread) : count]]), anchors))


def _spread(guesses: np.ndarray, count: int) -> np.ndarray:
    """By Lloyd's iterations, which leave no clump and no gap."""
    points = guesses[:count].copy()
    for _ in range(_ROUNDS):
        owners = nearest(points, guesses, 1)[:, 0]
        sizes = np.bincount(owners, minlength=len(points))[:, None]
        sums = np.stack([np.bincount(owners, column, len(points)) for column in guesses.T], axis=1)
        np.divide(sums, sizes, out=points, where=sizes > 0)
    return points


def _projected(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Onto the planes that fit the anchors near each: moving least squares."""
    patches = anchors[nearest(anchors, anchors, _PLANE_POINTS)]
    middles = patches.mean(axis=1)
    arms = patches - middles[:, None]
    normals = np.linalg.eigh(arms.mT @ arms)[1][..., 0]
    near = nearest(anchors, points, _BLENDED_PLANES)
    heights = np.einsum("nkd,nkd->nk", points[:, None] - middles[near], normals[near])
    return points - np.einsum("nk,nkd->nd", heights, normals[near]) / _BLENDED_PLANES
