"""Meshes that we write, as trimesh reads them, and what they measure."""

import subprocess
import sys

import numpy as np
import pytest
import pyvista
import trimesh

from medpoints import MedPointsError, Sphere, classify, complete, load, measure, save
from medpoints.core.formats import save_structures


@pytest.mark.parametrize("suffix", ["stl", "ply", "obj"])
def test_each_structure_is_one_closed_mesh_of_its_voxels_volume(case, ml, tmp_path, suffix):
    paths = save_structures(case, tmp_path / "out", suffix, mesh=True)
    for path, label in zip(paths, (5, 9, 17), strict=True):
        mesh = trimesh.load_mesh(path)
        mesh.merge_vertices(merge_norm=True)
        assert mesh.is_volume and mesh.volume / 1000 == pytest.approx(ml[label], rel=0.35 if label == 9 else 0.02)


def test_a_label_map_is_measured_by_its_voxels(case, ml):
    rows = {row.label: row for row in measure(case)}
    assert {label: row.volume_ml for label, row in rows.items()} == pytest.approx(ml)
    assert (rows[5].structure, rows[5].pieces, rows[5].basis, rows[5].generated) == ("liver", 1, "voxels", False)
    assert rows[5].extent_mm[0] == pytest.approx(21 * 1.2, abs=1.5)


def test_an_stl_comes_out_as_it_went_in(tmp_path):
    (ring := trimesh.creation.torus(30, 8)).export(tmp_path / "in.stl")
    save(load(tmp_path / "in.stl"), tmp_path / "out.stl")
    again = trimesh.load_mesh(tmp_path / "out.stl")
    assert len(again.faces) == len(ring.faces) and again.volume == pytest.approx(ring.volume)


def test_a_mesh_divided_by_labels_is_closed_at_the_cut(tmp_path):
    trimesh.creation.icosphere(4, 20).export(tmp_path / "ball.stl")
    ball = load(tmp_path / "ball.stl")
    halves = ball.replace(labels=1 + (ball.points[:, 2] > 0), label_names={1: "lower", 2: "upper"})
    meshes = [trimesh.load_mesh(path) for path in save_structures(halves, tmp_path / "out", "stl")]
    assert all(mesh.is_volume for mesh in meshes)
    assert [mesh.volume for mesh in meshes] == pytest.approx([16755, 16755], rel=0.03)


def test_bare_points_get_a_surface_that_is_said_to_be_reconstructed(tmp_path):
    points = trimesh.sample.sample_surface(trimesh.creation.icosphere(4, 20), 6000, seed=0)[0]
    assert "reconstructed" in save(points, tmp_path / "a.stl")[0]
    mesh = trimesh.load_mesh(tmp_path / "a.stl")
    assert mesh.is_volume and mesh.volume == pytest.approx(33510, rel=0.04)
    assert measure(points)[0].basis == "reconstructed"


def test_an_accepted_fill_keeps_the_mesh_and_is_flagged(case, ml, tmp_path):
    liver = case.subset(case.labels == 5)
    filled = complete(liver, Sphere(liver.points[liver.points[:, 2].argmax()], 8)).cloud
    save(filled, tmp_path / "a.stl")
    mesh = trimesh.load_mesh(tmp_path / "a.stl")
    assert mesh.is_volume and mesh.volume / 1000 == pytest.approx(ml[5], rel=0.06)
    assert measure(filled)[0].generated and load(tmp_path / "a.stl").is_generated.any()


def test_a_small_structure_is_sampled_afresh_when_it_is_alone(case, tmp_path):
    few = case.subset(np.flatnonzero(case.labels == 9))
    assert classify(few) and len(load(save_structures(case, tmp_path / "out")[1])) >= 1024


def test_tasks_take_paths_and_other_libraries_objects(label_map, case, ml):
    ball = trimesh.creation.icosphere(3, 10)
    for thing in (ball, pyvista.wrap(ball)):
        assert measure(thing)[0].volume_ml == pytest.approx(ball.volume / 1000)
    assert measure(str(label_map))[0].volume_ml == pytest.approx(ml[5])
    assert case.subset(case.labels == 5).to_trimesh().is_volume and case.to_pyvista().n_points
    with pytest.raises(MedPointsError):
        measure({"not": "a cloud"})


def test_the_public_names_need_no_torch(label_map):
    program = "import sys, medpoints as m; m.save, m.measure(m.load(sys.argv[1])); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program, label_map], check=False).returncode == 0
