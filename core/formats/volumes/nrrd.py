"""NRRD label maps, and 3D Slicer's .seg.nrrd with its named segments and layers."""

import re
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from isal import igzip

from ...convert.description import VERSION, check_version
from ...convert.voxelising import NamedMask, Segmentation
from ...errors import MedPointsError
from ...geometry.frames import change_of_frame, transformed
from ...geometry.masks import Mask
from ...geometry.voxels import CUBE, Grid, shifted
from ..checks import DEFLATE_RATIO, check_holds, check_voxels
from ..units import MM_PER_UNIT
from .voxels import Volume, VoxelLayer, layers_of, status_of

_PACKING_RATIOS = {"gzip": DEFLATE_RATIO, "gz": DEFLATE_RATIO, "bzip2": 1 << 26, "bz2": 1 << 26}
_GEOMETRY = "Reference image geometry"
"""The grid that a segmentation was drawn on: its affine to RAS, row by row, and each axis's first and last index."""


def read(path: Path) -> Volume:
    with path.open("rb") as file:
        # Decoded here, since pynrrd drops every letter of a segment's name that is not ASCII.
        header: Any = nrrd.read_header([line.decode(errors="replace") for line in takewhile(bytes.strip, file)])
        data = path.parent / header.get("data file", header.get("datafile", path.name))
        claim = f"{' × '.join(map(str, header['sizes']))} voxels"
        capacity = data.stat().st_size * _PACKING_RATIOS.get(header["encoding"], 1)
        check_holds(check_voxels(header["sizes"]), capacity, claim)
        voxels = nrrd.read_data(header, file, str(path))

    spatial, directions = _axes(header, voxels.ndim)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = directions.T, header.get("space origin", np.zeros(3))[:3]
    # 3D Slicer 4.5 gave the origin of the whole image, and stored only this box of it, always in RAS.
    if extent := header.get("Segmentation_Extent"):
        affine = shifted(affine, extent.split()[::2])
    space = header.get("space", "RAS" if extent else "").upper().removesuffix("-TIME")
    code = "".join(word[:1] for word in space.split("-")) if "-" in space else space[:3]
    frame = code if code in ("RAS", "LAS", "LPS") else None
    unit, affine = _in_one_unit(header, spatial, affine)
    voxels = np.moveaxis(voxels, spatial, [0, 1, 2])

    numbers = sorted(int(found[1]) for key in header if (found := re.fullmatch(r"Segment(\d+)_ID", key)))
    if not numbers:
        return Volume(layers_of(voxels, affine), frame, unit)
    check_version(header.get("MedPoints_Format", VERSION))
    volume = Volume([], frame, unit, is_segmentation=True)
    stack = voxels if voxels.ndim == 4 else voxels[..., None]
    values = [int(header.get(f"Segment{number}_LabelValue", 1)) for number in numbers]
    # Each layer numbers its own segments from 1.
    labels = values if len(set(values)) == len(values) else range(1, len(values) + 1)
    layers: dict[int, dict[int, int]] = {}
    for number, value, label in zip(numbers, values, labels, strict=True):
        # Before Slicer 4.11, each segment had a layer to itself, and no field said so.
        layer = int(header.get(f"Segment{number}_Layer", number if voxels.ndim == 4 else 0))
        layers.setdefault(layer, {})[value] = label
        name = header.get(f"Segment{number}_Name") or header[f"Segment{number}_ID"]
        volume.names[label] = name.replace("\\\\", "\\")
        if status := re.search(r"MedPoints\.status:([^|]*)", header.get(f"Segment{number}_Tags", "")):
            volume.note_status(label, status[1])
        if colour := header.get(f"Segment{number}_Color"):
            red, green, blue = (round(255 * min(max(float(channel), 0), 1)) for channel in colour.split())
            volume.colours[label] = red, green, blue
    grid = Grid(stack.shape[:3], affine)
    whole = _uncropped(grid, header, frame)
    volume.layers = (
        VoxelLayer(_within(whole, grid, stack[..., layer]), whole.affine, table) for layer, table in layers.items()
    )
    return volume


