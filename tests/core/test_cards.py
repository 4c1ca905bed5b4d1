"""Cards that cannot be used, each played by the answers and errors that torch gives for it."""

import subprocess

import pytest
import torch

from medpoints.core import MedPointsError
from medpoints.core.runtime import cuda_errors, devices
from medpoints.core.runtime.diagnosis import report
from medpoints.core.runtime.gpu_check import Verdict

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
TritonError = type("OutOfResources", (Exception,), {"__module__": "triton.runtime.errors"})


@pytest.fixture
def card(monkeypatch):
    def install(capability=(8, 6), error=None):
        def compute(device):
            if error:
                raise error

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90a", "compute_90"])
        monkeypatch.setattr(cuda_errors, "_compute_on", compute)
        monkeypatch.setattr(devices, "verdict_on", lambda device: Verdict())

    return install


def where(device):
    return device.type


def test_the_probe_passes_a_device_that_computes():
    assert cuda_errors.probe(devices.CPU) is None


@pytest.mark.parametrize(
    ("capability", "error", "advice"),
    [
        ((6, 1), RuntimeError(NO_KERNEL), "6.1.*CUDA 12.6 command"),
        ((7, 0), RuntimeError("CUDA error: CUBLAS_STATUS_ARCH_MISMATCH"), "7.0.*CUDA 12.6 command"),
        ((12, 0), RuntimeError(NO_KERNEL), "12.0.*newest CUDA command"),
        ((3, 5), RuntimeError(NO_KERNEL), "No build"),
        ((8, 9), RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"), "busy.*nvidia-smi"),
        ((8, 6), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "memory is full"),
        ((8, 6), RuntimeError("CUDA error: unknown error"), "unknown error.*driver"),
    ],
)
def test_a_listed_card_that_cannot_compute_is_passed_over_with_advice(card, capability, error, advice):
    card(capability, error)
    notice = devices.unused_card_notice()
    assert devices.run_on(None, where) == devices.run_on("cuda", where) == ("cpu", (notice,))
    assert devices.run_on("cpu", where) == ("cpu", ())
    assert "cuda" not in devices.available_devices() and devices.describe_device().startswith("CPU")
    with pytest.raises(MedPointsError, match=advice):
        devices.resolve_device("cuda")


def test_a_card_that_comes_free_is_used(card):
    card(error=torch.OutOfMemoryError())
    assert devices.run_on(None, where)[0] == "cpu"
    card()
    assert devices.run_on(None, where) == ("cuda", ()) and devices.unused_card_notice() is None


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (torch.OutOfMemoryError(), "ran out of memory"),
        (RuntimeError("CUDA error: the launch timed out and was terminated"), "timed out"),
        (TritonError("out of resource: shared memory"), "shared memory"),
        (subprocess.CalledProcessError(1, "gcc"), "gcc"),
    ],
)
def test_a_job_that_fails_on_the_card_ends_on_the_cpu(card, error, words):
    def job(device):
        if device.type == "cuda":
            raise error
        return device.type

    card()
    result, notices = devices.run_on(None, job)
    assert result == "cpu" and words in notices[0]


def test_bad_input_is_not_blamed_on_the_card(card):
    def job(device):
        tried.append(device.type)
        raise MedPointsError("Too few points.")

    card()
    tried = []
    with pytest.raises(MedPointsError, match="Too few"):
        devices.run_on(None, job)
    assert tried == ["cuda"]


@pytest.mark.parametrize(("build", "advice"), [(None, "pip uninstall torch"), ("13.0", "driver")])
def test_a_card_that_torch_does_not_see_is_explained(monkeypatch, build, advice):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(cuda_errors.shutil, "which", lambda name: name)
    assert advice in devices.unused_card_notice()
    with pytest.raises(MedPointsError, match=f"cuda is not available.*{advice}"):
        devices.resolve_device("cuda")


def test_the_doctor_names_the_device_the_scan_and_the_cards_fault(card):
    card((6, 1), RuntimeError(NO_KERNEL))
    text = "\n".join(report())
    assert "Device: CPU" in text and "neighbour sequences: numba, which matches" in text and "CUDA 12.6" in text
