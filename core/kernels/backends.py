"""Which implementation runs on a device. A fast one is used only once it has matched the reference there."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from ..errors import MedPointsError
from . import reference
from .cpu import products

Kernel = Callable[..., Tensor]
OVERRIDE = "MEDPOINTS_SCAN"
LONG = 128
"""mamba-ssm's smallest kernel spans this many steps, so it mostly idles on anything shorter."""


@dataclass(frozen=True)
class Backend:
    """`passed_over` says, for each back end that would have been preferred, why it is not used."""

    name: str
    run: Kernel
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
    u, delta, A, B, C, D = (torch.randn(size, generator=generator, dtype=torch.float32).to(device) for size in sizes)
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
def sampling_backend(device: torch.device) -> Backend:
    """Farthest-point sampling off the CPU."""

    def load(name: str) -> Kernel:
        from .gpu.triton_sampling import farthest_points

        return farthest_points

    def error(sample: Kernel) -> float:
        points = _on_a_grid(device)
        return (sample(points, 50) != reference.farthest_points(points, 50)).float().mean().item()

    return _first_sound(_triton_on(device), load, error, reference.farthest_points)


@cache
def search_backend(device: torch.device) -> Backend:
    """The search for nearest points off the CPU."""

    def load(name: str) -> Kernel:
        from .gpu.triton_neighbours import nearest

        return nearest

    def error(search: Kernel) -> float:
        points = _on_a_grid(device)
        expected = (points[:, :9, None] - points[:, None]).square().sum(-1).argsort(stable=True)[..., :12]
        return (search(points, points[:, :9], 12) != expected).float().mean().item()

    return _first_sound(_triton_on(device), load, error, reference.nearest)


@cache
def product_backend() -> Backend:
    """Large linear layers on the CPU, in float32 and without gradients."""

    def error(linear: Kernel) -> float:
        x, weight, bias = torch.linspace(-9, 9, 400, dtype=torch.float32).sin().view(25, 16).split([8, 16, 1])
        return (linear(x, weight, bias[0], True) - reference.linear(x, weight, bias[0], True)).abs().max().item()

    names = ["oneDNN"] * (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available())
    return _first_sound(names, lambda name: products.linear, error, reference.linear)


@cache
def _choose(device: torch.device, long: bool, gradients: bool, override: str) -> Backend:
    def error(scan: Kernel) -> float:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
            # Longer than any back end's chunk, so that what one chunk hands to the next is checked too.
            return disagreement(scan, random_scan_inputs((2, 2, 40, 16), 8, device), gradients)

    names = [override] if override else scan_names(device)[:: -1 if long else 1]
    return _first_sound(names, load_scan, error, reference.selective_scan)


def _first_sound(
    names: list[str], load: Callable[[str], Kernel], error_of: Callable[[Kernel], float], plain: Kernel
) -> Backend:
    passed_over = []
    for name in names:
        try:
            if (error := error_of(kernel := load(name))) < 1e-3:
                return Backend(name, kernel, tuple(passed_over))
            passed_over.append(f"{name} disagrees with the reference (by {error:.1e})")
        except (MedPointsError, torch.OutOfMemoryError):
            raise
        except ModuleNotFoundError as missing:
            passed_over.append(f"{name} is not installed (there is no module {missing.name})")
        except Exception as failure:  # a compiled extension can fail in any way, and none may stop the app
            passed_over.append(f"{name} does not work here ({type(failure).__name__}: {str(failure).strip()[:200]})")
    return Backend("reference", plain, tuple(passed_over))


def _triton_on(device: torch.device) -> list[str]:
    return [name for name in scan_names(device) if name == "triton"]


def _on_a_grid(device: torch.device) -> Tensor:
    """Points whose distances are exact and often equal, so that a right answer is one to the last index."""
    return torch.randint(9, (2, 300, 3), generator=torch.Generator().manual_seed(0)).float().to(device)
