"""NIfTI label maps."""

import gzip
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel
import numpy as np

from ...data.cloud import Colour
from ..checks import DEFLATE_RATIO, check_holds, check_voxels
from ..units import MM_PER_UNIT
from .voxels import Volume, layers_of, read_voxels


def read(path: Path) -> Volume:
    compressed = path.suffix.lower() == ".gz"
    with gzip.open(path) if compressed else path.open("rb") as file:
        second_version = nibabel.Nifti2Header.may_contain_header(file.read(540))
        file.seek(0)
        # Unchecked, since nibabel would print its repairs; what matters here is checked below.
        header: Any = (nibabel.Nifti2Header if second_version else nibabel.Nifti1Header).from_fileobj(file, check=False)
        if not header["magic"].item().startswith(b"n+"):
            raise ValueError("its header lacks the NIfTI mark")
        shape, dtype = header.get_data_shape(), header.get_data_dtype()
        capacity = path.stat().st_size * (DEFLATE_RATIO if compressed else 1)
        check_holds(check_voxels(shape) * dtype.itemsize, capacity, f"{' × '.join(map(str, shape))} voxels")
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        voxels = read_voxels(file, shape, dtype)
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        voxels = voxels * np.float32(slope) + np.float32(intercept)

    placed = header["sform_code"] != 0 or header["qform_code"] != 0
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    affine = header.get_best_affine() if placed else np.diag([*header["pixdim"][1:4], 1.0])
    header["xyzt_units"] &= 3
    names, colours = _label_table(header)
    return Volume(
        layers_of(voxels, affine),
        "RAS" if placed else None,
        # Many writers leave the unit unknown, and every reader then takes millimetres.
        MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0),
        names,
        colours,
        notices=() if placed else ("The header gives no orientation, so the axes are those of the voxel grid.",),
    )


def _label_table(header: Any) -> tuple[dict[int, str], dict[int, Colour]]:
    """The names and colours that TotalSegmentator and Connectome Workbench keep as XML in an extension."""
    names, colours = {}, {}
    for extension in header.extensions:
        if b"<LabelTable" not in extension.content:
            continue
        for entry in ElementTree.fromstring(extension.content.strip(b"\0 \t\r\n")).iter("Label"):
            if (label := int(entry.get("Key", 0))) and (name := (entry.text or "").strip()):
                names[label] = name
                channels = [float(entry.get(channel, -1)) for channel in ("Red", "Green", "Blue")]
                if all(0 <= channel <= 1 for channel in channels):
                    colours[label] = tuple(round(255 * channel) for channel in channels)
    return names, colours
