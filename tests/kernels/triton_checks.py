"""Checks of the Triton kernels that need no GPU. test_backends.py runs them."""

import re
import subprocess
import sys
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from medpoints.core.kernels import backends, operations, reference
from medpoints.core.kernels.backends import disagreement, random_scan_inputs
from medpoints.core.kernels.gpu import triton_neighbours, triton_sampling, triton_scan

CPU = torch.device("cpu")
SIZES = ("sequences", "length", "channels", "states", "size", "count", "k")
ALWAYS_FLOAT32 = ("A", "D", "carried", "dA", "dB", "dC", "dD", "points", "queries")


def interpret():
    triton_scan._TILE = 128  # so that even these few channels take several programs
    cases = [((1, 3, 16, 4), 2, torch.float32), ((2, 1, 37, 3), 3, torch.float32), ((1, 2, 32, 2), 4, torch.bfloat16)]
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
    points = torch.randn(1, 200, 3)
    points[0, ::3] = torch.nan
    found = triton_neighbours.nearest(points, points[:, :2], 4)[0]
    assert found[0].max() < 200 and found[1, 0] == 1 and (found[1] % 3).all()

    backends.scan_names = lambda device: ["triton"]
    assert backends.search_backend(CPU).name == backends.sampling_backend(CPU).name == "triton"


def compiled(kernel, constants, dtype, architecture, warps):
    kinds = dict.fromkeys(SIZES, "i32") | dict.fromkeys(ALWAYS_FLOAT32, "*fp32") | {"index": "*i64"}
    signature = {name: "constexpr" if name in constants else kinds.get(name, f"*{dtype}") for name in kernel.arg_names}
    source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", architecture, 32)
    return triton.compile(source, target=target, options={"num_warps": warps})


def resources(binary):
    """Registers a thread, and the bytes of its stack, which holds what did not fit in them."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(binary.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return tuple(map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()))


def compile():
    for architecture, dtype, states in ((80, "fp32", 4), (80, "bf16", 64), (90, "fp32", 64), (90, "bf16", 4)):
        blocks = triton_scan.block_sizes(128, states)
        kernels = [
            (triton_scan.forward_kernel, blocks | {"KEEP": 1}, 4),
            (triton_scan.backward_kernel, blocks | {"REPLICAS": 32}, 4),
            (triton_sampling.sampling_kernel, {"BLOCK": 8192 if states == 4 else 16384}, 16),
            (triton_neighbours.search_kernel, triton_neighbours.BLOCKS | {"SLOTS": min(states, 32)}, 1),
        ]
        for kernel, constants, warps in kernels:
            print(kernel.__name__, constants, resources(compiled(kernel, constants, dtype, architecture, warps)))
    # At a launch, Triton makes a constant of any size that is 1.
    for kernel, constants, warps in kernels:
        ones = dict.fromkeys(set(SIZES) & set(kernel.arg_names), 1)
        assert compiled(kernel, constants | ones, dtype, architecture, warps).asm["cubin"]


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile}[sys.argv[1]]()
