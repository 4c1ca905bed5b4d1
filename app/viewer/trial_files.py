"""A small file in every format that MedPoints reads, for the self-test. Each holds the same ball."""

from __future__ import annotations

from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pydicom
import trimesh

from ...core import formats
from ...core.data.cloud import Cloud
from ...core.formats.registry import suffixes_for

_SIDE = 12


def write_trial_files(folder: Path) -> list[Path]:
    folder.mkdir()
    mesh = trimesh.creation.icosphere(2, radius=4)
    points = np.asarray(mesh.vertices)
    for suffix in suffixes_for("points"):
        formats.save(Cloud(points), folder / f"ball{suffix}")
    for suffix in (".stl", ".obj", ".off", ".glb"):
        mesh.export(folder / f"ball{suffix}")
    np.save(folder / "ball.npy", points)
    count = len(points)
    for suffix, header in {
        ".xyz": "",
        ".vtk": f"# vtk DataFile Version 3.0\nball\nASCII\nDATASET POLYDATA\nPOINTS {count} float",
        ".pcd": (
            f"VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {count}\nHEIGHT 1\n"
            f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA ascii"
        ),
    }.items():
        np.savetxt(folder / f"ball{suffix}", points, "%.4f", header=header, comments="")

    voxels = (np.linalg.norm(np.indices((_SIDE,) * 3) - (_SIDE - 1) / 2, axis=0) < 4).astype(np.uint8)
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(folder / "ball.nii.gz")
    nrrd.write(str(folder / "ball.nrrd"), voxels, {"space": "left-posterior-superior", "space directions": np.eye(3)})
    header = f"ObjectType = Image\nNDims = 3\nDimSize = {_SIDE} {_SIDE} {_SIDE}\nElementType = MET_UCHAR\n"
    (folder / "ball.mha").write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + voxels.tobytes())
    _write_structure_set(folder / "ball.dcm")
    return sorted(folder.iterdir())


def _write_structure_set(path: Path) -> None:
    def dataset(**values: object) -> pydicom.Dataset:
        result = pydicom.Dataset()
        for keyword, value in values.items():
            setattr(result, keyword, value)
        return result

    angles, contours = np.linspace(0, 2 * np.pi, 12, endpoint=False), []
    for height in range(-3, 4):
        radius = np.sqrt(16 - height**2)
        ring = np.stack([radius * np.cos(angles), radius * np.sin(angles), np.full(len(angles), height)], axis=1)
        contours.append(dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=ring.round(2).ravel().tolist()))
    dataset(
        SOPClassUID="1.2.840.10008.5.1.4.1.1.481.3",
        SOPInstanceUID="2.25.1",
        Modality="RTSTRUCT",
        StructureSetROISequence=[dataset(ROINumber=1, ROIName="ball")],
        ROIContourSequence=[dataset(ReferencedROINumber=1, ContourSequence=contours)],
    ).save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=True)
