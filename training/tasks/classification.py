"""Naming one structure."""

from functools import cached_property

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core.anatomy.classes import UNKNOWN, spinal_levels
from ...core.inputs.geometry import Placement, some
from ...core.inputs.shapes import DENSE_POINTS, DIRECTIONS, LEVELS, SEVERAL, SIDED_BY_SHAPE, shape_view
from ...core.inputs.views import plain_view
from ..data.damage import hole
from ..data.objects import not_anatomy
from ..data.sampler import Shape, pick
from ..data.warps import roughened, sliced, turned
from .base import Batch, BatchScore, Sample, Task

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
            points, kind, _ = self.sampler.shape(size, rng, whole_class=1, cut_off=0)
            return plain_view(points, Placement.in_box(points)).arrays() | {"label": kind}
        points, kind, identity = self._anything(size, rng)
        lateral = {"left": -1, "right": 1}.get(identity.side, 0) if identity else 0
        directions = np.diag(np.array([lateral, 1, 1], np.float32)) * (kind < len(self.data.class_names))
        measured = (rng.random() < 0.6 or not self.sampler.augment) and self.data.measured
        if self.sampler.augment and rng.random() < (0.15 if measured else 0.7):
            directions, points = np.split(turned(np.vstack([directions, points]), rng), [3])
        view, axes = shape_view(points, self.config.input_points, 1.0 if measured else None, rng)
        return view.arrays() | {
            "label": kind,
            "directions": (directions @ axes.T).astype(np.float32),
            "level": spinal_levels(identity.kind).get(identity.level, LEVELS - 1) if identity else LEVELS - 1,
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits, more = self._outputs(network, batch)
        loss = cross_entropy(logits, batch["label"], label_smoothing=0.05 * self.config.compact)
        if not self.config.regressions:
            return loss
        errors = (more[:, :DIRECTIONS].view(-1, 3, 3) - batch["directions"]).square().sum(-1)
        return (
            loss
            + (2 * errors[:, 0] + errors[:, 1] + 0.3 * errors[:, 2]).mean()
            + cross_entropy(more[:, DIRECTIONS:], batch["level"])
        )

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        logits = self._outputs(network, batch)[0]
        return BatchScore((logits.argmax(1) == batch["label"]).float().mean(), (logits, batch["label"]))

    def _outputs(self, network: nn.Module, batch: Batch) -> tuple[Tensor, ...]:
        return network(batch["xyz"], batch["features"]).split([len(self.class_names), self.config.regressions], dim=1)

    @cached_property
    def _detailed(self) -> list[int]:
        """The classes whose shape shows a side or a level. One with levels is listed three times."""
        names = {kind: self.sampler.class_of[kind] for kind in self.sampler.kinds}
        return [
            kind for kind, name in names.items() for _ in range(3 if spinal_levels(name) else name in SIDED_BY_SHAPE)
        ]

    def _anything(self, size: int, rng: np.random.Generator) -> Shape:
        chance, unknown = rng.random() if self.sampler.augment else 1, self.class_names.index(UNKNOWN)
        if chance < 0.12:
            return Shape(not_anatomy(size, rng) * np.float32(np.exp(rng.uniform(1.5, 5))), unknown)
        if chance < 0.15:
            points, kinds = self.sampler.scene(size, rng, closed=False)
            counts = np.bincount(kinds)
            return Shape(points, self.class_names.index(SEVERAL) if counts.max() < 0.9 * size else int(counts.argmax()))
        if self._detailed and 0.4 < chance < 0.7:  # each side and level is a lesson of its own
            return self.sampler.shape(size, rng, whole_class=0, cut_off=0.1, kind=pick(self._detailed, rng))
        damaged = chance < 0.22
        points, kind, identity = self.sampler.shape(2 * size if damaged else size, rng, whole_class=0.7, cut_off=0.4)
        if self.sampler.augment and Placement.by_spread(points).size < _SPECK_MM:
            return Shape(points[:size], unknown)
        if damaged:
            points = some(points[~hole(points, rng.uniform(0.02, 0.35), rng)], size, rng)
        if 0.32 < chance < 0.36:
            points = sliced(points, 2, rng.uniform(1, 5))
        return Shape(roughened(points, rng.uniform(0, 0.6), rng) if 0.2 < chance < 0.32 else points, kind, identity)
