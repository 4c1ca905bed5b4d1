"""Naming one structure."""

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core.anatomy.classes import UNKNOWN
from ...core.inputs.geometry import Placement, some
from ...core.inputs.shapes import DENSE_POINTS, SEVERAL, shape_view
from ...core.inputs.views import plain_view
from ..data.damage import hole
from ..data.objects import not_anatomy
from ..data.warps import roughened, sliced, turned
from .base import Batch, Sample, Task, Verdict

_SPECK_MM = 4
"""Below this radius a structure is a few voxels at a scan's edge: a faceted ball, whatever its class."""


class Classification(Task):
    score_name = "accuracy"
    sizes = (*[DENSE_POINTS] * 14, 2048, 2048, 2048, 1024, 512, 200)

    @property
    def class_names(self) -> tuple[str, ...]:
        return (*self.data.class_names, UNKNOWN, SEVERAL) if self.config.compact else self.data.class_names

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        if not self.config.compact:
            points, kind = self.sampler.shape(size, rng, whole_class=1, cut_off=0)
            return plain_view(points, Placement.in_box(points)).arrays() | {"label": kind}
        points, kind = self._anything(size, rng)
        measured = (rng.random() < 0.6 or not self.sampler.augment) and self.data.measured
        if self.sampler.augment and rng.random() < (0.15 if measured else 0.7):
            points = turned(points, rng)
        return shape_view(points, self.config.input_points, 1.0 if measured else None, rng).arrays() | {"label": kind}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        smoothing = 0.05 if self.config.compact else 0.0
        return cross_entropy(network(batch["xyz"], batch["features"]), batch["label"], label_smoothing=smoothing)

    def judge(self, network: nn.Module, batch: Batch) -> Verdict:
        logits = network(batch["xyz"], batch["features"])
        return Verdict((logits.argmax(1) == batch["label"]).float().mean(), (logits, batch["label"]))

    def _anything(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        chance = rng.random() if self.sampler.augment else 1
        if chance < 0.14:
            return not_anatomy(size, rng) * np.float32(np.exp(rng.uniform(1.5, 5))), self.class_names.index(UNKNOWN)
        if chance < 0.18:
            points, kinds = self.sampler.scene(size, rng, closed=False)
            counts = np.bincount(kinds)
            return points, self.class_names.index(SEVERAL) if counts.max() < 0.9 * size else int(counts.argmax())
        damaged = chance < 0.25
        points, kind = self.sampler.shape(2 * size if damaged else size, rng, whole_class=0.6, cut_off=0.3)
        if self.sampler.augment and Placement.by_spread(points).size < _SPECK_MM:
            return points[:size], self.class_names.index(UNKNOWN)
        if damaged:
            points = some(points[~hole(points, rng.uniform(0.02, 0.35), rng)], size, rng)
        if 0.32 < chance < 0.36:
            points = sliced(points, 2, rng.uniform(1, 5))
        return (roughened(points, rng.uniform(0, 0.6), rng) if 0.23 < chance < 0.32 else points), kind
