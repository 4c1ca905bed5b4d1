"""What goes back into the user's work, read by other people's libraries."""

import csv

import nibabel
import numpy as np
import pytest
import trimesh
from PyQt6.QtCore import Qt

LIVER, SPLEEN = (50, 40, 0), (-50, 25, 0)
CONTROL = Qt.KeyboardModifier.ControlModifier


def test_a_real_label_map_is_segmented_corrected_and_exported(user, shared, tmp_path):
    path = shared / "anatomy" / "totalsegmentator" / "s0006.nii.gz"
    user.drop(path)
    user.wait()
    user.press("S")
    user.wait()
    user.press("B")
    user.stage.tool.target.setEditText("lesion")
    x, y = user.pixel_of("liver")
    user.drag((x - 5, y), (x + 5, y))
    numbers = {name: label for label, name in user.cloud.label_names.items() if label in user.cloud.labelling.used}
    painted = user.cloud.points[user.cloud.labelling.by_person]
    assert len(painted) > 20

    user.answering(lambda: user.press("Ctrl+L"), tmp_path / "labels.nii.gz")
    user.export(tmp_path, "the surface", "each", "STL")
    user.export(tmp_path / "volumes.csv", "a table")

    before, after = nibabel.load(path), nibabel.load(tmp_path / "labels.nii.gz")
    own, voxels = np.asarray(before.dataobj), np.asarray(after.dataobj)
    assert after.shape == before.shape
    assert np.allclose(after.affine, before.affine)
    assert not voxels[own == 0].any()
    assert (voxels[own == numbers["liver"]] == numbers["liver"]).mean() > 0.8, "the liver keeps the file's number"
    lesion = nibabel.affines.apply_affine(after.affine, np.argwhere(voxels == numbers["lesion"]))
    assert np.linalg.norm(lesion.mean(axis=0) - painted.mean(axis=0)) < 25

    millilitres = np.bincount(voxels.ravel()) * abs(np.linalg.det(after.affine)) / 1000
    with (tmp_path / "volumes.csv").open(newline="") as file:
        table = {row["structure"]: float(row["volume_ml"]) for row in csv.DictReader(file)}
    assert {"liver", "lesion"} < table.keys()
    for name, volume in table.items():
        assert volume == pytest.approx(millilitres[numbers[name]], rel=1e-4), name
    for name in ("liver", "lesion", "aorta"):
        solid = trimesh.load_mesh(tmp_path / "s0006_structures" / f"{name}.stl")
        assert solid.is_watertight, name
        assert solid.volume / 1000 == pytest.approx(table[name], rel=0.02), name


def test_corrections_survive_segmenting_again(user, models, balls):
    user.show(balls)
    user.press("S")
    user.wait()
    user.press("B")
    user.click(SPLEEN, CONTROL)
    user.drag((45, 40, 0), (55, 40, 0))
    own = user.cloud.labelling.by_person
    user.press("S")
    user.wait()
    assert len(models.calls) == 2
    assert own.sum() > 10
    assert {user.cloud.label_names[label] for label in user.cloud.labels[own]} == {"spleen"}
    assert np.array_equal(user.cloud.reference_labels, balls.labels)


def test_the_list_shows_volumes_that_follow_an_edit(user, organs):
    user.drop(organs)
    user.wait()
    assert user.listed("ml") == {"gallbladder": "0.064", "liver": "216", "spleen": "27"}
    user.click(SPLEEN)
    user.answering(user.window.structures.rename, "liver")
    assert user.listed("ml") == {"gallbladder": "0.064", "liver": "243"}


def test_a_small_structure_copied_to_its_own_cloud_has_its_mesh_and_enough_points(user, organs):
    user.drop(organs)
    user.wait()
    assert user.cloud.labelling.counts[3] < 1024
    user.window.structures.search.setText("gall")
    user.window.structures.extract()
    user.wait()
    mesh = user.cloud.mesh
    assert len(user.cloud) >= 1024
    assert trimesh.Trimesh(mesh.vertices.points, mesh.triangles()).volume == pytest.approx(64, rel=0.02)


def test_a_second_windows_save_of_one_workspace_asks_first(new_user, balls, tmp_path):
    path, first = tmp_path / "work.medpoints", new_user()
    first.show(balls)
    first.answering(lambda: first.press("Ctrl+S"), path)
    second = new_user()
    second.drop(path)
    second.wait()
    first.focus()
    first.choose(first.window.clouds.unit, "centimetres")
    first.answering(lambda: first.press("Ctrl+S"))
    theirs = path.read_bytes()
    second.focus()
    second.answering(lambda: second.press("Ctrl+S"), "Cancel")
    assert path.read_bytes() == theirs
    second.answering(lambda: second.press("Ctrl+S"), "Replace it")
    assert path.read_bytes() != theirs
