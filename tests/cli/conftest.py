import numpy as np
import pytest
from typer.testing import CliRunner

from medpoints.app.cli import application
from medpoints.core import Cloud, save


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(application, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def make(tmp_path):
    """Save a small labelled cloud under the given name."""

    def make(name, count=6):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        points = np.arange(3.0 * count).reshape(count, 3)
        save(Cloud(points, 1 + np.arange(count) % 2, {1: "liver", 2: "[red]rib\x1b[2J"}), path)
        return path

    return make
