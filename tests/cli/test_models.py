"""The model commands, on the shipped weights. How good their results are is tested with the tasks."""

import json
from importlib.resources import files

import numpy as np
import pytest

from medpoints.core import load, save


@pytest.fixture(scope="module")
def liver():
    chest = load(files("medpoints.resources") / "sample/chest.ply")
    label = next(label for label, name in chest.label_names.items() if name == "liver")
    return chest.subset(np.flatnonzero(chest.labels == label)[:2000])


@pytest.fixture(autouse=True)
def liver_file(liver, tmp_path):
    save(liver, tmp_path / "liver.ply")


def test_classify_reports_each_file_even_when_one_is_bad(run, make):
    make("few.ply")
    result = run("classify few.ply liver.ply --json --top 3", 1)
    bad, good = json.loads(result.stdout)
    assert (bad["file"], good["file"]) == ("few.ply", "liver.ply")
    assert "6 distinct points" in bad["error"]
    assert "Error: few.ply" in result.stderr
    probabilities = [prediction["probability"] for prediction in good["predictions"]]
    assert (len(probabilities), probabilities) == (3, sorted(probabilities, reverse=True))
    assert run("classify liver.ply").stdout.startswith(f"liver.ply: {good['predictions'][0]['name']} ")


def test_classify_gives_a_bones_side_and_levels(run, tmp_path):
    chest = load(files("medpoints.resources") / "sample/chest.ply")
    label = next(label for label, name in chest.label_names.items() if name == "rib_left_7")
    save(chest.subset(chest.labels == label), tmp_path / "bone.ply")
    (result,) = json.loads(run("classify bone.ply --json").stdout)
    assert result["side"] == "left" and "7" in result["levels"]
    assert "(left, " in run("classify bone.ply").stdout


def test_segment_keeps_the_points_and_the_file_s_own_labels(run, liver):
    run("segment liver.ply -o out.csv")
    result = load("out.csv")
    np.testing.assert_equal((result.points, result.reference_labels), (liver.points, liver.labels))
    assert len(result.labels) == len(result.confidence) == len(liver)


def test_a_batch_passes_a_bad_file_and_keeps_inputs_of_one_name_apart(run, liver, tmp_path):
    sizes = {"a/case.ply": 300, "b/case.ply": 301, "b/Case.npz": 302}
    for name, size in sizes.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save(liver.subset(np.arange(size)), tmp_path / name)
    (tmp_path / "bad.ply").touch()
    result = run(f"segment bad.ply {' '.join(sizes)} ./a/case.ply -o out --force", 1)
    assert "bad.ply: The file is empty" in result.stderr
    written = {path.name: len(load(path)) for path in (tmp_path / "out").iterdir()}
    assert written == {"a_case.ply": 300, "b_Case.ply": 302, "b_case_2.ply": 301}


def test_a_batch_never_writes_over_another_of_its_inputs(run, liver, tmp_path):
    (tmp_path / "out").mkdir()
    save(liver, tmp_path / "out/a_liver.ply")
    before = (tmp_path / "out/a_liver.ply").read_bytes()
    assert "is an input" in run("segment out/a_liver.ply liver.ply -o out --force", 1).stderr
    assert (tmp_path / "out/a_liver.ply").read_bytes() == before
    assert len(load("out/liver.ply")) == len(liver)


def test_complete_flags_what_it_generates(run, liver):
    centre = " ".join(map(str, liver.points[liver.points[:, 2].argmin()]))
    assert "kept 1,600, removed 400" in run(f"complete liver.ply -o out.ply --center {centre} --fraction 0.2").stdout
    result = load("out.ply")
    assert result.generated.tolist() == [False] * 1600 + [True] * (len(result) - 1600)
    assert len(result) > 1600


def test_a_damaged_weights_file_is_named(run, tmp_path):
    (tmp_path / "mine.safetensors").write_bytes(b"not weights")
    assert "mine.safetensors" in run("segment liver.ply -o out.ply --model mine.safetensors", 1).stderr
    assert not (tmp_path / "out.ply").exists()


def test_an_unused_card_is_mentioned_once_in_a_batch(run, make, monkeypatch):
    from medpoints.app.cli import models

    monkeypatch.setattr("medpoints.core.runtime.devices.unused_card_notice", lambda: "The card is unused.")
    models._mention_unused_card.cache_clear()
    make("few.ply")
    assert run("classify liver.ply few.ply", 1).stderr.count("The card is unused.") == 1


def test_training_commands_get_their_arguments_as_typed(run, monkeypatch):
    calls = []
    monkeypatch.setattr("medpoints.training.cli.main", lambda arguments: calls.append(arguments) or 3)
    run("train data --steps=5 -o runs -h --help", 3)
    assert calls == [["train", "data", "--steps=5", "-o", "runs", "-h", "--help"]]


def test_doctor_prints_the_report(run):
    assert "cpu" in run("doctor").stdout.lower()
