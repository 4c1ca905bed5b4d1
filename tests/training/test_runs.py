import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from medpoints.core import Cloud, Sphere, classify, complete, segment
from medpoints.core.networks.models import Model, load_model
from medpoints.core.networks.presets import preset
from medpoints.training import loop
from medpoints.training.cli import main
from medpoints.training.config import RunConfig
from medpoints.training.data.prepared import Dataset
from medpoints.training.data.sampler import merged
from medpoints.training.evaluation import protocols
from medpoints.training.tasks import TASKS

QUICK = ["--batch-size", "2", "--validation-samples", "2", "--precision", "fp32"]
MINIATURE = ["--preset", "miniature", *QUICK]


def train(task, prepared, out, *options, code=0):
    assert main(["train", task, str(prepared), "-o", str(out), *options]) == code
    return out / "model.safetensors"


def held_out(prepared, name=None):
    structures = Dataset.read(prepared).split("test").subjects[0].structures()
    return merged([part for part in structures if name in (None, part.name)], 1000, np.random.default_rng(0))


def test_a_classifier_learns_and_is_opened_and_scored(prepared, tmp_path, capsys):
    (tmp_path / "settings.toml").write_text("steps = 60\nbatch_size = 6\naugment = false\n[encoder]\nstates = 2\n")
    options = ["--config", str(tmp_path / "settings.toml"), "--preset", "miniature", "--precision", "fp32"]
    model = train("classify", prepared, tmp_path / "run", *options, "--validation-samples", "6")
    assert classify(Cloud(held_out(prepared, "aorta")[0]), model=model)[0].name == "aorta"
    saved = tomllib.loads((tmp_path / "run" / "config.toml").read_text("utf-8"))
    assert (saved["steps"], saved["encoder"], saved["seed"]) == (60, {"states": 2}, 0)
    assert any((tmp_path / "run" / "curves").iterdir())

    assert main(["evaluate", str(model), str(prepared), "-o", str(tmp_path / "scores")]) == 0
    scores = json.loads((tmp_path / "scores" / "scores.json").read_text("utf-8"))
    assert scores["authors"]["ACC"] == scores["pipeline"]["ACC"] == 1
    assert scores["classes"]["Kidney"] == {"subjects": 1, "ACC": 1, "ACC, pipeline": 1}
    assert "| sound " in capsys.readouterr().out and (tmp_path / "scores" / "confusion.png").stat().st_size


