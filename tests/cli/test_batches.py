import csv
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

from medpoints.app.cli import models
from medpoints.app.cli.batches import run_each
from medpoints.core import formats, measure
from medpoints.core.analysis import measurements


@pytest.fixture
def cases(tmp_path):
    (tmp_path / "labels.json").write_text('{"1": "liver", "2": "=SUM(A1)"}')
    for number in (1, 2, 3):
        voxels = np.zeros((40, 14, 14), np.uint8)
        voxels[2 : 2 + 10 * number, 2:12, 2:12], voxels[34:39, 2:12, 2:12] = 1, 2
        voxels[10:13] *= number != 2
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([1.0, 2, 1, 1])), tmp_path / f"{number}.nii")
    return "1.nii 2.nii 3.nii"


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("jobs", [1, 2])
def test_many_files_make_one_table_of_volumes(run, cases, tmp_path, jobs):
    run(f"measure {cases} -o table.csv --jobs {jobs}")
    rows = rows_of(tmp_path / "table.csv")
    assert [float(row["volume_ml"]) for row in rows] == pytest.approx([2, 1, 3.4, 1, 6, 1])
    assert not rows[1]["structure"].startswith("=")


def test_a_batch_goes_on_after_a_kill(run, cases, tmp_path, monkeypatch):
    measure, seen = measurements.measure, []

    def dying(cloud, **options):
        seen.append(cloud.name)
        if len(seen) == 3:
            raise SystemExit(9)
        return measure(cloud, **options)

    monkeypatch.setattr(measurements, "measure", dying)
    run(f"measure {cases} -o table.csv", status=9)
    run(f"measure {cases} -o table.csv --resume")
    assert seen == ["1", "2", "3", "3"] and len(rows_of(tmp_path / "table.csv")) == 6


@pytest.fixture
def segmented(monkeypatch):
    """The names of the inputs that were segmented. No model runs: each keeps its labels."""
    seen = []

    def segment(cloud, **options):
        seen.append(cloud.name)
        return cloud

    monkeypatch.setitem(sys.modules, "medpoints.core.tasks.segment.segmentation", SimpleNamespace(segment=segment))
    monkeypatch.setattr(models, "_mention_unused_card", lambda device: None)
    return seen


@pytest.mark.parametrize("options", ["--format nii", "--format nii --split --colour-table"])
def test_resuming_makes_again_only_what_has_changed(run, cases, tmp_path, segmented, options):
    def redone(more=""):
        segmented.clear()
        run(f"segment {cases} -o out {options} --resume {more}")
        return "".join(segmented)

    run(f"segment 1.nii 2.nii -o out {options}")
    assert (redone(), redone()) == ("3", "")
    before = (tmp_path / "1.nii").stat()
    shutil.copy("3.nii", "1.nii")
    os.utime("1.nii", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() == "1"
    assert max(row.volume_ml for row in measure("out/1" if "split" in options else "out/1.nii")) == pytest.approx(6)
    Path("out/2/liver.nii" if "split" in options else "out/2.nii").unlink()
    assert (redone(), redone("--by structure"), redone("--by structure --device cpu")) == ("2", "123", "")
    assert not any(tmp_path.name in path.read_text("ascii") for path in tmp_path.rglob(".*journal"))


def test_resuming_replaces_nothing_that_it_did_not_make_from_this_input(run, cases, tmp_path, segmented):
    own = tmp_path / "mine/liver.nii"
    own.parent.mkdir()
    own.write_bytes(b"drawn by hand")
    run("segment 1.nii -o mine --split --format nii --resume", 1)
    run("segment 1.nii -o seg.nii.gz")
    first = (tmp_path / "seg.nii.gz").read_bytes()
    assert "--force" in run("segment 2.nii -o seg.nii.gz --resume", 1).stderr
    assert own.read_bytes() == b"drawn by hand" and (tmp_path / "seg.nii.gz").read_bytes() == first
    (tmp_path / "seg.nii.gz").write_bytes(b"corrected")
    run("segment 1.nii -o seg.nii.gz --resume", 1)
    run("segment 1.nii -o seg.nii.gz --resume --force")
    assert (tmp_path / "seg.nii.gz").read_bytes() == first


def test_a_batch_that_stopped_before_its_colour_tables_goes_on(run, cases, tmp_path, segmented, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "save_colour_table", lambda *arguments: sys.exit(9))
        run("segment 1.nii -o seg.nii --colour-table", 9)
    run("segment 1.nii -o seg.nii --colour-table --resume")
    assert "liver" in (tmp_path / "seg.colours.ctbl").read_text("utf-8")


def volumes_in(path):
    return [float(row["volume_ml"]) for row in rows_of(Path(path)) if row["structure"] == "liver"]


def test_a_resumed_table_follows_its_inputs_and_options(run, cases, tmp_path):
    Path("folder").mkdir()
    mask = np.zeros((14, 14, 14), np.uint8)
    for side, count in ((10, 1), (5, 0.125)):
        mask[:] = 0
        mask[2 : 2 + side, 2 : 2 + side, 2 : 2 + side] = 1
        nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), "folder/liver.nii")
        run("measure 1.nii folder -o table.csv --resume")
        assert volumes_in("table.csv") == pytest.approx([2, count])
    assert "2 of the 3" in run("measure 1.nii folder 3.nii -o table.csv --resume").stderr
    assert volumes_in("table.csv") == pytest.approx([2, 0.125, 6])
    run("measure 1.nii folder 3.nii -o table.csv --resume --mm-per-unit 2")
    assert volumes_in("table.csv") == pytest.approx([16, 1, 48])
    Path("labels.json").write_text('{"2": "liver"}')
    run("measure 1.nii folder 3.nii -o table.csv --resume --mm-per-unit 2")
    assert volumes_in("table.csv") == pytest.approx([8, 1, 8])
    assert tmp_path.name not in Path(".table.csv.journal").read_text("ascii")


