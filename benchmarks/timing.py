"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable

import torch

_TURN_SECONDS = 0.2

SCAN_SHAPES = {
    "compact, 32 neighbours": ((1, 512, 32, 32), 4),
    "compact, 8 orders": ((8, 1, 512, 160), 4),
    "paper, 16 neighbours": ((1, 256, 16, 256), 64),
    "paper, 32 neighbours": ((1, 256, 32, 128), 64),
    "paper, 8 orders": ((8, 1, 1024, 128), 64),
}
"""(groups, sequences, length, channels) and states of scans in the two presets, for one cloud."""


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one run that fills the caches."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        job()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def side_by_side(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's median over rounds in which they take turns, since a shared machine's speed drifts by the minute."""
    repeats = [max(1, int(_TURN_SECONDS / seconds(job, 1))) for job in jobs]
    times = [[seconds(job, count) for job, count in zip(jobs, repeats, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def scan_job(scan: Callable[..., torch.Tensor], inputs: list[torch.Tensor], backward: bool) -> Callable[[], None]:
    leaves, pull = [tensor.detach().requires_grad_(backward) for tensor in inputs], torch.ones_like(inputs[0])

    def job() -> None:
        y = scan(*leaves)
        if backward:
            torch.autograd.grad(y, leaves, pull)

    return job
