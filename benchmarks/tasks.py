"""Completion, segmentation and a training step on the CPU, each beside what one would do without them.

Usage: python benchmarks/tasks.py PREPARED_DATA_SET. It reads the data set's training and validation subjects.
"""

import os
import resource
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pymeshlab
import torch
from scipy.spatial import KDTree
from timing import seconds

from medpoints.core import Cloud, Sphere, complete, segment
from medpoints.core.kernels import backends, operations
from medpoints.core.models import Model
from medpoints.core.networks.presets import preset
from medpoints.training.data.prepared import Dataset
from medpoints.training.data.sampler import merged
from medpoints.training.optimiser import has_fast_bfloat16, optimisers
from medpoints.training.tasks import TASKS

RNG = np.random.default_rng(0)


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


def compare(name: str, ours: float, beside: str, theirs: float) -> None:
    print(f"| {name} | {ours:.3f} s | {beside} | {theirs:.2f} s | {theirs / ours:.1f}× |", flush=True)


def inference(data: Dataset) -> None:
    body = max((subject.structures() for subject in data.split("val").subjects), key=len)
    scene, large = (merged(body, count, RNG)[0].astype(float) for count in (65_536, 655_360))
    usual, tenfold = (seconds(lambda points=points: segment(Cloud(points)), 3) for points in (scene, large))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    ratio = f"{tenfold / usual:.1f}× as long"
    print(f"| segment, 655,360 points | {tenfold:.3f} s, {peak:.1f} GB | 65,536 points | {usual:.2f} s | {ratio} |")
    atlases = [KDTree(merged(subject.structures(), 30_000, RNG)[0]) for subject in data.split("train").subjects]
    compare("segment, 65,536 points", usual, "atlas transfer", seconds(lambda: atlas_transfer(scene, atlases), 1))

    points = merged([max(body, key=lambda part: part.area)], 8192, RNG)[0].astype(float)
    region = Sphere.holding(points, points[0], 0.2)
    kept = points[~region.contains(points)]
    ours = seconds(lambda: complete(Cloud(points), region), 15)
    compare("complete, 8,192 points", ours, "screened Poisson", seconds(lambda: poisson(kept), 3))


def training(data: Dataset) -> None:
    config = preset("compact", "segment")
    task = TASKS["segment"](config, data.split("train"), True)
    network = Model.untrained(config, task.class_names).network
    steppers = optimisers(network, "muon", 1e-3, 0)

    def step() -> None:
        batch = task.batch(3, np.random.default_rng(1))
        with torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bfloat16(torch.device("cpu"))):
            loss = task.loss(network, batch)
        loss.backward()
        for stepper in steppers:
            stepper.step()
            stepper.zero_grad()

    name, ours = "training step, compact segmenter", seconds(step)
    with patch.dict(os.environ, {backends.OVERRIDE: "reference"}):
        compare(name, ours, "the reference scan", seconds(step, 3))
        with patch.object(operations, "fits", lambda tensor: False):
            compare(name, ours, "every layer's reference", seconds(step, 3))


if __name__ == "__main__":
    print("| What | Time | Beside | Its time | Ratio |\n" + "|---" * 5 + "|")
    prepared = Dataset.read(Path(sys.argv[1]))
    inference(prepared)
    training(prepared)