def test_resuming_sees_a_change_in_the_data_file_of_a_header(run):
    Path("liver.mhd").write_text("DimSize = 5 5 5\nElementType = MET_UCHAR\nElementDataFile = a.raw\n")
    for count in (100, 50):
        Path("a.raw").write_bytes(bytes([1] * count).ljust(125, b"\0"))
        run("measure liver.mhd -o table.csv --resume")
        assert volumes_in("table.csv") == pytest.approx([count / 1000])


def test_resuming_loses_no_row_of_a_table(run, cases, tmp_path, monkeypatch):
    run("measure 1.nii 2.nii -o table.csv")
    assert "other inputs" in run("measure 2.nii 3.nii -o table.csv --resume", 1).stderr
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path / "moved"))
    assert "2 of the 3" in run(f"measure {cases} -o table.csv --resume").stderr
    with Path("table.csv").open("a") as table:
        table.write("4.nii,liver,1,7")
    assert "changed since" in run(f"measure {cases} -o table.csv --resume", 1).stderr
    assert volumes_in("table.csv") == pytest.approx([2, 3.4, 6, 7])


def test_a_full_disk_is_a_message(run, cases, monkeypatch):
    opened = Path.open

    def full(path, mode="r", *arguments, **options):
        if mode[0] in "aw":
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", full)
    assert "No space left" in run("measure 1.nii -o table.csv", 1).stderr


def test_a_dask_worker_reads_the_commands_folder_and_not_its_own(run, cases, tmp_path):
    distributed = pytest.importorskip("distributed")
    Path("other").mkdir()
    shutil.copy("3.nii", "other/1.nii")
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        client.run(os.chdir, tmp_path / "other")
        run(f"measure {cases} -o table.csv --dask {cluster.scheduler_address}")
        assert all(client.run(lambda: "nibabel" in sys.modules).values())
    assert volumes_in("table.csv") == pytest.approx([2, 3.4, 6])


def test_a_killed_process_fails_only_its_own_input():
    outcomes = run_each(list(map(Path, "abcd")), lambda path: os._exit(9) if path.name == "a" else path.name, jobs=2)
    results = {outcome.path.name: outcome.result or "killed" in outcome.error for outcome in outcomes}
    assert results == {"a": True, "b": "b", "c": "c", "d": "d"}


def test_the_processes_end_with_a_killed_parent():
    script = """
import os, pathlib, threading
from medpoints.app.cli.processes import in_processes
job = lambda path: (os.write(1, b"working\\n"), threading.Event().wait(100))
list(in_processes(job, [pathlib.Path("a")], 2))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline().strip() == b"working"
        parent.kill()
        # The pipe closes only when every process that inherited it has ended.
        assert parent.communicate(timeout=60)[0] == b""


def test_an_audit_puts_the_worst_case_first(run, cases):
    results = json.loads(run(f"audit {cases} --json").stdout)
    assert results[0]["file"] == "2.nii" and "slab missing" in [each["problem"] for each in results[0]["findings"]]


def test_a_batch_is_repaired_with_one_table_and_goes_on_where_it_stopped(run, cases, tmp_path):
    run("repair 1.nii 2.nii -o mended")
    assert "already exists" in run("repair 1.nii 2.nii -o mended", 1).output
    (tmp_path / "mended" / "1.nii.gz").unlink()
    assert "1 of the 3 inputs were finished" in run(f"repair {cases} -o mended --resume").output
    rows = [(row["file"], row["mended"], row["problem"]) for row in rows_of(tmp_path / "mended" / "changes.csv")]
    assert {file for file, *_ in rows} == set(cases.split()) and ("2.nii", "no", "slab missing") in rows
    for name in cases.split():
        after, before = (nibabel.load(tmp_path / path).dataobj for path in (f"mended/{name}.gz", name))
        assert np.array_equal(after, before)
    run("repair 1.nii -o one.nii")
    assert (tmp_path / "one.changes.csv").exists()
