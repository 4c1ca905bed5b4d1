"""The first task after an install: it runs on stand-ins, while another process compiles the kernels."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from medpoints.core import MedPointsError
from medpoints.core.kernels import operations
from medpoints.core.kernels.cpu import points
from medpoints.core.kernels.cpu.fallbacks import standing_in, using_stand_ins
from medpoints.core.runtime import compiling, devices
from medpoints.core.tasks.exercises import exercises

ROOT = Path(__file__).parents[2]
TASKS = """
import sys, threading
from numba.core import event
from medpoints.core import Cloud, complete
from medpoints.core.tasks.exercises import exercises
with event.install_recorder("numba:compile") as compiled:
    for task in exercises(3000).values():
        result = task.run("cpu")
    complete(Cloud(result), device="cpu")
functions = {entry.data["dispatcher"].py_func for _, entry in compiled.buffer}
print(*(function.__name__ for function in functions if function.__module__.startswith("medpoints")))
for thread in threading.enumerate():
    if thread.name == "medpoints-kernel-compiler":
        thread.join()
        print("compiled aside")
"""


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """Nothing is marked as compiled. The list tells what was done about it."""
    done = []
    monkeypatch.delenv(compiling.WHEN, raising=False)
    monkeypatch.setattr(compiling, "cache_file", lambda name: tmp_path / name)
    monkeypatch.setattr(compiling, "_start", lambda: done.append("aside"))
    monkeypatch.setattr(compiling, "_call_each", lambda: done.append("here"))
    return done


def stands_in():
    return devices.run_on("cpu", lambda device: standing_in())[0]


def test_no_task_waits_for_the_compiler_in_the_first_process_or_the_next(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), compiling.WHEN: ""}
    first, second = (
        subprocess.check_output([sys.executable, "-c", TASKS], env=environment, text=True).strip() for _ in range(2)
    )
    assert (first, second) == ("compiled aside", "")
    assert list(tmp_path.rglob("compiling-done-*")) and list(tmp_path.rglob("scan._forward*.nbc"))


@pytest.mark.parametrize("name", ["segment", "classify", "complete"])
def test_a_task_gives_the_same_on_the_stand_ins(fresh, name):
    task = exercises(6000)[name]
    first = task.run("cpu")
    compiling.compile_kernels()
    assert fresh == ["aside", "here"] and task.difference(first, task.run("cpu")) < 0.002


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_stand_in_equals_its_kernel(dtype):
    torch.manual_seed(0)
    xyz, values, slopes = torch.randn(2, 3000, 3), torch.randn(2, 3000, 16), torch.randn(3, 16)
    grid, rows = torch.randint(3, (2, 40, 3)).float(), 1000 + xyz[0].numpy().astype(dtype)

    @torch.inference_mode()
    def results():
        index = operations.nearest(xyz, xyz, 5)
        offsets = operations.offsets(xyz, xyz, index, 0.5)
        return [
            index,
            operations.nearest(xyz, xyz[:, :7] + 1, 1),
            operations.farthest_points(grid, 40),
            operations.cache_order(xyz[0]).sort().values,
            operations.describe(xyz, xyz, 0.2),
            operations.edge_features(values, values, index, offsets, slopes, 0),
            operations.weighted_sum(values, index, offsets[..., 0]),
            points.distinct(xyz[0].round().numpy().astype(dtype)),  # which holds both 0 and -0
            points.moments(rows),
            points.transformed(rows, np.full(3, 1000.0), slopes[:, :3].double().numpy()),
        ]

    with using_stand_ins():
        plain = results()
    torch.testing.assert_close(plain, results(), rtol=0, atol=1e-3)


def test_one_process_compiles_however_many_tasks_begin(fresh):
    assert stands_in() and stands_in() and fresh == ["aside"] and not standing_in()
    compiling.compile_kernels()
    assert not stands_in() and fresh == ["aside", "here"]


def test_the_compiler_waits_for_the_first_task_and_later_ones_leave_it_a_core(fresh):
    threads = torch.get_num_threads()
    with compiling.without_waiting():
        assert not fresh and torch.get_num_threads() == threads
    with compiling.without_waiting():
        assert fresh == ["aside"] and torch.get_num_threads() == max(threads - 1, 1)
    assert torch.get_num_threads() == threads


def test_if_the_other_process_never_finishes_a_task_compiles(fresh):
    assert stands_in()
    os.utime(compiling._mark("begun"), (0, 0))
    assert not stands_in() and not stands_in() and fresh == ["aside", "here"]


def test_if_no_process_can_be_started_the_next_task_compiles(fresh, monkeypatch):
    def refuse():
        raise PermissionError

    monkeypatch.setattr(compiling, "_start", refuse)
    assert stands_in() and not stands_in() and fresh == ["here"]


def test_a_program_that_embeds_python_is_not_started_again(fresh, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/SlicerApp")
    assert not stands_in() and fresh == ["here"]


def test_compiling_first_can_be_asked_for(fresh, monkeypatch):
    monkeypatch.setenv(compiling.WHEN, "first")
    assert not stands_in() and fresh == ["here"]
    monkeypatch.setenv(compiling.WHEN, "never")
    with pytest.raises(MedPointsError, match="aside or first"):
        stands_in()


def test_a_bundle_compiles_when_it_starts_itself_and_not_otherwise(fresh, monkeypatch):
    hook = str(ROOT / "packaging" / "compile_kernels.py")
    monkeypatch.setattr(sys, "argv", ["medpoints-viewer", "chest.ply"])
    runpy.run_path(hook)
    assert not fresh
    monkeypatch.setattr(sys, "argv", ["medpoints-viewer", compiling.BUNDLE_OPTION])
    with pytest.raises(SystemExit):
        runpy.run_path(hook)
    assert fresh == ["here"] and compiling.are_compiled()


def test_a_task_of_several_models_ends_before_the_compiler_starts(fresh):
    with compiling.without_waiting():
        assert stands_in() and stands_in() and not fresh
    assert fresh == ["aside"]
