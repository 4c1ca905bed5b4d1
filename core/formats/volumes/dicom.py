"""DICOM: segmentations, structure sets, and the series of slices that make a scan."""

from collections import Counter
from pathlib import Path
from typing import Any

import pydicom

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ..checks import reading
from ..registry import suffix_of
from . import dicom_contours, dicom_segments
from .dicom_series import scan_of
from .voxels import Volume

_SEGMENTATIONS = ("SEG", "RTSTRUCT")
_SCANS = ("CT", "MR", "PT")


def read(path: Path) -> Cloud | Volume:
    """One slice of a scan stands for its whole series."""
    # Forced, since planning systems often leave out the preamble.
    dataset = pydicom.dcmread(path, force=True)
    match modality := dataset.get("Modality"):
        case "SEG":
            return dicom_segments.read(dataset)
        case "RTSTRUCT":
            _check_is_whole(dataset)
            return dicom_contours.read(dataset)
        case None:
            raise MedPointsError("The file is truncated, or is not a DICOM file: it names no modality.")
    if modality not in _SCANS:
        raise MedPointsError(f"This is a DICOM {modality} file. MedPoints reads SEG, RTSTRUCT and scans.")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        return scan_of({path: dataset})
    series = dataset.get("SeriesInstanceUID")
    beside = _headers(files_read_with(path), path)
    return scan_of({file: header for file, header in beside.items() if header.get("SeriesInstanceUID") == series}, path)


def files_read_with(path: Path) -> list[Path]:
    """Where the rest of a slice's series may be. A segmentation needs no other file."""
    if _headers([path])[path].get("Modality") not in _SCANS:
        return []
    return sorted(file for file in path.parent.iterdir() if file.is_file() and suffix_of(file) == ".dcm")


def sort_out(files: list[Path]) -> tuple[list[Path], Volume | None]:
    """The segmentations among DICOM files, and the scan that has the most slices."""
    headers = _headers(files)
    segmentations = [file for file, header in headers.items() if header.get("Modality") in _SEGMENTATIONS]
    slices = {file: header for file, header in headers.items() if header.get("Modality") in _SCANS}
    if not slices:
        return segmentations, None
    counts = Counter(header.get("SeriesInstanceUID") for header in slices.values())
    longest = counts.most_common()[0][0]
    scan = scan_of({file: header for file, header in slices.items() if header.get("SeriesInstanceUID") == longest})
    if len(counts) > 1:
        scan.notices += (
            f"The folder holds {len(counts)} series. This is the longest; open a slice to choose another.",
        )
    return segmentations, scan


def _headers(files: list[Path], *also: Path) -> dict[Path, Any]:
    headers = {}
    for file in sorted({*files, *also}):
        with reading(file, "DICOM"):
            headers[file] = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    return headers


def _check_is_whole(dataset: Any) -> None:
    """pydicom reads a file that was cut short as far as it goes, and says nothing."""
    last = dataset.get_item(max(dataset.keys()))
    cut_inside = last.is_raw and last.length != 0xFFFFFFFF and len(last.value or b"") < last.length
    if cut_inside or "ROIContourSequence" not in dataset:
        raise MedPointsError("The file is truncated: its contours are incomplete.")
