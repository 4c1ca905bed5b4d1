"""Which voxels a closed surface or another grid's mask holds, and which voxels each labelled point stands for."""

from collections import defaultdict

import numpy as np

from .frames import transformed
from .isosurfaces import mask_surface
from .masks import Mask
from .neighbours import tree_of
from .voxels import Grid, Voxels

_BLOCK = 4
_TRIANGLES_AT_ONCE = 1 << 17
# Rays pass this far beside the voxels' centres, so that none meets an edge of a mesh that was traced on the same grid.
_BESIDE = np.array([0, 1.37e-5, 2.11e-5])


def voxelised(vertices: np.ndarray, triangles: np.ndarray, grid: Grid) -> Mask:
    """The voxels whose centres lie inside: a ray along each row counts the surfaces that it enters and leaves."""
    indices = transformed(vertices, np.linalg.inv(grid.affine)) + _BESIDE
    batches = np.split(triangles, range(_TRIANGLES_AT_ONCE, len(triangles), _TRIANGLES_AT_ONCE))
    rows, depths, signs = map(np.concatenate, zip(*(_crossings(indices[part], grid) for part in batches), strict=True))
    order = np.lexsort((depths, rows))
    rows, edges = rows[order], np.ceil(depths[order]).clip(0, grid.shape[0]).astype(np.int64)
    inside = (np.cumsum(signs[order])[:-1] != 0) & (rows[:-1] == rows[1:]) & (edges[:-1] < edges[1:])
    first = rows[:-1][inside] * grid.shape[0]
    return Mask.of_runs(grid, first + edges[:-1][inside], first + edges[1:][inside])


def _crossings(corners: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each place where a row of the grid meets one of the (T, 3, 3) triangles: the row, the depth and the side."""
    across = corners[:, :, 1:]
    low, high = (np.ceil(bound).clip(0, grid.shape[1:]).astype(np.int64) for bound in (across.min(1), across.max(1)))
    spans = high - low
    counts = spans[:, 0] * spans[:, 1]
    owner = np.repeat(np.arange(len(corners)), counts)
    steps = np.divmod(np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts), spans[owner, 1])
    rays = low[owner] + np.stack(steps, axis=1)
    around = across[owner] - rays[:, None]
    after, before = np.roll(around, -1, axis=1), np.roll(around, 1, axis=1)
    weights = after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]
    hit = (weights > 0).all(axis=1) | (weights < 0).all(axis=1)
    weights, rays = weights[hit], rays[hit]
    depths = (weights * corners[owner[hit], :, 0]).sum(axis=1) / weights.sum(axis=1)
    return rays[:, 0] + grid.shape[1] * rays[:, 1], depths, np.sign(weights[:, 0]).astype(np.int64)


def on_grid(mask: Mask, grid: Grid) -> Mask:
    """As far as that grid reaches. It is the same voxels if the grid has them, and else those inside their surface."""
    if mask.grid.matches(grid):
        return mask
    if not mask:
        return Mask.empty(grid)
    if (matrix := mask.grid.reindexing(grid)) is None:
        return voxelised(*mask_surface(mask), grid)
    order, flipped = np.abs(matrix[:3, :3]).argmax(axis=1), np.flatnonzero(matrix[:3, :3].sum(axis=1) < 0)
    parts = [Mask.empty(grid)]
    for box, voxels in mask.boxes():
        corner = transformed(np.array([(side.start, side.stop - 1) for side in box]).T, matrix).min(axis=0)
        values = np.flip(voxels.values.transpose(order), tuple(flipped.tolist()))
        values = values[tuple(map(slice, np.maximum(-corner, 0), np.maximum(grid.shape - corner, 0)))]
        parts += Mask.each_in(grid, values, np.maximum(corner, 0).tolist()).values() if values.size else ()
    return Mask.union(parts)


def shared(mask: Mask, other: Mask) -> Mask:
    """Those of its voxels that a mask on any grid has too. It is quick if the first is small."""
    if mask.grid.matches(other.grid) or mask.grid.reindexing(other.grid) is None:
        return mask.intersection(on_grid(other, mask.grid))
    return on_grid(on_grid(mask, other.grid).intersection(other), mask.grid)


def split_by_points(mask: Mask, points: np.ndarray, codes: np.ndarray) -> dict[int, Mask]:
    """The mask's voxels, by the code of the point that each is nearest to."""
    if codes.min() == codes.max():
        return {int(codes[0]): mask}
    pieces, (values, places) = defaultdict(list), np.unique(codes, return_inverse=True)
    for box, voxels in mask.boxes():
        shares = nearest_codes(voxels, points, places + 1) * voxels.values
        for place, piece in Mask.each_in(mask.grid, shares, (side.start for side in box)).items():
            pieces[int(values[place - 1])].append(piece)
    return {code: Mask.union(masks) for code, masks in pieces.items()}


def nearest_codes(mask: Voxels, points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each voxel of the mask, the code of the nearest point. Only blocks that a border crosses are searched."""
    tree, shape = tree_of(points), np.array(mask.values.shape)
    blocks = -(-shape // _BLOCK)
    padded = np.pad(mask.values, [(0, extra) for extra in blocks * _BLOCK - shape])
    occupied = padded.reshape(blocks[0], _BLOCK, blocks[1], _BLOCK, blocks[2], _BLOCK)
    for axis in (1, 2, 3):  # one at a time is much faster
        occupied = np.asarray(occupied.any(axis=axis))
    corners = [tuple(map(slice, step, blocks + step)) for step in np.ndindex(2, 2, 2)]
    wanted, lattice = np.zeros(blocks + 1, bool), np.zeros(blocks + 1, np.min_scalar_type(codes.max()))
    for corner in corners:
        wanted[corner] |= occupied
    lattice[wanted] = codes[tree.query(mask.positions(np.argwhere(wanted) * _BLOCK - 0.5), workers=-1)[1]]
    coarse = lattice[corners[0]]
    mixed = np.any([lattice[corner] != coarse for corner in corners[1:]], axis=0)
    # A few corrected points may lie between the corners of their block.
    cells = np.floor((mask.indices(points) + 0.5) / _BLOCK).astype(int).clip(0, blocks - 1)
    mixed[*cells[coarse[*cells.T] != codes].T] = True

    def enlarged(values: np.ndarray) -> np.ndarray:
        return values.repeat(_BLOCK, 0).repeat(_BLOCK, 1).repeat(_BLOCK, 2)[: shape[0], : shape[1], : shape[2]]

    result, doubtful = enlarged(coarse), enlarged(mixed) & mask.values
    result[doubtful] = codes[tree.query(mask.positions(np.argwhere(doubtful)), workers=-1)[1]]
    return result
