"""The thinned copy of a cloud's source that is drawn. Each structure takes its colours from its own points."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.data.cloud import Cloud
from ...core.data.label_map import LabelMap, Segment
from ...core.data.mesh import Mesh
from ...core.geometry.closing import piece_of_each_vertex
from ...core.geometry.components import rows_by_value
from ...core.geometry.masks import Mask
from ...core.geometry.neighbours import nearest_alike, tree_of
from ...core.geometry.remeshing import Remesh
from ...core.progress import Progress, silent
from ...core.threads import threaded
from .placement import WorldPoints

TRIANGLES_AT_REST, TRIANGLES_IN_MOTION = 900_000, 150_000
_RUNS_PER_TRIANGLE = 0.3
"""As many as this still give four traced triangles for each that is drawn."""
_VOTERS = 5
_LONGEST_EDGE = 2.5
"""In point spacings. A coarser triangle could not show the colours of its points."""


@dataclass(frozen=True, eq=False)
class Shell:
    """Triangles. Each vertex has some `near` points of the skin's cloud, whose colours vote with these `weights`.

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
class _Patch:
    """One structure's part of a shell. `near` indexes its own `points`."""

    remesh: Remesh
    bodies: np.ndarray
    generated: np.ndarray
    points: np.ndarray
    near: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, remesh: Remesh, bodies: np.ndarray, generated: np.ndarray, points: np.ndarray, spacing: float
    ) -> _Patch:
        ranks = np.minimum(np.arange(1, _VOTERS + 1), len(points)).tolist()
        gaps, near = tree_of(points).query(remesh.vertices, ranks, eps=0.2)
        votes = 1 / (np.square(gaps / spacing) + 0.3)
        weights = (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)
        return cls(remesh, bodies, generated, points, near.astype(np.int32), weights)

    def with_points(self, points: np.ndarray, spacing: float) -> _Patch:
        same = np.array_equal(points, self.points)
        return self if same else _Patch.of(self.remesh, self.bodies, self.generated, points, spacing)


_Patches = tuple[_Patch, _Patch]
"""For the fine shell and for the coarse one."""


@dataclass(frozen=True, eq=False)
class Skin:
    """That of one `cloud`. After an edit it is drawn until the next is ready, which takes over what is `traced`."""

    cloud: Cloud
    fine: Shell
    coarse: Shell
    traced: dict[tuple[Mask, int], _Patches]

    @classmethod
    def of(
        cls, cloud: Cloud, placement: WorldPoints, earlier: Skin | None = None, progress: Progress = silent
    ) -> Skin | None:
        """Takes seconds for a whole body."""
        if (source := cloud.source) is None:
            return None
        rows, spacing, traced = rows_by_value(cloud.labelling.ids), placement.own_spacing, {}
        if isinstance(source, LabelMap):
            segments = {label: each for label, each in source.segments.items() if label in rows}
            # A small structure keeps more of its triangles than a large one, since it is looked at from nearer.
            shares = np.array([len(each.mask.starts) for each in segments.values()]) ** 0.7
            known = earlier.traced if earlier else {}

            def patches_of(label: int, share: float) -> _Patches:
                progress(0, "")
                segment, points = segments[label], cloud.points[rows[label]]
                if _key(segment) not in known:
                    return _traced(segment, share, points, spacing)
                fine, coarse = (each.with_points(points, spacing) for each in known[_key(segment)])
                return fine, coarse

            patches = dict(zip(segments, threaded(patches_of, segments, shares / shares.sum()), strict=True))
            traced = {_key(segments[label]): each for label, each in patches.items()}
            fine, coarse = ({label: each[detail] for label, each in patches.items()} for detail in range(2))
        else:
            fine, coarse = _modelled(source, {label: cloud.points[own] for label, own in rows.items()}, spacing)
        detailed = _shell(fine, rows, placement, apart=bool(traced))
        _ = detailed.longest_edge
        is_light = len(detailed.triangles) <= TRIANGLES_IN_MOTION
        return cls(cloud, detailed, detailed if is_light else _shell(coarse, rows, placement, bool(traced)), traced)

    def shows(self, cloud: Cloud) -> bool:
        """Whether it is this cloud's too, which may differ in its names and colours."""
        match self.cloud.source, cloud.source:
            case LabelMap(ours), LabelMap(theirs):
                same = ours == theirs
            case Mesh() as ours, Mesh() as theirs:
                same = ours.vertices is theirs.vertices and ours.face_labels is theirs.face_labels
            case _:
                same = False
        return same and cloud.points is self.cloud.points

    def moved_for(self, cloud: Cloud) -> Skin:
        """For a cloud whose frame or unit may have changed."""
        if self.fine.vertices.moved_for(cloud) is self.fine.vertices:
            return self
        fine, coarse = (replace(shell, vertices=shell.vertices.moved_for(cloud)) for shell in (self.fine, self.coarse))
        return replace(self, fine=fine, coarse=coarse)


