"""On this machine's best device: check every back end against the reference, then time them and the three tasks."""

import numpy as np
import torch
from timing import SCAN_SHAPES, scan_job, seconds

from medpoints.core import Cloud, Sphere, classify, complete, load, segment
from medpoints.core.devices import resolve_device
from medpoints.core.diagnosis import report
from medpoints.core.kernels.backends import disagreement, load_scan, random_scan_inputs, scan_names
from medpoints.resources import SAMPLE

TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 3e-2}


def check_scans(device: torch.device) -> bool:
    sound = True
    for name in (*scan_names(device), "reference"):
        try:
            scan = load_scan(name)
        except ImportError as error:
            print(f"{name}: not installed ({error})")
            continue
        for title, (shape, states) in SCAN_SHAPES.items():
            for dtype, tolerance in TOLERANCES.items():
                inputs = random_scan_inputs(shape, states, device, dtype)
                error = disagreement(scan, inputs, gradients=True)
                forward, both = (1000 * seconds(scan_job(scan, inputs, backward), 3) for backward in (False, True))
                sound &= error < tolerance
                verdict = f"error {error:.0e}{'' if error < tolerance else ' WRONG'}"
                print(f"{name:10}{title:24}{dtype!s:16}{forward:8.2f} ms, with backward {both:8.2f} ms, {verdict}")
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
    all_sound = check_scans(resolve_device())
    time_tasks()
    raise SystemExit(not all_sound)
