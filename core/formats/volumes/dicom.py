"""DICOM: segmentations, structure sets, and the series of slices that make a scan."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pydicom

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ..checks import reading
from ..registry import suffix_of
from . import dicom_contours, dicom_segments
from .dicom_series import Headers, scan_of, slices_of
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
    beside = _headers(files_read_with(path), path)
    series = {file: header for file, header in beside.items() if _series(file, header) == _series(path, dataset)}
    return scan_of(*slices_of(series, path), is_ct=modality == "CT")


def files_read_with(path: Path) -> list[Path]:
    """Where the rest of a slice's series may be. A segmentation needs no other file."""
    if _headers([path])[path].get("Modality") not in _SCANS:
        return []
    visible = (file for file in path.parent.iterdir() if file.is_file() and not file.name.startswith("."))
    return sorted(file for file in visible if suffix_of(file) == ".dcm")


def sort_out(files: list[Path], wants_scan: bool, has_masks: bool) -> list[Path] | Volume:
    """The segmentations among DICOM files. If it is wanted, or there are none and no other masks, their scan."""
    headers = _headers(files)
    segmentations = {file: header for file, header in headers.items() if header.get("Modality") in _SEGMENTATIONS}
    series: dict[tuple[str, ...], Headers] = defaultdict(dict)
    for file, header in headers.items():
        if header.get("Modality") in _SCANS:
            series[_series(file, header)][file] = header
    if not series or not (wants_scan or not (segmentations or has_masks)):
        _check_is_one_patient(segmentations.values())
        return list(segmentations)
    scans = [(next(iter(own.values())), *slices_of(own)) for own in series.values()]
    _check_is_one_patient(header for header, *_ in scans)
    # Bones are found in a CT, and the PET that was taken with it often has more slices.
    header, stack, notices = max(scans, key=lambda scan: (scan[0].Modality == "CT" and len(scan[1]) > 2, len(scan[1])))
    if len(scans) > 1:
        title = " ".join(str(header.get(tag) or "") for tag in ("SeriesNumber", "SeriesDescription")).strip()
        notices += (
            f"The folder holds {len(scans)} series. This is the longest {header.Modality}, with {len(stack)} slices"
            f"{f' (series {title})' if title else ''}; open a slice to choose another.",
        )
    return scan_of(stack, notices, is_ct=header.Modality == "CT")


def _series(file: Path, header: Any) -> tuple[str, ...]:
    """An anonymiser may blank the series' identifier, or give every patient the same one."""
    uid = header.get("SeriesInstanceUID")
    return _patient(header), *map(str, [uid] if uid else [file.parent, *map(header.get, ("SeriesNumber", "Modality"))])


def _patient(header: Any) -> str:
    return str(header.get("PatientID") or header.get("PatientName") or "")


def _check_is_one_patient(headers: Iterable[Any]) -> None:
    if (count := len(set(map(_patient, headers)) - {""})) > 1:
        raise MedPointsError(f"It holds DICOM files of {count} patients. Open one patient's folder, or one file.")


def _headers(files: list[Path], *also: Path) -> Headers:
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
