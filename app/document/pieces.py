"""Which of a cloud's points hang together: connected pieces, islands and doubtful regions."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from ...core.anatomy.identity import class_of
from ...core.geometry.components import connected, rows_by_value
from ...core.geometry.neighbours import tree_of
from .layer import Layer
from .placement import WorldPoints

ISLAND_SHARE = 0.05
"""An island has fewer points than this share of its structure's largest piece."""
_IN_PIECES = "costal_cartilage"
"""One name for pieces of every size."""
_LEAST_REGION = 5
_NEIGHBOURS = 10
_REACH, _TOUCH = 2.5, 1.5
"""In point spacings: the widest gap within bare points' surface, and between two parts of a source that touch."""
_known: WeakKeyDictionary[WorldPoints, np.ndarray] = WeakKeyDictionary()


def piece_at(layer: Layer, row: int) -> np.ndarray:
    """The rows of the shown points that have this one's label, and are joined to it."""
    pieces = _pieces(layer, np.where(layer.shown, layer.editable.places, -1))
    return np.flatnonzero(pieces == pieces[row])


def without_islands(layer: Layer) -> tuple[np.ndarray, int]:
    """The ids with each shown island given to the structure that it touches most, or to none; and their number."""
    ids, places = layer.editable.ids, layer.editable.places
    pieces = _pieces(layer, places)
    sizes, largest = np.bincount(pieces)[pieces], np.zeros(places.max() + 1, np.int64)
    np.maximum.at(largest, places, sizes)
    small = sizes < ISLAND_SHARE * largest[places]
    small &= np.array([class_of(layer.editable.name_of(label)) != _IN_PIECES for label in layer.editable.used])[places]
    rows = np.flatnonzero(small & (ids != 0) & layer.in_shown_structures)
    links = _links(layer)
    links = np.concatenate([links[:, small[links[0]]], links[::-1, small[links[1]]]], axis=1)
    inside, outside = links[:, ~small[links[1]]]
    if source := layer.cloud.source:
        # A neighbour on the island's own part of the source counts for more than one that merely lies beside it.
        parts = source.part_of[source.rows]
        inside, outside = (np.repeat(each, 1 + 9 * (parts[inside] == parts[outside])) for each in (inside, outside))
    heirs = np.zeros(pieces.max() + 1, np.int64)
    for piece, own in rows_by_value(pieces[inside]).items():
        heirs[piece] = layer.editable.used[np.bincount(places[outside[own]]).argmax()]
    revised = ids.copy()
    revised[rows] = heirs[pieces[rows]]
    return revised, len(np.unique(pieces[rows]))


def doubtful_regions(layer: Layer, below: float) -> list[np.ndarray]:
    """The rows of each less confident piece of a structure, the most doubt first. Specks count only once alone."""
    if (confidence := layer.cloud.confidence) is None:
        return []
    doubtful = confidence < below
    rows, kinds = np.flatnonzero(doubtful), np.where(doubtful, layer.cloud.labelling.places, -1)
    regions = [rows[own] for own in rows_by_value(_pieces(layer, kinds)[rows]).values()]
    regions = [region for region in regions if len(region) >= _LEAST_REGION] or regions
    return sorted(regions, key=lambda region: (confidence[region] - 1).sum())


def _pieces(layer: Layer, kinds: np.ndarray) -> np.ndarray:
    """A number for each point, which it shares with those of its kind that it is joined to."""
    links = _links(layer)
    return connected(len(kinds), *links[:, kinds[links[0]] == kinds[links[1]]])


def _links(layer: Layer) -> np.ndarray:
    """(2, n) rows of neighbours."""
    if layer.placement not in _known:
        _known[layer.placement] = _found_links(layer)
    return _known[layer.placement]


def _found_links(layer: Layer) -> np.ndarray:
    points, spacing, source = layer.cloud.points, layer.placement.own_spacing, layer.cloud.source
    gaps, others = tree_of(points).query(points, range(2, _NEIGHBOURS + 2), eps=0.2, workers=-1)
    own = np.broadcast_to(np.arange(len(points))[:, None], others.shape)
    near = gaps <= _REACH * spacing
    if not (layer.surface and source):
        return np.array([own[near], others[near]], np.int32)
    # The mesh knows better than distances do: chance leaves gaps between the points of a thin vessel.
    shell = layer.surface.skin.fine
    corners = layer.surface.rows[shell.near[:, 0]][shell.triangles]
    edges = np.array([corners.ravel(), corners[:, [1, 2, 0]].ravel()], np.int32)
    edges = edges[:, (edges[0] != edges[1]) & (edges.min(axis=0) >= 0)]
    own, others, gaps = own[near], others[near], gaps[near]
    parts = source.part_of[source.rows]
    unmeshed = np.bincount(corners[corners >= 0], minlength=len(points)) == 0
    kept = np.where(parts[own] == parts[others], unmeshed[own], gaps <= _TOUCH * spacing) | (source.rows[own] < 0)
    return np.concatenate([edges, np.array([own[kept], others[kept]], np.int32)], axis=1)
