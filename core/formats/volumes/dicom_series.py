"""The slices of a scan, picked out from all that a PACS exports with them, and stacked."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian

from ...errors import MedPointsError
from ..checks import check_voxels
from .voxels import Volume, VoxelLayer

Headers = dict[Path, Any]

_SAME_PLACE_MM = 0.02
_PHASE_TAGS = ("AcquisitionNumber", "TemporalPositionIdentifier", "EchoNumbers", "NominalPercentageOfCardiacPhase")


def scan_of(series: Headers, chosen: Path | None = None) -> Volume:
    """The longest stack of a series, in the phase of the `chosen` slice. The pixels are read only when needed."""
    frames = {file: int(header.get("NumberOfFrames") or 1) for file, header in series.items()}
    if frames[first := chosen or max(frames, key=frames.__getitem__)] > 1:
        return Volume(_of_frames(first, series[first]), "LPS", is_ct=series[first].Modality == "CT")
    stack = _longest_stack(series)
    stack, notices = _one_phase(stack, chosen) if stack else (stack, ())
    return Volume(_of_slices(stack), "LPS", is_ct=series[first].Modality == "CT", notices=notices)


def _longest_stack(series: Headers) -> Headers:
    """Localisers, dose reports and key images differ from the scan's slices in size or in direction."""
    stacks: list[tuple[np.ndarray, Headers]] = []
    for file, header in series.items():
        if all(header.get(tag) for tag in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows")):
            shape = np.array(
                [header.Rows, header.Columns, *header.PixelSpacing, *header.ImageOrientationPatient], float
            )
            if (stack := next((own for other, own in stacks if np.abs(other - shape).max() < 2e-3), None)) is None:
                stacks.append((shape, stack := {}))
            stack[file] = header
    return max((stack for _, stack in stacks), key=len, default={})


def _heights(stack: Headers) -> np.ndarray:
    axes = np.array(next(iter(stack.values())).ImageOrientationPatient, float)
    normal = np.cross(axes[:3], axes[3:])
    return np.array([header.ImagePositionPatient for header in stack.values()], float) @ normal


def _one_at_each_place(stack: Headers) -> Headers:
    """In order of height. Of the slices at one place, the one that was numbered first stays."""
    files, heights = list(stack), _heights(stack)
    order = np.argsort(heights, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1)
    firsts = [min(place, key=lambda row: int(stack[files[row]].get("InstanceNumber") or 0)) for place in places]
    return {files[row]: stack[files[row]] for row in firsts}


def _one_phase(stack: Headers, chosen: Path | None) -> tuple[Headers, tuple[str, ...]]:
    """Acquisitions that follow one another along the body are one scan. Those that cover it again are phases."""
    distinct = _one_at_each_place(stack)
    for tag in _PHASE_TAGS:
        phases: dict[str, Headers] = defaultdict(dict)
        for file, header in stack.items():
            phases[str(header.get(tag))][file] = header
        spans = np.array([(heights.min(), heights.max()) for heights in map(_heights, phases.values())])
        if np.ptp(spans, axis=1).sum() > 1.2 * np.ptp(spans):
            name = max(sorted(phases), key=lambda name: (chosen in phases[name], len(phases[name])))
            notice = (
                f"The series holds {len(phases)} phases, with {tag} {' and '.join(sorted(phases))}. This is {name}; "
                "open a slice to choose another."
            )
            return _one_at_each_place(phases[name]), (notice,)
    different = len({header.get("SOPInstanceUID") or file for file, header in stack.items()})
    again = "The series covers the body more than once. At each place, the slice that was numbered first was used."
    return distinct, (again,) * (different > 1.5 * len(distinct))


def _of_slices(stack: Headers) -> Iterator[VoxelLayer]:
    if len(stack) < 2:
        raise MedPointsError("This is one slice of a scan, and the rest of its series is not in its folder.")
    first, gaps = next(iter(stack.values())), np.diff(_heights(stack))
    positions = np.array([header.ImagePositionPatient for header in stack.values()], float)
    # Fitted to the positions, which may be rounded. With a tilted gantry the step is not along the normal.
    step, origin = np.polyfit(np.arange(len(stack)), positions, 1)
    off = np.linalg.norm(origin + np.outer(np.arange(len(stack)), step) - positions, axis=1)
    if gaps.max() > 1.6 * np.median(gaps) or off.max() > max(0.4 * np.linalg.norm(step), 0.1):
        raise MedPointsError(
            f"Its slices are not evenly spaced: they lie from {gaps.min():.3g} to {gaps.max():.3g} mm apart. "
            "Some may be missing."
        )
    along_row, along_column = np.reshape(first.ImageOrientationPatient, (2, 3)).astype(float)
    row_step, column_step = map(float, first.PixelSpacing)
    affine = np.eye(4)
    affine[:3] = np.column_stack([along_row * column_step, along_column * row_step, step, origin])
    check_voxels(shape := (len(stack), first.Rows, first.Columns))
    voxels = np.empty(shape, np.float32)
    for pixels, file in zip(voxels, stack, strict=True):
        dataset = pydicom.dcmread(file, force=True)
        dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
        np.multiply(dataset.pixel_array, np.float32(dataset.get("RescaleSlope") or 1), out=pixels, casting="unsafe")
        pixels += np.float32(dataset.get("RescaleIntercept") or 0)
    yield VoxelLayer(voxels.T, affine.round(6))


def _of_frames(file: Path, header: Any) -> Iterator[VoxelLayer]:
    check_voxels([header.NumberOfFrames, header.Rows, header.Columns])
    try:
        volume = highdicom.imread(file).get_volume(dtype=np.float32)
    except (RuntimeError, ValueError) as error:
        raise MedPointsError(f"Its frames do not make one evenly spaced, readable volume ({error})") from error
    yield VoxelLayer(volume.array.T, volume.affine[:, [2, 1, 0, 3]])
