"""Joining a mesh's faces where their corners coincide, or miss each other by a hair."""

import numpy as np

from .components import connected
from .neighbours import tree_of

_WIDEST_CRACK = 2e-3
"""As a share of the mesh's size."""
_SHARE_OF_AN_EDGE = 0.25
"""A gap any wider than this, beside a corner's own edges, is part of the shape."""


def welded(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct points in order of first use, and the place of each point among them."""
    order = np.lexsort(points.T)
    ordered = points[order]
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    first_use = order[is_new]
    indices = np.empty(len(points), np.int64)
    indices[order] = first_use.argsort().argsort()[np.cumsum(is_new) - 1]
    return points[np.sort(first_use)].astype(np.float64), indices


def across_cracks(vertices: np.ndarray, open_edges: np.ndarray) -> np.ndarray:
    """For each vertex, the one that stands for it once the cracks between these (n, 2) edges are shut."""
    ends, index = np.unique(open_edges.ravel(), return_inverse=True)
    points, reach = vertices[ends], np.full(len(ends), _WIDEST_CRACK * np.ptp(vertices, axis=0).max())
    lengths = np.linalg.norm(np.subtract(*vertices[open_edges.T]), axis=1)
    np.minimum.at(reach, index, _SHARE_OF_AN_EDGE * lengths.repeat(2))
    pairs = tree_of(points).query_pairs(np.quantile(reach, 0.9), output_type="ndarray")
    pairs = pairs[np.linalg.norm(np.subtract(*points[pairs.T]), axis=1) < reach[pairs].max(axis=1, initial=0)]
    groups = connected(len(ends), *pairs.T)
    stand_ins = np.arange(len(vertices))
    stand_ins[ends] = ends[np.unique(groups, return_index=True)[1]][groups]
    return stand_ins
