"""The copy of a cloud's source that is drawn. It takes its colours from the points, so every tool works on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.data.cloud import Cloud
from ...core.data.source import Source
from ...core.geometry.closing import piece_of_each_vertex
from ...core.geometry.components import rows_by_value
from ...core.geometry.neighbours import tree_of
from ...core.geometry.remeshing import Remesh
from ...core.threads import threaded
from .placement import WorldPoints

TRIANGLES_AT_REST, TRIANGLES_IN_MOTION = 900_000, 150_000
_VOTERS = 5
_LONGEST_EDGE = 2.5
"""In point spacings. A coarser triangle could not show what the brush does to it."""


@dataclass(frozen=True, eq=False)
class Shell:
    """Triangles. Each vertex has some `near` places in the source's sample, whose colours vote with these `weights`.

    Triangles of one of the `bodies` enclose a volume together. `generated` flags vertices that a model made up.
    """

    vertices: WorldPoints
    triangles: np.ndarray
    bodies: np.ndarray
    near: np.ndarray
    weights: np.ndarray
    generated: np.ndarray

    @cached_property
    def longest_edge(self) -> float:
        """In the world."""
        a, b, c = self.vertices.offsets[self.triangles.T]
        return float(np.sqrt(max(np.einsum("nd,nd->n", edge, edge).max(initial=0) for edge in (a - b, a - c))))


@dataclass(frozen=True, eq=False)
class Skin:
    """It serves every cloud whose source has this `sample`, however that is relabelled, cropped or filled."""

    sample: np.ndarray
    fine: Shell
    coarse: Shell

    @classmethod
    def of(cls, cloud: Cloud, placement: WorldPoints) -> Skin | None:
        """Takes seconds for a whole body."""
        if (source := cloud.source) is None:
            return None
        mesh = source.mesh
        kept = {
            part: mesh.triangles_by_label[part]
            for part, places in source.parts.items()
            if (source.owners[places] >= 0).any()
        }
        fine, coarse, bodies = (_traced if mesh.masks else _modelled)(source, kept)
        longest = _LONGEST_EDGE * placement.own_spacing
        detailed = _shell(source, fine.subdivided(longest, TRIANGLES_AT_REST), bodies, placement)
        _ = detailed.longest_edge
        if len(detailed.triangles) <= TRIANGLES_IN_MOTION:
            return cls(source.sample, detailed, detailed)
        return cls(source.sample, detailed, _shell(source, coarse, bodies, placement))

    def moved_for(self, cloud: Cloud) -> Skin:
        """For a cloud whose frame or unit may have changed."""
        if self.fine.vertices.moved_for(cloud) is self.fine.vertices:
            return self
        shells = (replace(shell, vertices=shell.vertices.moved_for(cloud)) for shell in (self.fine, self.coarse))
        return Skin(self.sample, *shells)


@dataclass(frozen=True, eq=False)
class Surface:
    """A skin on one cloud.

    `rows` gives each place in the sample its point, or -1 where the source was cropped or filled. The `loose` rows are
    the points that lie on no part of the skin, as a fill's do, and `loose_points` is where they stand.
    """

    skin: Skin
    rows: np.ndarray
    loose: np.ndarray
    loose_points: WorldPoints | None

    @classmethod
    def on(cls, cloud: Cloud, placement: WorldPoints, skin: Skin | None) -> Surface | None:
        if skin is None or (source := cloud.source) is None or source.sample is not skin.sample:
            return None
        rows, loose = source.owners.copy(), np.flatnonzero(source.rows < 0)
        gone = np.flatnonzero(source.rows[rows] != np.arange(len(rows)))
        for region in source.fills:
            rows[gone[region.contains(source.sample[gone])]] = -1
        return cls(skin, rows, loose, placement.part(loose) if len(loose) else None)


def _traced(source: Source, kept: dict[int, np.ndarray]) -> tuple[Remesh, Remesh, np.ndarray]:
    """A small structure keeps more of its triangles than a large one, since it is looked at from nearer."""
    mesh, sizes = source.mesh, np.array([len(chosen) for chosen in kept.values()])
    shares = sizes**0.7 / (sizes**0.7).sum()

    def thinned(chosen: np.ndarray, share: float) -> tuple[Remesh, Remesh]:
        whole = Remesh.of(mesh.vertices.points, mesh.triangles(), chosen)
        fewer = whole.clustered(max(TRIANGLES_AT_REST * share, 200))
        # The more voxels a triangle spans, the less is left of their terraces.
        fine = fewer.smoothed(int(np.clip(10 * len(fewer.triangles) / len(chosen), 3, 8)))
        return fine, fine.clustered(max(TRIANGLES_IN_MOTION * share, 60))

    fine, coarse = map(list, zip(*threaded(thinned, kept.values(), shares), strict=True))
    return Remesh.joined(fine), Remesh.joined(coarse), mesh.triangle_labels


def _modelled(source: Source, kept: dict[int, np.ndarray]) -> tuple[Remesh, Remesh, np.ndarray]:
    """The parts of a file's own mesh may share a surface, so it is thinned whole, or they would crack apart."""
    mesh = source.mesh
    pieces = piece_of_each_vertex(len(mesh.vertices), mesh.triangles())
    whole = Remesh.of(mesh.vertices.points, mesh.triangles(), np.concatenate(list(kept.values())))
    fine = whole.clustered(TRIANGLES_AT_REST, pieces[whole.vertex_origins])
    coarse = fine.clustered(TRIANGLES_IN_MOTION, pieces[fine.vertex_origins])
    piece_of, label_of = pieces[mesh.triangles()[:, 0]], np.zeros(pieces.max() + 1, np.int64)
    label_of[piece_of] = mesh.triangle_labels
    return fine.creased(), coarse.creased() if coarse is fine else coarse.smoothed(1), label_of[piece_of]


def _shell(source: Source, remesh: Remesh, bodies: np.ndarray, placement: WorldPoints) -> Shell:
    """Only points of a vertex's own part vote on it, so the borders between parts are the source's own."""

    def with_voters(label: int, chosen: np.ndarray) -> tuple[Remesh, np.ndarray, np.ndarray]:
        part, places = remesh.part(chosen), source.parts[label]
        ranks = np.minimum(np.arange(1, _VOTERS + 1), len(places)).tolist()
        gaps, found = tree_of(source.sample[places]).query(part.vertices, ranks, eps=0.2)
        votes = 1 / (np.square(gaps / placement.own_spacing) + 0.3)
        return part, places[found].astype(np.int32), (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)

    groups = rows_by_value(source.mesh.triangle_labels[remesh.triangle_origins])
    parts, near, weights = map(list, zip(*threaded(with_voters, groups, groups.values()), strict=True))
    whole = Remesh.joined(parts)
    return Shell(
        WorldPoints(whole.vertices, placement.matrix, placement.own_spacing, whole.normals.astype(np.float32)),
        whole.triangles.astype(np.int32),
        bodies[whole.triangle_origins],
        np.concatenate(near),
        np.concatenate(weights),
        source.mesh.vertices.is_generated[whole.vertex_origins],
    )
