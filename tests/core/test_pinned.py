"""Each shipped model gives what it gave when it was shipped, so a change to its inputs cannot pass unseen.

After changing a weights file on purpose, run this file with Python to store the new outputs.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from medpoints.core import Cloud, Plane, Sphere, classify, complete, segment
from medpoints.core.inputs.defects import Lattice
from medpoints.core.networks.models import load_model
from medpoints.core.tasks.complete.holes import find_gaps
from medpoints.core.tasks.exercises import ANATOMY, STEPS_PER_MM
from medpoints.core.tasks.segment.pose import _guess

STORED = Path(__file__).with_name("pinned.npz")
CPU = torch.device("cpu")
with np.load(ANATOMY) as points:
    BODY, LIVER = points["body"][:16384] / STEPS_PER_MM, points["liver"] / STEPS_PER_MM
REGION = Sphere.holding(LIVER, LIVER[0], 0.15)
BELOW = Plane(np.quantile(LIVER, 0.2, axis=0), (0, 0, -1))


def bones():
    radii = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    image = np.select([radii < 8, radii < 10], [150, 700], 30) + 40 * np.sin(7 * radii)
    return load_model("bones", None, CPU).network(torch.tensor(image[None]).float())[0, 16].sigmoid().numpy()


def solid():
    places = Lattice(np.zeros(3), np.eye(3), np.full(3, 10.0))
    (x, y, z), features = places.positions.T, places.features
    rod, gap = 10 - np.hypot(x, y), 12 - np.abs(z)
    voxels = features(np.minimum(rod, -gap), np.hypot(rod.clip(None, 0), gap))
    return load_model("solid", None, CPU).network(torch.tensor(voxels[None]))[0, 16].numpy()


# Each with the difference that is allowed, and the share of the values that may exceed it.
OUTPUTS = {
    "segment": (lambda: segment(Cloud(BODY, frame="RAS", mm_per_unit=1), by="structure").labels, 0, 0.01),
    "classify": (
        lambda: np.log([each.probability + 1e-6 for each in sorted(classify(LIVER), key=lambda p: p.name)]),
        0.1,
        0,
    ),
    "complete": (lambda: np.quantile(complete(LIVER, REGION).generated, np.linspace(0.1, 0.9, 9), axis=0), 0.5, 0),
    "frame": (lambda: np.hstack([np.ravel(part) for part in _guess(BODY, np.eye(3), CPU)]), 0.05, 0),
    "surface": (lambda: np.quantile(complete(LIVER, BELOW).generated, np.linspace(0.1, 0.9, 9), axis=0), 0.5, 0),
    "holes": (
        lambda: np.array([[*gap.centre, gap.radius] for gap in find_gaps(LIVER[~REGION.contains(LIVER)], CPU)]),
        0.5,
        0,
    ),
    "bones": (bones, 0.01, 0),
    "solid": (solid, 0.02, 0),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_shipped_model_gives_its_stored_output(name):
    output, tolerance, share = OUTPUTS[name]
    with torch.inference_mode(), np.load(STORED) as stored:
        found, expected = output(), stored[name]
    assert found.shape == expected.shape and np.ptp(expected) > 0
    assert (np.abs(found - expected) > tolerance).mean() <= share


if __name__ == "__main__":
    with torch.inference_mode():
        np.savez_compressed(STORED, **{name: output() for name, (output, *_) in OUTPUTS.items()})
