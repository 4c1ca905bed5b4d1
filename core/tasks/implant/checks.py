"""What a print lab would test a piece for, measured on its final mesh."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...geometry.booleans import from_manifold, to_manifold
from ...geometry.oriented import Oriented
from ...geometry.welding import welded
from . import THINNEST_MM
from .finishing import Finished

_STOPS_MM = (1.0, 3.0, 8.0, 18.0)
_MOST_SCRAPED, _MOST_OVERLAP, _MOST_THIN = 0.001, 0.0005, 0.01
"""As shares of the piece's volume, and the last of its surface."""
_RAYS, _SKIN_MM, _THICKEST_MM = 6000, 0.01, 30.0


class Check(NamedTuple):
    """`name` is "closed", "slides in", "thickness" or "overlap"."""

    name: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{'Pass' if self.passed else 'FAIL'}, {self.name}: {self.detail}."


class Inspection(NamedTuple):
    """`thickness` is at each vertex of the piece, along its normal."""

    checks: tuple[Check, ...]
    thickness: np.ndarray


def inspected(made: Finished) -> Inspection:
    piece, surface = made.piece, from_manifold(made.piece)
    sample = Oriented.on(surface, 0.3, _RAYS)
    thickness, volume = _thickness(piece, sample), piece.volume()
    scraped = max((piece.translate(-stop * made.direction) ^ made.bone).volume() for stop in _STOPS_MM)
    overlap, thin = (piece ^ made.bone).volume() + (piece ^ made.others).volume(), (thickness < THINNEST_MM).mean()
    checks = (
        _closed(*surface),
        Check("slides in", scraped < _MOST_SCRAPED * volume, f"it scrapes {abs(scraped):.1f} mm³ on its way"),
        Check("thickness", bool(thin < _MOST_THIN), f"{thin:.1%} of its surface is under {THINNEST_MM:g} mm thick"),
        Check("overlap", overlap < _MOST_OVERLAP * volume, f"{abs(overlap):.1f} mm³ lies in bone or a neighbour"),
    )
    return Inspection(checks, thickness[sample.tree.query(surface[0])[1]].astype(np.float32))


def _closed(vertices: np.ndarray, triangles: np.ndarray) -> Check:
    """As the reader of an STL finds it, which joins the vertices that lie in one place."""
    places = welded(vertices.astype(np.float32))[1]
    joined = np.empty((places.max() + 1, 3))
    joined[places] = vertices
    solid = to_manifold(joined, places[triangles])
    if len(solid.decompose()) != 1:
        return Check("closed", False, "its mesh is not one closed solid")
    tunnels = solid.genus()
    return Check("closed", True, f"one solid, with {tunnels or 'no'} tunnel{'s' * (tunnels != 1)}")


def _thickness(piece: Any, sample: Oriented) -> np.ndarray:
    starts, ends = (sample.points - depth * sample.normals for depth in (_SKIN_MM, _THICKEST_MM))
    hits = map(piece.ray_cast, starts.tolist(), ends.tolist())
    exits = np.array([each[0].position if each else end for each, end in zip(hits, ends, strict=True)])
    return np.linalg.norm(exits - sample.points, axis=1)
