"""Finding the points on the rim of a hole."""

import numpy as np
from torch import Tensor, nn

from ...core.inputs.holes import CLASS_NAMES, neighbourhood_radius, surface_view
from ...core.kernels.cpu.points import distinct
from ..data.damage import hole, is_rim
from ..data.warps import roughened, turned, voxelised
from ..losses import cross_entropy_and_dice
from .base import Batch, BatchScore, Sample, Task


class RimFinding(Task):
    score_name = "Dice of the rims"
    sizes = (5120, 5120, 7168, 2048)

    @property
    def class_names(self) -> tuple[str, ...]:
        return CLASS_NAMES

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        points = self._surface(2 * size, rng)
        gone = np.zeros(len(points), bool)
        for _ in range(rng.integers(1, 5)):
            wider = gone | hole(points, float(np.exp(rng.uniform(np.log(0.01), np.log(0.3)))), rng)
            gone = wider if wider.mean() < 0.5 else gone
        kept = points[~gone][:size]
        radius = neighbourhood_radius(kept)
        rim = is_rim(kept, points[gone], radius) if gone.any() else np.zeros(size, bool)
        if rng.random() < 0.1:
            kept = roughened(kept, rng.uniform(0, 0.15) * radius, rng)
        kept = turned(kept, rng) if rng.random() < 0.3 else kept
        return surface_view(kept, radius).arrays() | {"labels": rim.astype(np.int64)}

    def _surface(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Some are the border voxels of a mask, whose slices leave gaps that are not holes."""
        if not (self.sampler.augment and rng.random() < 0.3):
            return self.sampler.shape(count, rng, whole_class=0.1, cut_off=0.2).points
        dense = self.sampler.shape(5 * count, rng, whole_class=0, cut_off=0.2).points
        # Scaled so that a pixel is about as wide as `count` points would lie apart.
        dense *= np.float32(rng.uniform(0.8, 1.5) / neighbourhood_radius(dense[: 2 * count]) * 3)
        voxels = voxelised(dense, rng)
        voxels = voxels[distinct(voxels)]
        return rng.permutation(voxels)[:count] if len(voxels) >= count else dense[:count]

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits = network(batch["xyz"], batch["features"])[0]
        return 5 * cross_entropy_and_dice(logits.flatten(0, 1)[None], batch["labels"].flatten()[None], 0.3)

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        found, rim = network(batch["xyz"], batch["features"])[0].argmax(-1), batch["labels"]
        return BatchScore(2 * (found * rim).sum() / (found.sum() + rim.sum()).clamp(min=1))