def write(segmentation: Segmentation, path: Path) -> tuple[str, ...]:
    """The header is written here, since pynrrd cannot write a name that is not ASCII."""
    grid, layers = (
        segmentation.grid,
        _without_overlaps([segment for segment in segmentation.segments if segment.label > 0]),
    )
    assert grid.header is not None
    affine = change_of_frame(grid.frame or "LPS", "LPS", grid.mm_per_unit or 1) @ grid.header
    painted = [segmentation.painted(layer)[0] for layer in layers]
    voxels = painted[0] if len(layers) == 1 else np.stack([layer.T for layer in painted], axis=-1).T
    extra = len(layers) > 1
    vectors = [f"({','.join(map(repr, column))})" for column in affine[:3].T.tolist()]
    # Without this, 3D Slicer crops a segmentation when it saves it, and it no longer matches its image.
    geometry = (change_of_frame("LPS", "RAS") @ affine).ravel().tolist()
    geometry += [end for size in grid.shape for end in (0, int(size) - 1)]
    lines = [
        "NRRD0004",
        f"type: {voxels.dtype.name}",
        f"dimension: {voxels.ndim}",
        "space: left-posterior-superior" if grid.frame else "space dimension: 3",
        f"sizes: {' '.join(map(str, voxels.shape))}",
        f"space directions: {'none ' * extra}{' '.join(vectors[:3])}",
        f"kinds: {'list ' * extra}domain domain domain",
        f"endian: {sys.byteorder}",
        "encoding: gzip",
        f"space origin: {vectors[3]}",
        f"MedPoints_Format:={VERSION}",
        "Segmentation_ContainedRepresentationNames:=Binary labelmap|",
        f"Segmentation_ConversionParameters:={_GEOMETRY}|{''.join(f'{number!r};' for number in geometry)}|&",
        "Segmentation_MasterRepresentation:=Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset:=0 0 0",
    ]
    segments = [(number, segment) for number, layer in enumerate(layers) for segment in layer]
    for number, (layer, segment) in enumerate(sorted(segments, key=lambda pair: pair[1].label)):
        details = {
            "ID": f"Segment_{segment.label}",
            "Name": " ".join(segment.name.splitlines()).replace("\\", "\\\\"),
            "Color": " ".join(f"{channel / 255:.6f}" for channel in segment.colour),
            "LabelValue": segment.label,
            "Layer": layer,
            "Extent": " ".join(f"0 {size - 1}" for size in grid.shape),
            "Tags": f"MedPoints.status:{status_of(segment.origin, segment.generated)}|",
        }
        lines += [f"Segment{number}_{key}:={value}" for key, value in details.items()]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "\n"]).encode(errors="replace"))
        with igzip.GzipFile("", "wb", 1, file, 0) as stream:
            stream.write(voxels.ravel("F").data)
    return ()


def _without_overlaps(segments: list[NamedMask]) -> list[list[NamedMask]]:
    layers: list[list[NamedMask]] = []
    if Mask.union([segment.mask for segment in segments]).count == sum(segment.mask.count for segment in segments):
        return [segments]
    for segment in segments:
        free = (layer for layer in layers if not any(other.mask.intersection(segment.mask).count for other in layer))
        layers.append([segment]) if (layer := next(free, None)) is None else layer.append(segment)
    return layers


def _in_one_unit(header: Any, spatial: list[int], affine: np.ndarray) -> tuple[float | None, np.ndarray]:
    """Millimetres in the first unit, and the affine in that. `space units` go by coordinate, and `units` by axis."""
    words = header.get("space units") or [header["units"][axis] for axis in spatial if "units" in header]
    if not any(words):
        return 1.0 if "space directions" in header or "spacings" in header else None, affine
    lengths = np.resize([MM_PER_UNIT.get(word.lower(), np.nan) for word in words[:3]], 3)
    if np.isnan(lengths).any():
        return None, affine
    scales = np.diag([*lengths / lengths[0], 1])
    return float(lengths[0]), scales @ affine if "space units" in header else affine @ scales


def _uncropped(grid: Grid, header: Any, frame: str | None) -> Grid:
    """3D Slicer may store only the box around the segments, whose faces would pass for the edge of the scan."""
    found = re.search(rf"{_GEOMETRY}\|((?:[^;|]+;){{21}}[^;|]+)", header.get("Segmentation_ConversionParameters", ""))
    if not found or frame is None:
        return grid
    numbers = np.array(found[1].split(";"), float)
    to_own = np.linalg.inv(grid.affine) @ change_of_frame("RAS", frame) @ numbers[:16].reshape(4, 4)
    low, high = numbers[16::2] - 0.5, numbers[17::2] + 0.5
    # A segmentation may be finer than its image. One that was turned away from it has no whole grid to go back to.
    if (high <= low).any() or np.count_nonzero(np.abs(to_own[:3, :3]) > 1e-3) != 3:
        return grid
    corners = transformed(low + CUBE * (high - low), to_own)
    return grid.holding(grid.positions(np.array([corners.min(axis=0) + 0.4, corners.max(axis=0) - 0.4])))


def _within(whole: Grid, part: Grid, voxels: np.ndarray) -> np.ndarray:
    if whole is part:
        return voxels
    check_voxels(whole.shape)
    start = np.rint(whole.indices(part.affine[None, :3, 3])[0]).astype(int)
    padded = np.zeros(whole.shape, voxels.dtype, order="F")
    padded[tuple(map(slice, start, start + part.shape))] = voxels
    return padded


def _axes(header: Any, dimensions: int) -> tuple[list[int], np.ndarray]:
    """Which axes are spatial, and the (3, 3) step along each."""
    if "space directions" in header:
        steps = [np.asarray(np.nan if step is None else step, float) for step in header["space directions"]]
        spatial = [axis for axis, step in enumerate(steps) if np.isfinite(step).all()]
        # Time, or a list of segments, may be given a direction of its own, in a space of four dimensions.
        spatial = [axis for axis in spatial if len(steps[axis]) == 3 or steps[axis][:3].any()]
        directions = np.array([steps[axis][:3] for axis in spatial])
    else:
        spacings = np.asarray(header.get("spacings", np.ones(dimensions)), float)
        spatial = np.flatnonzero(np.isfinite(spacings)).tolist()
        directions = np.diag(spacings[spatial])
    if directions.shape != (3, 3):
        raise MedPointsError(f"It has {len(spatial)} spatial axes, and a label map has three.")
    return spatial, directions
