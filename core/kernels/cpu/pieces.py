"""Connected pieces of a cloud, by union and find. SciPy takes several times as long, and longer still to import."""

import numpy as np

from . import fallbacks
from .fallbacks import with_stand_in
from .launch import helper, kernel

Array = np.ndarray


@with_stand_in(fallbacks.pieces_of)
def pieces_of(neighbours: Array, kinds: Array) -> Array:
    """The piece, numbered from 0, of each point. It is linked to those of its `neighbours` (N, k) that are its kind."""
    return _pieces(np.array(neighbours, np.int32, order="C"), np.array(kinds, np.int64), np.arange(len(kinds)))


@kernel
def _pieces(neighbours: Array, kinds: Array, parents: Array) -> Array:
    for i in range(len(kinds)):
        for j in range(neighbours.shape[1]):
            if kinds[neighbours[i, j]] == kinds[i]:
                ours, theirs = _root(parents, i), _root(parents, neighbours[i, j])
                parents[max(ours, theirs)] = min(ours, theirs)
    # A parent comes before its children, so it has its number by then.
    count = 0
    for i in range(len(kinds)):
        is_root = parents[i] == i
        parents[i] = count if is_root else parents[parents[i]]
        count += is_root
    return parents


@helper
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
