"""Files that the first release wrote must open for good. Never regenerate those in format_1."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from safetensors.torch import save_file

from medpoints.core.networks.build import build_network
from medpoints.core.networks.presets import PRESETS
from medpoints.training.checkpoints import design_in
from medpoints.training.cli import main
from medpoints.training.config import RunConfig

STORED = Path(__file__).parent / "format_1"


def test_version_1_weights_still_score_on_version_1_data(capsys):
    assert main(["evaluate", str(STORED / "run" / "model.safetensors"), str(STORED / "prepared"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sound"]["Dice"] > 0.95


def test_a_version_1_run_resumes(tmp_path, capsys):
    shutil.copytree(STORED / "run", tmp_path / "run")
    assert main(["train", "segment", str(STORED / "prepared"), "-o", str(tmp_path / "run"), "--steps", "61"]) == 0
    assert "from step 60" in capsys.readouterr().out


def test_a_run_resumes_as_the_network_that_it_began_as(prepared, tmp_path, capsys, monkeypatch):
    command = [
        "train",
        "classify",
        str(prepared),
        "-o",
        str(tmp_path),
        "--batch-size",
        "2",
        "--validation-samples",
        "2",
    ]
    assert main([*command, "--steps", "1"]) == 0
    monkeypatch.setitem(PRESETS["compact"], "classify", replace(PRESETS["compact"]["classify"], head_channels=(64,)))
    assert main([*command, "--steps", "2"]) == 0 and "from step 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("version", "task", "count"),
    [
        (1, "segment", 2067746),
        (1, "frame", 769707),
        (2, "segment", 2470536),
        (2, "classify", 832609),
        (2, "complete", 1175093),
    ],
)
def test_an_older_checkpoint_gets_the_compact_network_of_its_time(tmp_path, version, task, count):
    """The counts are of the weights that those releases' networks had, for one class."""
    save_file({}, tmp_path / "checkpoint", {"version": str(version)})
    network = build_network(design_in(tmp_path / "checkpoint", RunConfig(task, "")), 1)
    assert sum(weight.numel() for weight in network.parameters()) == count
