"""Which implementation runs on a device. A fast one is used only once it has matched the reference there."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from ..errors import MedPointsError
from . import reference
from .cpu import products, sampling
from .cpu.fallbacks import standing_in

Kernel = Callable[..., Tensor]
OVERRIDE = "MEDPOINTS_SCAN"
LONG = 128
"""mamba-ssm's smallest kernel spans this many steps, so it mostly idles on anything shorter."""
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 3e-2}


@dataclass(frozen=True)
class Backend:
    """`passed_over` says, for each back end that would have been preferred, why it is not used."""

    name: str
    run: Kernel
    passed_over: tuple[str, ...] = ()


def scan_backend(device: torch.device, length: int, dtype: torch.dtype = torch.float32) -> Backend:
    """For sequences of this length and type. Its gradients are checked too, unless autograd is off."""
    override = os.environ.get(OVERRIDE, "").lower() or "reference" * (device.type == "cpu" and standing_in())
    dtype = dtype if dtype in TOLERANCES else torch.float32
    return _choose(device, length >= LONG, dtype, torch.is_grad_enabled(), override)


@torch.inference_mode()
def backends_on(device: torch.device) -> dict[str, Backend]:
    """What inference uses there, by job."""
    scans = {"Scan for neighbour sequences": scan_backend(device, 16)}
    scans["Scan for long sequences"] = scan_backend(device, LONG)
    if device.type == "cpu":
        return scans | {"Large matrix products": product_backend()}
    geometry = {"Farthest-point sampling": sampling_backend(device), "Nearest points": search_backend(device)}
    return scans | geometry | {"Pooling over neighbours": pooling_backend(device)}


def can_replay(device: torch.device) -> bool:
    """Whether a network runs there without a trip to the host, so that a CUDA graph can hold it."""
    return device.type == "cuda" and sampling_backend(device).name == search_backend(device).name == "triton"


def load_scan(name: str) -> Kernel:
    if name == "numba":
        from .cpu.scan import selective_scan
    elif name == "triton":
        from .gpu.triton_scan import selective_scan
    elif name == "mamba-ssm":
        from .gpu.mamba import selective_scan
    elif name == "parallel":
        from .gpu.parallel_scan import selective_scan
    elif name == "reference":
        from .reference import selective_scan
    else:
        raise MedPointsError(f"{OVERRIDE} is numba, triton, mamba-ssm, parallel or reference, not {name!r}.")
    return selective_scan


def load_sampler(name: str) -> Kernel:
    if name == "numba":
        return sampling.on_the_host
    from .gpu.triton_sampling import farthest_points

    return farthest_points


def sampler_names(device: torch.device) -> list[str]:
    return [*_triton_on(device), "numba"]


def load_search(name: str) -> Kernel:
    from .gpu.triton_neighbours import nearest

    return nearest


def load_pooling(name: str) -> Kernel:
    from .gpu.triton_pooling import edge_max

    return edge_max


def scan_names(device: torch.device, long: bool = False) -> list[str]:
    """The best first."""
    if device.type == "cpu":
        return ["numba"]
    return [*(["triton", "mamba-ssm"][:: -1 if long else 1] if device.type == "cuda" else []), "parallel"]


def random_scan_inputs(
    shape: tuple[int, int, int, int], states: int, device: torch.device, dtype: torch.dtype = torch.float32
) -> list[Tensor]:
    """Seeded u, delta, A, B, C and D for `shape`: (groups, sequences, length, channels)."""
    generator = torch.Generator().manual_seed(0)
    groups, channels = shape[0], shape[3]
    sizes = shape, shape, (groups, channels, states), (*shape[:3], states), (*shape[:3], states), (groups, channels)
    u, delta, A, B, C, D = (torch.randn(size, generator=generator, dtype=torch.float32).to(device) for size in sizes)
    return [u.to(dtype), (delta - 2).to(dtype), -A.exp(), B.to(dtype), C.to(dtype), D]


def random_pooling_inputs(
    shape: tuple[int, int, int], k: int, device: torch.device, dtype: torch.dtype = torch.float32
) -> list[Tensor]:
    """Seeded values, index, offsets and slopes for `shape`: (clouds, points, channels). No two neighbours tie."""
    generator, (clouds, size, channels) = torch.Generator().manual_seed(0), shape
    index = torch.randint(size, (clouds, size, k), generator=generator)
    sizes = shape, (clouds, size, k, 3), (3, channels)
    values, offsets, slopes = (torch.randn(size, generator=generator, dtype=torch.float32) for size in sizes)
    return [tensor.to(device) for tensor in (values.to(dtype), index, offsets, slopes)]


def pooling_disagreement(pool: Kernel, inputs: list[Tensor], gradients: bool) -> float:
    values, index, offsets, slopes = inputs

    def on_these_edges(kernel: Kernel) -> Kernel:
        return lambda values, slopes: kernel(values, index, offsets, slopes)

    return disagreement(on_these_edges(pool), [values, slopes], gradients, on_these_edges(reference.edge_max))


