import nibabel
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from medpoints import Cloud, MedPointsError, audit, load, repair, save, segment, teach
from medpoints.app.cli import application
from medpoints.core.networks.models import Model
from medpoints.resources import SAMPLE


def seed(number, count=1000):
    """An egg of 30 mm with a ball beside it, as no shipped model knows."""
    rng = np.random.default_rng(number)
    ball = rng.normal(size=(count, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    labels = np.where(np.arange(count) % 4, 1, 2)
    points = np.where(labels[:, None] == 1, ball * (8, 15, 7), 6 * ball + (0, 23, 2)) * rng.uniform(0.9, 1.1, 3)
    return Cloud(points, labels, {1: "husk", 2: "Kernel"}, frame="RAS", mm_per_unit=1, name=f"seed {number}")


def names_of(cloud):
    return np.array([cloud.label_names.get(label, "") for label in cloud.labels])


@pytest.fixture(scope="module")
def marks():
    return []


@pytest.fixture(scope="module")
def seeds(marks):
    return teach([seed(number) for number in range(3)], steps=40, watch=marks.append)


@pytest.fixture(scope="module")
def chest():
    cloud = load(SAMPLE).without_source()
    return cloud.subset(np.random.default_rng(0).permutation(len(cloud))[:3000])


def test_it_names_a_new_case_after_it_is_saved(seeds, tmp_path):
    seeds.save(str(tmp_path / "seeds.safetensors"))
    result = segment(seed(9).points, by="structure", model=tmp_path / "seeds.safetensors")
    assert np.mean(names_of(result) == names_of(seed(9))) > 0.97


def test_the_marks_are_of_a_case_that_was_left_out(seeds, marks):
    assert [(each.step, each.left_out) for each in marks] == [(20, "seed 2"), (40, "seed 2")]
    assert marks[-1].dice == seeds.about["lesson"]["left_out_dice"] and marks[-1].dice.keys() == {"husk", "Kernel"}
    assert marks[-1].mean_dice > 0.95


def test_it_forgets_nothing_and_finds_its_structures_nowhere_else(seeds, chest):
    shipped, taught = (segment(chest.points, by="structure", model=model) for model in (None, seeds))
    assert np.array_equal(taught.labels, shipped.labels) and taught.label_names == shipped.label_names


def test_a_structure_among_known_ones_is_learnt_from_one_case(chest):
    names = {label: "wing" if name == "scapula_left" else name for label, name in chest.label_names.items()}
    case = chest.replace(label_names=names)
    model = teach(case, steps=40)
    found, truth = (names_of(each) for each in (segment(chest.points, by="structure", model=model), case))
    assert "wing" in model.names and not model.about["lesson"]["left_out_dice"]
    assert 2 * np.sum((found == "wing") & (truth == "wing")) / (np.sum(found == "wing") + np.sum(truth == "wing")) > 0.7
    others = ~np.isin(truth, ["wing", ""]) & (found != "wing")
    assert np.mean((found == names_of(segment(chest.points, by="structure")))[others]) > 0.9


def test_it_stops_when_told_and_repeats_from_its_seed():
    first, second = (teach([seed(0, 300)], watch=lambda marks: True) for _ in range(2))
    assert first.about["lesson"]["steps"] == 20
    assert torch.equal(first.lesson.head.weight, second.lesson.head.weight)


def test_a_repair_puts_taught_names_right(seeds, tmp_path):
    x, y, z = np.indices((24, 52, 24)) - np.array([12, 18, 12])[:, None, None, None]
    voxels = 2 * ((x / 8) ** 2 + (y / 15) ** 2 + (z / 7) ** 2 < 1) + (x**2 + (y - 23) ** 2 + (z - 2) ** 2 < 36)
    voxels[0, 0, 0] = 2  # a piece too small to judge goes with the rest
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.uint8), np.eye(4)), path := tmp_path / "swapped.nii.gz")
    (tmp_path / "labels.json").write_text('{"1": "husk", "2": "kernel"}')
    assert not audit(path)
    result = repair(path, model=seeds)
    assert [str(change.problem) for change in result.changes] == ["misnamed"]
    assert result.cloud.label_map.segments[1].mask.count == np.sum(voxels == 2)
    assert not audit(result.cloud, model=seeds)


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        ([], "at least one"),
        ([seed(0).points], "no labels"),
        ([seed(0).replace(label_names={1: "rib_left_1", 2: "kidney"})], "nothing to teach"),
        ([seed(0), seed(1).replace(mm_per_unit=10)], "times the size"),
    ],
)
def test_bad_examples_are_refused(examples, cause):
    with pytest.raises(MedPointsError, match=cause):
        teach(examples)


def test_the_command_saves_a_model_and_replaces_nothing_unasked(tmp_path):
    files, out = [str(tmp_path / f"{number}.ply") for number in range(2)], str(tmp_path / "new" / "m.safetensors")
    for number, file in enumerate(files):
        save(seed(number, 300), file)

    def run(*more):
        return CliRunner().invoke(application, ["teach", *files, "--steps", "2", *more], catch_exceptions=False)

    assert "husk: Dice" in run("-o", out).stdout and Model.read(out).names[-2:] == ("husk", "Kernel")
    for refused, cause in ((run("-o", out), "--force"), (run("-o", files[0], "--force"), "is an input")):
        assert refused.exit_code == 1 and cause in refused.stderr
