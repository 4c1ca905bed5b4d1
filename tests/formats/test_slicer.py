"""Every kind of export in 3D Slicer's own readers. `MEDPOINTS_SLICER` names a Python that has slicer-core."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from medpoints.core import load, measure, save
from medpoints.core.formats import save_colour_table, save_structures, to_frame

pytestmark = pytest.mark.skipif(not os.environ.get("MEDPOINTS_SLICER"), reason="MEDPOINTS_SLICER is not set")

VOXELS = np.zeros((24, 14, 16), np.uint8)
VOXELS[2:8, 2:10, 2:12], VOXELS[11:17, 3:9, 7:13], VOXELS[19:22, 4:8, 3:6] = 1, 2, 7
NAMES = {1: "11", 2: 'the "big" one, 肝', 7: "=liver"}
COLOURS = {1: [200, 10, 30], 2: [1, 2, 3], 7: [90, 255, 0]}


def affine_of(axes):
    return nibabel.affines.from_matvec(np.array(axes, float), [10, -20, 30])


OBLIQUE = Rotation.from_euler("xz", [17, 31], degrees=True).as_matrix() * [1.5, 2, 3]
AFFINES = {
    "turned": affine_of([[0, -2, 0], [1.5, 0, 0], [0, 0, 3]]),
    "mirrored": affine_of(np.diag([-1.5, 2, 3])),
    "rounded": affine_of(OBLIQUE.round(2)),
    "tilted": affine_of([[1.5, 0, 0], [0, 2, 0.8], [0, 0, 3]]),
}
FRAMES = {"RAS": 1, "LPS": 1, "LSA": 1000}
SURFACES = ("mesh.stl", "mesh.obj", "mesh.ply", "mesh.vtp", "points.vtp")


@pytest.fixture(scope="module")
def slicer(tmp_path_factory):
    """Slicer is started once, for all the files."""
    inputs, folder, notices, clouds = *map(tmp_path_factory.mktemp, ("inputs", "exports")), {}, {}
    for name, affine in AFFINES.items():
        nibabel.save(nibabel.Nifti1Image(VOXELS, affine), inputs / "case.nii")
        colours = {label: tuple(colour) for label, colour in COLOURS.items()}
        clouds[name] = load(inputs / "case.nii").replace(label_names=NAMES, label_colours=colours)
        for suffix in (".nii", ".nii.gz", ".seg.nrrd"):
            notices[name + suffix] = save(clouds[name], folder / f"{name}{suffix}")
    cloud = clouds["turned"]
    for frame, unit in FRAMES.items():
        for name in SURFACES:
            save(to_frame(cloud, frame, unit), folder / f"{frame}-{name}", mesh=name.startswith("mesh"))
    shutil.copy(save_structures(to_frame(cloud, "LSA", 1000), inputs / "parts", "obj")[0], folder / "part.obj")
    for suffix in (".csv", ".ctbl"):
        save_colour_table(cloud, folder / f"colours{suffix}")
    (inputs / "masks").mkdir()
    for name, mask in (("liver", VOXELS == 1), ("body", VOXELS > 0)):
        nibabel.save(nibabel.Nifti1Image(mask.astype(np.uint8), AFFINES["turned"]), inputs / "masks" / f"{name}.nii")
    save(load(inputs / "masks"), folder / "layers.seg.nrrd")
    script = Path(__file__).with_name("slicer_readers.py")
    subprocess.run([os.environ["MEDPOINTS_SLICER"], "-I", script, folder], check=True)
    report = json.loads((folder / "saved/report.json").read_bytes())
    return SimpleNamespace(report=report, notices=notices, cloud=cloud, saved=folder / "saved")


def corners_of(shape, affine):
    """In one order, since Slicer reverses an axis of a left-handed grid."""
    corners = nibabel.affines.apply_affine(affine, np.argwhere(np.ones((2, 2, 2))) * np.subtract(shape, 1))
    return corners[np.argsort(corners @ [1, 2.1, 3.7])]


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".seg.nrrd"])
@pytest.mark.parametrize("grid", AFFINES)
def test_a_label_map_lies_on_its_grid_or_says_that_slicer_refuses_it(slicer, grid, suffix):
    found, notices = slicer.report[grid + suffix], " ".join(slicer.notices[grid + suffix])
    if grid == "tilted" and suffix != ".seg.nrrd":
        assert "orthonormal" in found["error"] and ".seg.nrrd" in notices
        return
    near = {"abs": 0.2 if grid == "rounded" else 1e-4}
    assert tuple(found["shape"]) == VOXELS.shape and not notices
    assert corners_of(found["shape"], found["affine"]) == pytest.approx(corners_of(VOXELS.shape, AFFINES[grid]), **near)
    for label, segment in zip(NAMES, found["segments"], strict=True):
        indices = np.argwhere(label == VOXELS)
        assert (segment["label"], segment["count"]) == (label, len(indices))
        assert segment["centre"] == pytest.approx(nibabel.affines.apply_affine(AFFINES[grid], indices.mean(0)), **near)
        assert suffix != ".seg.nrrd" or (segment["name"], segment["colour"]) == (NAMES[label], COLOURS[label])


def test_overlapping_segments_are_both_whole(slicer):
    counts = {segment["name"]: segment["count"] for segment in slicer.report["layers.seg.nrrd"]["segments"]}
    assert counts == {"body": np.count_nonzero(VOXELS), "liver": np.count_nonzero(VOXELS == 1)}


@pytest.mark.parametrize("cropped", ["", "cropped-"])
@pytest.mark.parametrize("grid", AFFINES)
def test_a_segmentation_that_slicer_saved_again_is_on_the_grid_of_its_image(slicer, tmp_path, grid, cropped):
    path = slicer.saved / f"{cropped}{grid}.seg.nrrd"
    assert (b"sizes: 24 14 16" in path.read_bytes()) != bool(cropped)
    cloud = load(path)
    whole = to_frame(cloud, "RAS").label_map.grid
    assert corners_of(whole.shape, whole.affine) == pytest.approx(corners_of(VOXELS.shape, AFFINES[grid]), abs=1e-3)
    assert cloud.label_names == NAMES and not any(row.cut_off for row in measure(cloud))


@pytest.mark.parametrize("name", SURFACES)
@pytest.mark.parametrize("frame", FRAMES)
def test_a_model_lies_in_its_place(slicer, frame, name):
    found, cloud = slicer.report[f"{frame}-{name}"], slicer.cloud
    points, cells = (cloud.mesh.vertices.points, cloud.mesh.triangles()) if "mesh" in name else [cloud.points] * 2
    assert found["bounds"] == pytest.approx(np.c_[points.min(axis=0), points.max(axis=0)].ravel(), abs=1e-3)
    assert found["cells"] == len(cells) and (not name.endswith(".vtp") or "label" in found["arrays"])


def test_a_closed_structure_lies_in_its_place(slicer):
    centre = np.reshape(slicer.report["part.obj"]["bounds"], (3, 2)).mean(axis=1)
    assert centre == pytest.approx(nibabel.affines.apply_affine(AFFINES["turned"], [4.5, 5.5, 6.5]), abs=0.01)


@pytest.mark.parametrize(
    ("suffix", "names"), [(".ctbl", list(NAMES.values())), (".csv", ["11", "the 'big' one, 肝", "'=liver"])]
)
def test_a_colour_table_has_its_names_and_colours(slicer, suffix, names):
    expected = {str(label): [name, COLOURS[label]] for label, name in zip(NAMES, names, strict=True)}
    assert slicer.report[f"colours{suffix}"] == expected


def test_the_colour_table_that_slicer_saves_names_a_label_map(slicer, tmp_path):
    shutil.copy(slicer.saved / "colours.csv", tmp_path)
    nibabel.save(nibabel.Nifti1Image(VOXELS, np.eye(4)), tmp_path / "case.nii")
    assert load(tmp_path / "case.nii").label_names == NAMES | {2: "the 'big' one, 肝"}
