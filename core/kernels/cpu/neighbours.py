"""Exact nearest neighbours, up to 32 of them.

Points are sorted along a Morton curve and cut into leaves of sixteen, under a tree of boxes with sixteen children
each. Sixteen queries that follow each other on such a curve go down the tree together, one in each lane. A candidate is
one int64: its squared distance's bits above its index. Such keys sort by distance, and equal distances by index.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros as _trailing_zeros

from . import fallbacks
from .fallbacks import with_stand_in
from .launch import helper, launch, plain, share_count, shared_kernel
from .morton import morton_order
from .simd import (
    WIDTH,
    bits_at_most,
    bits_float,
    float_bits,
    insert_among_8,
    insert_among_16,
    insert_among_32,
    insert_in_each,
    load,
    load_one,
    spread,
    squares_in,
    store,
    where_less,
)

Array = np.ndarray
MOST_NEIGHBOURS = 32
_NO_CANDIDATE = 0x7E000000 << 32  # further than any point, and nearer than the infinite padding
trailing_zeros: Any = _trailing_zeros


def nearest(points: Array, queries: Array, k: int) -> Array:
    """(Q, k) indices into float32 `points` (N, 3), nearest first. k is at most N."""
    clouds = points[None]
    return nearest_in_each(clouds, clouds if queries is points else queries[None], k)[0]


@with_stand_in(fallbacks.nearest_in_each)
def nearest_in_each(points: Array, queries: Array, k: int) -> Array:
    """`nearest` for `points` (B, N, 3) and `queries` (B, Q, 3)."""
    (clouds, size, _), count, same = points.shape, queries.shape[1], queries is points
    points, queries = plain(points), plain(queries)
    order = morton_order(points)
    visits = order if same else morton_order(queries)
    levels = [-(-size // WIDTH)]
    while len(levels) == 1 or levels[-1] > 1:
        levels.append(-(-levels[-1] // WIDTH))
    leaves = np.full((clouds, levels[0], 3, WIDTH), np.inf, np.float32)
    nodes = np.full((clouds, sum(levels[1:]), 6, WIDTH), np.inf, np.float32)
    trees = leaves, nodes, np.empty(nodes.shape[:2], np.int64), order
    launch(_build, clouds, share_count(clouds, 20 * points.size), points, *trees)
    index, jobs = np.empty((clouds, count, k), np.int64), clouds * -(-count // WIDTH)
    launch(_search, jobs, share_count(jobs, 5000 * jobs), *trees, queries, visits, index)
    return index


def smallest(distances: Array, k: int) -> Array:
    """(Q, k) columns of the smallest entries in each row of float32 `distances`, whose width is a multiple of 16."""
    index = np.empty((len(distances), k), np.int64)
    launch(_select, len(distances), share_count(len(distances), distances.size), distances, index)
    return index


@shared_kernel
def _build(
    share: int, start: int, stop: int, points: Array, leaves: Array, nodes: Array, first_child: Array, order: Array
) -> None:
    """Fill each cloud's leaves (L, 3, 16), and its nodes (M, 6, 16) with their children's boxes, the root last.

    In `first_child`, children are numbered with the leaves first and the nodes after them.
    """
    leaf_count = leaves.shape[1]
    for b in range(start, stop):
        for i in range(points.shape[1]):
            leaf = i // WIDTH
            node, slot = leaf // WIDTH, leaf % WIDTH
            first_child[b, node] = node * WIDTH
            for axis in range(3):
                value = leaves[b, leaf, axis, i % WIDTH] = points[b, order[b, i], axis]
                nodes[b, node, axis, slot] = min(nodes[b, node, axis, slot], value)
                nodes[b, node, 3 + axis, slot] = max(nodes[b, node, 3 + axis, slot], value) if i % WIDTH else value
        first, last = 0, (leaf_count + WIDTH - 1) // WIDTH
        while last - first > 1:
            for child in range(first, last):
                node, slot = last + (child - first) // WIDTH, (child - first) % WIDTH
                first_child[b, node] = leaf_count + child - slot
                for axis in range(3):
                    low, high = nodes[b, child, axis, 0], nodes[b, child, 3 + axis, 0]
                    for lane in range(1, WIDTH):
                        if nodes[b, child, axis, lane] < np.inf:
                            low = min(low, nodes[b, child, axis, lane])
                            high = max(high, nodes[b, child, 3 + axis, lane])
                    nodes[b, node, axis, slot], nodes[b, node, 3 + axis, slot] = low, high
            first, last = last, last + (last - first + WIDTH - 1) // WIDTH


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
def _gap(low: Any, high: Any, other_low: Any, other_high: Any) -> Any:
    """Between two intervals."""
    below, above = low - other_high, other_low - high
    gap = where_less(below, above, above, below)
    return where_less(gap, 0.0, 0.0, gap)


@shared_kernel
def _search(
    share: int, start: int, stop: int,
    leaves: Array, nodes: Array, first_child: Array, order: Array, queries: Array, visits: Array, index: Array,
) -> None:  # fmt: skip
    """A job is a packet of sixteen queries."""
    (_, count, k), packet, box = index.shape, np.empty((3, WIDTH), np.float32), np.empty((2, 3), np.float32)
    best, stack = np.empty((k, WIDTH), np.int64), np.empty(10 * WIDTH, np.int64)
    squares = np.empty((WIDTH, WIDTH), np.float32)
    guess = np.float32(np.inf)
    for job in range(start, stop):
        b, first = divmod(job * WIDTH, (count + WIDTH - 1) // WIDTH * WIDTH)
        size = min(WIDTH, count - first)
        for axis in range(3):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for lane in range(WIDTH):
                value = packet[axis, lane] = queries[b, visits[b, first + min(lane, size - 1)], axis]
                low, high = min(low, value), max(high, value)
            box[0, axis], box[1, axis] = low, high
        # Looking a few times as far as the last packet needed skips most leaves. A query left short tries again.
        waiting, needed = (1 << size) - 1, np.float32(0)
        while waiting:
            unfilled = min(np.int64(float_bits(guess)) << 32, _NO_CANDIDATE) | 0xFFFFFFFF
            for j in range(k):
                for lane in range(WIDTH):
                    best[j, lane] = unfilled if waiting >> lane & 1 else 0
            reach = _distance_in(unfilled)
            _descend(leaves[b], nodes[b], first_child[b], order[b], packet, box, reach, best, stack, squares)
            for lane in range(size):
                if waiting >> lane & 1 and (best[k - 1, lane] != unfilled or unfilled > _NO_CANDIDATE):
                    waiting ^= 1 << lane
                    needed += _distance_in(best[k - 1, lane])
                    query = visits[b, first + lane]
                    for j in range(k):  # in bounds even for a query that is NaN
                        index[b, query, j] = min(best[j, lane] & 0xFFFFFFFF, order.shape[1] - 1)
            guess = np.float32(8) * guess + np.float32(1e-12)
        guess = needed * np.float32((3 + 12 / k) / size)


@helper
def _descend(
    leaves: Array, nodes: Array, first_child: Array, order: Array,
    packet: Array, box: Array, reach: float, best: Array, stack: Array, squares: Array,
) -> None:  # fmt: skip
    """Offer the packet's queries every point that may beat their `best`. None of those lies beyond `reach`."""
    stack[0], depth, bound = len(nodes) - 1, 1, squares_in(best, (len(best) - 1, 0))
    while depth:
        depth -= 1
        node, square = stack[depth], spread(0.0)
        for axis in range(3):
            low, high = load(nodes, (node, axis, 0)), load(nodes, (node, 3 + axis, 0))
            gap = _gap(low, high, load_one(box, (0, axis)), load_one(box, (1, axis)))
            square += gap * gap
        children = bits_at_most(square, reach)
        while children:
            slot, square = trailing_zeros(children), spread(0.0)
            children &= children - 1
            for axis in range(3):
                low, high = load_one(nodes, (node, axis, slot)), load_one(nodes, (node, 3 + axis, slot))
                gap = _gap(low, high, load(packet, (axis, 0)), load(packet, (axis, 0)))
                square += gap * gap
            if not bits_at_most(square, bound):
                continue
            leaf = first_child[node] + slot
            if leaf >= len(leaves):
                stack[depth] = leaf - len(leaves)
                depth += 1
                continue
            x, y, z, pending = load(packet, (0, 0)), load(packet, (1, 0)), load(packet, (2, 0)), 0
            for point in range(WIDTH):
                dx, dy = load_one(leaves, (leaf, 0, point)) - x, load_one(leaves, (leaf, 1, point)) - y
                dz = load_one(leaves, (leaf, 2, point)) - z
                square = dx * dx + dy * dy + dz * dz
                store(squares, (point, 0), square)
                pending |= np.int64(bits_at_most(square, bound) != 0) << point
            while pending:
                point = trailing_zeros(pending)
                pending &= pending - 1
                insert_in_each(best, load(squares, (point, 0)), order[leaf * WIDTH + point])
            bound = squares_in(best, (len(best) - 1, 0))


@shared_kernel
def _select(share: int, start: int, stop: int, distances: Array, index: Array) -> None:
    k = index.shape[1]
    best = np.empty(MOST_NEIGHBOURS, np.int64)
    for row in range(start, stop):
        best[:] = _NO_CANDIDATE
        for first in range(0, distances.shape[1], WIDTH):
            pending = bits_at_most(load(distances, (row, first)), _distance_in(best[k - 1]))
            while pending:
                column = first + trailing_zeros(pending)
                pending &= pending - 1
                _offer(best, k, np.int64(max(float_bits(distances[row, column]), 0)) << 32 | column)
        for j in range(k):
            index[row, j] = best[j] & 0xFFFFFFFF
