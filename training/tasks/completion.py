"""Filling what is missing from a structure."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from ...core.data.regions import PAPER_SHARE
from ...core.geometry.oriented import unit
from ...core.inputs.geometry import Placement, some
from ...core.inputs.masks import nearby
from ...core.inputs.surroundings import KNOWN, Surroundings
from ...core.inputs.views import plain_view
from ...core.networks.completers import Patches, patch_places
from ...core.networks.config import ModelConfig
from ...core.networks.surface_completer import DEEPEST
from ..data.damage import mask
from ..data.prepared import Dataset
from ..data.remnants import Damaged, RemnantSampler
from ..losses import chamfer, density_aware_chamfer
from .base import Batch, BatchScore, Sample, Task

_TARGET_POINTS = 640
_POINTS_PER_PATCH = 10
_NEAR_QUERIES, _EVEN_QUERIES = 288, 224
_TYPICAL_RADIUS_MM = 35


class Completion(Task):
    sizes = (*[8192] * 8, 4096, 2048)

    def __init__(self, config: ModelConfig, data: Dataset, augment: bool) -> None:
        if config.completion_decoder == "surface" and not data.has_normals:
            config = replace(config, completion_decoder="patches")  # bare points have no inside to learn
        super().__init__(config, data, augment)
        self.solid = config.completion_decoder == "surface"
        self.score_name = "Dice of the missing part" if self.solid else "minus the Chamfer distance"
        self.remnants = RemnantSampler(data, augment, bare=not self.solid)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        if not self.config.compact:
            points = self.sampler.shape(size, rng, whole_class=0.08, cut_off=0.15).points
            kept = some(points[~mask(points, PAPER_SHARE, rng).contains(points)], size, rng)
            placement = Placement.in_box(kept)
            return plain_view(kept, placement).arrays() | {"target": placement.apply(points)}
        damaged = self.remnants.draw(size, rng)
        view = Surroundings(damaged.remnant, damaged.gap, self.config.input_points, rng)
        target = view.placement.apply(some(damaged.missing, _TARGET_POINTS, rng))
        return view.arrays | {
            "target": target,
            "log_share": np.float32(np.log(len(damaged.missing) / nearby(view.clearance).sum())),
            # An error counts in millimetres, so large gaps matter more, though not so much as to drown the small.
            "weight": np.float32(min(damaged.gap.radius / _TYPICAL_RADIUS_MM, 2.5) ** 0.5),
            **(_queries(damaged, view, target, rng) if self.solid else {}),
        }

    def derived(self, batch: Batch) -> Batch:
        if not self.config.compact:
            return batch
        places = patch_places(len(batch["xyz"]), _POINTS_PER_PATCH, None if self.sampler.augment else torch.Generator())
        return batch | {"places": places.to(batch["xyz"].device, non_blocking=True)}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        if not self.config.compact:
            return density_aware_chamfer(network(batch["xyz"], batch["features"]), batch["target"])
        if not self.solid:
            return _patch_loss(network(batch["xyz"], batch["features"]), batch)
        patches, depths, scales = _solid(network, batch)
        truth = batch["depths"]
        # Beyond the depths that are learnt, deeper still is no error.
        bounded = depths + (depths.clamp(-DEEPEST, DEEPEST) - depths).detach() * (truth.abs() == DEEPEST)
        errors = smooth_l1_loss(bounded, truth, reduction="none", beta=0.005).mean(1)
        doubt = binary_cross_entropy_with_logits(depths / scales, (truth > 0).float(), reduction="none").mean(1)
        overlap = _dice((depths / scales.detach()).sigmoid(), batch)
        return _patch_loss(patches, batch) + ((15 * errors + 1.5 * doubt + 1 - overlap) * batch["has_inside"]).mean()

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        if self.solid:
            return BatchScore((_dice((_solid(network, batch)[1] > 0).float(), batch) * batch["has_inside"]).mean())
        drawn = network(batch["xyz"], batch["features"])
        points = drawn.points(batch["places"]) if self.config.compact else drawn
        return BatchScore(-chamfer(points, batch["target"]).mean())


def _queries(damaged: Damaged, view: Surroundings, target: np.ndarray, rng: np.random.Generator) -> Sample:
    """Points near the missing surface, then points spread through the gap, with their true depths."""
    gap = damaged.gap
    spreads = rng.choice([0.03, 0.08, 0.2], (_NEAR_QUERIES, 1))
    near = target[:_NEAR_QUERIES] + spreads * rng.normal(size=(_NEAR_QUERIES, 3))
    # An open gap's reach is far beyond most of what goes missing, so there the points crowd towards the centre.
    lengths = 1.08 * gap.reach * rng.random((_EVEN_QUERIES, 1)) ** (1 / 3 if gap.reach == 1 else 0.75)
    even = unit(rng.normal(size=(_EVEN_QUERIES, 3))) * lengths
    if gap.plane and not gap.plane.thickness:
        even[:, 0] = np.abs(even[:, 0]) - 0.04
    queries = np.concatenate([near, even], dtype=np.float32)
    distances, depths = damaged.whole.placed(view.placement).offsets(queries, 4)
    # Near the surface its tangent planes are the better guide; far off, they give only the sign.
    depths = np.sign(depths) * np.maximum(np.abs(depths), distances - 0.06)
    return {
        "queries": queries,
        "probes": view.probes(queries),
        "depths": depths.clip(-DEEPEST, DEEPEST),
        "has_inside": damaged.whole.normals.any(),
        "in_gap": (gap.clearance(view.placement.undo(queries)) == 0) | (gap.rim is not None),
    }


def _solid(network: Any, batch: Batch) -> tuple[Patches, Tensor, Tensor]:
    field = network(batch["xyz"], batch["features"], **{name: batch[name] for name in KNOWN})
    return field.patches, *network.depths(field, batch["queries"], batch["probes"])


def _dice(inside: Tensor, batch: Batch) -> Tensor:
    """(B,), over the points in the gap. Those near the surface count for less, as they stand for less of its volume."""
    counts = batch["in_gap"] * torch.where(torch.arange(inside.shape[1], device=inside.device) < _NEAR_QUERIES, 0.15, 1)
    found, truth = inside * counts, (batch["depths"] > 0) * counts
    return (2 * (inside * truth).sum(1) + 0.5) / ((found + truth).sum(1) + 0.5)


def _patch_loss(patches: Patches, batch: Batch) -> Tensor:
    target = batch["target"]
    distances = chamfer(patches.points(batch["places"]), target)
    guidance = sum(chamfer(centres, target[:, :192]).mean(1) for centres in patches.centres[:-1])
    # Missing surface that is left bare counts for more, or the patches huddle where they are safe.
    errors = 0.38 * distances[:, 0] + 0.62 * distances[:, 1] + 0.3 * distances.amax(1) + 0.12 * guidance
    share = smooth_l1_loss(patches.log_share, batch["log_share"], beta=0.2)
    return 10 * (errors * batch["weight"]).mean() + 0.5 * share
