"""DICOM RTSTRUCT. Its contours are filled into masks, so that it opens as closed surfaces like any label map."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ...geometry.components import rows_by_value
from ..checks import check_voxels
from .dicom_frames import THICKEST_SLICE_MM
from .voxels import Volume, VoxelLayer

_PIXELS_ACROSS = 256
_FINEST_PIXEL_MM = 0.5
_SAME_PLANE_MM = 0.05


def read(dataset: Any) -> Cloud | Volume:
    volume = Volume([], "LPS", is_segmentation=True)
    # Structures may be numbered from 0, which for us means unlabelled.
    shift = int(any(int(entry.ROINumber) == 0 for entry in dataset.StructureSetROISequence))
    for entry in dataset.StructureSetROISequence:
        volume.names[int(entry.ROINumber) + shift] = str(
            entry.get("ROIName") or f"label {int(entry.ROINumber) + shift}"
        )
    outlines: dict[int, list[np.ndarray]] = {}
    by_xor: set[int] = set()
    every: list[tuple[int, np.ndarray]] = []
    for entry in dataset.ROIContourSequence:
        label = int(entry.ReferencedROINumber) + shift
        if colour := entry.get("ROIDisplayColor"):
            red, green, blue = np.clip(colour, 0, 255).astype(int).tolist()
            volume.colours[label] = red, green, blue
        for contour in entry.get("ContourSequence", ()):
            every.append((label, points := _points(contour)))
            if contour.ContourGeometricType.startswith("CLOSED") and len(points) >= 3:
                outlines.setdefault(label, []).append(points)
                by_xor |= {label} if contour.ContourGeometricType.endswith("XOR") else set()
    if not every:
        raise MedPointsError("The structure set holds no contours.")
    counts = [len(points) for _, points in every]
    if not outlines:
        labels = np.repeat([label for label, _ in every], counts)
        points = np.concatenate([points for _, points in every])
        return Cloud(points, labels, volume.names, label_colours=volume.colours, frame="LPS", mm_per_unit=1.0)
    volume.layers, volume.contour_points = _layers(outlines, by_xor, volume.names), sum(counts)
    return volume


def _points(contour: Any) -> np.ndarray:
    # From the bytes, since pydicom makes an object of each number, and a structure set has millions.
    value = contour.get_item("ContourData").value
    return np.array(value.strip(b"\0 ").split(b"\\") if isinstance(value, bytes) else value, float).reshape(-1, 3)


def _layers(outlines: dict[int, list[np.ndarray]], by_xor: set[int], names: dict[int, str]) -> Iterator[VoxelLayer]:
    normals = {label: _normal(contours) for label, contours in outlines.items()}
    for label, contours in outlines.items():
        normal = normals[label]
        across = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
        across /= np.linalg.norm(across)
        axes = np.array([normal, across, np.cross(normal, across)])
        local = [contour @ axes.T for contour in contours]
        low, high = np.concatenate(local).min(axis=0), np.concatenate(local).max(axis=0)
        if max(np.ptp(contour[:, 0]) for contour in local) > 1:
            raise MedPointsError(f"The contours of {names.get(label, label)} do not lie in parallel planes.")

        # The other structures show where the scan's slices are, and so which ones this structure leaves empty.
        parallel = [c for other, n in normals.items() if abs(n @ normal) > 0.9999 for c in outlines[other]]
        heights = np.array([contour[:, 0].mean() for contour in local])
        planes, slices = _distinct(heights), _distinct(np.array([c.mean(axis=0) @ normal for c in parallel]))
        gaps = np.diff(slices) if len(slices) > 1 else np.ones(1)
        step = float(max(gaps.min(), np.median(gaps) / 4))
        pixel = max((high - low)[1:].max() / _PIXELS_ACROSS, min(_FINEST_PIXEL_MM, step))
        steps, margin = np.array([step, pixel, pixel]), int(0.49 * np.median(gaps) / step)
        low[0] -= margin * step
        shape = np.rint((high - low) / steps).astype(int) + np.array([1 + margin, 2, 2])
        check_voxels(shape)

        levels = low[0] + step * np.arange(shape[0])
        distances = np.abs(levels[:, None] - planes)
        between = np.r_[False, _bridged(planes, slices), False][np.searchsorted(planes, levels)]
        held = between | (distances.min(axis=1) <= 0.51 * np.median(gaps))
        plane_of_slice = np.where(held, distances.argmin(axis=1), -1)
        voxels = np.zeros(shape, np.uint8)
        for plane, rows in rows_by_value(np.abs(heights[:, None] - planes).argmin(axis=1)).items():
            masks = [_inside((local[row][:, 1:] - low[1:]) / pixel, shape[1], shape[2]) for row in rows]
            voxels[plane_of_slice == plane] = np.bitwise_xor.reduce(masks) if label in by_xor else _enclosed(masks)
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = axes.T * steps, low @ axes
        yield VoxelLayer(voxels, affine, {1: label})


def _normal(contours: list[np.ndarray]) -> np.ndarray:
    areas = [
        np.cross(contour - contour[0], np.roll(contour, -1, axis=0) - contour[0]).sum(axis=0) for contour in contours
    ]
    largest = areas[int(np.linalg.norm(areas, axis=1).argmax())]
    return largest / np.linalg.norm(largest) if largest.any() else np.array([0.0, 0.0, 1.0])


def _distinct(heights: np.ndarray) -> np.ndarray:
    ordered = np.sort(heights)
    return ordered[np.r_[True, np.diff(ordered) > _SAME_PLANE_MM]]


def _bridged(planes: np.ndarray, slices: np.ndarray) -> np.ndarray:
    """For each gap between a structure's planes: whether it only was not drawn there, or is a gap in the anatomy."""
    gaps = np.diff(planes)
    if not len(gaps):
        return np.zeros(0, bool)
    no_slice = np.diff(np.searchsorted(slices, planes + _SAME_PLANE_MM)) <= 1
    spacing = np.median(np.diff(slices))
    usual = np.median(gaps) if len(gaps) > 1 else spacing
    drawn_sparsely = usual > 1.5 * spacing
    equal = np.abs(np.diff(gaps)) < _SAME_PLANE_MM
    repeats = np.r_[False, equal] | np.r_[equal, False]
    bridged = (
        repeats | ((no_slice | drawn_sparsely) & (gaps <= 2.05 * usual)) | (no_slice & (gaps <= THICKEST_SLICE_MM))
    )
    return bridged & (gaps <= 2 * THICKEST_SLICE_MM)


