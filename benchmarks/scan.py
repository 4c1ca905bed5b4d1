"""The CPU scan beside mambapy's, in time and in memory."""

import torch
from mambapy.mamba import MambaBlock
from timing import SCAN_SHAPES, scan_job, side_by_side
from torch import Tensor
from torch.profiler import profile

from medpoints.core.kernels.backends import disagreement, load_scan, random_scan_inputs


def mambapy_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    groups = zip(u, torch.nn.functional.softplus(delta), A, B, C, D, strict=True)
    return torch.stack([MambaBlock.selective_scan(None, *group) for group in groups])


def peak_bytes(job: object) -> int:
    """Of tensors. Our kernel's scratch arrays, which hold one chunk of one sequence, are not among them."""
    with profile(profile_memory=True) as trace:
        job()
    events = [event for event in trace.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = torch.tensor([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())])
    return int(changes.cumsum(0).max())


def main() -> None:
    print("| Scan | Forward | × mambapy | With backward | × mambapy | Memory, of mambapy's | Results alone | Error |")
    print("|---" * 8 + "|")
    ours = load_scan("numba")
    for name, (shape, states) in SCAN_SHAPES.items():
        inputs, cells = random_scan_inputs(shape, states, torch.device("cpu")), [name]
        for backward in (False, True):
            jobs = [scan_job(scan, inputs, backward) for scan in (ours, mambapy_scan)]
            fast, slow = side_by_side(*jobs)
            cells += [f"{1000 * fast:.2g} ms", f"{slow / fast:.0f}"]
        least, theirs = sum(tensor.nbytes for tensor in (inputs[0], *inputs)), peak_bytes(jobs[1])
        cells += [
            f"{peak_bytes(jobs[0]) / theirs:.3f}",
            f"{least / theirs:.3f}",
            f"{disagreement(ours, inputs, True):.0e}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
