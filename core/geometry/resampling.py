"""Between an image's own grid and a grid of cubes along the body's axes."""

from itertools import permutations

import numpy as np
from scipy import ndimage

from .frames import to_ras, transformed
from .masks import Mask
from .thresholds import coarsened
from .voxels import Grid, Voxels, shifted


def upright(image: Voxels, frame: str, step: float) -> Voxels:
    """The image in voxels `step` wide, with its axes in the order and direction that come nearest to RAS."""
    image = coarsened(image, step)
    values, affine = image.values, image.affine
    directions = to_ras(frame) @ affine[:3, :3] / image.steps
    order = max(permutations(range(3)), key=lambda order: np.abs(directions[:, order].diagonal()).sum())
    for towards, axis in enumerate(order):
        size, stride = values.shape[axis], step / image.steps[axis]
        places = np.arange(max(round(size / stride), 1)) * stride
        places += (size - 1 - places[-1]) / 2
        if abs(stride - 1) < 0.05:
            stride, places = 1.0, np.arange(size, dtype=float)
        else:
            values = _blended(values, places.clip(0, size - 1), axis)
        if directions[towards, axis] < 0:
            values, stride, places = np.flip(values, axis), -stride, places[::-1]
        affine = shifted(affine, np.eye(3)[axis] * places[0]) * np.where(np.arange(4) == axis, stride, 1)
    return Voxels(np.ascontiguousarray(values.transpose(order), np.float32), affine[:, [*order, 3]])


def masks_on(grid: Grid, labels: Voxels, depth: np.ndarray) -> dict[int, Mask]:
    """Labels from a grid that `upright` made, cut to where `depth` is above 0, which gives them a smooth outline."""
    box = labels.occupied_box()
    if box is None:
        return {}
    to_coarse = np.linalg.inv(labels.affine) @ grid.affine
    sources = np.abs(to_coarse[:3, :3]).argmax(0).tolist()
    fine, corner = labels.values.transpose(sources[::-1]), []
    for axis, source in enumerate(sources):
        nearest = np.rint(to_coarse[source, axis] * np.arange(grid.shape[axis]) + to_coarse[source, 3]).astype(int)
        nearest = nearest.clip(0, labels.values.shape[source] - 1)
        within = np.flatnonzero((box[source].start <= nearest) & (nearest < box[source].stop))
        if not len(within):
            return {}
        fine = fine.take(nearest[within], 2 - axis)
        corner.append(int(within[0]))
    cells = np.flatnonzero(fine)
    places = transformed(np.column_stack(np.unravel_index(cells, fine.shape)[::-1]) + corner, to_coarse)
    fine.flat[cells[ndimage.map_coordinates(depth, places.T, order=1, mode="nearest") <= 0]] = 0
    return Mask.each_in(grid, fine.T, corner)


def _blended(values: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    below = np.floor(places).astype(int)
    share = np.expand_dims((places - below).astype(np.float32), tuple({0, 1, 2} - {axis}))
    return values.take(below, axis) * (1 - share) + values.take(below + 1, axis, mode="clip") * share
