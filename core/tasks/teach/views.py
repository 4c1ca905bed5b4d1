"""The examples as the frozen segmenter sees them. A view is dear to make and cheap to learn from, so it is kept."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...inputs.deformation import deformed
from ...inputs.geometry import Placement, mean
from ...networks.encoder import LevelState
from ...networks.models import Model
from ..sampling import FEWEST_POINTS
from ..segment.taught import frozen_levels
from .examples import Example, Syllabus

_WAVELENGTHS = (2.0, 0.8)
_STRAIN = 0.08
_SPARSEST = 2048
_MOST_NOISE = 0.004
_CHANCE_OF_A_LOSS, _SHARE_LOST = 0.25, 0.3


class View(NamedTuple):
    """For each point: its structure's code, the segmenter's likeliest class, and its probability of a right one."""

    levels: list[LevelState]
    features: Tensor
    codes: Tensor
    likeliest: Tensor
    known: Tensor


@torch.no_grad()
def view_of(example: Example, syllabus: Syllabus, model: Model, rng: np.random.Generator | None = None) -> View:
    """As it is or, given `rng`, as another patient might be."""
    points, codes = example.points / np.float32(syllabus.lesson.unit_mm), example.codes
    if rng:
        rows = _some_rows(example, syllabus.lesson.in_a_body, rng)
        points, codes = deformed(points[rows], _WAVELENGTHS, rng, _STRAIN), codes[rows]
        points += np.float32(rng.uniform(0, _MOST_NOISE)) * rng.standard_normal(points.shape, np.float32)
    levels, features = frozen_levels(model, torch.from_numpy(Placement(mean(points), 1).apply(points))[None])
    network: Any = model.network
    probabilities = network.head(levels[0].features)[0, :, : len(model.class_names)].softmax(-1)
    own = torch.from_numpy(codes[: len(probabilities)])
    known = (probabilities * torch.from_numpy(syllabus.covered)[own]).sum(1)
    return View(levels, features, own, probabilities.argmax(1), known)


def _some_rows(example: Example, in_a_body: bool, rng: np.random.Generator) -> np.ndarray:
    """At any density and, in a body, now and then without some structures or the end of the scan."""
    kept, heights = np.ones(len(example.points), bool), example.points[:, 2] * rng.choice([-1, 1])
    if in_a_body and rng.random() < _CHANCE_OF_A_LOSS:
        kept &= (rng.random(example.codes.max() + 1) > _SHARE_LOST)[example.codes]
    if in_a_body and rng.random() < _CHANCE_OF_A_LOSS:
        kept &= heights < np.quantile(heights, rng.uniform(0.75, 1))
    rows = rng.permutation(np.flatnonzero(kept) if kept.sum() > max(len(kept) / 2, FEWEST_POINTS) else len(kept))
    return rows[: int(_SPARSEST * max(len(rows) / _SPARSEST, 1) ** rng.random() ** 0.6)]
