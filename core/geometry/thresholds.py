"""Scans given in place of label maps: telling them apart, and finding their bones."""

import numpy as np

from ..errors import MedPointsError
from .voxels import Voxels, shifted

BONE_HOUNSFIELD = 300.0
"""Above most contrast-filled organs, and below cortical bone."""

_BELOW_TISSUE_HOUNSFIELD = -200
_AIR_HOUNSFIELD = -400
_THICKEST_SHEET_MM = 5
_SMALLEST_BONE_MM3 = 500


def suggested_threshold(voxels: np.ndarray) -> float | None:
    """A threshold to open a scan at, or None for a label map: whole numbers that come in runs."""
    # An image may be 0 but for a small mask, which evenly spaced slices would miss.
    voxels = voxels[Voxels(voxels, np.eye(4)).occupied_box() or ()]
    slowest = int(np.argmax(np.abs(voxels.strides)))
    slices = np.moveaxis(voxels, slowest, 0)
    some = np.nan_to_num(slices[:: max(1, len(slices) // 8)].astype(np.float32), posinf=0, neginf=0)
    if some.min() <= _BELOW_TISSUE_HOUNSFIELD and some.min() != some.max():
        return BONE_HOUNSFIELD
    # The tolerance admits labels that were scaled to fill a byte.
    if np.abs(some - np.rint(some)).max() < 0.25:
        inside = (some[..., 1:] != some.min()) & (some[..., 1:] != 0)
        in_runs = (some[..., 1:] == some[..., :-1])[inside]
        if len(in_runs) < 100 or in_runs.mean() > 0.5 or len(np.unique(some)) <= 32:
            return None
    if some.min() >= 0 and some.max() <= 1:
        return 0.5
    from skimage.filters import threshold_otsu

    return float(f"{threshold_otsu(some.ravel()):.3g}")


def coarsened(image: Voxels, step: float) -> Voxels:
    """Averaged over blocks of whole voxels about `step` wide, which takes a CT's noise and most of its size."""
    image = image.in_memory_order()
    values, affine = image.values, image.affine
    for axis, factor in enumerate(np.rint(step / image.steps - 0.1).astype(int).tolist()):
        if 1 < factor <= values.shape[axis] // 4:
            end = values.shape[axis] // factor * factor
            first, *rest = (values[(slice(None),) * axis + (slice(start, end, factor),)] for start in range(factor))
            values = first.astype(np.float32)
            for part in rest:
                values += part
            values /= factor
            affine = shifted(affine, np.eye(3)[axis] * (factor - 1) / 2) * np.where(np.arange(4) == axis, factor, 1)
    return Voxels(values, affine)


def closed(mask: Voxels, radius: float) -> Voxels:
    """Without cavities, and without the gaps that a ball of this radius cannot enter."""
    from scipy import ndimage

    box = mask.occupied_box()
    if box is None:
        return mask
    reach = (radius / mask.steps + 0.5).astype(int)
    inner = tuple(slice(margin + 1, -margin - 1) for margin in reach)
    offsets = np.stack(np.meshgrid(*(np.arange(-n, n + 1) for n in reach), indexing="ij"), axis=-1).reshape(-1, 3)
    offsets = offsets[np.square(offsets / (reach + 0.3)).sum(1) <= 1]

    def dilated(values: np.ndarray) -> np.ndarray:
        # Shifting whole arrays is many times as fast as SciPy's morphology. The margin keeps the ends from meeting.
        flat, grown = values.ravel(), np.zeros(values.size, bool)
        for shift in (offsets @ np.array(values.strides)).tolist():
            grown[max(shift, 0) : len(flat) + min(shift, 0)] |= flat[max(-shift, 0) : len(flat) + min(-shift, 0)]
        return grown.reshape(values.shape)

    padded = np.ascontiguousarray(np.pad(mask.values[box].astype(bool), [(side.start, side.start) for side in inner]))
    regions = np.empty(padded.shape, np.int32)
    ndimage.label(~dilated(padded), output=regions)
    values = np.zeros(mask.values.shape, bool)
    values[box] = ~dilated(regions == regions[0, 0, 0])[inner]
    return Voxels(values, mask.affine)


def thresholded(image: Voxels, threshold: float, mm_per_unit: float = 1.0) -> Voxels:
    """The voxels at or above a threshold, made solid and rid of specks and of the couch, as the models know bones."""
    from scipy import ndimage

    given, image = image, image.in_memory_order()
    bright = Voxels(image.values >= threshold, image.affine)
    box = bright.occupied_box()
    if box is None:
        raise MedPointsError(
            f"No voxel reaches the threshold {threshold:g}: the highest is {np.nanmax(image.values):g}."
        )
    pieces = np.zeros(image.values.shape, np.int32)
    ndimage.label(closed(bright.within(box), 0).values, output=pieces[box])
    steps = image.steps * mm_per_unit
    mm3 = np.bincount(pieces[pieces > 0]) * steps.prod()
    mm3[_couch(image.values, pieces, steps, threshold)] = 0
    # Relative to the largest piece too, so that a micro-CT keeps its small bones.
    kept = (mm3 >= min(_SMALLEST_BONE_MM3, mm3.max() / 100))[pieces]
    return Voxels(kept if image is given else kept.T, given.affine)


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
