"""A plane through a layer's image, with its labels as an export would put them on the voxels."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ...core.anatomy.colours import GENERATED
from ...core.data.cloud import Cloud
from ...core.data.image import Image
from ...core.data.source import CROPPED
from ...core.geometry.frames import transformed
from ...core.geometry.masks import Mask
from ...core.geometry.neighbours import tree_of
from ...core.geometry.voxels import Grid
from .layer import Layer

_TINT = 0.25
_bounds: WeakKeyDictionary[Mask, np.ndarray] = WeakKeyDictionary()


@dataclass(frozen=True)
class Contrast:
    """Window and level, in Hounsfield units."""

    window: float
    level: float


CONTRASTS = {Contrast(1800, 400): "Bone", Contrast(400, 40): "Soft tissue", Contrast(1500, -600): "Lung"}


def lies_on(cloud: Cloud, image: Image | None) -> bool:
    """Whether the cloud came from voxels of this image's grid."""
    masks = cloud.source.outline.masks if cloud.source else {}
    return bool(image and masks and all(mask.grid.matches(image.grid) for mask in masks.values()))


def intensities(image: Image, points: np.ndarray) -> np.ndarray:
    """At (..., 3) positions in the cloud's coordinates. NaN outside the image."""
    from scipy.ndimage import map_coordinates

    indices = _indices(image.grid, points)
    values = map_coordinates(image.values, indices.T, np.float32, order=1, mode="nearest")
    return np.where(_inside(indices, image.grid), values, np.nan).reshape(points.shape[:-1])


def label_codes(layer: Layer, points: np.ndarray) -> np.ndarray:
    """At (..., 3) positions: twice the place of the voxel's label, plus 1 if it was generated. Negative for none."""
    source, labelling = layer.cloud.source, layer.labelling
    codes = np.full(points.shape[:-1], CROPPED).ravel()
    if source and labelling and layer.image:
        grid, own = layer.image.grid, 2 * labelling.places + layer.cloud.is_generated
        own = np.where(layer.in_shown_structures & (labelling.ids != 0), own, CROPPED)
        cells = np.rint(_indices(grid, points)).astype(np.int32)
        pixels = np.flatnonzero(_inside(cells, grid))
        cells = cells[pixels].T.copy()
        flat = np.asarray(np.ravel_multi_index(tuple(cells), grid.shape, order="F"))
        low, high = cells.min(axis=1, initial=1 << 30), cells.max(axis=1, initial=-1)
        for part, mask in source.outline.masks.items():
            if part < 0 or ((bounds := _bounds_of(mask))[0] > high).any() or (bounds[1] < low).any():
                continue
            run = np.searchsorted(mask.starts, flat, "right") - 1
            held = np.flatnonzero((run >= 0) & (flat < mask.ends[run]))
            sample, there = source.codes_in(part, own)
            if there.min() == there.max():
                codes[pixels[held]] = there[0]
            elif len(held):
                _, one, every = np.unique(flat[held], return_index=True, return_inverse=True)
                centres = transformed(cells[:, held[one]].T, grid.affine)
                codes[pixels[held]] = there[tree_of(sample).query(centres)[1]][every]
    return codes.reshape(points.shape[:-1])


def slice_colours(layer: Layer, values: np.ndarray, codes: np.ndarray | None, contrast: Contrast) -> np.ndarray:
    """(rows, columns, 3): the image in grey, with each structure tinted and outlined."""
    grey = np.nan_to_num(((values - contrast.level) / contrast.window + 0.5).clip(0, 1)) * 255
    colours = np.repeat(grey[..., None], 3, axis=2)
    if codes is not None and (labelling := layer.labelling):
        table = np.array([(labelling.palette[label], GENERATED) for label in labelling.used]).reshape(-1, 3)
        around = np.pad(codes, 1, "edge")
        beside = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
        shares = np.where(np.any([other != codes for other in beside], axis=0), 1, _TINT) * (codes >= 0)
        colours += shares[..., None] * (table[codes] - colours)
    return colours.round().astype(np.uint8)


def _indices(grid: Grid, points: np.ndarray) -> np.ndarray:
    return transformed(points.reshape(-1, 3), np.linalg.inv(grid.affine))


def _inside(indices: np.ndarray, grid: Grid) -> np.ndarray:
    return np.all([(each >= -0.5) & (each < size - 0.5) for each, size in zip(indices.T, grid.shape, strict=True)], 0)


def _bounds_of(mask: Mask) -> np.ndarray:
    if mask not in _bounds:
        cells = np.array(np.unravel_index(np.r_[mask.starts, mask.ends - 1], mask.grid.shape, "F"))
        _bounds[mask] = np.array([cells.min(axis=1), cells.max(axis=1)])
    return _bounds[mask]
