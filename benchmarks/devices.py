"""On this machine's best device: check every back end against the reference, then time them and the three tasks."""

from functools import partial

import numpy as np
import torch
from timing import SCAN_SHAPES, scan_job, seconds

from medpoints.core import Cloud, Sphere, classify, complete, load, segment
from medpoints.core.devices import resolve_device
from medpoints.core.diagnosis import report
from medpoints.core.kernels import operations, reference
from medpoints.core.kernels.backends import disagreement, load_scan, random_scan_inputs, scan_names
from medpoints.resources import SAMPLE

TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 3e-2}


def check_scans(device: torch.device) -> bool:
    sound = True
    for name in (*scan_names(device), "reference"):
        try:
            scan = load_scan(name)
        except Exception as error:  # a broken mamba-ssm fails in many ways, and the others can still be timed
            print(f"{name}: not usable ({error})")
            continue
        for title, (shape, states) in SCAN_SHAPES.items():
            for dtype, tolerance in TOLERANCES.items():
                inputs = random_scan_inputs(shape, states, device, dtype)
                error = disagreement(scan, inputs, gradients=True)
                forward, both = (
                    1000 * seconds(scan_job(scan, inputs, backward), 3 if name == "reference" else 15)
                    for backward in (False, True)
                )
                sound &= error < tolerance
                verdict = f"error {error:.0e}{'' if error < tolerance else ' WRONG'}"
                print(f"{name:10}{title:24}{dtype!s:16}{forward:8.2f} ms, with backward {both:8.2f} ms, {verdict}")
    return sound


def check_geometry(device: torch.device) -> bool:
    """At the segmenter's sizes, against the CPU. Whole coordinates make each distance, and so each index, exact."""
    points = torch.randint(200, (1, 65536, 3), generator=torch.Generator().manual_seed(0)).float()
    index = operations.nearest(points, points, 24)
    jobs = {
        "2,048 farthest of 8,192 points": lambda points: operations.farthest_points(points[:, :8192], 2048),
        "24 nearest of 65,536 points": lambda points: operations.nearest(points, points, 24),
    }
    pairs = {title: (job(points.to(device)), job(points)) for title, job in jobs.items()}
    described = reference.describe(points.to(device), points.to(device), index.to(device), 5)
    sound = torch.allclose(described.cpu(), operations.describe(points, points, 5), atol=0.02)
    print(f"descriptors: {'right' if sound else 'WRONG'}")
    for title, (found, expected) in pairs.items():
        # Without Triton, the search goes by rounded distances, and breaks ties as it likes.
        right = (found.cpu() == expected).float().mean() >= (1 if operations.searches_fast(device) else 0.5)
        time = seconds(partial(jobs[title], points.to(device)))
        print(f"{title}: {1000 * time:.1f} ms, {'right' if right else 'WRONG'}")
        sound &= bool(right)
    return sound


def time_tasks() -> None:
    chest = load(SAMPLE)
    lungs = np.isin(chest.labels, [label for label, name in chest.label_names.items() if name.startswith("lung")])
    organ = Cloud(chest.points[lungs][:8192])
    region = Sphere.holding(organ.points, organ.points[0], 0.2)
    print(f"classify, {len(organ):,} points: {1000 * seconds(lambda: classify(organ)):.0f} ms")
    print(f"complete, {len(organ):,} points: {1000 * seconds(lambda: complete(organ, region)):.0f} ms")
    print(f"segment, {len(chest):,} points: {1000 * seconds(lambda: segment(Cloud(chest.points))):.0f} ms")


if __name__ == "__main__":
    print(*report(), sep="\n")
    all_sound = check_scans(resolve_device()) & check_geometry(resolve_device())
    time_tasks()
    raise SystemExit(not all_sound)
