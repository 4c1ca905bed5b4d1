"""Files that the first release wrote must open for good. Never regenerate those in format_1."""

import json
import shutil
from pathlib import Path

from medpoints.training.cli import main

STORED = Path(__file__).parent / "format_1"


def test_version_1_weights_still_score_on_version_1_data(capsys):
    assert main(["evaluate", str(STORED / "run" / "model.safetensors"), str(STORED / "prepared"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sound"]["Dice"] > 0.95


def test_a_version_1_run_resumes(tmp_path, capsys):
    shutil.copytree(STORED / "run", tmp_path / "run")
    assert main(["train", "segment", str(STORED / "prepared"), "-o", str(tmp_path / "run"), "--steps", "61"]) == 0
    assert "from step 60" in capsys.readouterr().out
