"""NIfTI label maps."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel
import numpy as np
from isal import igzip
from nibabel.nifti1 import Nifti1Extension

from ...convert.description import VERSION, check_version
from ...convert.voxelising import Segmentation
from ...geometry.frames import change_of_frame, transformed
from ...geometry.voxels import CUBE
from ..checks import DEFLATE_RATIO, check_holds, check_voxels
from ..units import MM_PER_UNIT
from .voxels import Volume, layers_of, read_voxels, status_of

_CHANNELS = ("Red", "Green", "Blue")
_UNITS = {0.001: "micron", 1.0: "mm", 1000.0: "meter"}
_PLACEHOLDERS = 12
_NO_ORIENTATION = "The header gives no orientation, so the axes are those of the voxel grid."
_SHEARED = (
    "Its grid is sheared, as that of a tilted CT is, and 3D Slicer and other programs built on ITK cannot open such a "
    "NIfTI. Save it as .seg.nrrd for them."
)
_MOST_SHEAR = 5e-5
"""As the cosine between two axes. ITK refuses a NIfTI from 1e-4 on."""
_ROUNDING = 0.2
"""In voxels: how far a corner of the image may be moved to square it."""


def read(path: Path) -> Volume:
    compressed = path.suffix.lower() == ".gz"
    with igzip.open(path) if compressed else path.open("rb") as file:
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
    unplaced = np.diag([*header["pixdim"][1:4], 1.0]), (_NO_ORIENTATION,)
    affine, notices = _placement(header) if placed else unplaced
    header["xyzt_units"] &= 3
    volume = Volume(
        layers_of(voxels, affine),
        "RAS" if placed else None,
        # Many writers leave the unit unknown, and every reader then takes millimetres.
        MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0),
        notices=notices,
    )
    for extension in header.extensions:
        if b"<LabelTable" in extension.content:
            _read_label_table(ElementTree.fromstring(extension.content.strip(b"\0 \t\r\n")), volume)
    return volume


def write(segmentation: Segmentation, path: Path) -> tuple[str, ...]:
    grid, (voxels, shared) = segmentation.grid, segmentation.painted(segmentation.segments)
    assert grid.header is not None
    affine = change_of_frame(grid.frame or "RAS", "RAS") @ grid.header
    affine = _squared(affine, grid.shape)
    image = nibabel.Nifti1Image(voxels, affine, dtype=voxels.dtype)
    image.set_sform(affine, 1 if grid.frame else 0)
    # A qform cannot hold a shear, and one that differed from the sform would be preferred by some readers.
    image.set_qform(affine, 1 if grid.frame and np.allclose(image.get_qform(), affine, atol=1e-4) else 0)
    image.header.set_xyzt_units(_UNITS.get(grid.mm_per_unit or 0, "unknown"))
    image.header.set_intent("label")
    # With no code, as TotalSegmentator writes it. Its own reader fails on any other.
    image.header.extensions.append(Nifti1Extension(0, _label_table(segmentation)))
    with path.open("wb") as file:
        # With no name and no time in its header, the same labels give the same bytes.
        packed = igzip.GzipFile("", "wb", 1, file, 0) if path.suffix.lower() == ".gz" else nullcontext(file)
        with packed as stream:
            image.to_stream(stream)  # pyright: ignore[reportArgumentType]
    notice = f"Structures overlap in {shared:,} voxels, which went to the smaller. A .seg.nrrd keeps both."
    return (notice,) * bool(shared) + (_SHEARED,) * bool(grid.frame and _shear(affine) > _MOST_SHEAR)


def _shear(affine: np.ndarray) -> float:
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return float(np.abs(axes.T @ axes - np.eye(3)).max())


def _squared(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With its axes at right angles, if only rounded figures kept them from that. The longest stays as it is."""
    steps, middle = np.linalg.norm(affine[:3, :3], axis=0), np.subtract(shape, 1) / 2
    order = np.argsort(-steps * shape, kind="stable")
    directions, lengths = np.linalg.qr(affine[:3, order])
    square = affine.copy()
    square[:3, order] = directions * lengths.diagonal()
    change = affine[:3, :3] - square[:3, :3]
    square[:3, 3] += change @ middle
    moved = np.linalg.norm((2 * CUBE - 1) * middle @ change.T, axis=1).max()
    return square if _shear(affine) > _MOST_SHEAR and moved < _ROUNDING * steps.min() else affine


def _placement(header: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """Where the header's two matrices disagree, the one that ITK takes, and so 3D Slicer and ITK-SNAP."""
    best = header.get_best_affine()
    if not (header["sform_code"] and header["qform_code"]):
        return best, ()
    qform, corners = header.get_qform(), CUBE * (*header.get_data_shape(), 1, 1)[:3]
    apart = np.linalg.norm(transformed(corners, best) - transformed(corners, qform), axis=1).max()
    if not apart > 0.5 * header["pixdim"][1:4].min():
        return best, ()
    if _shear(best) > 1e-3:  # a qform cannot hold a tilted gantry's shear, so there it is only the nearest fit
        return best, ("The header's sform is sheared, and was used. 3D Slicer may place the image otherwise.",)
    name, affine = ("sform", best) if header["sform_code"] == 1 else ("qform", qform)
    return affine, (f"The header's qform and sform are {apart:.3g} mm apart. The {name} was used, as 3D Slicer does.",)


def _label_table(segmentation: Segmentation) -> bytes:
    root = ElementTree.Element("CaretExtension", MedPoints=str(VERSION))
    table = ElementTree.SubElement(ElementTree.SubElement(root, "VolumeInformation", Index="0"), "LabelTable")
    for segment in segmentation.segments:
        channels = {name: f"{value / 255:.6f}" for name, value in zip(_CHANNELS, segment.colour, strict=True)}
        status = status_of(segment.origin, segment.generated)
        entry = ElementTree.SubElement(table, "Label", channels, Key=str(segment.label), Alpha="1", Status=status)
        entry.text = "".join(letter if letter.isprintable() else " " for letter in segment.name)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _read_label_table(root: ElementTree.Element, volume: Volume) -> None:
    """The names and colours that TotalSegmentator and Connectome Workbench keep as XML in an extension."""
    if version := root.get("MedPoints"):
        check_version(version)
        volume.is_segmentation = True
    colours = {}
    for entry in root.iter("Label"):
        if (label := int(entry.get("Key", 0))) > 0 and (name := (entry.text or "").strip()):
            volume.names[label] = name
            volume.note_status(label, entry.get("Status", ""))
            channels = [float(entry.get(channel, -1)) for channel in _CHANNELS]
            if all(0 <= channel <= 1 for channel in channels):
                colours[label] = tuple(round(255 * channel) for channel in channels)
    # TotalSegmentator goes round and round twelve placeholders, which tell no structure from another.
    if version or not len(set(colours.values())) <= _PLACEHOLDERS < len(colours):
        volume.colours = colours
