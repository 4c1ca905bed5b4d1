import subprocess
import sys

import pytest
from typer.testing import CliRunner

from medpoints import load, save
from medpoints.app.cli import application


@pytest.fixture
def run(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(shapes.cloud_of(shapes.cut), "cut.stl")
    save(shapes.cloud_of(shapes.knobbly), "whole.stl")
    return lambda line: CliRunner().invoke(application, ["implant", *line.split()], catch_exceptions=False)


def test_it_writes_the_piece_and_the_repaired_bone(run, shapes):
    result = run("cut.stl -o piece.ply --center 26 0 66 --radius 25 --guide whole.stl --repaired mended.stl")
    assert result.exit_code == 0 and " ml, shaped from the guide" in result.output
    assert "It is put in along (" in result.output and result.output.count("Pass, ") == 4
    piece = load("piece.ply")
    assert piece.is_generated.all() and "doubt_mm" in piece.fields and shapes.dice(piece, shapes.knob) > 0.95
    assert shapes.dice(load("mended.stl"), shapes.knobbly) > 0.99


@pytest.mark.parametrize("marking", ["--center 8 0 66 --normal 1 0 0", "--paint dabs.xyz --radius 6"])
def test_a_defect_is_marked_by_a_plane_or_by_paint(run, shapes, tmp_path, marking):
    (tmp_path / "dabs.xyz").write_text("13 0 61\n13 2 63\n")
    assert run(f"cut.stl -o piece.stl --guide whole.stl {marking}").exit_code == 0
    assert shapes.dice(load("piece.stl"), shapes.knob) > 0.95


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("whole.stl -o piece.stl", "Nothing seems to be missing"),
        ("cut.stl -o piece.stl --guide whole.stl --direction 1 0 0 --undercuts --strict", "FAIL, slides in"),
        ("cut.stl -o piece.stl --radius 20", "--center"),
        ("cut.stl -o piece.stl --center 0 0 0 --normal 0 0 0", "must have a direction"),
        ("cut.stl -o piece.stl --repaired piece.stl", "different names"),
        ("cut.stl -o whole.stl --guide whole.stl --force", "never overwritten"),
        ("cut.stl -o cut.stl --force", "never overwritten"),
    ],
)
def test_it_writes_nothing_when_it_should_not(run, tmp_path, line, words):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(line)
    assert result.exit_code and words in result.output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_process_ends_with_no_complaint_of_solids_that_were_never_freed(run):
    line = "implant whole.stl -o piece.stl --center 26 0 66 --radius 15 --resect --guide whole.stl --repaired all.stl"
    program = [sys.executable, "-c", "from medpoints.app.cli import main; main()"]
    assert "leaked" not in subprocess.run([*program, *line.split()], capture_output=True, check=True, text=True).stderr
