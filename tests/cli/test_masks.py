import csv

import numpy as np
import pytest
from typer.testing import CliRunner

from medpoints.app.cli import application
from medpoints.core import load, measure, save
from medpoints.resources import SAMPLE, SAMPLE_LABEL_MAP


def test_a_fraction_counts_the_structure_at_the_centre(tmp_path):
    chest = load(SAMPLE)
    liver = next(label for label, name in chest.label_names.items() if name == "liver")
    points = chest.points[chest.labels == liver]
    options = ["--center", *map(str, points[0]), "--fraction", "0.2"]
    result = CliRunner().invoke(application, ["complete", str(SAMPLE), "-o", str(tmp_path / "out.ply"), *options])
    assert result.exit_code == 0, result.output
    filled = load(tmp_path / "out.ply")
    assert len(chest) - np.sum(~filled.generated) == pytest.approx(0.2 * len(points), abs=1)


def run(*arguments):
    return CliRunner().invoke(application, list(map(str, arguments)))


def test_an_organ_that_is_cut_off_is_completed_to_the_volume_that_measure_estimates(tmp_path):
    save(load(SAMPLE_LABEL_MAP)["kidney_left"], kidney := tmp_path / "kidney.seg.nrrd")
    assert run("measure", kidney, "--estimate", "-o", tmp_path / "volumes.csv").exit_code == 0
    (row,) = csv.DictReader((tmp_path / "volumes.csv").read_text("utf-8-sig").splitlines())
    result = run("complete", kidney, "--structure", "kidney", "--cut-off", "-o", tmp_path / "whole.seg.nrrd")
    assert result.exit_code == 0 and "ml before" in result.output, result.output
    parts = {each.structure: each.volume_ml for each in measure(tmp_path / "whole.seg.nrrd")}
    assert parts["kidney_left"] == pytest.approx(float(row["volume_ml"]), rel=1e-4)
    assert sum(parts.values()) == pytest.approx(float(row["whole_ml"]), rel=1e-3)
    assert float(row["whole_low_ml"]) < float(row["whole_ml"]) < float(row["whole_high_ml"])


@pytest.mark.parametrize("options", ["--cut-off", "--normal 0 0 1", "--center 0 0 0 --radius 5 --normal 0 0 1"])
def test_half_a_mask_or_two_are_refused(tmp_path, options):
    assert run("complete", SAMPLE, "-o", tmp_path / "out.ply", *options.split()).exit_code == 2
