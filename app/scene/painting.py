"""Carries the points' colours to a shell, and cuts its triangles along the borders between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.anatomy.colours import GENERATED
from ..document.picture import Dots
from ..document.skin import Shell

_ALPHA = np.array([0, 0, 0, 255], np.uint8).view(np.uint32)[0]
_MAGENTA = np.array([*GENERATED, 0], np.uint8).view(np.uint32)[0]
_CORNER, _NEXT, _LAST = np.arange(3), np.array([1, 2, 0]), np.array([2, 0, 1])


@dataclass(frozen=True, eq=False)
class Painted:
    """A shell's vertices and some more, with (V, 4) colours. No triangle is hidden, and each has one opacity."""

    offsets: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    triangles: np.ndarray


def painted(shell: Shell, dots: Dots) -> Painted:
    assert dots.surface
    # A colour is one number here. The 0 at the end is for the places that have no point.
    table = np.append(np.ascontiguousarray(dots.colours).view(np.uint32), np.uint32(0))[dots.surface.rows]
    table[table & _ALPHA == 0] = 0
    ballots, votes = table[shell.near], shell.weights
    if shell.generated.any():  # its own flags say where a fill ends, far more finely than the points do
        votes = np.where(ballots & ~_ALPHA == _MAGENTA, 1e-6 * votes, votes)
    colours, margins = _voted(ballots, votes, dots.blended)
    colours[shell.generated] = colours[shell.generated] & _ALPHA | _MAGENTA
    a, b, c = _kinds(colours, dots.blended)[shell.triangles.T]
    plain = (a == b) & (b == c)
    crossed = shell.triangles[~plain]
    weights = _quarters(np.column_stack([a[~plain], b[~plain], c[~plain]]), margins[crossed])
    offsets, normals = (
        np.concatenate([values, (weights @ values[crossed]).reshape(-1, 3)])
        for values in (shell.vertices.offsets, shell.vertices.normals)
    )
    quads = len(colours) + 4 * np.arange(crossed.size, dtype=np.int32)
    pieces = (quads[:, None] + np.array([0, 1, 2, 0, 2, 3], np.int32)).reshape(-1, 3)
    colours = np.concatenate([colours, np.repeat(colours[crossed].ravel(), 4)])
    triangles = np.concatenate([shell.triangles[plain], pieces])
    return Painted(offsets, normals, _bytes(colours), triangles[colours[triangles[:, 0]] & _ALPHA != 0])


def _bytes(colours: np.ndarray) -> np.ndarray:
    return colours[..., None].view(np.uint8)


def _kinds(colours: np.ndarray, blended: bool) -> np.ndarray:
    """What a border runs between. The colours of a ramp run into each other, but never into what is generated."""
    return np.where(colours & ~_ALPHA == _MAGENTA, colours, colours & _ALPHA) if blended else colours


def _voted(ballots: np.ndarray, weights: np.ndarray, blended: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's colour, and by how much it won, which falls to 0 at a border."""
    colours, margins, kinds = ballots[:, 0].copy(), np.ones(len(ballots), np.float32), _kinds(ballots, blended)
    split = np.flatnonzero(np.any([column != kinds[:, 0] for column in kinds.T], axis=0))
    totals = np.einsum("nij,nj->ni", kinds[split, :, None] == kinds[split, None], weights[split])
    winners = totals.argmax(axis=1)
    won = kinds[split] == kinds[split, winners][:, None]
    colours[split] = ballots[split, winners]
    margins[split] = totals.max(axis=1) - np.where(won, 0, totals).max(axis=1) + 1e-3
    if blended:
        shares = weights * (kinds == _kinds(colours, True)[:, None])
        mixed = np.einsum("nk,nkc->nc", shares / shares.sum(axis=1, keepdims=True), _bytes(ballots))
        colours = np.rint(mixed).astype(np.uint8, order="C").view(np.uint32).ravel()
    return colours, margins


def _quarters(kinds: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """(n, 12, 3) barycentric weights of a quadrilateral at each corner of the triangles that a border crosses."""
    corners = np.broadcast_to(np.eye(3, dtype=np.float32), (len(kinds), 3, 3))
    along = (margins / (margins + margins[:, _NEXT]))[..., None]
    crossings = corners * (1 - along) + corners[:, _NEXT] * along
    borders = (kinds != kinds[:, _NEXT])[..., None]
    centre = (crossings * borders).sum(axis=1, keepdims=True) / borders.sum(axis=1, keepdims=True, dtype=np.float32)
    quads = np.stack([corners, crossings, centre[:, _CORNER * 0], crossings[:, _LAST]], axis=2)
    return quads.reshape(-1, 12, 3)
