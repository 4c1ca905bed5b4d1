import numpy as np
import pytest
from typer.testing import CliRunner

from medpoints.app.cli import application
from medpoints.core import load
from medpoints.resources import SAMPLE


def test_a_fraction_counts_the_structure_at_the_centre(tmp_path):
    chest = load(SAMPLE)
    liver = next(label for label, name in chest.label_names.items() if name == "liver")
    points = chest.points[chest.labels == liver]
    options = ["--center", *map(str, points[0]), "--fraction", "0.2"]
    result = CliRunner().invoke(application, ["complete", str(SAMPLE), "-o", str(tmp_path / "out.ply"), *options])
    assert result.exit_code == 0, result.output
    filled = load(tmp_path / "out.ply")
    assert len(chest) - np.sum(~filled.generated) == pytest.approx(0.2 * len(points), abs=1)
