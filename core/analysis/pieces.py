"""Which of a cloud's voxels, faces or points hang together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..anatomy.identity import class_of
from ..data.cloud import Cloud
from ..data.edits import Selection
from ..data.mesh import Mesh
from ..geometry.components import connected, rows_by_value
from ..geometry.neighbours import spacing_of, tree_of
from ..geometry.sampling import spread_rows
from ..geometry.welding import welded

_PROBES, _LEAST_SHARE, _SURROUNDED = 8192, 0.1, 0.8
_NEIGHBOURS = 10
_REACH = 2.5
"""In point spacings: the widest gap within the surface that bare points lie on."""


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Of faces or points with these `labels`: the (2, n) `links` between those that touch."""

    labels: np.ndarray
    links: np.ndarray

    @classmethod
    def of(cls, cloud: Cloud) -> Adjacency:
        """Of its mesh's faces, or else of its points."""
        if not isinstance(mesh := cloud.source, Mesh):
            return cls.of_points(cloud.points, cloud.labelling.ids)
        faces = np.repeat(np.arange(len(mesh.face_sizes)), mesh.face_sizes)
        vertices = welded(mesh.vertices.points)[1][mesh.corners]
        order = np.lexsort((mesh.labels[faces], vertices))
        shared = vertices[order[1:]] == vertices[order[:-1]]
        return cls(mesh.labels, faces[np.array([order[:-1], order[1:]])[:, shared]])

    @classmethod
    def of_points(cls, points: np.ndarray, labels: np.ndarray) -> Adjacency:
        gaps, others = tree_of(points).query(points, range(2, _NEIGHBOURS + 2), eps=0.2, workers=-1)
        near = gaps <= _REACH * spacing_of(points)
        return cls(labels, np.array([np.nonzero(near)[0], others[near]]))

    def pieces(self) -> np.ndarray:
        """A number for each, which it shares with those of its label that it is joined to."""
        return connected(len(self.labels), *self.links[:, self.labels[self.links[0]] == self.labels[self.links[1]]])


def piece_at(cloud: Cloud, label: int, position: np.ndarray) -> Selection:
    """All of a structure that is joined to its place nearest to a position."""
    if label_map := cloud.label_map:
        if label not in label_map.segments:
            return {}
        mask = label_map.segments[label].mask
        (firsts, lasts), piece_of = mask.run_cells(), mask.pieces()[0]
        places = mask.grid.positions(np.clip(mask.grid.indices(position), firsts, lasts))
        return {label: mask.runs(piece_of == piece_of[np.square(places - position).sum(axis=1).argmin()])}
    graph, places = Adjacency.of(cloud), cloud.source.centres() if isinstance(cloud.source, Mesh) else cloud.points
    pieces = graph.pieces()
    start = np.where(graph.labels == label, np.square(places - position).sum(axis=1), np.inf).argmin()
    return np.flatnonzero((pieces == pieces[start]) & (graph.labels == label))


def piece_of_each_point(cloud: Cloud) -> np.ndarray:
    """A number that it shares with the points on the same piece of the source."""
    if cloud.label_map is None:
        return Adjacency.of(cloud).pieces()[cloud.faces if cloud.source else ...]
    found = np.zeros(len(cloud), np.int64)
    for label, rows in rows_by_value(cloud.labelling.ids).items():
        if segment := cloud.label_map.segments.get(label):
            found[rows] = found.max() + 1 + segment.mask.pieces()[0][segment.mask.run_beside(cloud.points[rows])]
    return found


def surrounding(cloud: Cloud) -> list[int]:
    """The labels of no known anatomy that lie all round the others, as one for the rest of the body does."""
    labelling, found, some = cloud.labelling, [], spread_rows(len(cloud), _PROBES)
    points, ids = cloud.points[some], labelling.ids[some]
    for label in (each for each in labelling.used if each and class_of(labelling.name_of(each)) is None):
        if _LEAST_SHARE < (own := ids == label).mean() < 1:
            low, high = np.quantile(points[own], [0.01, 0.99], axis=0)
            found += [label] * bool(((low < points[~own]) & (points[~own] < high)).all(axis=1).mean() > _SURROUNDED)
    return found