def disagreement(
    kernel: Kernel, inputs: list[Tensor], gradients: bool, plain: Kernel = reference.selective_scan
) -> float:
    """The largest error against `plain`, in the output or any gradient, relative to that tensor's size."""
    results = []
    for function in (kernel, plain):
        leaves = [tensor.detach().requires_grad_(gradients) for tensor in inputs]
        y = function(*leaves)
        results.append([y, *(torch.autograd.grad(y, leaves, inputs[0].flip(2)) if gradients else ())])
    errors = [(ours - theirs).abs().max() / theirs.abs().max() for ours, theirs in zip(*results, strict=True)]
    return torch.stack(errors).nan_to_num(torch.inf).max().item()


@cache
def sampling_backend(device: torch.device) -> Backend:
    """Farthest-point sampling off the CPU."""

    def error(sample: Kernel) -> float:
        points = _on_a_grid(device)
        return (sample(points, 50) != reference.farthest_points(points, 50)).float().mean().item()

    return _first_sound(sampler_names(device), load_sampler, error, reference.farthest_points)


@cache
def search_backend(device: torch.device) -> Backend:
    """The search for nearest points off the CPU."""

    def error(search: Kernel) -> float:
        points = _on_a_grid(device)
        expected = (points[:, :9, None] - points[:, None]).square().sum(-1).argsort(stable=True)[..., :12]
        return (search(points, points[:, :9], 12) != expected).float().mean().item()

    return _first_sound(_triton_on(device), load_search, error, reference.nearest)


def pooling_backend(device: torch.device) -> Backend:
    """The maximum over neighbours off the CPU. Its gradients are checked too, unless autograd is off."""
    return _choose_pooling(device, torch.is_grad_enabled())


@cache
def _choose_pooling(device: torch.device, gradients: bool) -> Backend:
    def error(pool: Kernel) -> float:
        with _apart_from_the_callers_modes(device):
            return pooling_disagreement(pool, random_pooling_inputs((2, 50, 48), 5, device), gradients)

    return _first_sound(_triton_on(device), load_pooling, error, reference.edge_max)


@cache
def product_backend() -> Backend:
    """Large linear layers on the CPU, in float32 and without gradients."""

    def error(linear: Kernel) -> float:
        x, weight, bias = torch.linspace(-9, 9, 400, dtype=torch.float32).sin().view(25, 16).split([8, 16, 1])
        return (linear(x, weight, bias[0], True) - reference.linear(x, weight, bias[0], True)).abs().max().item()

    names = ["oneDNN"] * (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available())
    return _first_sound(names, lambda name: products.linear, error, reference.linear)


@cache
def _choose(device: torch.device, long: bool, dtype: torch.dtype, gradients: bool, override: str) -> Backend:
    def error(scan: Kernel) -> float:
        with _apart_from_the_callers_modes(device):
            # Longer than any back end's chunk, so that what one chunk hands to the next is checked too.
            return disagreement(scan, random_scan_inputs((2, 2, 40, 16), 8, device, dtype), gradients)

    names = [override] if override else scan_names(device, long)
    return _first_sound(names, load_scan, error, reference.selective_scan, TOLERANCES[dtype])


@contextmanager
def _apart_from_the_callers_modes(device: torch.device) -> Iterator[None]:
    """A back end is checked at its first call, which may come in inference or under autocast."""
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        yield


def _first_sound(
    names: list[str],
    load: Callable[[str], Kernel],
    error_of: Callable[[Kernel], float],
    plain: Kernel,
    tolerance: float = TOLERANCES[torch.float32],
) -> Backend:
    passed_over = []
    for name in names:
        try:
            if (error := error_of(kernel := load(name))) < tolerance:
                return Backend(name, kernel, tuple(passed_over))
            passed_over.append(f"{name} disagrees with the reference (by {error:.1e})")
        except (MedPointsError, torch.OutOfMemoryError):
            raise
        except ModuleNotFoundError as missing:
            passed_over.append(f"{name} is not installed (there is no module {missing.name})")
        except Exception as failure:  # a compiled extension can fail in any way, and none may stop the app
            cause = f"{type(failure).__name__}: {str(failure).strip()[:200]}"
            advice = _triton_advice() if name == "triton" else ""
            passed_over.append(f"{name} does not work here ({cause}){advice}")
    return Backend("reference", plain, tuple(passed_over))


def _triton_advice() -> str:
    """Triton builds its launcher from C on first use, and its own errors hardly say what is missing."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if compiler and Path(sysconfig.get_path("include"), "Python.h").exists():
        return ""
    return ". It needs a C compiler and Python's headers: on Debian or Ubuntu, gcc, libc6-dev and python3-dev"


def _triton_on(device: torch.device) -> list[str]:
    return [name for name in scan_names(device) if name == "triton"]


def _on_a_grid(device: torch.device) -> Tensor:
    """Points whose distances are exact and often equal, so that a right answer is one to the last index."""
    return torch.randint(9, (2, 300, 3), generator=torch.Generator().manual_seed(0)).float().to(device)
