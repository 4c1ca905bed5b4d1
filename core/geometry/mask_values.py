"""Masks whose values are not labels: one that was scaled, and one whose edges were blended by resampling."""

import numpy as np

from .voxels import Voxels

_PROBES, _MOST_FOLLOWED = 50_000, 4000
_WIDEST_EDGE = 6
"""In voxels. A mask that was enlarged has a wide one."""
_LEAST_SCALE = 50
"""A mask is scaled to be seen, as to 255. Below this, a thin layer of a lower value is another structure's wall."""
_DARKEST_MASK = -100
"""Below this, a single value is a phantom's air."""


def mask_level(voxels: np.ndarray) -> float | None:
    """Half of such a mask's value. None for a label map and for a scan."""
    if (box := Voxels(voxels, np.eye(4)).occupied_box()) is None:
        return None
    inner = voxels[box]
    low, high = float(np.fmin.reduce(inner, None)), float(np.fmax.reduce(inner, None))
    value = high if high >= -low else low
    if not _DARKEST_MASK < value < np.inf or low < -1e-3 * high < 0:
        return None
    is_label = round(value) > 0 and abs(value - round(value)) < 0.25
    if not is_label and np.count_nonzero(np.abs(inner) > 1e-3 * abs(value)) == np.count_nonzero(inner == value):
        return value / 2
    values, lines = _lines_through(voxels, box)
    partial = (values > 1e-3 * value) & (values < 0.99 * value)
    if not partial.any() or (value < _LEAST_SCALE and np.abs(values - np.rint(values)).max() < 0.25):
        return None
    has_inside = np.count_nonzero(values >= 0.99 * value) > 0.05 * partial.sum()
    at_the_edge = (lines[partial] <= 1e-3 * value).any(axis=(1, 2)).mean() > 0.9
    return value / 2 if has_inside and at_the_edge and _on_a_slope(lines[partial]).mean() > 0.6 else None


def has_blended_labels(voxels: np.ndarray) -> bool:
    """Whether most of a label map's values are only steps on the way from one structure to the next."""
    if (box := Voxels(voxels, np.eye(4)).occupied_box()) is None:
        return False
    values, lines = _lines_through(voxels, box)
    index, sloping = np.unique(values, return_inverse=True)[1], _on_a_slope(lines)
    steps = 2 * np.bincount(index, sloping) > np.bincount(index)
    return bool(steps.sum() >= 8 and steps.mean() > 0.7 and sloping.mean() < 0.5)


def _lines_through(voxels: np.ndarray, box: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The values of some voxels that are not 0, and the (n, axis, place) values on a short line along each axis."""
    places = np.random.default_rng(0).integers([side.start for side in box], [side.stop for side in box], (_PROBES, 3))
    places = places[np.nan_to_num(voxels[*places.T]) != 0][:_MOST_FOLLOWED]
    offsets = np.eye(3, dtype=int)[:, None] * np.arange(-_WIDEST_EDGE, _WIDEST_EDGE + 1)[:, None]
    around = (places[:, None, None] + offsets).clip(0, np.subtract(voxels.shape, 1))
    lines = np.nan_to_num(voxels[*np.moveaxis(around, -1, 0)].astype(np.float32))
    return lines[:, 0, _WIDEST_EDGE], lines


def _on_a_slope(lines: np.ndarray) -> np.ndarray:
    before, after = np.sign(np.diff(lines[..., _WIDEST_EDGE - 1 : _WIDEST_EDGE + 2])).T
    return (before * after > 0).any(axis=0)
