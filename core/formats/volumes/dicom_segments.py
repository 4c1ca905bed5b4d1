"""DICOM SEG. Its frames are placed one segment at a time, so that a hundred segments take the memory of one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from highdicom.color import CIELabColor
from pydicom.pixels.utils import pixel_array

from ...errors import MedPointsError
from ..checks import check_holds, check_voxels
from .voxels import Volume, VoxelLayer


def read(dataset: Any) -> Volume:
    if "PixelData" not in dataset:
        raise MedPointsError("The file is truncated: it has no pixels.")
    frames = dataset.PerFrameFunctionalGroupsSequence
    groups = [*frames[:1], *dataset.get("SharedFunctionalGroupsSequence", ())]
    if not any("PlanePositionSequence" in group for group in groups):
        raise MedPointsError("This is the segmentation of a 2D image, which has no place in the body's three axes.")
    claim = f"{dataset.get('NumberOfFrames', 1)} frames of {dataset.Rows} × {dataset.Columns} pixels"
    check_holds(int(dataset.get("NumberOfFrames", 1)), len(frames), claim)
    if not dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        check_holds(
            len(frames) * dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8, len(dataset.PixelData), claim
        )

    volume = Volume(_layers(dataset), "LPS", is_segmentation=True)
    for segment in dataset.SegmentSequence:
        if label := int(segment.SegmentNumber):
            volume.names[label] = str(segment.get("SegmentLabel") or f"label {label}")
            if colour := segment.get("RecommendedDisplayCIELabValue"):
                volume.colours[label] = CIELabColor.from_dicom_value(colour).to_rgb(clip=True)
    return volume


def _layers(dataset: Any) -> Iterator[VoxelLayer]:
    frames = dataset.PerFrameFunctionalGroupsSequence

    def group(frame: Any, name: str) -> Any:
        return (frame.get(name) or dataset.SharedFunctionalGroupsSequence[0][name].value)[0]

    along_row, along_column = np.reshape(group(frames[0], "PlaneOrientationSequence").ImageOrientationPatient, (2, 3))
    measures = group(frames[0], "PixelMeasuresSequence")
    positions = np.array([group(frame, "PlanePositionSequence").ImagePositionPatient for frame in frames], float)
    normal = np.cross(along_row, along_column)
    heights = positions @ normal
    step = _slice_step(heights, abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0)))
    lowest, highest = heights.argmin(), heights.argmax()
    slices = np.rint((heights - heights[lowest]) / step).astype(int)
    affine = np.eye(4)
    # From the positions, not the normal, since the slices of a tilted gantry are sheared.
    affine[:3, 0] = (positions[highest] - positions[lowest]) / slices[highest] if slices[highest] else normal * step
    affine[:3, 3] = positions[lowest]
    affine[:3, 1] = along_column * float(measures.PixelSpacing[0])
    affine[:3, 2] = along_row * float(measures.PixelSpacing[1])

    is_label_map = dataset.SegmentationType == "LABELMAP"
    half = int(dataset.get("MaximumFractionalValue") or 1) / 2
    owners = np.array(
        [0 if is_label_map else group(f, "SegmentIdentificationSequence").ReferencedSegmentNumber for f in frames]
    )
    for owner in np.unique(owners).tolist():
        own = np.flatnonzero(owners == owner)
        shape = (slices.max() + 1, dataset.Rows, dataset.Columns)
        check_voxels(shape)
        voxels = np.zeros(shape, np.uint16 if is_label_map else np.uint8)
        for index in own.tolist():
            pixels = _frame(dataset, index)
            voxels[slices[index]] |= pixels if is_label_map else pixels >= half
        yield VoxelLayer(voxels.T, affine[:, [2, 1, 0, 3]], None if is_label_map else {1: owner})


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
