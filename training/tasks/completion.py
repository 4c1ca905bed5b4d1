"""Filling what is missing from a structure."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from ...core.data.regions import PAPER_SHARE
from ...core.inputs.geometry import Placement, some
from ...core.inputs.holes import neighbourhood_radius
from ...core.inputs.masks import Gap, gap_view, nearby
from ...core.inputs.views import plain_view
from ...core.networks.completers import patch_places
from ..data.damage import hole, is_rim, mask, random_share
from ..data.warps import roughened
from ..losses import chamfer, density_aware_chamfer
from .base import Batch, BatchScore, Sample, Task

_TARGET_POINTS = 768
_POINTS_PER_PATCH = 12
_TYPICAL_RADIUS_MM = 35


class Completion(Task):
    score_name = "minus the Chamfer distance"
    sizes = (*[8192] * 8, 4096, 2048)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        points = self.sampler.shape(size, rng, whole_class=0.08, cut_off=0.15).points
        if not self.config.compact:
            kept = some(points[~mask(points, PAPER_SHARE, rng).contains(points)], size, rng)
            placement = Placement.in_box(kept)
            return plain_view(kept, placement).arrays() | {"target": placement.apply(points)}
        if self.sampler.augment and rng.random() < 0.08:
            points = roughened(points, rng.uniform(0, 0.4), rng)
        gap, gone = _gap(points, rng)
        kept, missing = points[~gone], points[gone]
        clearance = gap.clearance(kept)
        view, placement = gap_view(kept, gap, clearance, self.config.input_points, rng)
        return view.arrays() | {
            "target": placement.apply(some(missing, _TARGET_POINTS, rng)),
            "log_share": np.float32(np.log(len(missing) / nearby(clearance).sum())),
            # An error counts in millimetres, so large gaps matter more, though not so much as to drown the small.
            "weight": np.float32(min(gap.radius / _TYPICAL_RADIUS_MM, 4) ** 0.5),
        }

    def derived(self, batch: Batch) -> Batch:
        if not self.config.compact:
            return batch
        places = patch_places(len(batch["xyz"]), _POINTS_PER_PATCH, None if self.sampler.augment else torch.Generator())
        return batch | {"places": places.to(batch["xyz"].device, non_blocking=True)}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        if not self.config.compact:
            return density_aware_chamfer(network(batch["xyz"], batch["features"]), batch["target"])
        patches, target = network(batch["xyz"], batch["features"]), batch["target"]
        distances = chamfer(patches.points(batch["places"]), target)
        guidance = sum(chamfer(centres, target[:, :192]).mean(1) for centres in patches.centres[:-1])
        # Missing surface that is left bare counts for more, or the patches huddle where they are safe.
        errors = 0.38 * distances[:, 0] + 0.62 * distances[:, 1] + 0.3 * distances.amax(1) + 0.12 * guidance
        return 10 * (errors * batch["weight"]).mean() + 0.5 * smooth_l1_loss(
            patches.log_share, batch["log_share"], beta=0.2
        )

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        drawn = network(batch["xyz"], batch["features"])
        points = drawn.points(batch["places"]) if self.config.compact else drawn
        return BatchScore(-chamfer(points, batch["target"]).mean())


def _gap(points: np.ndarray, rng: np.random.Generator) -> tuple[Gap, np.ndarray]:
    """A gap as a user or the rim finder would give it, and which points it takes."""
    share = random_share(rng)
    if rng.random() < 0.3:
        gone = hole(points, share, rng)
        kept = points[~gone]
        rim = kept[is_rim(kept, points[gone], neighbourhood_radius(kept))]
        if len(rim) >= 12:
            return Gap.within(rim[: int(len(rim) * rng.uniform(0.6, 1))]), gone
    sphere = mask(points, share, rng, off_surface=rng.random() < 0.35)
    return Gap(np.array(sphere.centre, np.float32), sphere.radius), sphere.contains(points)
