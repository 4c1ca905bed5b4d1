"""The slices of a scan, picked out from all that a PACS exports with them, and stacked."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian

from ...errors import MedPointsError
from ..checks import check_voxels
from .dicom_frames import PHASE_TAGS, Frame, frames_of, is_padding, normal_of, pixel_steps
from .voxels import Volume, VoxelLayer

Headers = dict[Path, Any]
Stack = dict[tuple[Path, int], Frame]
"""Parallel slices of one size, by their file and their place in it."""

_SAME_PLACE_MM = 0.02
_AIR_HOUNSFIELD = -1024
_TISSUE_HOUNSFIELD = 200
"""A padding value this near to water's is also that of much of the body, and marks nothing."""


def slices_of(series: Headers, chosen: Path | None = None) -> tuple[Stack, tuple[str, ...]]:
    """The longest stack of a series, in order of height and in the phase of the `chosen` file, and any notice."""
    stack = _longest_stack(series)
    return _one_phase(stack, chosen) if stack else (stack, ())


def scan_of(stack: Stack, notices: tuple[str, ...], is_ct: bool) -> Volume:
    """The pixels are read only when needed."""
    if len(stack) < 2:
        raise MedPointsError("This is one slice of a scan, and the rest of its series is not in its folder.")
    heights, in_plane = _heights(stack), pixel_steps(next(iter(stack.values())))
    levels = _even_levels(heights)
    positions = np.array([frame["ImagePositionPatient"] for frame in stack.values()], float)
    # Fitted to the positions, which may be rounded. With a tilted gantry the step is not along the normal.
    places = np.arange(len(stack)) if levels is None else (heights - levels[0]) / (levels[1] - levels[0])
    step, origin = np.polyfit(places, positions, 1)
    off = np.linalg.norm(origin + np.outer(places, step) - positions, axis=1).max()
    if off > max(0.4 * np.linalg.norm(step), 0.15):
        raise MedPointsError(f"Its slices do not lie in one stack: some are {off:.3g} mm to the side of the others.")
    affine = np.eye(4)
    affine[:3] = np.column_stack([*in_plane, step, origin])

    def layers() -> Iterator[VoxelLayer]:
        voxels = _pixels(stack, is_ct)
        yield VoxelLayer((voxels if levels is None else _resampled(voxels, heights, levels)).T, affine.round(6))

    if levels is not None:
        notices += (f"Its slices lie {_apart(heights)}, and were resampled to {levels[1] - levels[0]:.3g} mm.",)
    return Volume(layers(), "LPS", is_ct=is_ct, notices=notices)


def _longest_stack(series: Headers) -> Stack:
    """Localisers, dose reports and key images differ from the scan's slices in size or in direction."""
    stacks: list[tuple[np.ndarray, Stack]] = []
    frames = {(file, index): frame for file, header in series.items() for index, frame in enumerate(frames_of(header))}
    for key, frame in frames.items():
        if all(frame[tag] for tag in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows")):
            shape = [frame["Rows"], frame["Columns"], *frame["PixelSpacing"], *frame["ImageOrientationPatient"]]
            if (stack := next((own for other, own in stacks if np.abs(other - shape).max() < 2e-3), None)) is None:
                stacks.append((np.array(shape, float), stack := {}))
            stack[key] = frame
    return max((stack for _, stack in stacks), key=len, default={})


def _heights(stack: Stack) -> np.ndarray:
    positions = np.array([frame["ImagePositionPatient"] for frame in stack.values()], float)
    return positions @ normal_of(next(iter(stack.values())))


def _one_at_each_place(stack: Stack) -> Stack:
    """In order of height. Of the slices at one place, the one that was numbered first stays."""
    keys, heights = list(stack), _heights(stack)
    order = np.argsort(heights, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1)
    firsts = [min(place, key=lambda row: (int(stack[keys[row]]["InstanceNumber"] or 0), row)) for place in places]
    return {keys[row]: stack[keys[row]] for row in firsts}


def _one_phase(stack: Stack, chosen: Path | None) -> tuple[Stack, tuple[str, ...]]:
    """Acquisitions that follow one another along the body are one scan. Those that cover it again are phases."""
    distinct = _one_at_each_place(stack)
    for tag in PHASE_TAGS:
        phases: dict[str, Stack] = defaultdict(dict)
        for key, frame in stack.items():
            phases[str(frame[tag])][key] = frame
        spans = np.array([(heights.min(), heights.max()) for heights in map(_heights, phases.values())])
        if np.ptp(spans, axis=1).sum() > 1.2 * np.ptp(spans):
            name = max(sorted(phases), key=lambda name: (chosen in dict(phases[name].keys()), len(phases[name])))
            notice = (
                f"The series holds {len(phases)} phases, with {tag} {' and '.join(sorted(phases))}. This is {name}; "
                "open a slice to choose another."
            )
            return _one_at_each_place(phases[name]), (notice,)
    different = len({(frame["SOPInstanceUID"] or file, index) for (file, index), frame in stack.items()})
    again = "The series covers the body more than once. At each place, the slice that was numbered first was used."
    return distinct, (again,) * (different > 1.5 * len(distinct))


def _even_levels(heights: np.ndarray) -> np.ndarray | None:
    """The heights to resample to, at the finest spacing that the series keeps up. None if it is even already."""
    gaps = np.diff(heights)
    if np.abs(heights - np.linspace(heights[0], heights[-1], len(heights))).max() <= max(0.2 * gaps.mean(), 0.1):
        return None
    from scipy import ndimage

    # A spacing is kept up for a run of slices. A wide gap that is not is where some were lost.
    if (gaps > 1.6 * ndimage.grey_opening(gaps, 3)).any():
        raise MedPointsError(f"Its slices are not evenly spaced: they lie {_apart(heights)}. Some may be missing.")
    return np.linspace(heights[0], heights[-1], round(gaps.sum() / ndimage.grey_closing(gaps, 3).min()) + 1)


def _apart(heights: np.ndarray) -> str:
    return f"from {np.diff(heights).min():.3g} to {np.diff(heights).max():.3g} mm apart"


def _pixels(stack: Stack, is_ct: bool) -> np.ndarray:
    first, files = next(iter(stack.values())), defaultdict(list)
    check_voxels(shape := (len(stack), first["Rows"], first["Columns"]))
    voxels = np.empty(shape, np.float32)
    for pixels, ((file, index), frame) in zip(voxels, stack.items(), strict=True):
        files[file].append((pixels, index, frame))
    for file, frames in files.items():
        dataset = pydicom.dcmread(file, force=True)
        dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
        stored = dataset.pixel_array.reshape(int(dataset.get("NumberOfFrames") or 1), *shape[1:])
        for pixels, index, frame in frames:
            np.multiply(stored[index], np.float32(frame["RescaleSlope"] or 1), out=pixels, casting="unsafe")
            pixels += np.float32(frame["RescaleIntercept"] or 0)
            if (padding := is_padding(stored[index], dataset)).any():
                if is_ct:
                    padding &= np.abs(pixels) > _TISSUE_HOUNSFIELD
                pixels[padding] = _AIR_HOUNSFIELD if is_ct else 0
    return voxels


def _resampled(voxels: np.ndarray, heights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    from scipy.interpolate import make_interp_spline

    check_voxels(shape := (len(levels), *voxels.shape[1:]))
    even = np.empty(shape, np.float32)
    for row in range(shape[1]):  # SciPy works in double precision, which for a whole CT takes gigabytes
        even[:, row] = make_interp_spline(heights, voxels[:, row], k=1, check_finite=False)(levels)
    return even
