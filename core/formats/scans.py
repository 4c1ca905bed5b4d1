"""Scans given in place of label maps: telling them apart, and finding their bones."""

import numpy as np

from ..errors import MedPointsError
from .volumes import Layer, in_memory_order

BONE_HOUNSFIELD = 300.0
"""Above most contrast-filled organs, and below cortical bone."""

_BELOW_TISSUE_HOUNSFIELD = -200
_AIR_HOUNSFIELD = -400
_THICKEST_SHEET_MM = 5
_SMALLEST_BONE_MM3 = 500


def suggested_threshold(voxels: np.ndarray) -> float | None:
    """A threshold to open a scan at, or None for a label map: whole numbers that come in runs."""
    slowest = int(np.argmax(np.abs(voxels.strides)))
    slices = np.moveaxis(voxels, slowest, 0)
    some = np.nan_to_num(slices[:: max(1, len(slices) // 8)].astype(np.float32), posinf=0, neginf=0)
    if some.min() <= _BELOW_TISSUE_HOUNSFIELD and some.min() != some.max():
        return BONE_HOUNSFIELD
    # The tolerance admits labels that were stored with a scale factor.
    if np.abs(some - np.rint(some)).max() < 0.05:
        inside = some[..., 1:] != some.min()
        in_runs = (some[..., 1:] == some[..., :-1])[inside]
        if len(in_runs) < 1000 or in_runs.mean() > 0.5 or len(np.unique(some)) <= 32:
            return None
    if some.min() >= 0 and some.max() <= 1:
        return 0.5
    from skimage.filters import threshold_otsu

    return float(f"{threshold_otsu(some.ravel()):.3g}")


def thresholded(layer: Layer, threshold: float, mm_per_unit: float) -> Layer:
    """The voxels at or above a threshold, made solid and rid of specks and of the couch, as the models know bones."""
    from scipy import ndimage

    layer = in_memory_order(layer)
    dark = np.pad(~(layer.voxels >= threshold), 1, constant_values=True)
    if dark.all():
        highest = np.nanmax(layer.voxels)
        raise MedPointsError(f"No voxel reaches the threshold {threshold:g}: the highest is {highest:g}.")
    regions = np.empty(dark.shape, np.int32)
    ndimage.label(dark, output=regions)
    ndimage.label(regions != regions[0, 0, 0], output=regions)
    pieces = regions[1:-1, 1:-1, 1:-1]
    steps = np.linalg.norm(layer.affine[:3, :3], axis=0) * mm_per_unit
    mm3 = np.bincount(pieces[pieces > 0]) * steps.prod()
    mm3[_couch(layer.voxels, pieces, steps, threshold)] = 0
    # Relative to the largest piece too, so that a micro-CT keeps its small bones.
    return Layer((mm3 >= min(_SMALLEST_BONE_MM3, mm3.max() / 100))[pieces].view(np.uint8), layer.affine)


def _couch(voxels: np.ndarray, pieces: np.ndarray, steps: np.ndarray, threshold: float) -> np.ndarray:
    """The pieces that are sheets with air on both sides, provided that the others lie in flesh: dry bones do not."""
    inside = np.flatnonzero(pieces)
    probes = np.array(np.unravel_index(inside[:: max(1, len(inside) // 100_000)], pieces.shape))
    reach = np.diag(np.ceil(_THICKEST_SHEET_MM / steps).astype(int))
    last = np.array(voxels.shape)[:, None] - 1
    # (side, axis, probe)
    around = np.array([[voxels[*(probes + side * step[:, None]).clip(0, last)] for step in reach] for side in (-1, 1)])
    owners = pieces[*probes]
    in_air = (around < _AIR_HOUNSFIELD).all(axis=0).any(axis=0)
    is_sheet = 2 * np.bincount(owners, in_air) > np.bincount(owners)
    others = around[..., ~is_sheet[owners]]
    surroundings = others[others < threshold]
    in_flesh = len(surroundings) > 0 and np.median(surroundings) > _AIR_HOUNSFIELD
    return np.flatnonzero(is_sheet & in_flesh)