@dataclass(frozen=True, eq=False)
class Surface:
    """A skin on a cloud that may have been edited since. `rows` gives each point of the skin's one of this, or -1."""

    skin: Skin
    rows: np.ndarray

    @classmethod
    def on(cls, cloud: Cloud, skin: Skin) -> Surface:
        if (own := skin.cloud).points is cloud.points:
            return cls(skin, np.arange(len(cloud)))
        ids, labels = cloud.labelling.ids, own.labelling.ids
        rows, staying = np.full(len(own), -1), np.isin(labels, cloud.labelling.used)
        rows[staying] = nearest_alike(cloud.points, ids, own.points[staying], labels[staying])
        return cls(skin, rows)


def _key(segment: Segment) -> tuple[Mask, int]:
    return segment.mask, segment.generated.count


def _traced(segment: Segment, share: float, points: np.ndarray, spacing: float) -> _Patches:
    most, steps = int(max(TRIANGLES_AT_REST * share, 200)), np.linalg.norm(segment.grid.affine[:3, :3], axis=0)
    # There is no use in tracing millions of triangles only to merge them.
    width = np.sqrt(len(segment.mask.starts) / (_RUNS_PER_TRIANGLE * most)) * steps.prod() ** (1 / 3)
    if not segment.generated and (factors := np.maximum(width // steps, 1).astype(int)).max() > 1:
        segment = Segment.of(segment.mask.thinned(factors) or segment.mask)
    (vertices, triangles), flags = segment.traced()
    fewer = Remesh.of(vertices, triangles).clustered(most)
    # The more voxels a triangle spans, the less is left of their terraces.
    smooth = fewer.smoothed(int(np.clip(10 * len(fewer.triangles) / len(triangles), 3, 8)))

    def patch(remesh: Remesh) -> _Patch:
        generated = np.zeros(len(remesh.vertices), bool) if flags is None else flags[remesh.vertex_origins]
        return _Patch.of(remesh, np.zeros(len(remesh.triangles), np.int64), generated, points, spacing)

    coarse = smooth.clustered(max(TRIANGLES_IN_MOTION * share, 60))
    return patch(smooth.subdivided(_LONGEST_EDGE * spacing, most)), patch(coarse)


def _modelled(mesh: Mesh, points: dict[int, np.ndarray], spacing: float) -> list[dict[int, _Patch]]:
    """The structures of a file's own mesh may share a surface, so it is thinned whole, or they would crack apart."""
    pieces, labels = piece_of_each_vertex(len(mesh.vertices), mesh.triangles()), mesh.triangle_labels
    whole = Remesh.of(mesh.vertices.points, mesh.triangles())
    fine = whole.clustered(TRIANGLES_AT_REST, pieces[whole.vertex_origins])
    coarse = fine.clustered(TRIANGLES_IN_MOTION, pieces[fine.vertex_origins])
    piece_of, body_of = pieces[mesh.triangles()[:, 0]], np.zeros(pieces.max() + 1, np.int64)
    body_of[piece_of] = labels

    def patches(remesh: Remesh) -> dict[int, _Patch]:
        def patch(label: int) -> _Patch:
            part = remesh.part(groups[label])
            generated = mesh.vertices.is_generated[part.vertex_origins]
            return _Patch.of(part, body_of[piece_of[part.triangle_origins]], generated, points[label], spacing)

        groups = {k: own for k, own in rows_by_value(labels[remesh.triangle_origins]).items() if k in points}
        return dict(zip(groups, threaded(patch, groups), strict=True))

    detailed = fine.creased().subdivided(_LONGEST_EDGE * spacing, TRIANGLES_AT_REST)
    return [patches(detailed), patches(coarse.creased() if coarse is fine else coarse.smoothed(1))]


def _shell(patches: dict[int, _Patch], rows: dict[int, np.ndarray], placement: WorldPoints, apart: bool) -> Shell:
    """If the structures are `apart`, each is a body of its own."""
    whole = Remesh.joined([patch.remesh for patch in patches.values()])
    return Shell(
        WorldPoints(whole.vertices, placement.matrix, placement.own_spacing, whole.normals.astype(np.float32)),
        whole.triangles.astype(np.int32),
        np.concatenate([patch.bodies + label * apart for label, patch in patches.items()]),
        np.concatenate([rows[label].astype(np.int32)[patch.near] for label, patch in patches.items()]),
        np.concatenate([patch.weights for patch in patches.values()]),
        np.concatenate([patch.generated for patch in patches.values()]),
    )
