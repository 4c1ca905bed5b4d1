import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest

from medpoints.core import load


def test_info_as_json(run, make):
    make("a.ply")
    facts = json.loads(run("info a.ply --json --frame lps").stdout)
    assert (facts["points"], facts["vertices"], facts["frame"], facts["extent"]) == (6, 6, "LPS", [15, 15, 15])
    assert facts["labels"] == {"1": "liver", "2": "[red]rib\x1b[2J"}


def test_info_shows_names_as_text_and_millimetres_only_if_they_are_known(run, make):
    make("a.ply")
    shown = run("info a.ply").stdout
    assert r"[red]rib\x1b[2J (3)" in shown
    assert "15 × 15 × 15, in unknown units" in shown
    assert "150 × 150 × 150 mm" in run("info a.ply --mm-per-unit 10").stdout


def test_convert_keeps_the_labels_and_prints_notices(run, tmp_path):
    (tmp_path / "a.csv").write_text("x;y;z;Class\n1,5;2;3;liver\nnan;1;1;rib\n4;5;6;rib\n")
    assert "Note: a.csv: Dropped 1 point" in run("convert a.csv new/b.vtp --frame RAS").stderr
    back = load("new/b.vtp")
    assert (back.points[0, 0], back.label_names, back.frame) == (1.5, {1: "liver", 2: "rib"}, "RAS")


def test_convert_writes_a_sample_or_the_mesh(run, tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert "--mesh" in run("convert a.obj points.ply").stderr
    run("convert a.obj mesh.ply --mesh")
    assert (load("points.ply").mesh, load("mesh.ply").mesh.corners.tolist()) == (None, [0, 1, 2])


def test_an_existing_file_is_replaced_only_by_force(run, make):
    make("a.ply"), make("b.ply", 2)
    assert "--force" in run("convert a.ply b.ply", 1).stderr
    assert len(load("b.ply")) == 2
    run("convert a.ply b.ply --force")
    assert len(load("b.ply")) == 6


@pytest.mark.parametrize("line", ["in/a.ply in/../in/a.ply", "in/a.ply link.ply", "in/a.ply in", "in in/a.ply"])
def test_an_input_is_never_replaced(run, make, tmp_path, line):
    path = make("in/a.ply")
    (tmp_path / "link.ply").hardlink_to(path)
    before = path.stat().st_ino, path.read_bytes()
    assert "is an input" in run(f"convert {line} --force", 1).stderr
    assert (path.stat().st_ino, path.read_bytes()) == before


def test_split_writes_each_structure_or_none_of_them(run, make, tmp_path):
    make("a.ply"), make("parts/red_rib_2J.csv")
    run("convert a.ply parts --split --format csv --colour-table", 1)
    assert sorted(path.name for path in tmp_path.rglob("*.csv")) == ["red_rib_2J.csv"]
    run("convert a.ply parts --split --format csv --colour-table --force")
    assert len(load("parts/liver.csv")) == 3
    assert (tmp_path / "parts.colours.csv").read_text("utf-8").startswith("LabelValue")


def test_split_removes_an_earlier_export_only_by_force_and_never_an_input(run, make, tmp_path):
    make("a.ply")
    run("convert a.ply parts --split")
    assert "--force" in run("convert a.ply parts --split --format vtp", 1).stderr
    assert "is an input" in run("convert parts/liver.ply parts --split --format vtp --force", 1).stderr
    assert sorted(path.suffix for path in tmp_path.glob("parts/[!.]*")) == [".ply", ".ply"]


def test_a_ct_is_answered_with_the_option_that_opens_it(run, tmp_path):
    ct = np.pad(np.full((6, 6, 6), 700, np.int16), 2, constant_values=-1000)
    nibabel.save(nibabel.Nifti1Image(ct, np.eye(4)), tmp_path / "ct.nii.gz")
    assert "--threshold 300" in run("info ct.nii.gz", 1).stderr
    assert "65,536" in run("info ct.nii.gz --threshold 200").stdout


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("info absent.ply", 1, "absent.ply: There is no such file"),
        ("convert a.ply b.off", 1, "must end in"),
        ("convert a.ply b.nii.gz", 1, "name the image"),
        ("convert a.ply b.ply --mesh", 1, "too few points"),
        ("convert a.ply b.ply --split", 1, "needs a folder"),
        ("convert a.ply a.ply/b.ply", 1, "cannot be made"),
        ("convert a.ply b.ply --format csv", 2, "disagrees"),
        ("info a.ply --frame XYZ", 2, "not a frame"),
        ("info a.ply --mm-per-unit 0", 2, "positive"),
        ("segment a.ply b.ply -o c.ply", 1, "several inputs need a folder"),
        ("complete a.ply -o b.ply --radius 3", 2, "--center"),
        ("complete a.ply -o b.ply --center 1 -2 3", 2, "--radius"),
        ("complete a.ply -o b.ply --center 1 2 3 --fraction 20", 2, "between 0 and 1"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(run, make, tmp_path, line, status, cause):
    path = make("a.ply")
    assert cause in run(line, status).stderr
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("arguments", [["--help"], ["segment", "--help"], ["info", "a.ply"]])
def test_help_and_info_import_neither_torch_nor_qt(make, tmp_path, arguments):
    make("a.ply")
    script = (
        "import atexit, sys\natexit.register(lambda: print(*sys.modules))\nfrom medpoints.app.cli import main\nmain()"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=tmp_path)
    modules = set(shown.decode("ascii", "replace").split())
    assert "typer" in modules
    assert not modules & {"torch", "PyQt6", "vtkmodules", "numba"}