def test_a_segmenter_of_the_papers_design_learns_and_labels_every_point(prepared, tmp_path, capsys):
    model = train("segment", prepared, tmp_path, *MINIATURE, "--steps", "80", "--no-augment", "--learning-rate", "0.01")
    points, kinds = held_out(prepared)
    assert (segment(Cloud(points, frame="RAS", mm_per_unit=1), model=model).labels == kinds + 1).mean() > 0.9
    capsys.readouterr()
    assert main(["evaluate", str(model), str(prepared), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert set(scores["sound"]) == set(scores["authors"]) == {"mIoU", "Dice", "soft Dice"}
    assert scores["sound"]["Dice"] > 0.8 and scores["pipeline"]["Dice"] > 0.8


def test_the_pipelines_figure_is_that_of_what_segment_returns(monkeypatch):
    def half_unlabelled(cloud, **options):
        result = segment(cloud, **options)
        return result.replace(labels=result.labels * (np.arange(len(result)) % 2))

    model = Model.read(Path(__file__).parent / "format_1/run/model.safetensors")
    monkeypatch.setattr(protocols, "segment", half_unlabelled)
    scores = protocols.evaluate(
        model, Dataset.read(Path(__file__).parent / "format_1/prepared").split("test")
    ).summary()
    assert scores["sound"]["Dice"] > 0.95 and scores["pipeline"]["Dice"] == pytest.approx(2 / 3, abs=0.05)


def test_the_folding_decoder_fills_only_the_region(prepared, tmp_path, capsys):
    model = train("complete", prepared, tmp_path, *MINIATURE, "--steps", "3")
    points = held_out(prepared, "liver")[0]
    region = Sphere([0, 0, 20], 45)
    generated = complete(Cloud(points), region, model=model).generated
    assert len(generated) and region.contains(generated).all()
    capsys.readouterr()
    assert main(["evaluate", str(model), str(prepared), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["authors"]["CD"] > scores["sound"]["CD, nothing filled"] > 0 and scores["sound"]["EMD, exact"] > 0


def test_a_completer_that_learns_from_bare_points_has_no_signed_distance(prepared, tmp_path):
    shutil.copytree(prepared, bare := tmp_path / "bare")
    for path in bare.glob("*.normals.npy"):
        np.save(path, 0 * np.load(path))
    models = [
        Model.read(train("complete", data, tmp_path / "runs" / data.name, *QUICK, "--steps", "2"))
        for data in (prepared, bare)
    ]
    assert [model.config.completion_decoder for model in models] == ["surface", "patches"]


def test_a_completers_true_depths_agree_with_its_missing_surface(prepared):
    task = TASKS["complete"](preset("compact", "complete"), Dataset.read(prepared).split("train"), True)
    batch = task.batch(24, np.random.default_rng(0))
    apart = torch.cdist(batch["queries"], batch["target"]).amin(-1)
    assert (batch["depths"].abs() <= apart + 0.05).float().mean() > 0.98
    # Away from the gap, the normals that the model is shown tell inside from outside, and must say the same.
    known = (batch["probes"][..., 0] > 1.5) & (batch["probes"][..., 2].abs() > 0.3)
    assert known.sum() > 50 and (batch["probes"][..., 2].sign() == batch["depths"].sign())[known].float().mean() > 0.9
    assert batch["shape_hints"][:, 3].any() and not batch["shape_hints"][:, 3].all()  # some lie beyond planes


@pytest.mark.parametrize("task", ["classify", "segment", "complete", "frame", "holes"])
def test_each_shipped_model_fine_tunes(prepared, tmp_path, task):
    tuned = Model.read(train(task, prepared, tmp_path, *QUICK, "--steps", "2", "--start-from", "shipped"))
    shipped = load_model(task, None, torch.device("cpu"))
    before, after = (next(model.network.parameters()) for model in (shipped, tuned))
    assert 0 < (before - after).abs().max() < 0.01
    if task == "segment":
        rows = [model.network.head.weight[model.class_names.index("aorta")] for model in (shipped, tuned)]
        assert tuned.class_names == ("liver", "Kidney", "aorta") and torch.allclose(*rows, atol=0.01)


@pytest.mark.parametrize(("task", "preset"), [("classify", "miniature"), ("complete", "compact")])
def test_a_stopped_run_resumes_as_if_it_had_never_stopped(prepared, tmp_path, monkeypatch, task, preset):
    options = [*QUICK, "--preset", preset, "--steps", "6", "--validate-every", "2"]
    train(task, prepared, tmp_path / "whole", *options)
    step = loop.Run._step

    def interrupted(run, *arguments):
        if run.position.step == 3:
            raise KeyboardInterrupt
        return step(run, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Run, "_step", interrupted)
        train(task, prepared, tmp_path / "stopped", *options, code=1)
    train(task, prepared, tmp_path / "stopped")
    whole, resumed = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("whole", "stopped"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_another_run_never_overwrites_a_folder(prepared, tmp_path, capsys):
    before = train("classify", prepared, tmp_path, *MINIATURE, "--steps", "1").read_bytes()
    assert train("segment", prepared, tmp_path, *MINIATURE, code=1).read_bytes() == before
    assert "another task" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("stesp = 3", "Unknown setting: stesp"),
        ('steps = "many"', "steps takes"),
        ("batch_size = 0", "cannot be 0"),
        ('preset = "huge"', "no preset"),
        ('[encoder]\nname = "resnet"', "pointnet"),
        ("steps = ", "cannot be read"),
    ],
)
def test_bad_settings_name_their_cause(prepared, tmp_path, capsys, settings, cause):
    (tmp_path / "bad.toml").write_text(settings)
    train("classify", prepared, tmp_path / "run", "--config", str(tmp_path / "bad.toml"), code=1)
    assert cause in capsys.readouterr().err


def test_the_paper_preset_trains_by_the_papers_recipe():
    config = RunConfig.of({"task": "segment", "data": "d", "preset": "paper"})
    assert (config.optimiser, config.learning_rate, config.augment) == ("adam", 1e-4, False)


@pytest.mark.parametrize(("table", "rows"), [("table1", 6), ("table2", 5)])
def test_the_papers_tables(prepared, tmp_path, table, rows):
    assert main(["reproduce", table, "classify", str(prepared), "-o", str(tmp_path), *MINIATURE, "--steps", "1"]) == 0
    results = json.loads((tmp_path / f"{table}-classify.json").read_text("utf-8"))["rows"]
    assert len(results) == rows and all(row["steps"] == 1 and 0 <= row["ACC (authors)"] <= 1 for row in results)


WITHOUT_THE_VIEWERS_LIBRARIES = """
import runpy, sys
sys.modules.update(dict.fromkeys("PyQt6 vtk vtkmodules pyvista nibabel trimesh plyfile skimage typer".split()))
from medpoints.training import loop
train = loop.Run.train
def and_show_the_weights(run):
    best = train(run)
    print(f"weights {sum(weight.double().sum().item() for weight in run.model.network.parameters())};")
    return best
loop.Run.train = and_show_the_weights
runpy.run_module("medpoints.training", run_name="__main__")
"""


def test_two_processes_train_one_model_without_the_viewers_libraries(prepared, tmp_path):
    (tmp_path / "script.py").write_text(WITHOUT_THE_VIEWERS_LIBRARIES)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, str(tmp_path / "script.py")]
    arguments = ["train", "classify", str(prepared), "-o", str(tmp_path / "two"), *MINIATURE, "--steps", "3"]
    arguments += ["--minutes", "60"]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run([*launch, *arguments], env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    assert result.stdout.count("The best weights") == 1 and "2 processes" in result.stdout
    first, second = re.findall(r"weights\s*(-?[\d.]+)", result.stdout)
    assert first == second
    alone = load_file(train("classify", prepared, tmp_path / "one", *MINIATURE, "--steps", "3"))
    together = load_file(tmp_path / "two" / "model.safetensors")
    assert any(not torch.equal(alone[name], together[name]) for name in alone)
