"""Writes the points of a GPU's trial: the sample's, shuffled, in a form that NumPy alone can read."""

import numpy as np

from medpoints.core import load
from medpoints.core.geometry.frames import to_ras
from medpoints.core.tasks.exercises import ANATOMY, STEPS_PER_MM
from medpoints.resources import SAMPLE

if __name__ == "__main__":
    chest = load(SAMPLE)
    order = np.random.default_rng(0).permutation(len(chest))
    points = (chest.points[order] - chest.points.mean(0)) @ to_ras(chest.frame).T * chest.mm_per_unit
    assert np.abs(points).max() * STEPS_PER_MM < 2**15
    body = np.round(points * STEPS_PER_MM).astype(np.int16)
    liver = next(label for label, name in chest.label_names.items() if name == "liver")
    np.savez(ANATOMY, body=body, liver=body[chest.labels[order] == liver][:8192])
