"""Checks of the Triton kernels that need no GPU. test_backends.py runs them."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from medpoints.core.kernels import reference
from medpoints.core.kernels.backends import disagreement, random_scan_inputs
from medpoints.core.kernels.gpu import triton_sampling, triton_scan

SIZES = ("sequences", "length", "channels", "states", "size", "count")
ALWAYS_FLOAT32 = ("A", "D", "carried", "dA", "dB", "dC", "dD", "points")


def interpret():
    triton_scan._TILE = 128  # so that even these few channels take several programs
    cases = [((1, 3, 16, 4), 2, torch.float32), ((2, 1, 37, 3), 3, torch.float32), ((1, 2, 32, 2), 4, torch.bfloat16)]
    for shape, states, dtype in cases:
        inputs = random_scan_inputs(shape, states, torch.device("cpu"), dtype)
        for gradients in (False, True):
            error = disagreement(triton_scan.selective_scan, inputs, gradients)
            assert error < (1e-5 if dtype == torch.float32 else 2e-2), (shape, error)
    points = torch.randint(4, (2, 50, 3), generator=torch.Generator().manual_seed(0)).float()
    assert torch.equal(triton_sampling.farthest_points(points, 50), reference.farthest_points(points, 50))


def compiled(kernel, constants, dtype, architecture):
    kinds = dict.fromkeys(SIZES, "i32") | dict.fromkeys(ALWAYS_FLOAT32, "*fp32") | {"index": "*i64"}
    signature = {name: "constexpr" if name in constants else kinds.get(name, f"*{dtype}") for name in kernel.arg_names}
    return triton.compile(ASTSource(kernel, signature, constants), target=GPUTarget("cuda", architecture, 32))


def compile():
    for architecture, dtype, states in ((80, "fp32", 4), (80, "bf16", 64), (90, "fp32", 64), (90, "bf16", 4)):
        blocks = triton_scan.block_sizes(128, states)
        kernels = {
            triton_scan.forward_kernel: blocks | {"KEEP": 1},
            triton_scan.backward_kernel: blocks | {"REPLICAS": 32},
            triton_sampling.sampling_kernel: {"BLOCK": 2048},
        }
        for kernel, constants in kernels.items():
            assert compiled(kernel, constants, dtype, architecture).asm["cubin"]


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile}[sys.argv[1]]()
