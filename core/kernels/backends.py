"""Which implementation runs on a device. A fast one is used only once it has matched the reference there."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from ..errors import MedPointsError
from . import reference

Kernel = Callable[..., Tensor]
OVERRIDE = "MEDPOINTS_SCAN"
LONG = 128
"""mamba-ssm's smallest kernel spans this many steps, so it mostly idles on anything shorter."""


@dataclass(frozen=True)
class Backend:
    """`passed_over` says, for each back end that would have been preferred, why it is not used."""

    name: str
    scan: Kernel
    passed_over: tuple[str, ...] = ()


def scan_backend(device: torch.device, length: int) -> Backend:
    """For sequences of this length. Its gradients are checked too, unless autograd is off."""
    return _choose(device, length >= LONG, torch.is_grad_enabled(), os.environ.get(OVERRIDE, "").lower())


def load_scan(name: str) -> Kernel:
    if name == "numba":
        from .cpu.scan import selective_scan
    elif name == "triton":
        from .gpu.triton_scan import selective_scan
    elif name == "mamba-ssm":
        from .gpu.mamba import selective_scan
    elif name == "reference":
        from .reference import selective_scan
    else:
        raise MedPointsError(f"{OVERRIDE} is numba, triton, mamba-ssm or reference, not {name!r}.")
    return selective_scan


def scan_names(device: torch.device) -> list[str]:
    return {"cpu": ["numba"], "cuda": ["triton", "mamba-ssm"]}.get(device.type, [])


def random_scan_inputs(
    shape: tuple[int, int, int, int], states: int, device: torch.device, dtype: torch.dtype = torch.float32
) -> list[Tensor]:
    """Seeded u, delta, A, B, C and D for `shape`: (groups, sequences, length, channels)."""
    generator = torch.Generator().manual_seed(0)
    groups, channels = shape[0], shape[3]
    sizes = shape, shape, (groups, channels, states), (*shape[:3], states), (*shape[:3], states), (groups, channels)
    u, delta, A, B, C, D = (torch.randn(size, generator=generator).to(device) for size in sizes)
    return [u.to(dtype), (delta - 2).to(dtype), -A.exp(), B.to(dtype), C.to(dtype), D]


def disagreement(scan: Kernel, inputs: list[Tensor], gradients: bool) -> float:
    """The largest error against the reference, in the output or any gradient, relative to that tensor's size."""
    results = []
    for function in (scan, reference.selective_scan):
        leaves = [tensor.detach().requires_grad_(gradients) for tensor in inputs]
        y = function(*leaves)
        results.append([y, *(torch.autograd.grad(y, leaves, inputs[0].flip(2)) if gradients else ())])
    errors = [(ours - theirs).abs().max() / theirs.abs().max() for ours, theirs in zip(*results, strict=True)]
    return torch.stack(errors).nan_to_num(torch.inf).max().item()


@cache
def sampler(device: torch.device) -> Kernel:
    """Farthest-point sampling for a GPU."""
    points = torch.randint(9, (2, 100, 3), generator=torch.Generator().manual_seed(0)).float().to(device)
    try:
        from .gpu.triton_sampling import farthest_points

        if device.type == "cuda" and torch.equal(farthest_points(points, 50), reference.farthest_points(points, 50)):
            return farthest_points
    except Exception:  # a missing or broken Triton, whose cause `medpoints doctor` gives for the scan
        pass
    return reference.farthest_points


@cache
def _choose(device: torch.device, long: bool, gradients: bool, override: str) -> Backend:
    names = [override] if override else scan_names(device)[:: -1 if long else 1]
    passed_over = []
    for name in names:
        if problem := _problem(name, device, gradients):
            passed_over.append(f"{name} {problem}")
        else:
            return Backend(name, load_scan(name), tuple(passed_over))
    return Backend("reference", reference.selective_scan, tuple(passed_over))


@cache
def _problem(name: str, device: torch.device, gradients: bool) -> str | None:
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
            error = disagreement(load_scan(name), random_scan_inputs((2, 2, 20, 16), 4, device), gradients)
    except (MedPointsError, torch.OutOfMemoryError):
        raise
    except ModuleNotFoundError as missing:
        return f"is not installed (there is no module {missing.name})"
    except Exception as failure:  # a compiled extension can fail in any way, and none may stop the app
        return f"does not work here ({type(failure).__name__}: {str(failure).strip()[:200]})"
    return None if error < 1e-3 else f"disagrees with the reference (by {error:.1e})"
