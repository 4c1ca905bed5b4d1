"""On a device, by default the card: check every back end and task against the reference or the CPU, and time each.

It needs only torch, numba, SciPy and safetensors. Usage: python benchmarks/devices.py [DEVICE]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
from timing import SCAN_SHAPES, scan_job, seconds

from medpoints.core.kernels import backends, operations, reference
from medpoints.core.runtime import gpu_check
from medpoints.core.runtime.cuda_errors import summary
from medpoints.core.runtime.devices import CPU, available_devices, resolve_device
from medpoints.core.runtime.diagnosis import report
from medpoints.core.tasks.exercises import exercises

Check = Callable[[], tuple[bool, str]]
"""Whether the result is right, and the figures."""


def milliseconds(job: Callable[[], object], repeats: int = 5) -> str:
    return f"{1000 * seconds(job, repeats):.2f} ms"


def scan_checks(device: torch.device) -> Iterator[tuple[str, Check]]:
    def check(name: str, shape: tuple[int, int, int, int], states: int, dtype: torch.dtype) -> tuple[bool, str]:
        scan, inputs = backends.load_scan(name), backends.random_scan_inputs(shape, states, device, dtype)
        error, repeats = backends.disagreement(scan, inputs, gradients=True), 3 if name == "reference" else 15
        forward, both = (milliseconds(scan_job(scan, inputs, backward), repeats) for backward in (False, True))
        return error < backends.TOLERANCES[dtype], f"{forward}, with backward {both}, error {error:.0e}"

    for name in (*backends.scan_names(device), "reference"):
        try:
            backends.load_scan(name)
        except ModuleNotFoundError as missing:
            print(f"{name}: not installed (there is no module {missing.name})")
            continue
        for title, (shape, states) in SCAN_SHAPES.items():
            for dtype in backends.TOLERANCES:
                yield f"{name} scan, {title}, {dtype}", partial(check, name, shape, states, dtype)


def geometry_checks(device: torch.device) -> Iterator[tuple[str, Check]]:
    """At the segmenter's sizes. Whole coordinates make each distance, and so each index, exact."""
    points = torch.randint(200, (1, 65536, 3), generator=torch.Generator().manual_seed(0)).float()
    there, index = points.to(device), operations.nearest(points, points, 24)

    def same(job: Callable[[], torch.Tensor], expected: torch.Tensor, tolerance: float = 0) -> tuple[bool, str]:
        return bool((job().cpu() - expected).abs().max() <= tolerance), milliseconds(job)

    def pooling() -> tuple[bool, str]:
        pool, inputs = backends.pooling_backend(device).run, backends.random_pooling_inputs((1, 65536, 64), 12, device)
        error = backends.pooling_disagreement(pool, inputs, gradients=True)
        return error < backends.TOLERANCES[torch.float32], f"{milliseconds(partial(pool, *inputs))}, error {error:.0e}"

    farthest = reference.farthest_points(points[:, :8192], 2048)
    for name in dict.fromkeys((backends.sampling_backend(device).name, "numba")):
        sample = partial(backends.load_sampler(name), there[:, :8192], 2048)
        yield f"{name}, 2,048 farthest of 8,192 points", partial(same, sample, farthest)
    searcher = "triton" if backends.search_backend(device).name == "triton" else "numba"
    search = partial(operations.nearest, there, there, 24)
    yield f"{searcher}, 24 nearest of 65,536 points", partial(same, search, index)
    yield f"{backends.pooling_backend(device).name}, pooling at 65,536 points", pooling
    describe = partial(reference.describe, there, there, index.to(device), 5)
    yield "descriptors of 65,536 points", partial(same, describe, operations.describe(points, points, 5), 0.02)


def task_checks(device: torch.device) -> Iterator[tuple[str, Check]]:
    def check(task: gpu_check.Exercise) -> tuple[bool, str]:
        with gpu_check.under_way():  # or a task that failed on the card would be checked and timed on the CPU
            difference = task.difference(task.run(device), task.run(CPU))
            there, here = (milliseconds(partial(task.run, place)) for place in (device, CPU))
        return difference <= task.tolerance, f"{there}, on the CPU {here}, difference {difference:.1%}"

    for name, task in exercises().items():
        yield name, partial(check, task)


def passes(title: str, check: Check) -> bool:
    try:
        right, figures = check()
    except Exception as error:  # a compiled extension can fail in any way, and the rest can still be checked
        right, figures = False, f"{type(error).__name__}: {summary(error)}"
    print(f"{'right' if right else 'WRONG'}  {title}: {figures}", flush=True)
    return right


def main(choice: str | None = None) -> int:
    print(*report(), sep="\n")
    device = resolve_device(choice or available_devices()[0])
    print(f"Checking on {device}")
    results = [passes(*check) for checks in (task_checks, geometry_checks, scan_checks) for check in checks(device)]
    return int(not all(results))


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
