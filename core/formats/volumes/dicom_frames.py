"""What DICOM says of each slice, whether it is a file of its own or a frame of an enhanced image."""

from typing import Any

import numpy as np

Frame = dict[str, Any]
"""Attributes by keyword, with None for those that are absent."""

THICKEST_SLICE_MM = 10.0
PHASE_TAGS = (
    *("AcquisitionNumber", "TemporalPositionIdentifier", "EchoNumbers", "NominalPercentageOfCardiacPhase"),
    *("TemporalPositionIndex", "EffectiveEchoTime", "FrameAcquisitionNumber", "StackID"),
)
_TAGS = (
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
    *("Rows", "Columns", "RescaleSlope", "RescaleIntercept", "InstanceNumber", "SOPInstanceUID"),
    *("ReferencedSegmentNumber", *PHASE_TAGS),
)
_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "FrameContentSequence"),
    *("PixelValueTransformationSequence", "SegmentIdentificationSequence"),
    *("MREchoSequence", "CardiacSynchronizationSequence"),
)


def frames_of(dataset: Any) -> list[Frame]:
    """A frame's own functional groups come before the shared ones, and those before the file's attributes."""
    common = {tag: dataset.get(tag) for tag in _TAGS}
    for shared in dataset.get("SharedFunctionalGroupsSequence") or ():
        common |= _attributes_in(shared)
    return [common | _attributes_in(own) for own in dataset.get("PerFrameFunctionalGroupsSequence") or ()] or [common]


def pixel_steps(frame: Frame) -> np.ndarray:
    """(2, 3): from one pixel to the next along a row, and from one row to the next."""
    return np.array(frame["ImageOrientationPatient"], float).reshape(2, 3) * np.array(frame["PixelSpacing"])[::-1, None]


def normal_of(frame: Frame) -> np.ndarray:
    normal = np.cross(*pixel_steps(frame))
    return normal / np.linalg.norm(normal)


def is_padding(stored: np.ndarray, dataset: Any) -> np.ndarray:
    """The pixels that lie outside the image proper. Writers mix up their value's sign, so only its bits count."""
    if (value := dataset.get("PixelPaddingValue")) is None:
        return np.zeros(stored.shape, bool)
    limit, values = dataset.get("PixelPaddingRangeLimit"), 1 << dataset.BitsStored
    low, high = sorted((value, value if limit is None else limit))
    return (stored.astype(np.int64) - low) & (values - 1) <= high - low


def _attributes_in(groups: Any) -> Frame:
    items = (item for name in _GROUPS for item in groups.get(name) or ())
    return {element.keyword: element.value for item in items for element in item if element.keyword in _TAGS}
