"""Scans given in place of label maps: telling them apart, and finding their bones."""

import numpy as np

from ..errors import MedPointsError
from .volumes import Layer, cropped

BONE_HOUNSFIELD = 200.0

_BELOW_TISSUE_HOUNSFIELD = -200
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
    """The voxels at or above a threshold, made solid and rid of specks: the models know bones from the outside."""
    from scipy import ndimage

    bright = cropped(Layer(layer.voxels >= threshold, layer.affine))
    if bright is None:
        raise MedPointsError(
            f"No voxel reaches the threshold {threshold:g}: the highest is {np.nanmax(layer.voxels):g}."
        )
    mask, affine = bright.voxels, bright.affine
    if mask.flags.f_contiguous or abs(mask.strides[0]) < abs(mask.strides[2]):
        mask, affine = mask.T, affine[:, [2, 1, 0, 3]]
    gaps = ndimage.label(np.pad(~mask, 1, constant_values=True))[0]  # pyright: ignore[reportIndexIssue]
    pieces = ndimage.label((gaps != gaps[0, 0, 0])[1:-1, 1:-1, 1:-1])[0]  # pyright: ignore[reportIndexIssue]
    del gaps
    mm3 = np.bincount(pieces[pieces > 0]) * abs(np.linalg.det(affine[:3, :3])) * mm_per_unit**3
    # Relative to the largest piece too, so that a micro-CT keeps its small bones.
    return Layer((mm3 >= min(_SMALLEST_BONE_MM3, mm3.max() / 100))[pieces].view(np.uint8), affine)
