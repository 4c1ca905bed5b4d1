"""NRRD label maps, and 3D Slicer's .seg.nrrd with its named segments and layers."""

import re
from itertools import takewhile
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...errors import MedPointsError
from ..checks import DEFLATE_RATIO, check_holds, check_voxels
from ..units import MM_PER_UNIT
from .voxels import Layer, Volume, layers_of

_PACKING_RATIOS = {"gzip": DEFLATE_RATIO, "gz": DEFLATE_RATIO, "bzip2": 1 << 26, "bz2": 1 << 26}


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
    affine[:3, :3], affine[:3, 3] = directions.T, header.get("space origin", 0)
    space = header.get("space", "").upper().removesuffix("-TIME")
    code = "".join(word[:1] for word in space.split("-")) if "-" in space else space[:3]
    frame = code if code in ("RAS", "LAS", "LPS") else None
    unit = header.get("space units", ["mm" if "space directions" in header or "spacings" in header else ""])[0]
    voxels = np.moveaxis(voxels, spatial, [0, 1, 2])

    numbers = sorted(int(found[1]) for key in header if (found := re.fullmatch(r"Segment(\d+)_ID", key)))
    if not numbers:
        return Volume(layers_of(voxels, affine), frame, MM_PER_UNIT.get(unit.lower()))
    volume = Volume([], frame, MM_PER_UNIT.get(unit.lower()), is_segmentation=True)
    stack = voxels if voxels.ndim == 4 else voxels[..., None]
    values = [int(header.get(f"Segment{number}_LabelValue", 1)) for number in numbers]
    # Each layer numbers its own segments from 1.
    labels = values if len(set(values)) == len(values) else range(1, len(values) + 1)
    layers: dict[int, dict[int, int]] = {}
    for number, value, label in zip(numbers, values, labels, strict=True):
        # Before Slicer 4.11, each segment had a layer to itself, and no field said so.
        layer = int(header.get(f"Segment{number}_Layer", number if voxels.ndim == 4 else 0))
        layers.setdefault(layer, {})[value] = label
        volume.names[label] = header.get(f"Segment{number}_Name") or header[f"Segment{number}_ID"]
        if colour := header.get(f"Segment{number}_Color"):
            red, green, blue = (round(255 * min(max(float(channel), 0), 1)) for channel in colour.split())
            volume.colours[label] = red, green, blue
    volume.layers = [Layer(stack[..., layer], affine, table) for layer, table in layers.items()]
    return volume


def _axes(header: Any, dimensions: int) -> tuple[list[int], np.ndarray]:
    """Which axes are spatial, and the (3, 3) step along each."""
    if "space directions" in header:
        steps = [np.asarray(np.nan if step is None else step, float) for step in header["space directions"]]
        spatial = [axis for axis, step in enumerate(steps) if np.isfinite(step).all()]
        directions = np.array([steps[axis] for axis in spatial])
    else:
        spacings = np.asarray(header.get("spacings", np.ones(dimensions)), float)
        spatial = np.flatnonzero(np.isfinite(spacings)).tolist()
        directions = np.diag(spacings[spatial])
    if directions.shape != (3, 3):
        raise MedPointsError(f"It has {len(spatial)} spatial axes, and a label map has three.")
    return spatial, directions
