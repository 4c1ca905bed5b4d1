"""Making a solid of a surface: mending its faults, and closing openings such as the cut between two bones."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .components import compacted, connected, rows_by_value
from .edges import Edges
from .isosurfaces import Surface, joined
from .sampling import triangle_areas
from .shells import Shell, enclosed_by
from .welding import across_cracks, welded

_EDGES_PER_RING = 12
_MOST_RINGS = 8
_FLAT = 1e-6
"""A shell whose volume is less than this, beside its area to the power 1.5, is a sheet with two sides."""


def closed_surface(vertices: np.ndarray, triangles: np.ndarray) -> tuple[Surface, int]:
    """The boundary of what the surface encloses, facing outwards, and how many openings had to be capped.

    The two sides of a cut get the same cap, so that their volumes add up to the whole's.
    """
    used, triangles = compacted(triangles)
    vertices, index = welded(vertices[used])
    edges = _mended(vertices, index[triangles])
    if not (measured := len(edges.triangles)):
        return (vertices, edges.triangles), 0
    loops, parts = list(_loops(edges.rim())), [(vertices, edges.triangles)]
    count = len(vertices)
    for loop in loops:
        inner, cap = _cap(vertices[loop])
        # `joined` numbers a part from its own first vertex, and the rim's come before that.
        parts.append((inner, np.r_[loop - count, np.arange(len(inner))][cap]))
        count += len(inner)
    vertices, triangles = joined(parts)
    volumes, areas = signed_volumes(vertices, triangles), triangle_areas(vertices, triangles)
    edges, shells = Edges(triangles) if loops else edges, []
    for rows in rows_by_value(edges.shells()).values():
        volume = float(volumes[rows].sum())
        outwards = triangles[rows, :: -1 if volume < 0 else 1]
        shell = Shell(vertices, outwards, abs(volume), volume < 0, int(np.searchsorted(rows, measured)))
        if shell.measured and shell.volume > _FLAT * areas[rows].sum() ** 1.5:
            shells.append(shell)
    return enclosed_by(shells, pinched=edges.uses.max() > 2) if shells else (vertices, triangles), len(loops)


def signed_volumes(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Each triangle's share of the volume that a closed surface encloses."""
    a, b, c = ((vertices - vertices[:1]).take(corners, axis=0) for corners in triangles.T)
    return np.einsum("nd,nd->n", np.cross(a, b), c) / 6


def piece_of_each_vertex(count: int, triangles: np.ndarray) -> np.ndarray:
    return connected(count, triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel())


def _mended(vertices: np.ndarray, triangles: np.ndarray) -> Edges:
    """With each face once, with no cracks, and with neighbours that face the same way."""
    edges = _each_face_once(triangles)
    if len(open_edges := edges.ends[edges.uses == 1]):
        edges = _each_face_once(across_cracks(vertices, open_edges)[edges.triangles])
    turned = edges.against_the_grain()
    return Edges(np.where(turned[:, None], edges.triangles[:, ::-1], edges.triangles)) if turned.any() else edges


def _each_face_once(triangles: np.ndarray) -> Edges:
    """Except that a wall which two touching shells both have is inside the solid, and goes altogether."""
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    if not (edges := Edges(triangles)).may_repeat():
        return edges
    _, firsts, copies = np.unique(welded(np.sort(triangles, axis=1))[1], return_index=True, return_counts=True)
    edges = Edges(triangles[firsts])
    if copies.min() == copies.max():
        return edges
    patches = edges.patches()
    at_a_junction = np.bincount(patches, (edges.uses[edges.edge_of] == 3).reshape(-1, 3).any(axis=1)) > 0
    is_wall = at_a_junction & (np.bincount(patches, copies == copies.min()) == 0)
    return Edges(edges.triangles[~is_wall[patches]])


def _loops(rim: np.ndarray) -> Iterator[np.ndarray]:
    """Loops that pass no vertex twice: a cap on one that did would have edges with four faces."""
    onward = defaultdict(list)
    for start, end in rim.tolist():
        onward[start].append(end)
    for first in list(onward):
        path, places = [first], {first: 0}
        while onward[path[-1]]:
            vertex = onward[path[-1]].pop()
            if vertex in places:
                yield np.array(path[places[vertex] :])
                while path[-1] != vertex:
                    del places[path.pop()]
            else:
                places[vertex] = len(path)
                path.append(vertex)


def _cap(loop: np.ndarray) -> Surface:
    """The new vertices of a membrane over (n, 3) points, and its triangles, in which the loop's points come first.

    It is the harmonic map of a disc: going inwards, each ring keeps less of the rim's ripples.
    """
    size, rings = len(loop), min(len(loop) // _EDGES_PER_RING, _MOST_RINGS)
    waves = np.fft.rfft(loop, axis=0)
    radii = 1 - np.arange(1, rings + 1) / (rings + 1)
    inner = [np.fft.irfft(waves * radius ** np.arange(len(waves))[:, None], size, axis=0) for radius in radii]
    here = np.arange(size) + size * np.arange(rings + 1)[:, None]
    onward, centre = np.roll(here, -1, axis=1), np.full(size, here.size)
    strips = (onward[:-1], here[:-1], here[1:]), (onward[:-1], here[1:], onward[1:]), (onward[-1], here[-1], centre)
    triangles = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in strips])
    return np.vstack([*inner, loop.mean(axis=0)]), triangles
