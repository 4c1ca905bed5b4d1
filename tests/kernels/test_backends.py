import os
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from medpoints.core import MedPointsError
from medpoints.core.kernels import backends, reference
from medpoints.core.kernels.gpu import parallel_scan

CPU = torch.device("cpu")
INTERFACE = "mamba_ssm.ops.selective_scan_interface"


@pytest.fixture(autouse=True)
def unchecked_backends():
    yield
    backends._choose.cache_clear()
    sys.modules.pop("medpoints.core.kernels.gpu.mamba", None)


def documented_scan(u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False, return_last_state=False):
    """mamba-ssm's signature and shapes, computed one channel and step at a time."""
    batch, channels, length = u.shape
    groups, states = B.shape[1:3]
    assert delta.shape == u.shape and A.shape == (channels, states) and D.shape == (channels,)
    assert B.shape == C.shape == (batch, groups, states, length) and channels % groups == 0
    assert u.dtype == delta.dtype == B.dtype == C.dtype and A.dtype == D.dtype == torch.float32
    assert all(tensor.stride(-1) == 1 for tensor in (u, delta, B, C))
    assert z is None and delta_bias is None and not return_last_state
    delta = torch.nn.functional.softplus(delta) if delta_softplus else delta
    B, C = (matrix.repeat_interleave(channels // groups, dim=1) for matrix in (B, C))
    state, outputs = 0, []
    for t in range(length):
        state = (delta[..., t, None] * A).exp() * state + (delta * u)[..., t, None] * B[..., t]
        outputs.append((state * C[..., t]).sum(-1) + D * u[..., t])
    return torch.stack(outputs, dim=-1)


def with_mamba(monkeypatch, function):
    monkeypatch.setitem(sys.modules, INTERFACE, types.SimpleNamespace(selective_scan_fn=function))
    monkeypatch.setattr(backends, "scan_names", lambda device, long: ["numba", "mamba-ssm"][:: -1 if long else 1])
    backends._choose.cache_clear()


def test_the_mamba_adapter_meets_the_documented_interface(monkeypatch):
    with_mamba(monkeypatch, documented_scan)
    inputs = backends.random_scan_inputs((8, 3, 10, 6), 5, CPU)
    assert backends.disagreement(backends.load_scan("mamba-ssm"), inputs, gradients=True) < 1e-5


def test_mamba_takes_only_the_long_sequences(monkeypatch):
    with_mamba(monkeypatch, documented_scan)
    assert [backends.scan_backend(CPU, length).name for length in (32, 512)] == ["numba", "mamba-ssm"]


def broken(*arguments, **options):
    raise OSError("undefined symbol")


@pytest.mark.parametrize(
    ("function", "reason"),
    [(broken, "undefined symbol"), (lambda *a, **k: 1.01 * documented_scan(*a, **k), "disagrees")],
)
def test_a_broken_or_wrong_back_end_is_passed_over(monkeypatch, function, reason):
    with_mamba(monkeypatch, function)
    backend = backends.scan_backend(CPU, 512)
    assert backend.name == "numba" and reason in backend.passed_over[0]


def test_with_no_fast_back_end_the_reference_runs(monkeypatch):
    monkeypatch.setenv(backends.OVERRIDE, "mamba-ssm")
    monkeypatch.setitem(sys.modules, INTERFACE, None)
    backend = backends.scan_backend(CPU, 16)
    assert backend.run is reference.selective_scan and "not installed" in backend.passed_over[0]


def test_a_card_prefers_mamba_only_for_long_sequences_and_ends_with_the_parallel_scan():
    card = torch.device("cuda")
    assert backends.scan_names(card) == ["triton", "mamba-ssm", "parallel"]
    assert backends.scan_names(card, long=True) == ["mamba-ssm", "triton", "parallel"]


def test_a_scan_is_checked_in_the_type_that_it_will_get(monkeypatch):
    def sound_only_in_float32(u, *arguments, **options):
        return documented_scan(u, *arguments, **options) * (1 if u.dtype == torch.float32 else 2)

    with_mamba(monkeypatch, sound_only_in_float32)
    names = [backends.scan_backend(CPU, 512, dtype).name for dtype in (torch.float32, torch.bfloat16)]
    assert names == ["mamba-ssm", "numba"]


def test_a_triton_without_a_compiler_says_what_to_install(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(backends.shutil, "which", lambda name: None)
    backend = backends._first_sound(["triton"], broken, broken, reference.selective_scan)
    assert "gcc, libc6-dev and python3-dev" in backend.passed_over[0]


@pytest.mark.parametrize("length", [2, 3, 16, 37, 100])
@pytest.mark.parametrize("dtype", backends.TOLERANCES)
def test_the_parallel_scan_equals_the_reference_whole_and_in_pieces(monkeypatch, length, dtype):
    inputs = backends.random_scan_inputs((2, 3, length, 5), 3, CPU, dtype)
    for most in (2**25, 1):
        monkeypatch.setattr(parallel_scan, "_MOST_STATES", most)
        error = backends.disagreement(parallel_scan.selective_scan, inputs, gradients=True)
        assert error < (1e-5 if dtype == torch.float32 else 2e-2)


def test_an_unknown_override_is_an_error(monkeypatch):
    monkeypatch.setenv(backends.OVERRIDE, "fastest")
    with pytest.raises(MedPointsError, match="fastest"):
        backends.scan_backend(CPU, 16)


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
@pytest.mark.parametrize(("check", "interpret"), [("interpret", "1"), ("compile", "0"), ("variants", "0")])
def test_triton_kernels(check, interpret, tmp_path):
    """In a process of its own, since Triton decides between interpreter and compiler when it is imported."""
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("triton_checks.py")
    result = subprocess.run([sys.executable, script, check], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
