"""Nothing is lost in a save."""

import csv
import signal
import subprocess
import sys

import numpy as np
import pytest

from medpoints.core import Cloud, MedPointsError, load, save
from medpoints.core.atomic import atomic_path
from medpoints.core.formats import save_colour_table, save_structures
from medpoints.core.formats.registry import suffixes_for


@pytest.mark.parametrize("suffix", suffixes_for("points"))
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, write, segmented, suffix):
    resource = pytest.importorskip("resource")
    save(segmented, path := tmp_path / f"a{suffix}")
    old, usual = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    large = Cloud(np.random.default_rng(0).random((20_000, 3)))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        with pytest.raises(MedPointsError, match=f"a{suffix}: It could not be saved"):
            save(large, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)


def test_a_kill_leaves_the_old_file_whole(write):
    path = write("a.ply", "old")
    script = (
        "import os, sys\nfrom medpoints.core.atomic import atomic_path\n"
        f"with atomic_path(sys.argv[1]) as new:\n new.write_text('half'); os.kill(os.getpid(), {int(signal.SIGTERM)})"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode != 0
    assert path.read_text("utf-8") == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_replacing_a_file_keeps_its_links_and_its_privacy(tmp_path, write):
    (path := write("a.ply", "old")).chmod(0o600)
    (link := tmp_path / "link.ply").symlink_to(path)
    with atomic_path(link) as temporary:
        temporary.write_text("new")
    assert (link.is_symlink(), path.read_text("utf-8"), path.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(
    ("name", "mesh", "cause"),
    [
        ("a.xyz", False, "must end in"),
        ("a.nii.gz", False, "name the image"),
        ("no/a.ply", False, "not exist"),
        ("a.csv", True, "faces"),
    ],
)
def test_what_cannot_be_saved_is_said(tmp_path, segmented, name, mesh, cause):
    with pytest.raises(MedPointsError, match=cause):
        save(segmented, tmp_path / name, mesh=mesh)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", suffixes_for("points"))
def test_each_structure_gets_its_own_safe_file_and_keeps_its_name(tmp_path, suffix):
    names = dict(enumerate(["../../up", "a/b", "A\\b", "CON", ".", "-rf", "肝" * 200, "Liver", "liver"], 1))
    cloud = Cloud(np.arange(30.0).reshape(10, 3), np.arange(10), names)
    paths = save_structures(cloud, tmp_path / "parts", suffix)
    assert [path.stem for path in paths] == [
        *("unlabelled", "up", "a_b", "A_b_2", "CON_", "label_5", "rf", "肝" * 60, "Liver", "liver_2")
    ]
    back = load(tmp_path / "parts")
    assert back.label_names == names
    assert np.array_equal(back.points[back.labels.argsort()], cloud.points)
    assert back.labelling.palette == cloud.labelling.palette


def test_the_colour_table_is_slicer_s(tmp_path, segmented):
    save_colour_table(segmented.replace(label_colours={1: (1, 2, 3), 2: (4, 5, 6)}), tmp_path / "colours.csv")
    assert list(csv.reader((tmp_path / "colours.csv").read_text("utf-8").splitlines())) == [
        ["LabelValue", "Name", "Color_R", "Color_G", "Color_B", "Color_A"],
        ["0", "Background", "0", "0", "0", "0"],
        ["1", "liver", "1", "2", "3", "255"],
        ["2", "Niere, rechts", "4", "5", "6", "255"],
    ]
