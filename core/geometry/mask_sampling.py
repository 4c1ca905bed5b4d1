"""Even points on the surfaces of masks, at a tenth of the cost of tracing them."""

import numpy as np

from ..threads import threaded
from .frames import transformed
from .isosurfaces import LEVEL, blurred
from .masks import Mask
from .oriented import Oriented, dot, unit

_MARGIN = 3
_ROWS = np.indices((4, 4)).reshape(2, -1).T


def sample_masks(masks: list[Mask], count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`count` points, even by area and in no order, and which mask each lies on. Every mask gets one."""
    borders = list(threaded(_Border, masks))
    areas = np.array([border.areas.sum() for border in borders])
    # Voxel faces overstate an oblique surface by up to √3, so more are drawn, and the oblique ones are thinned.
    counts = 1 + rng.multinomial(int(3**0.5 * count), areas / areas.sum())
    points, slants, _ = zip(*threaded(_Border.sample, borders, counts, rng.spawn(len(masks))), strict=True)
    turns = rng.random(counts.sum()) * np.concatenate(slants)
    turns[np.cumsum(counts) - 1 - rng.integers(counts)] = 0
    chosen = rng.permutation(np.argpartition(turns, count)[:count])
    return np.concatenate(points)[chosen], np.repeat(np.arange(len(masks)), counts)[chosen]


def sample_at_spacing(mask: Mask, spacing: float, rng: np.random.Generator) -> np.ndarray:
    """Points that each have a square of surface with this side to themselves."""
    border = _Border(mask)
    points, slants, _ = border.sample(1 + int(border.areas.sum() / spacing**2), rng)
    return points[rng.random(len(points)) * slants < 1]


def sample_with_normals(mask: Mask, count: int, rng: np.random.Generator) -> Oriented:
    """`count` points, even by area and in no order. They lie on no triangles, so their `faces` mean nothing."""
    border = _Border(mask)
    points, slants, normals = border.sample(int(3**0.5 * count), rng)
    chosen = rng.permutation(np.argpartition(rng.random(len(points)) * slants, count)[:count])
    area = border.areas.sum() * np.mean(1 / slants)
    return Oriented(points[chosen], normals[chosen], np.zeros(count, np.int8), area / count)


class _Border:
    """The faces between a mask's voxels and the others, as runs in a grid that has a margin."""

    def __init__(self, mask: Mask) -> None:
        self._affine, self._shape = mask.grid.affine, np.add(mask.grid.shape, 2 * _MARGIN)
        self._strides = np.cumprod([1, *self._shape[:2]])
        rows = mask.starts // mask.grid.shape[0]
        margins = 2 * _MARGIN * (rows + rows // mask.grid.shape[1] * self._shape[0]) + _MARGIN * self._strides.sum()
        kind = np.int32 if self._shape.prod() < 2**31 else np.int64
        self._edges = np.stack(
            [mask.starts + margins, mask.ends + margins], axis=1, dtype=kind, casting="unsafe"
        ).ravel()
        # Between alternate edges of the mask and of a copy that is shifted along an axis, the two differ.
        self._runs = [np.concatenate([self._edges, self._edges + kind(stride)]) for stride in self._strides]
        for edges in self._runs:
            edges.sort()
        self._totals = [np.cumsum(edges[1::2] - edges[::2], dtype=kind) for edges in self._runs]
        self._steps = np.linalg.norm(self._affine[:3, :3], axis=0)
        self.areas = np.array([totals[-1] for totals in self._totals]) * self._steps.prod() / self._steps

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points on random faces, moved onto the surface, how far the faces overstate its area there, and normals."""
        counts, voxels = rng.multinomial(count, self.areas / self.areas.sum()), []
        for edges, totals, own in zip(self._runs, self._totals, counts, strict=True):
            faces = np.sort(rng.integers(totals[-1], size=own, dtype=totals.dtype))
            runs = np.searchsorted(totals, faces, "right")
            voxels.append(edges[2 * runs + 1] - (totals[runs] - faces))
        across = np.arange(3)[:, None] == np.repeat(np.arange(3), counts)
        places = np.unravel_index(np.concatenate(voxels), self._shape, "F") + ~across * rng.random((3, count)) - 0.5
        cells = np.floor(places).astype(np.int64)
        field = blurred(self._blocks(self._strides @ (cells - 1)).ravel(), (16 * count, 4 * count, count))
        corners, within = field.reshape(4, 4, 4, count)[1:3, 1:3, 1:3] - LEVEL, places - cells
        slope = np.zeros((3, count))
        for _ in range(2):
            value, slope = _trilinear(corners, within)
            within = (within - slope * value / (np.square(slope).sum(axis=0) + 1e-9)).clip(0, 1)
        normals = np.abs(slope) / self._steps[:, None] + 1e-9
        slants = normals.sum(axis=0) / np.linalg.norm(normals, axis=0)
        outwards = -unit(dot(slope.T[:, None], np.linalg.inv(self._affine[:3, :3]).T))
        return transformed((cells + within).T - _MARGIN, self._affine), slants, outwards

    def _blocks(self, corners: np.ndarray) -> np.ndarray:
        """(4, 16, n) zeros and ones: the voxels that the blur of a cell's eight corners reads."""
        firsts = ((_ROWS @ self._strides[1:])[:, None] + corners).astype(self._edges.dtype)
        passed = np.searchsorted(self._edges, firsts, "right")
        ahead = [self._edges.take(passed + step, mode="wrap") - firsts for step in range(3)]
        inside = [(passed & 1).astype(bool)]
        for step in (1, 2, 3):
            inside.append(inside[-1] ^ np.logical_or.reduce([gaps == step for gaps in ahead[:step]]))
        return np.array(inside).view(np.uint8)


def _trilinear(corners: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the (3, n) gradient in cells with (2, 2, 2, n) corners."""
    values = [corners]
    for share in within:
        values = [*(each[0] + share * (each[1] - each[0]) for each in values), values[0][1] - values[0][0]]
    return values[0], np.array(values[1:])
