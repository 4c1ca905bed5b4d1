"""The surface completer's view: the one in `masks`, with what else is known of the structure and its neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..anatomy.identity import identity_of
from ..kernels.cpu.neighbours import nearest
from .geometry import Placement, some
from .masks import Gap, gap_view

POINT_HINTS, SHAPE_HINTS, NEIGHBOUR_FEATURES, PROBE_FEATURES = 13, 17, 6, 10
KNOWN = ("point_hints", "shape_hints", "kind", "to_atlas", "neighbours")
"""The arrays that the network takes beside those of `masks`."""
UNKNOWN_CLASS = -1
NEIGHBOUR_POINTS = 2048
_NEIGHBOUR_TOKENS = 48
_PROBED_POINTS = 1536
_NEIGHBOUR_MARGIN = 0.4
_TYPICAL_MM = 40
_FAR = 4.0


class Surfels(NamedTuple):
    """Shuffled float32 points on a surface, and their outward normals, which are zero where they are not known."""

    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def bare(cls, points: np.ndarray) -> Surfels:
        return cls(points.astype(np.float32), np.zeros(points.shape, np.float32))

    def at(self, rows: np.ndarray | slice) -> Surfels:
        return Surfels(self.points[rows], self.normals[rows])

    def placed(self, placement: Placement) -> Surfels:
        return Surfels(placement.apply(self.points), Placement(np.zeros(3), 1, placement.axes).apply(self.normals))

    def offsets(self, queries: np.ndarray, k: int = 3) -> tuple[np.ndarray, np.ndarray]:
        """Each query's distance from the nearest point, and its mean depth behind the `k` nearest tangent planes."""
        if not len(self.points):
            return np.full(len(queries), _FAR, np.float32), np.zeros(len(queries), np.float32)
        rows = nearest(self.points, queries, min(k, len(self.points)))
        arms = self.points.take(rows, axis=0) - queries[:, None]
        depths = np.einsum("nkd,nkd->n", arms, self.normals.take(rows, axis=0)) / rows.shape[1]
        return np.sqrt(np.einsum("nd,nd->n", arms[:, 0], arms[:, 0])), depths


NO_SURFELS = Surfels.bare(np.empty((0, 3)))


@dataclass(frozen=True, eq=False)
class Remnant:
    """What is left of a structure, and the other structures around it.

    `kind` indexes the model's classes, and `side` is 1 on the right and -1 on the left. If `in_ras_mm`, the coordinates
    are RAS millimetres, so the model may rely on which way is up and on how large things are.
    """

    surface: Surfels
    neighbours: Surfels = NO_SURFELS
    kind: int = UNKNOWN_CLASS
    side: int = 0
    in_ras_mm: bool = False


def side_of(name: str) -> int:
    identity = identity_of(name)
    return {"right": 1, "left": -1}.get(identity.side if identity else "", 0)


def is_neighbouring(points: np.ndarray, gap: Gap) -> np.ndarray:
    """Which points of other structures the model is shown. Beyond the edge of a scan there are none to show."""
    arms = points - gap.centre.astype(np.float32)
    near = np.einsum("nd,nd->n", arms, arms) < (gap.radius * (1 + _NEIGHBOUR_MARGIN)) ** 2
    return near & (gap.plane.depths(points) < 0) if gap.plane and not gap.plane.thickness else near


def neighbour_area_each(gap: Gap) -> float:
    """The area of a neighbour's surface that one of its points stands for."""
    return 15 * gap.radius**2 / NEIGHBOUR_POINTS


class Surroundings:
    """One random view of a remnant. `arrays` are what the network encodes, and `probes` what it decodes."""

    def __init__(self, remnant: Remnant, gap: Gap, count: int, rng: np.random.Generator) -> None:
        kept = remnant.surface.points
        self.clearance = gap.clearance(kept)
        view, self.placement, rows = gap_view(kept, gap, self.clearance, count, rng)
        self._own = remnant.surface.at(rows[: max(count, _PROBED_POINTS)]).placed(self.placement)
        shown = np.flatnonzero(is_neighbouring(remnant.neighbours.points, gap))[:NEIGHBOUR_POINTS]
        self._others = remnant.neighbours.at(shown).placed(self.placement) if len(shown) else NO_SURFELS

        whole = Placement.by_spread(kept)
        # A left structure is shown as a right one, so that each side learns from the other.
        turn = self.placement.axes * [remnant.side or 1, 1, 1] * remnant.in_ras_mm
        shift = (gap.centre - whole.centre) * [remnant.side or 1, 1, 1] * remnant.in_ras_mm
        to_atlas = np.vstack([turn * gap.radius, shift]) / whole.size
        sizes = np.log([gap.radius / _TYPICAL_MM, whole.size / _TYPICAL_MM]) * remnant.in_ras_mm
        flags = [self._own.normals.any(), len(shown) > 0, remnant.in_ras_mm, gap.plane is not None, remnant.side]
        hints = np.concatenate([flags, 2 * sizes, [np.log(gap.radius / whole.size)], 1.5 * turn.ravel()])

        points, normals = self._own.at(slice(count))
        in_atlas = (points @ to_atlas[:3] + to_atlas[3]).clip(-3, 3)
        point_hints = [2 * normals, 2 * normals @ turn, in_atlas, _nearness(self._others, points)[:, :4]]
        self.arrays = view.arrays() | {
            "point_hints": np.concatenate(point_hints, axis=1, dtype=np.float32),
            "shape_hints": hints.astype(np.float32),
            "kind": np.int64(remnant.kind),
            "to_atlas": to_atlas.astype(np.float32),
            "neighbours": self._neighbour_tokens(rng),
        }

    def probes(self, queries: np.ndarray) -> np.ndarray:
        """(Q, PROBE_FEATURES): how placed queries lie to the remnant and to its neighbours."""
        return np.concatenate([_nearness(self._own, queries), _nearness(self._others, queries)], axis=1)

    def _neighbour_tokens(self, rng: np.random.Generator) -> np.ndarray:
        """Positions and normals, mostly of points near the gap's centre. With no neighbours, they lie out of sight."""
        if not len(self._others.points):
            return np.tile(np.array([_FAR, 0, 0, 0, 0, 0], np.float32), (_NEIGHBOUR_TOKENS, 1))
        points = self._others.points
        lateness = rng.standard_exponential(len(points)) * (0.2 + np.einsum("nd,nd->n", points, points)) ** 2
        return some(np.hstack(self._others.at(np.argsort(lateness)[:_NEIGHBOUR_TOKENS])), _NEIGHBOUR_TOKENS, rng)


def _nearness(surface: Surfels, queries: np.ndarray) -> np.ndarray:
    distances, depths = surface.offsets(queries)
    close, near, side = np.exp(-10 * distances), np.exp(-3 * distances), np.tanh(12 * depths)
    return np.stack([3 * close, 2 * near, 3 * close * side, 2 * near * side, 3 * depths.clip(-0.5, 0.5)], axis=1)
