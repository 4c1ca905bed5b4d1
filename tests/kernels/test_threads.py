import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from medpoints.core.kernels import backends
from medpoints.core.kernels.cpu import launch, openmp, scan

INPUTS = backends.random_scan_inputs((2, 7, 40, 32), 4, torch.device("cpu"))


@launch.shared_kernel
def mark(share, start, stop, owners, scratch_size):
    scratch = np.empty(scratch_size, np.int64)
    scratch[0] = share + 1
    for job in range(start, stop):
        owners[job] += scratch[0]


@pytest.fixture(params=["openmp", "pool"])
def three_threads(request, monkeypatch):
    if request.param == "pool":
        monkeypatch.setattr(launch, "openmp", lambda: 0)
    monkeypatch.setattr(launch, "_WORK_PER_SHARE", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)


def test_every_job_is_done_once(three_threads):
    owners = np.zeros(11, np.int64)
    launch.launch(mark, 11, 4, owners, 1)
    assert owners.tolist() == [1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]


def test_a_share_that_fails_is_an_error(three_threads):
    with pytest.raises(MemoryError, match="mark"):
        launch.launch(mark, 11, 4, np.zeros(11, np.int64), 2**57)


def test_gradients_are_right_and_the_same_each_time_from_any_thread(three_threads):
    def gradients(_):
        leaves = [tensor.clone().requires_grad_() for tensor in INPUTS]
        return torch.cat([part.flatten() for part in torch.autograd.grad(scan.selective_scan(*leaves).sum(), leaves)])

    assert backends.disagreement(scan.selective_scan, INPUTS, gradients=True) < 1e-5
    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(gradients, range(6))
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.skipif(sys.platform != "linux", reason="other builds of torch may have no OpenMP")
def test_kernels_start_no_threads_of_their_own():
    before = threading.active_count()
    launch.launch(mark, 11, 4, np.zeros(11, np.int64), 1)
    assert openmp.openmp() and threading.active_count() == before


@pytest.mark.skipif(sys.platform != "linux", reason="data loaders fork only on Linux")
def test_a_forked_data_loader_can_run_kernels(monkeypatch):
    monkeypatch.setattr(launch, "_WORK_PER_SHARE", 1)
    expected = scan.selective_scan(*INPUTS)
    loader = DataLoader([0], num_workers=1, collate_fn=lambda _: scan.selective_scan(*INPUTS), timeout=120)
    assert torch.equal(next(iter(loader)), expected)


def test_another_process_compiles_nothing():
    scan.selective_scan(*INPUTS)
    program = """
import torch
from medpoints.core.kernels import backends
from medpoints.core.kernels.cpu import scan
scan.selective_scan(*backends.random_scan_inputs((1, 1, 4, 16), 4, torch.device("cpu")))
print(len(scan._forward.stats.cache_hits), len(scan._forward.stats.cache_misses))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["1", "0"]
