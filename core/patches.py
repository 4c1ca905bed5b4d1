"""A triangle surface through the points of a filled patch.

A patch is an open, noisy sheet, and often two sheets close together, as in the wing of a hip bone. Methods that need
the normals to point one way fail on those. Here each node of a grid fits a plane to the points nearest it; a grid edge
is cut where its ends lie on opposite sides of the sheet, which needs no orientation; and each cut edge gives a quad.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.spatial import KDTree

from .errors import MedPointsError

_NEIGHBOURS = 12
_MOST_POINTS = 50_000
_CRUMB_SHARE = 0.02
_MARGIN = 4.37
"""In cells. Not whole, or a flat patch would pass exactly through the nodes."""


def triangulate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) vertices in the coordinates of `points`, and (T, 3) triangles, wound one way on each sheet."""
    points = np.unique(points, axis=0)
    if len(points) <= _NEIGHBOURS:
        raise MedPointsError(f"A surface needs more than {_NEIGHBOURS} distinct points; the patch has {len(points)}.")
    points = np.random.default_rng(0).permutation(points)[:_MOST_POINTS]
    origin = points.min(axis=0)
    reach = np.median(KDTree(points).query(points, [_NEIGHBOURS + 1])[0])
    step = reach * np.sqrt(np.pi / _NEIGHBOURS)
    vertices, quads = _surface_net((points - origin) / step + _MARGIN)
    triangles = np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
    if not len(triangles):
        raise MedPointsError("The patch's points do not lie on a surface.")
    used, triangles = np.unique(_wound_sheets(vertices, triangles), return_inverse=True)
    return (vertices[used] - _MARGIN) * step + origin, triangles.reshape(-1, 3)


def _surface_net(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and quads, for points that are about 1 apart and at least 4 from the axes' planes."""
    shape = tuple(points.max(axis=0).astype(int) + 5)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    block = np.stack(np.meshgrid(*[np.arange(-2, 4)] * 3), axis=-1).reshape(-1, 3) @ strides
    nodes = np.unique(np.unique(points.astype(np.int64) @ strides)[:, None] + block)
    positions = np.stack(np.unravel_index(nodes, shape), axis=1).astype(float)
    tree = KDTree(points)
    # Each plane is fitted at the node's foot on its nearest sheet. At the node itself it could straddle two.
    heights, normals = _planes(tree, tree.data[tree.query(positions)[1]], positions)
    heights, normals = _planes(tree, positions - heights[:, None] * normals, positions)

    cuts, cells = [], []
    for axis in range(3):
        ahead = np.minimum(np.searchsorted(nodes, nodes + strides[axis]), len(nodes) - 1)
        far = heights[ahead] * np.where(np.einsum("ij,ij->i", normals, normals[ahead]) < 0, -1, 1)
        # Midway between two sheets the height also changes sign, but by a jump longer than the edge.
        cut = (nodes[ahead] == nodes + strides[axis]) & ((heights < 0) != (far < 0)) & (np.abs(heights - far) < 1.6)
        where = positions[cut]
        where[:, axis] += heights[cut] / (heights[cut] - far[cut])
        inside = _among(tree, where)
        u, v = strides[(axis + 1) % 3], strides[(axis + 2) % 3]
        cuts.append(where[inside])
        cells.append(nodes[cut][inside, None] - np.array([0, u, u + v, v]))

    _, quads = np.unique(np.concatenate(cells), return_inverse=True)
    corners, crossings = quads.ravel(), np.repeat(np.concatenate(cuts), 4, axis=0)
    sums = np.stack([np.bincount(corners, crossings[:, axis]) for axis in range(3)], axis=1)
    return sums / np.bincount(corners)[:, None], quads.reshape(-1, 4)


def _planes(tree: KDTree, feet: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each position's height over the plane of the points nearest its foot, and that plane's normal."""
    distances, rows = (np.asarray(each) for each in tree.query(feet, _NEIGHBOURS))
    weights = 1.05 - np.square(distances / distances[:, -1:])
    weights /= weights.sum(axis=1, keepdims=True)
    centres = np.einsum("nk,nki->ni", weights, tree.data[rows])
    spread = tree.data[rows] - centres[:, None]
    normals = np.linalg.eigh((spread * weights[..., None]).transpose(0, 2, 1) @ spread)[1][..., 0]
    return np.einsum("ij,ij->i", positions - centres, normals), normals


def _among(tree: KDTree, positions: np.ndarray) -> np.ndarray:
    """Which positions have points all round them. Past the patch's rim, the nearest points all lie to one side."""
    distances, rows = (np.asarray(each) for each in tree.query(positions, _NEIGHBOURS))
    drift = np.linalg.norm(tree.data[rows].mean(axis=1) - positions, axis=1)
    return (distances[:, 0] < 0.6) | (drift < 0.55 * distances[:, -1])


def _wound_sheets(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The triangles without stray crumbs, each sheet wound one way and facing away from the patch's middle."""
    starts, ends = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    edges = np.minimum(starts, ends) * len(vertices) + np.maximum(starts, ends)
    order = np.argsort(edges, kind="stable")
    shared = edges[order[1:]] == edges[order[:-1]]
    one, other = order[:-1][shared], order[1:][shared]
    # 1 joins two triangles that are wound alike, and 2 two that are not.
    links = coo_array((1 + (starts[one] == starts[other]), (one // 3, other // 3)), shape=(len(triangles),) * 2)
    links = (links + links.T).tocsr()
    _, sheet_of = connected_components(links, directed=False)
    sizes = np.bincount(sheet_of)
    sheets = []
    for sheet in np.flatnonzero(sizes >= _CRUMB_SHARE * sizes.max()):
        walk, parents = breadth_first_order(links, int(np.argmax(sheet_of == sheet)), directed=False)
        flipped = np.zeros(len(triangles), bool)
        for child, link in zip(walk[1:], links[walk[1:], parents[walk[1:]]], strict=True):
            flipped[child] = flipped[parents[child]] ^ (link == 2)
        faces = np.where(flipped[walk, None], triangles[walk, ::-1], triangles[walk])
        outward = np.linalg.det(vertices[faces] - vertices.mean(axis=0)).sum() >= 0
        sheets.append(faces if outward else faces[:, ::-1])
    return np.concatenate(sheets)
