"""DICOM SEG. Its frames are placed one segment at a time, so that a hundred segments take the memory of one."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydicom.pixels.utils import pixel_array

from ...anatomy.colours import Colour
from ...errors import MedPointsError
from ...geometry.voxels import shifted
from ..checks import check_holds, check_voxels
from .dicom_frames import THICKEST_SLICE_MM, Frame, frames_of, is_padding, normal_of, pixel_steps
from .voxels import Volume, VoxelLayer


def read(dataset: Any) -> Volume:
    if "PixelData" not in dataset:
        raise MedPointsError("The file is truncated: it has no pixels.")
    frames = frames_of(dataset)
    if not frames[0]["ImagePositionPatient"]:
        raise MedPointsError("This is the segmentation of a 2D image, which has no place in the body's three axes.")
    claim = f"{dataset.get('NumberOfFrames', 1)} frames of {dataset.Rows} × {dataset.Columns} pixels"
    check_holds(int(dataset.get("NumberOfFrames", 1)), len(frames), claim)
    if not dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        check_holds(
            len(frames) * dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8, len(dataset.PixelData), claim
        )

    background = dataset.get("PixelPaddingValue") or 0 if dataset.SegmentationType == "LABELMAP" else 0
    segments = {int(each.SegmentNumber): each for each in dataset.SegmentSequence if each.SegmentNumber != background}
    # Where another number is the background's, a segment may be numbered 0, which for us means unlabelled.
    shift = int(0 in segments)
    volume = Volume(_layers(dataset, frames, shift), "LPS", is_segmentation=True)
    for number, segment in segments.items():
        volume.names[number + shift] = str(segment.get("SegmentLabel") or f"label {number + shift}")
        if colour := segment.get("RecommendedDisplayCIELabValue"):
            volume.colours[number + shift] = _rgb(colour)
    return volume


def _rgb(scaled_lab: list[int]) -> Colour:
    from skimage.color import lab2rgb

    with warnings.catch_warnings(action="ignore"):  # of a colour that no screen shows, which is clipped
        rgb = lab2rgb(np.array(scaled_lab) / 0xFFFF * [100, 255, 255] - [0, 128, 128])
    red, green, blue = np.rint(255 * rgb).astype(int).tolist()
    return red, green, blue


def _layers(dataset: Any, frames: list[Frame], shift: int) -> Iterator[VoxelLayer]:
    is_label_map = dataset.SegmentationType == "LABELMAP"
    owners = np.array([0 if is_label_map else int(frame["ReferencedSegmentNumber"]) for frame in frames])
    corners, affine = _placed(frames, owners)
    series = dataset.get("ReferencedSeriesSequence") or ()
    sources = sum(len(each.get("ReferencedInstanceSequence") or ()) for each in series)
    # Empty frames were left out, so its ends are not the scan's. It does not say how many there were at each.
    margin = int(sources > corners[:, 2].max() + 1)
    corners[:, 2], affine = corners[:, 2] + margin, shifted(affine, [0, 0, -margin])
    lows, highs = _slices_filled(corners[:, 2], float(np.linalg.norm(affine[:3, 2])))
    half = int(dataset.get("MaximumFractionalValue") or 1) / 2
    check_voxels(shape := (corners.max(axis=0) + np.array([dataset.Columns, dataset.Rows, 1 + margin]))[::-1].tolist())
    for owner in np.unique(owners).tolist():
        voxels = np.zeros(shape, np.uint16 if is_label_map else np.uint8)
        for index in np.flatnonzero(owners == owner).tolist():
            pixels, (column, row, _) = _frame(dataset, index), corners[index]
            values = (
                (pixels.astype(np.uint16) + shift) * ~is_padding(pixels, dataset) if is_label_map else pixels >= half
            )
            voxels[lows[index] : highs[index], row : row + dataset.Rows, column : column + dataset.Columns] |= values
        yield VoxelLayer(voxels.T, affine, None if is_label_map else {1: owner})


def _placed(frames: list[Frame], owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (column, row, slice) of each frame's first pixel on one grid, and that grid's affine."""
    in_plane, normal = pixel_steps(first := frames[0]), normal_of(first)
    if not np.allclose(list(map(pixel_steps, frames)), in_plane, 0, 2e-3):
        raise MedPointsError("Its frames differ in direction or in pixel size, so they do not make one label map.")
    positions = np.array([frame["ImagePositionPatient"] for frame in frames], float)
    heights = positions @ normal
    step = _slice_step(heights, abs(float(first["SpacingBetweenSlices"] or first["SliceThickness"] or 0)))
    origin, axes = positions[heights.argmin()], np.vstack([in_plane, normal * step])
    corners = (positions - origin) @ np.linalg.inv(axes)
    # Frames that were cropped differ by whole pixels. Those of a tilted gantry creep sideways within each segment.
    if np.abs(corners - np.rint(corners))[:, :2].max() > 0.05:
        own = corners - np.array([corners[owners == owner].mean(axis=0) for owner in owners])
        creeping = own if np.abs(own[:, 2]).max() > 0.4 else corners
        axes[2] += np.linalg.lstsq(creeping[:, 2:], creeping[:, :2])[0][0] @ in_plane
        corners = (positions - origin) @ np.linalg.inv(axes)
    corners, affine = np.rint(corners).astype(int), np.eye(4)
    affine[:3] = np.column_stack([*axes, origin + corners.min(axis=0) @ axes])
    return corners - corners.min(axis=0), affine


def _slices_filled(slices: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The range that each frame stands for. A run of equal gaps is a scan's second spacing, and not empty slices."""
    levels, index = np.unique(slices, return_inverse=True)
    gaps, in_a_run = np.diff(levels), np.zeros(len(levels) - 1, bool)
    for start in np.flatnonzero((gaps[:-2] == gaps[1:-1]) & (gaps[:-2] == gaps[2:])):
        in_a_run[start : start + 3] = gaps[start] * step <= THICKEST_SLICE_MM
    gaps = np.where(in_a_run, gaps, 1)
    return (levels - np.r_[0, (gaps - 1) // 2])[index], (levels + 1 + np.r_[gaps // 2, 0])[index]


def _slice_step(heights: np.ndarray, declared: float) -> float:
    """Empty slices are left out, so the declared step holds if it divides every gap; slices may also overlap."""
    gaps = np.diff(np.unique(heights.round(3)))
    gaps = gaps[gaps > 0.01]
    if not len(gaps):
        return declared or 1.0
    # Some writers declare the thickness, which may be less than the step. A gap that keeps coming is the step.
    regular = np.sum(gaps < 1.05 * gaps.min()) > 1 and gaps.min() <= 4.1 * declared
    for step in (gaps.min(), declared) if regular else (declared, gaps.min()):
        if step and (np.abs(gaps / step - np.rint(gaps / step)) < 0.1).all() and gaps.min() > step / 2:
            return float(gaps.sum() / np.rint(gaps / step).sum())
    raise MedPointsError("Its slices are unevenly spaced. Resample it onto an even grid, as 3D Slicer does on import.")


def _frame(dataset: Any, index: int) -> np.ndarray:
    if dataset.BitsAllocated > 1 or dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        return pixel_array(dataset, index=index)
    # One frame of single bits runs on from the last, so it may begin in the middle of a byte.
    size = dataset.Rows * dataset.Columns
    first, skipped = divmod(index * size, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8)[first : first + size // 8 + 2]
    return np.unpackbits(packed, bitorder="little")[skipped : skipped + size].reshape(dataset.Rows, dataset.Columns)
