"""Preparing and drawing samples when each side and level is a label of its own."""

import json

import nibabel
import numpy as np
import pytest
import torch
import trimesh

from medpoints.core import Cloud, save
from medpoints.core.networks.presets import preset
from medpoints.training.cli import main
from medpoints.training.data.centres import centres_of
from medpoints.training.data.prepared import Dataset
from medpoints.training.data.sampler import Sampler
from medpoints.training.data.vocabulary import Vocabulary
from medpoints.training.tasks import Classification


def prepare(tmp_path, *options):
    assert main(["prepare", str(tmp_path / "in"), "-o", str(tmp_path / "out"), *options]) == 0
    return Dataset.read(tmp_path / "out")


def test_a_mirrored_skeleton_has_its_sides_swapped(tmp_path, capsys):
    (folder := tmp_path / "in" / "one").mkdir(parents=True)
    for name, x, radius in (("hip_left", -150, 30), ("hip_right", 150, 60)):
        trimesh.creation.icosphere(2, radius).apply_translation((x, 0, 0)).export(folder / f"{name}.stl")
    data = prepare(tmp_path).by_structure()
    assert "hip merges hip_left, hip_right" in capsys.readouterr().out and data.class_names == ("hip_left", "hip_right")
    sampler, rng, large_on_the_left = Sampler(data, True), np.random.default_rng(0), []
    for _ in range(60):
        points, kinds = sampler.scene(512, rng)
        if len(set(kinds.tolist())) == 2:
            assert points[kinds == 0, 0].mean() < points[kinds == 1, 0].mean()
            large_on_the_left.append((kinds == 0).mean() > 0.5)
    assert 0.25 < np.mean(large_on_the_left) < 0.75


def test_a_mirrored_bone_is_the_other_side_and_its_directions_follow_it(tmp_path):
    (folder := tmp_path / "in" / "one").mkdir(parents=True)
    wedge = trimesh.convex.convex_hull([(0, 0, 0), (-90, 0, 0), (0, 40, 0), (0, 0, 20)])  # it points to the left
    wedge.export(folder / "femur_left.stl")
    task, rng, sides = (
        Classification(preset("compact", "classify"), prepare(tmp_path), True),
        np.random.default_rng(0),
        [],
    )
    for _ in range(60):
        sample = task.sample(4096, rng)
        if (lateral := sample["directions"][0]).any():
            tip = sample["xyz"][np.linalg.norm(sample["xyz"], axis=1).argmax()]
            sides.append(tip @ lateral > 0)
    assert len(sides) > 30 and np.mean(sides) > 0.85


def test_generated_points_are_not_learnt_from(tmp_path):
    (tmp_path / "in").mkdir()
    points = np.random.default_rng(0).normal(size=(900, 3)) + (np.arange(900) >= 600)[:, None] * 50
    save(Cloud(points, np.ones(900, int), {1: "liver"}, generated=np.arange(900) >= 600), tmp_path / "in" / "a.ply")
    (liver,) = prepare(tmp_path).subjects[0].structures()
    assert len(liver.points) == 600 and liver.points.max() < 10


def test_a_class_takes_only_what_it_names(tmp_path):
    (tmp_path / "classes.txt").write_text("rib_left_1\nliver\nkidney\n")
    kind_of = Vocabulary.read(tmp_path / "classes.txt").kind_of
    assert [kind_of(name) for name in ("rib_1_left", "rib_left_12", "liver_tumor", "Left Kidney")] == [0, -1, -1, 2]


def test_forms_and_a_ct_train_the_models_on_voxels(tmp_path):
    (folder := tmp_path / "in").mkdir()
    labels = np.zeros((40, 40, 60), np.uint8)
    labels[8:32, 8:32, 6:28], labels[8:32, 8:32, 32:54] = 1, 2
    affine = np.diag([-1.5, 1.5, 1.5, 1])
    nibabel.save(nibabel.Nifti1Image(labels, affine), folder / "spine.nii")
    nibabel.save(nibabel.Nifti1Image(np.where(labels, 500, -300).astype(np.int16), affine), folder / "scan.nii")
    (folder / "labels.json").write_text(json.dumps({1: "vertebrae_L2", 2: "vertebrae_L1"}))
    (folder / "subjects.csv").write_text("file,split,patient\nspine.nii,train,a\n./spine.nii,val,b\n")
    (folder / "ct.csv").write_text("file,ct\nspine.nii,scan.nii\n")
    trained, validating = prepare(tmp_path, "--forms").subjects
    assert {"fused", "200 HU, 2 mm"} <= set(trained.forms) and not validating.forms
    assert np.bincount(trained.voxels("labels").ravel())[1:] == pytest.approx([24 * 24 * 22] * 2, rel=0.1)
    options = ["--steps", "2", "--validation-samples", "2"]
    for task in ("bones", "solid"):
        assert main(["train", task, str(tmp_path / "out"), "-o", str(tmp_path / task), *options]) == 0
        assert (tmp_path / task / "model.safetensors").exists()


def test_a_vertebra_points_to_its_centre_and_a_rib_to_its_own_centreline():
    rng = np.random.default_rng(0)
    kinds, turns, along = rng.integers(3, size=6000), rng.uniform(0, 2 * np.pi, 6000), rng.uniform(-0.6, 0.6, 6000)
    axes = np.array([0, 0.11, 1])[kinds]  # two ribs that nearly touch, of radius 5 mm
    dense = torch.tensor(np.stack([along, 0.05 * np.cos(turns), axes + 0.05 * np.sin(turns)], 1), dtype=torch.float32)
    is_rib, rows = torch.tensor([True, True, False, True]), torch.arange(6000)[None]
    centres = centres_of(dense[None], torch.from_numpy(kinds)[None], rows, is_rib)[0].numpy()
    expected = np.stack([along * (kinds < 2), 0 * along, axes], 1)
    assert np.quantile(np.linalg.norm(centres - expected, axis=1), 0.8) < 0.04
    assert np.abs(centres - expected)[:, 2].max() < 0.025
