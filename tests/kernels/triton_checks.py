"""Checks of the Triton kernels that need no GPU. test_backends.py runs them."""

import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from medpoints.core.kernels import backends, operations, reference
from medpoints.core.kernels.backends import disagreement, random_scan_inputs
from medpoints.core.kernels.gpu import triton_neighbours, triton_pooling, triton_sampling, triton_scan
from medpoints.core.runtime import devices, gpu_check
from medpoints.core.tasks.exercises import exercises
from medpoints.core.tasks.warm_up import warm_up

CPU = torch.device("cpu")


def interpret():
    triton_scan._ENOUGH_PROGRAMS = 4  # so that the first case keeps its states together, and the second shares them out
    cases = [((2, 2, 16, 4), 5, torch.float32), ((1, 1, 37, 35), 6, torch.float32), ((2, 1, 32, 32), 2, torch.bfloat16)]
    for shape, states, dtype in cases:
        inputs = random_scan_inputs(shape, states, CPU, dtype)
        for gradients in (False, True):
            error = disagreement(triton_scan.selective_scan, inputs, gradients)
            assert error < (1e-5 if dtype == torch.float32 else 2e-2), (shape, error)
    torch.manual_seed(0)
    points = torch.randint(4, (2, 50, 3)).float()
    assert torch.equal(triton_sampling.farthest_points(points, 50), reference.farthest_points(points, 50))

    for size, count, k in ((300, 5, 24), (130, 4, 3), (32, 1, 32), (1, 2, 1)):
        for points in (torch.randn(2, size, 3), torch.randint(3, (2, size, 3)).float()):
            queries = torch.randint(3, (2, count, 3)).float()
            assert torch.equal(triton_neighbours.nearest(points, queries, k), operations.nearest(points, queries, k))
    points, boxes, triton_neighbours._BOXES = torch.randn(1, 700, 3), triton_neighbours._BOXES, tl.constexpr(2)
    assert torch.equal(
        triton_neighbours.nearest(points, points[:, :6], 9), operations.nearest(points, points[:, :6], 9)
    )
    points, triton_neighbours._BOXES = points[:, :200], boxes
    points[0, ::3] = torch.nan
    found = triton_neighbours.nearest(points, points[:, :2], 4)[0]
    assert found[0].max() < 200 and found[1, 0] == 1 and (found[1] % 3).all()

    for shape, k, dtype in (((2, 21, 40), 5, torch.float32), ((1, 32, 16), 1, torch.bfloat16)):
        inputs = backends.random_pooling_inputs(shape, k, CPU, dtype)
        assert backends.pooling_disagreement(triton_pooling.edge_max, inputs, True) < backends.TOLERANCES[dtype]

    backends.scan_names = lambda device: ["triton"]
    assert backends.pooling_backend(CPU).name == "triton"
    assert backends.search_backend(CPU).name == backends.sampling_backend(CPU).name == "triton"


def compile():
    """Through the launches themselves, so that Triton specialises each kernel on its arguments as it would on a GPU."""
    binaries, run = [], triton.JITFunction.run
    triton.JITFunction.run = lambda *arguments, **options: binaries.append(
        run(*arguments, **options | {"warmup": True})
    )
    for architecture in (80, 90):
        target(architecture)
        scans = (
            ((1, 4, 32, 32), 4, torch.float32),
            ((8, 1, 64, 128), 64, torch.bfloat16),
            ((1, 1, 1, 1), 1, torch.float32),
        )
        for shape, states, dtype in scans:
            inputs = [tensor.requires_grad_() for tensor in random_scan_inputs(shape, states, CPU, dtype)]
            triton_scan.selective_scan(*inputs).sum().backward()
        for size in (1, 8192):
            points = torch.zeros(1, size, 3)
            triton_sampling.farthest_points(points, size)
            triton_neighbours.nearest(points, points, min(size, 24))
        values, *others = backends.random_pooling_inputs((1, 40, 48), 12, CPU, torch.bfloat16)
        triton_pooling.edge_max(values.requires_grad_(), *others).sum().backward()
    assert len(binaries) == 24 and {binary.metadata.target.arch for binary in binaries} == {80, 90}
    assert not [binary.name for binary in binaries if spilled_bytes(binary)]


def variants():
    """The warm-up, on the simulated device, asks Triton for every variant that tasks of any size ask for later."""
    sys.path.append(str(Path(__file__).parents[1] / "core"))
    from second_device import DEVICE, SecondDevice, as_a_gpu_kernel

    def launching(kernel, plain):
        return as_a_gpu_kernel(lambda *arguments: (kernel(*arguments), plain(*arguments))[1])

    asked = set()
    target(90)
    # A hook that answers True stops Triton before it compiles.
    triton.knobs.runtime.jit_cache_hook = lambda key, fn, **others: asked.add((fn.name, key)) or True
    operations.search_backend = launching(triton_neighbours.nearest, operations.nearest)
    operations.sampling_backend = launching(triton_sampling.farthest_points, operations.farthest_points)
    operations.pooling_backend = launching(triton_pooling.edge_max, operations.edge_max)
    operations.scan_backend = launching(triton_scan.selective_scan, backends.load_scan("numba"))
    devices.listed_devices = lambda: ["meta", "cpu"]
    torch.autocast = lambda *arguments, **options: nullcontext()
    with SecondDevice(), gpu_check.under_way():
        warm_up()
        ready = set(asked)
        for size in (200, 1501, 3001, 20001):
            for task in exercises(size).values():
                task.run(DEVICE)
    assert {name.rpartition(".")[2] for name, _ in ready} == {
        f"{job}_kernel" for job in ("search", "sampling", "pooling", "forward")
    }
    assert asked == ready, asked - ready


def target(architecture):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
            get_current_device=lambda: architecture,
            get_current_stream=lambda device: 0,
        )
    )


def spilled_bytes(binary):
    """Of each thread's stack, which holds what did not fit in its registers."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cubin").write_bytes(binary.asm["cubin"])
        tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
        usage = subprocess.check_output([tool, "-res-usage", "kernel.cubin"], cwd=folder, text=True)
    return int(re.search(r"STACK:(\d+)", usage)[1])


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile, "variants": variants}[sys.argv[1]]()
