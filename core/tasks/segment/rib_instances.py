"""Telling one rib from the next, by following their centrelines."""

import numpy as np

from ...geometry.cells import cell_keys
from ...kernels.cpu.neighbours import nearest

_CELL_MM = 5.0
_NEIGHBOURS = 28
_DEAREST_LINK = 4.85
_MOST_ABREAST = 3
"""So many pairs of nodes side by side show that two runs of nodes are two ribs."""
_MOST_DRIFT = 1.25


def rib_instances(centres: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A number for each point, from where it puts its rib's centreline and the level that it expects.

    That level drifts along a rib, but leaps from one to the next. The likeliest links are made first.
    """
    if len(centres) < 2:
        return np.zeros(len(centres), int)
    cells = cell_keys(np.rint(centres / _CELL_MM))
    _, node_of, masses = np.unique(cells, return_inverse=True, return_counts=True)
    *axes, levels = (np.bincount(node_of, values) / masses for values in (*centres.T, expected))
    nodes = np.stack(axes, axis=1, dtype=np.float32)
    others = nearest(nodes, nodes, min(_NEIGHBOURS, len(nodes)))
    arms, leaps = nodes[others] - nodes[:, None], np.abs(levels[others] - levels[:, None])
    lengths = np.linalg.norm(arms, axis=-1)
    tangents = _main_directions(arms, masses[others] * np.exp(-0.5 * ((lengths / 9) ** 2 + (leaps / 0.35) ** 2)))
    along = np.abs([np.einsum("nkd,nd->nk", arms, tangents), np.einsum("nkd,nkd->nk", arms, tangents[others])])
    across = np.sqrt((lengths**2 - along**2).clip(0)).mean(axis=0)
    costs = across / 3 + lengths / 14 + (leaps / 0.33) ** 2

    abreast = np.zeros((len(nodes),) * 2, np.int32)
    is_abreast = (along.max(axis=0) < 0.4 * lengths) & (lengths > 9) & (lengths < 35)
    abreast[np.nonzero(is_abreast)[0], others[is_abreast]] = 1
    abreast |= abreast.T
    order = np.argsort(costs, axis=None)[: (costs < _DEAREST_LINK).sum()]
    return _linked(order // others.shape[1], others.ravel()[order], abreast, levels, masses)[node_of]


def _linked(
    starts: np.ndarray, ends: np.ndarray, abreast: np.ndarray, levels: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """Each node's rib, once the links are made in order, but for those that would join two ribs.

    Two ribs lie side by side or, if calcified cartilage leads from one to the other, have levels far apart.
    """
    rib_of, levels, masses = np.arange(len(levels)), levels.copy(), masses.copy()
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        ours, theirs = rib_of[start], rib_of[end]
        if (
            ours != theirs
            and abreast[ours, theirs] < _MOST_ABREAST
            and abs(levels[ours] - levels[theirs]) < _MOST_DRIFT
        ):
            rib_of[rib_of == theirs] = ours
            abreast[:, ours] = abreast[ours] = abreast[ours] + abreast[theirs]
            masses[ours] += masses[theirs]
            levels[ours] += (levels[theirs] - levels[ours]) * masses[theirs] / masses[ours]
    return np.unique(rib_of, return_inverse=True)[1]


def _main_directions(arms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = (weights / weights.sum(axis=1, keepdims=True))[..., None]
    centred = arms - (arms * weights).sum(axis=1, keepdims=True)
    return np.linalg.eigh((centred * weights).mT @ centred)[1][..., -1]
