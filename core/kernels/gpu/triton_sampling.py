# Triton reads a kernel's annotations as its own types, and its language is not Python's to a type checker.
# ruff: noqa: ANN001, ANN201
# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false, reportInvalidTypeForm=false
"""Farthest-point sampling in Triton: one launch, where PyTorch needs several for every point chosen."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..cpu.sampling import on_the_host

_MOST_POINTS = 16384  # a program keeps its whole cloud in registers or, above 8,192 points, partly in its cache
_SMALLEST_BLOCK = 1024  # each size of block is compiled apart


def farthest_points(points: Tensor, count: int) -> Tensor:
    clouds, size, _ = points.shape
    if size > _MOST_POINTS:
        return on_the_host(points, count)
    index = torch.empty(clouds, count, dtype=torch.long, device=points.device)
    block = max(triton.next_power_of_2(size), _SMALLEST_BLOCK)
    warps = min(block // 256, 16)
    with torch.cuda.device_of(points):
        sampling_kernel[(clouds,)](
            points.float().contiguous(), index, size, count, BLOCK=block, num_warps=warps, enable_fp_fusion=True
        )
    return index


@triton.jit(do_not_specialize=("size", "count"), do_not_specialize_on_alignment=("points",))
def sampling_kernel(points, index, size, count, BLOCK: tl.constexpr):
    cloud, i = points + tl.program_id(0) * size * 3, tl.arange(0, BLOCK)
    x = tl.load(cloud + 3 * i, mask=i < size, other=0.0)
    y = tl.load(cloud + 3 * i + 1, mask=i < size, other=0.0)
    z = tl.load(cloud + 3 * i + 2, mask=i < size, other=0.0)
    gaps = tl.where(i < size, float("inf"), -1.0)
    for step in range(count):
        chosen = tl.argmax(gaps, 0)
        tl.store(index + tl.program_id(0) * count + step, chosen.to(tl.int64))
        dx, dy = x - tl.load(cloud + 3 * chosen), y - tl.load(cloud + 3 * chosen + 1)
        dz = z - tl.load(cloud + 3 * chosen + 2)
        gaps = tl.where(i == chosen, -1.0, tl.minimum(gaps, dx * dx + dy * dy + dz * dz))
