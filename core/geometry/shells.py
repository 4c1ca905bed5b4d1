"""The one solid that several closed shells enclose, whichever way they face and however they overlap."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .booleans import from_manifold, to_manifold, without_slivers
from .components import compacted
from .isosurfaces import Surface
from .sampling import spread_rows

_PROBES = 64
_NEARLY_ALL = 0.9
"""Smoothing pushes a cavity's wall through a thin cortex here and there."""


@dataclass(eq=False)
class Shell:
    """Some of a mesh's triangles, facing outwards. `inverted` says that the file had them the other way.

    Only the first `measured` of them are the file's. The rest are caps.
    """

    vertices: np.ndarray
    triangles: np.ndarray
    volume: float
    inverted: bool
    measured: int

    @cached_property
    def bounds(self) -> np.ndarray:
        corners = self.vertices[self.triangles.ravel()]
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    @cached_property
    def solid(self) -> Any:
        return to_manifold(*_surface(self.vertices, self.triangles))

    def lies_in(self, other: "Shell") -> bool:
        probes = self.vertices[self.triangles[spread_rows(self.measured, _PROBES)]].mean(axis=1)
        inside = np.mean(np.array(other.solid.winding_number(probes)) != 0)
        # Where a hollow bone was cut, each wall has a cap of its own, and the inner may reach past the outer.
        return bool(inside > (_NEARLY_ALL if self.measured == len(self.triangles) else 0))


def enclosed_by(shells: list[Shell], pinched: bool) -> Surface:
    """Their union, less the cavities: a cavity lies in a shell and faces the other way from it.

    `pinched` says that more than two faces meet at some edge, which no printer takes for watertight.
    """
    from manifold3d import Manifold, OpType

    shells, vertices = sorted(shells, key=lambda shell: -shell.volume), shells[0].vertices
    bounds, walls = np.array([shell.bounds for shell in shells]), {}
    for place, shell in enumerate(shells):
        around = (shells[other] for other in _touching(bounds[:place], shell.bounds)[::-1])
        holder = next(filter(shell.lies_in, around), None)
        if holder in walls and holder and holder.inverted != shell.inverted:
            walls[holder].append(shell.triangles[:, ::-1])
        else:
            walls[shell] = [shell.triangles]
    bodies = {shell: np.concatenate(parts) for shell, parts in walls.items()}
    as_they_are = _surface(vertices, np.concatenate(list(bodies.values())))
    bounds = np.array([shell.bounds for shell in bodies])
    if not pinched and all(len(_touching(bounds, own)) == 1 for own in bounds):
        return as_they_are
    solids = [
        shell.solid if len(walls[shell]) == 1 else to_manifold(*_surface(vertices, body))
        for shell, body in bodies.items()
    ]
    union = Manifold.batch_boolean(solids, OpType.Add)
    # Shells that only lie near each other keep their own faces.
    apart = not pinched and np.isclose(union.surface_area(), sum(solid.surface_area() for solid in solids), 1e-9, 0)
    if apart or any(solid.is_empty() for solid in solids):
        return as_they_are
    return from_manifold(without_slivers(union, 1e-5 * np.ptp(vertices, axis=0).max()))


def _touching(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.flatnonzero(((boxes[:, 0] <= box[1]) & (boxes[:, 1] >= box[0])).all(axis=1))


def _surface(vertices: np.ndarray, triangles: np.ndarray) -> Surface:
    used, triangles = compacted(triangles)
    return vertices[used], triangles
