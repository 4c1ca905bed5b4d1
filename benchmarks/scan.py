"""The CPU scan beside mambapy's, in time and in memory."""

import torch
from mambapy.mamba import MambaBlock
from timing import SCAN_SHAPES, scan_job, seconds
from torch import Tensor
from torch.profiler import profile

from medpoints.core.kernels.backends import disagreement, load_scan, random_scan_inputs


def mambapy_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    groups = zip(u, torch.nn.functional.softplus(delta), A, B, C, D, strict=True)
    return torch.stack([MambaBlock.selective_scan(None, *group) for group in groups])


def peak_bytes(job: object) -> int:
    """Of tensors. Our kernel's scratch arrays, a few hundred bytes for each step and state, are not among them."""
    with profile(profile_memory=True) as trace:
        job()
    events = [event for event in trace.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = torch.tensor([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())])
    return int(changes.cumsum(0).max())


def main() -> None:
    print(
        "| Scan | Forward | × mambapy | With backward | × mambapy | Memory, of mambapy's | Error |\n" + "|---" * 7 + "|"
    )
    ours = load_scan("numba")
    for name, (shape, states) in SCAN_SHAPES.items():
        inputs, cells = random_scan_inputs(shape, states, torch.device("cpu")), [name]
        for backward in (False, True):
            jobs = [scan_job(scan, inputs, backward) for scan in (ours, mambapy_scan)]
            fast, slow = seconds(jobs[0], 15), seconds(jobs[1], 3)
            cells += [f"{1000 * fast:.1f} ms", f"{slow / fast:.0f}"]
        cells += [f"{peak_bytes(jobs[0]) / peak_bytes(jobs[1]):.3f}", f"{disagreement(ours, inputs, True):.0e}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
