"""Closing the openings of a surface, such as the cut where one bone was parted from the next."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .components import compacted, connected
from .isosurfaces import Surface, joined

_EDGES_PER_RING = 12
_MOST_RINGS = 8


def closed_surface(vertices: np.ndarray, triangles: np.ndarray) -> tuple[Surface, int]:
    """The surface, facing outwards and with a cap on each opening, and how many caps that took.

    The two sides of a cut get the same cap, so that their volumes add up to the whole's.
    """
    used, triangles = compacted(triangles)
    vertices, index = welded(vertices[used])
    triangles = index[triangles]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    rim, twisted = _rim(triangles, len(vertices))
    if twisted:
        import trimesh

        mesh = trimesh.Trimesh(vertices, triangles, process=False)
        trimesh.repair.fix_winding(mesh)
        triangles = np.asarray(mesh.faces)
        rim = _rim(triangles, len(vertices))[0]
    loops, parts = list(_loops(rim)), [(vertices, triangles)]
    count = len(vertices)
    for loop in loops:
        inner, cap = _cap(vertices[loop])
        # `joined` numbers a part from its own first vertex, and the rim's come before that.
        parts.append((inner, np.r_[loop - count, np.arange(len(inner))][cap]))
        count += len(inner)
    vertices, triangles = joined(parts)
    return (vertices, triangles if signed_volumes(vertices, triangles).sum() >= 0 else triangles[:, ::-1]), len(loops)


def signed_volumes(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Each triangle's share of the volume that a closed surface encloses."""
    a, b, c = ((vertices - vertices[:1]).take(corners, axis=0) for corners in triangles.T)
    return np.einsum("nd,nd->n", np.cross(a, b), c) / 6


def piece_of_each_vertex(count: int, triangles: np.ndarray) -> np.ndarray:
    return connected(count, triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel())


def welded(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct points in order of first use, and the place of each point among them."""
    order = np.lexsort(points.T)
    ordered = points[order]
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    first_use = order[is_new]
    indices = np.empty(len(points), np.int64)
    indices[order] = first_use.argsort().argsort()[np.cumsum(is_new) - 1]
    return points[np.sort(first_use)].astype(np.float64), indices


def _rim(triangles: np.ndarray, count: int) -> tuple[np.ndarray, bool]:
    """The (n, 2) edges that no triangle runs back along, and whether two neighbours face opposite ways."""
    starts, ends = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    edges, index = np.unique(np.minimum(starts, ends) * count + np.maximum(starts, ends), return_inverse=True)
    surplus = np.bincount(index, np.sign(ends - starts)).astype(int)
    pairs = np.stack(np.divmod(edges, count), axis=1)
    rim = np.repeat(np.where(surplus[:, None] > 0, pairs, pairs[:, ::-1]), np.abs(surplus), axis=0)
    return rim, bool((np.abs(surplus) > 1).any())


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
