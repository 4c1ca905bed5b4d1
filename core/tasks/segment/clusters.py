"""Large groups of points with empty space between them."""

import numpy as np

from ...geometry.components import connected
from ...geometry.neighbours import spacing_of

_LEAST_SHARE = 0.12
_FEWEST_POINTS = 1000


def far_apart(points: np.ndarray) -> list[np.ndarray]:
    """The ascending rows of each group of shuffled points. Crumbs go with the nearest group."""
    if len(points) < 2 * _FEWEST_POINTS:
        return [np.arange(len(points))]
    some = points[:16_384]
    cells = np.floor((points - some.min(axis=0)) / (1.6 * spacing_of(some))).astype(np.int64).clip(-(2**18), 2**18)
    strides = np.array([1, 2**20, 2**40])
    keys, cell_of = np.unique(np.einsum("nd,d->n", cells, strides), return_inverse=True)
    beside = keys + ((np.array(list(np.ndindex(3, 3, 3)))[14:] - 1) @ strides)[:, None]
    places = np.searchsorted(keys, beside).clip(max=len(keys) - 1)
    touching = keys[places] == beside
    group_of = connected(len(keys), np.nonzero(touching)[1], places[touching])[cell_of]
    sizes = np.bincount(group_of)
    large = np.flatnonzero(sizes >= max(_LEAST_SHARE * len(points), _FEWEST_POINTS))
    if len(large) < 2:
        return [np.arange(len(points))]
    centres = np.array([points[group_of == group].mean(axis=0) for group in large])
    crumbs = ~np.isin(group_of, large)
    group_of[crumbs] = large[np.linalg.norm(points[crumbs, None] - centres, axis=-1).argmin(axis=1)]
    return [np.flatnonzero(group_of == group) for group in large]
