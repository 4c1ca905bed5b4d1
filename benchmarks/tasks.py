"""Completion, segmentation and a training step on the CPU, each beside what one would do without them.

Usage: python benchmarks/tasks.py PREPARED_DATA_SET. It reads the data set's training and validation subjects.
"""

import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pymeshlab
import torch
from scipy.spatial import KDTree
from timing import seconds, side_by_side
from torch.profiler import profile

from medpoints.core import Cloud, Sphere, classify, complete, segment
from medpoints.core.kernels import backends, operations
from medpoints.core.networks.models import Model
from medpoints.core.networks.optimiser import has_fast_bfloat16, optimisers
from medpoints.core.networks.presets import preset
from medpoints.training.config import RunConfig
from medpoints.training.data.prepared import Dataset
from medpoints.training.data.sampler import merged
from medpoints.training.tasks import TASKS

RNG = np.random.default_rng(0)
PRODUCTS = (
    "aten::mm",
    "aten::addmm",
    "aten::addmm_",
    "aten::bmm",
    "aten::baddbmm",
    "aten::baddbmm_",
    "mkldnn::_linear_pointwise",
)
Job = Callable[[], object]


def poisson(points: np.ndarray) -> np.ndarray:
    meshes = pymeshlab.MeshSet()
    meshes.add_mesh(pymeshlab.Mesh(points))
    meshes.compute_normal_for_point_clouds(k=12)
    meshes.generate_surface_reconstruction_screened_poisson(depth=6, threads=1)
    meshes.generate_sampling_montecarlo(samplenum=4 * len(points))
    return meshes.current_mesh().vertex_matrix()


def atlas_transfer(points: np.ndarray, atlases: list[KDTree]) -> np.ndarray:
    """Twenty rounds of translation-only ICP from three heights against each atlas, then the best one's labels."""
    fits = []
    for atlas in atlases:
        for height in (-120, 0, 120):
            probes = points[:1000] + atlas.data.mean(0) - points[:1000].mean(0) + [0, 0, height]
            for _ in range(20):
                distances, index = atlas.query(probes)
                probes = probes + 1.5 * (atlas.data[index] - probes).mean(0)
            fits.append((distances.mean(), atlas, probes[0] - points[0]))
    _, atlas, shift = min(fits, key=lambda fit: fit[0])
    return atlas.query(points + shift)[1]


def share_in_products(job: Job) -> float:
    with profile() as trace, torch.profiler.record_function("job"):
        job()
    events = {event.key: event for event in trace.key_averages()}
    return sum(events[name].self_cpu_time_total for name in PRODUCTS if name in events) / events["job"].cpu_time_total


def compare(name: str, ours: Job, others: dict[str, Job], rounds: int = 5) -> None:
    fast, *slow = side_by_side(ours, *others.values(), rounds=rounds)
    cells = f"{name} | {fast:.3f} s | {share_in_products(ours):.0%}"
    for beside, time in zip(others, slow, strict=True):
        print(f"| {cells} | {beside} | {time:.2f} s | {time / fast:.1f}× |", flush=True)
        cells = " | | "
    if not others:
        print(f"| {cells} | | | |")


def inference(data: Dataset) -> None:
    body = max((subject.structures() for subject in data.split("val").subjects), key=len)
    scene, large = (merged(body, count, RNG)[0].astype(float) for count in (65_536, 655_360))
    seconds(lambda: segment(Cloud(large)), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    atlases = [KDTree(merged(subject.structures(), 30_000, RNG)[0]) for subject in data.split("train").subjects]
    others = {f"label transfer from {len(atlases)} atlases": lambda: atlas_transfer(scene, atlases)}
    others[f"ten times the points, in {peak:.1f} GB"] = lambda: segment(Cloud(large))
    compare("segment, 65,536 points", lambda: segment(Cloud(scene)), others, 1)

    points = merged([max(body, key=lambda part: part.area)], 8192, RNG)[0].astype(float)
    region = Sphere.holding(points, points[0], 0.2)
    others = {"MeshLab's screened Poisson, depth 6": lambda: poisson(points[~region.contains(points)])}
    compare("complete, 8,192 points", lambda: complete(Cloud(points), region), others)
    compare("classify, 8,192 points", lambda: classify(Cloud(points)), {})


def training(data: Dataset, name: str) -> None:
    config, clouds = preset("compact", name), RunConfig.of({"task": name, "data": ""}).batch_size
    task = TASKS[name](config, data.split("train"), True)
    network = Model.untrained(config, task.class_names).network
    steppers = optimisers(network, "muon", 1e-3, 0)

    def step() -> None:
        batch = task.derived(task.batch(clouds, np.random.default_rng(1)))
        with torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bfloat16(torch.device("cpu"))):
            loss = task.loss(network, batch)
        loss.backward()
        for stepper in steppers:
            stepper.step()
            stepper.zero_grad()

    plain_scan = patch.dict(os.environ, {backends.OVERRIDE: "reference"})(step)
    plain_layers = patch.object(operations, "fits", lambda tensor: False)(plain_scan)
    others = {"with the reference scan": plain_scan, "with every layer's reference": plain_layers}
    compare(f"a training step: {name}, {clouds} clouds", step, others)


if __name__ == "__main__":
    print("| What | Time | In matrix products | Beside | Its time | Ratio |\n" + "|---" * 6 + "|")
    prepared = Dataset.read(Path(sys.argv[1]))
    inference(prepared)
    for task_name in ("segment", "complete", "classify"):
        training(prepared, task_name)
