"""Exact nearest neighbours, up to 32 of them.

Points are sorted along a Morton curve and cut into leaves of sixteen, under a tree of boxes with sixteen children
each, so that one vector measures a whole leaf or node. A candidate is one int64: its squared distance's bits above
its index. Such keys sort by distance, and equal distances by index.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros as _trailing_zeros

from .lanes import (
    WIDTH,
    bits_at_most,
    bits_float,
    float_bits,
    insert_among_8,
    insert_among_16,
    insert_among_32,
    load,
    store,
    where_less,
)
from .launch import helper, kernel, launch, share_count, shared_kernel

Array = np.ndarray
MOST_NEIGHBOURS = 32
_FAR = np.float32(1e18)
_NO_CANDIDATE = 0x7E000000 << 32  # nearer than the padding at _FAR would be, further than any point
trailing_zeros: Any = _trailing_zeros


def nearest(points: Array, queries: Array, k: int) -> Array:
    """(Q, k) indices into float32 `points` (N, 3), nearest first. k is at most N."""
    index = np.empty((len(queries), k), np.int64)
    order = _morton_order(points)
    # Queries in curve order visit the same leaves one after another, which suits the cache and the branch predictor.
    visits = order if queries is points else _morton_order(queries)
    shares = share_count(len(queries), 1000 * len(queries))
    launch(_search, len(queries), shares, *_build(points, order), order, queries, visits, index)
    return index


def smallest(distances: Array, k: int) -> Array:
    """(Q, k) columns of the smallest entries in each row of float32 `distances`, whose width is a multiple of 16."""
    index = np.empty((len(distances), k), np.int64)
    launch(_select, len(distances), share_count(len(distances), distances.size), distances, index)
    return index


@kernel
def _morton_order(points: Array) -> Array:
    low, high = np.full(3, _FAR), np.full(3, -_FAR)
    for point in points:
        for axis in range(3):
            low[axis], high[axis] = min(low[axis], point[axis]), max(high[axis], point[axis])
    scale = 1023 / max((high - low).max(), 1e-20)
    keys = np.arange(len(points))
    for i in range(len(points)):
        for axis in range(3):
            cell = int((points[i, axis] - low[axis]) * scale) & 1023
            for shift, mask in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
                cell = (cell | cell << shift) & mask
            keys[i] |= cell << 32 + axis
    spare = np.empty_like(keys)
    for shift in (32, 42, 52):
        starts = np.zeros(1025, np.int64)
        for key in keys:
            starts[(key >> shift & 1023) + 1] += 1
        starts = np.cumsum(starts)
        for key in keys:
            spare[starts[key >> shift & 1023]] = key
            starts[key >> shift & 1023] += 1
        keys, spare = spare, keys
    return keys & 0xFFFFFFFF


@kernel
def _build(points: Array, order: Array) -> tuple[Array, Array, Array]:
    """Leaves (L, 3, 16); nodes (M, 6, 16) with their children's boxes, the root last; each node's first child.

    Children are numbered with the leaves first and the nodes after them.
    """
    leaf_count = (len(points) + WIDTH - 1) // WIDTH
    leaves = np.full((leaf_count, 3, WIDTH), 10 * _FAR, np.float32)
    nodes = np.full((leaf_count // (WIDTH - 1) + 10, 6, WIDTH), 10 * _FAR, np.float32)
    first_child = np.empty(len(nodes), np.int64)
    for i in range(len(points)):
        leaf = i // WIDTH
        node, slot = leaf // WIDTH, leaf % WIDTH
        for axis in range(3):
            value = leaves[leaf, axis, i % WIDTH] = points[order[i], axis]
            nodes[node, axis, slot] = min(nodes[node, axis, slot], value)
            nodes[node, 3 + axis, slot] = max(nodes[node, 3 + axis, slot], value) if i % WIDTH else value
    start, stop = 0, (leaf_count + WIDTH - 1) // WIDTH
    first_child[:stop] = np.arange(stop) * WIDTH
    while stop - start > 1:
        for child in range(start, stop):
            node, slot = stop + (child - start) // WIDTH, (child - start) % WIDTH
            first_child[node] = leaf_count + child - slot
            for axis in range(3):
                low, high = nodes[child, axis, 0], nodes[child, 3 + axis, 0]
                for lane in range(1, WIDTH):
                    if nodes[child, axis, lane] < _FAR:
                        low, high = min(low, nodes[child, axis, lane]), max(high, nodes[child, 3 + axis, lane])
                nodes[node, axis, slot], nodes[node, 3 + axis, slot] = low, high
        start, stop = stop, stop + (stop - start + WIDTH - 1) // WIDTH
    return leaves, nodes[:stop], first_child


@helper
def _offer(best: Array, k: int, key: int) -> None:
    if k <= 8:
        insert_among_8(best, (0,), key)
    elif k <= 16:
        insert_among_16(best, (0,), key)
    else:
        insert_among_32(best, (0,), key)


@helper
def _distance_in(key: Any) -> Any:
    return bits_float(key >> 32)


@helper
def _gap(nodes: Array, node: int, axis: int, position: float) -> Any:
    below, above = load(nodes, (node, axis, 0)) - position, position - load(nodes, (node, 3 + axis, 0))
    gap = where_less(below, above, above, below)
    return where_less(gap, 0.0, 0.0, gap)


@shared_kernel
def _search(
    share: int, start: int, stop: int,
    leaves: Array, nodes: Array, first_child: Array, order: Array, queries: Array, visits: Array, index: Array,
) -> None:  # fmt: skip
    k, leaf_count = index.shape[1], len(leaves)
    best, stack = np.empty(MOST_NEIGHBOURS, np.int64), np.empty(10 * WIDTH, np.int64)
    squares = np.empty(WIDTH, np.float32)
    bits = squares.view(np.int32)
    guess = np.float32(np.inf)
    for visit in range(start, stop):
        query = visits[visit]
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        # Searching a little further than the last query needed skips most candidates. If it falls short, try again.
        while True:
            unfilled = min(np.int64(float_bits(guess)) << 32, _NO_CANDIDATE) | 0xFFFFFFFF
            for j in range(MOST_NEIGHBOURS):
                best[j] = unfilled
            stack[0], depth = len(nodes) - 1, 1
            while depth:
                depth -= 1
                node = stack[depth]
                dx, dy, dz = _gap(nodes, node, 0, x), _gap(nodes, node, 1, y), _gap(nodes, node, 2, z)
                bound = _distance_in(best[k - 1])
                children = bits_at_most(dx * dx + dy * dy + dz * dz, bound)
                while children:
                    leaf = first_child[node] + trailing_zeros(children)
                    children &= children - 1
                    if leaf >= leaf_count:
                        stack[depth] = leaf - leaf_count
                        depth += 1
                        continue
                    dx, dy = load(leaves, (leaf, 0, 0)) - x, load(leaves, (leaf, 1, 0)) - y
                    dz = load(leaves, (leaf, 2, 0)) - z
                    square = dx * dx + dy * dy + dz * dz
                    store(squares, (0,), square)
                    pending = bits_at_most(square, bound)
                    while pending:
                        lane = trailing_zeros(pending)
                        pending &= pending - 1
                        _offer(best, k, np.int64(bits[lane]) << 32 | order[leaf * WIDTH + lane])
            if best[k - 1] != unfilled or unfilled > _NO_CANDIDATE:
                break
            guess = np.float32(3) * guess + np.float32(1e-12)
        guess = _distance_in(best[k - 1]) * np.float32(1.3 + 4 / k)
        for j in range(k):
            index[query, j] = min(best[j] & 0xFFFFFFFF, len(order) - 1)  # in bounds even for a query that is NaN


@shared_kernel
def _select(share: int, start: int, stop: int, distances: Array, index: Array) -> None:
    k = index.shape[1]
    best = np.empty(MOST_NEIGHBOURS, np.int64)
    bits = distances.view(np.int32)
    for row in range(start, stop):
        best[:] = _NO_CANDIDATE
        for first in range(0, distances.shape[1], WIDTH):
            pending = bits_at_most(load(distances, (row, first)), _distance_in(best[k - 1]))
            while pending:
                column = first + trailing_zeros(pending)
                pending &= pending - 1
                _offer(best, k, np.int64(max(bits[row, column], 0)) << 32 | column)
        for j in range(k):
            index[row, j] = best[j] & 0xFFFFFFFF
