"""DICOM RTSTRUCT. Its contours are filled into masks, so that it opens as closed surfaces like any label map."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ..checks import check_voxels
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
    if not every:
        raise MedPointsError("The structure set holds no contours.")
    counts = [len(points) for _, points in every]
    if not outlines:
        labels = np.repeat([label for label, _ in every], counts)
        points = np.concatenate([points for _, points in every])
        return Cloud(points, labels, volume.names, label_colours=volume.colours, frame="LPS", mm_per_unit=1.0)
    volume.layers, volume.contour_points = _layers(outlines, volume.names), sum(counts)
    return volume


def _points(contour: Any) -> np.ndarray:
    # From the bytes, since pydicom makes an object of each number, and a structure set has millions.
    value = contour.get_item("ContourData").value
    return np.array(value.strip(b"\0 ").split(b"\\") if isinstance(value, bytes) else value, float).reshape(-1, 3)


def _layers(outlines: dict[int, list[np.ndarray]], names: dict[int, str]) -> Iterator[VoxelLayer]:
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
        planes, step, reach = _planes(np.array([contour.mean(axis=0) @ normal for contour in parallel]))
        pixel = max((high - low)[1:].max() / _PIXELS_ACROSS, min(_FINEST_PIXEL_MM, step))
        steps = np.array([step, pixel, pixel])
        shape = np.rint((high - low) / steps).astype(int) + np.array([1, 2, 2])
        check_voxels(shape)

        distances = np.abs((low[0] + step * np.arange(shape[0]))[:, None] - planes)
        plane_of_slice = np.where(distances.min(axis=1) <= reach, distances.argmin(axis=1), -1)
        voxels = np.zeros(shape, np.uint8)
        for contour in local:
            # A contour inside another is a hole.
            plane = np.abs(planes - contour[:, 0].mean()).argmin()
            voxels[plane_of_slice == plane] ^= _inside((contour[:, 1:] - low[1:]) / pixel, shape[1], shape[2])
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = axes.T * steps, low @ axes
        yield VoxelLayer(voxels, affine, {1: label})


def _normal(contours: list[np.ndarray]) -> np.ndarray:
    areas = [
        np.cross(contour - contour[0], np.roll(contour, -1, axis=0) - contour[0]).sum(axis=0) for contour in contours
    ]
    largest = areas[int(np.linalg.norm(areas, axis=1).argmax())]
    return largest / np.linalg.norm(largest) if largest.any() else np.array([0.0, 0.0, 1.0])


def _planes(heights: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The distinct heights, a step that resolves them, and how far from its plane a contour holds."""
    ordered = np.sort(heights)
    planes = ordered[np.r_[True, np.diff(ordered) > _SAME_PLANE_MM]]
    gaps = np.diff(planes)
    if not len(gaps):
        return planes, 1.0, 0.5
    step = max(gaps.min(), np.median(gaps) / 4)
    # A gap that repeats is the spacing of thicker slices; one that does not is a gap in the anatomy.
    repeated = gaps[1:][np.abs(np.diff(gaps)) < _SAME_PLANE_MM]
    return planes, float(step), 0.51 * float(repeated.max(initial=step))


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