def _enclosed(masks: list[np.ndarray]) -> np.ndarray:
    """Their union, except that one inside another is a hole, and one inside that an island."""
    masks = sorted(masks, key=np.count_nonzero, reverse=True)
    filled = masks[0].copy()
    for place, mask in enumerate(masks[1:], 1):
        if len(pixels := np.flatnonzero(mask)):
            within = (other for other in masks[:place] if other.flat[pixels].mean() > 0.97)
            in_material = filled.flat[pixels].mean() > 0.5
            filled.flat[pixels] = not (in_material and any(len(pixels) < 0.99 * other.sum() for other in within))
    return filled


def _inside(polygon: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """1 at the pixel centres inside a polygon: those with an odd number of its edges before them in their row."""
    start, end = polygon, np.roll(polygon, -1, axis=0)
    levels = np.arange(rows)[:, None]
    row, edge = np.nonzero((start[:, 0] <= levels) != (end[:, 0] <= levels))
    share = (row - start[edge, 0]) / (end[edge, 0] - start[edge, 0])
    crossing = np.ceil(start[edge, 1] + share * (end[edge, 1] - start[edge, 1])).astype(int)
    crossings = np.zeros((rows, columns), np.uint8)
    np.bitwise_xor.at(crossings, (row, crossing.clip(0, columns - 1)), 1)
    return np.bitwise_xor.accumulate(crossings, axis=1)
