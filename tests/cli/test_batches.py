import csv
import json

import nibabel
import numpy as np
import pytest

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


def test_resuming_skips_the_outputs_that_are_finished(run, cases, tmp_path):
    run("segment 1.nii 2.nii -o out --format ply")
    before = (tmp_path / "out/1.ply").stat().st_mtime_ns
    run(f"segment {cases} -o out --format ply --resume")
    assert (tmp_path / "out/1.ply").stat().st_mtime_ns == before and (tmp_path / "out/3.ply").exists()


def test_a_batch_runs_on_a_dask_cluster(run, cases, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run(f"measure {cases} -o table.csv --dask {cluster.scheduler_address}")
    assert len(rows_of(tmp_path / "table.csv")) == 6


def test_an_audit_puts_the_worst_case_first(run, cases):
    results = json.loads(run(f"audit {cases} --json").stdout)
    assert results[0]["file"] == "2.nii" and "slab missing" in [each["problem"] for each in results[0]["findings"]]
