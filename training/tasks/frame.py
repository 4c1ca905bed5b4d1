"""Telling which way up a cloud is, how large it is, and whether it is anatomy at all."""

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from ...core.inputs.frame import DENSE_POINTS, ROTATIONS, frame_view, read_guess
from ...core.inputs.geometry import Placement
from ..data.objects import not_anatomy
from ..data.warps import sliced
from .base import Batch, Sample, Task, Verdict

_NOT_ANATOMY = 0.2


class FrameFinding(Task):
    score_name = "accuracy of the frame"
    sizes = (*[DENSE_POINTS] * 8, 4096, 1500)

    @property
    def class_names(self) -> tuple[str, ...]:
        return ()

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        chance = rng.random()
        if chance < _NOT_ANATOMY:
            points = not_anatomy(size, rng)
        elif chance < 0.38:
            points = self.sampler.shape(size, rng, whole_class=0.4, cut_off=0.1, mirror=False)[0]
        else:
            points = self.sampler.scene(size, rng, closed=False)[0]
        if 0.35 < chance < 0.42:
            points = sliced(points, 2, rng.uniform(1, 5))
        frame = rng.integers(len(ROTATIONS))
        return frame_view(points @ ROTATIONS[frame].astype(np.float32), self.config.input_points).arrays() | {
            "frame": frame,
            "anatomy": np.float32(chance >= _NOT_ANATOMY),
            "log_radius": np.float32(np.log(Placement.by_spread(points).size)),
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        guess = read_guess(network(batch["xyz"], batch["features"]))
        frame = cross_entropy(guess.frames, batch["frame"], reduction="none")
        size = smooth_l1_loss(guess.log_radius, batch["log_radius"], reduction="none", beta=0.1)
        anatomy = binary_cross_entropy_with_logits(guess.anatomy, batch["anatomy"])
        return ((frame + 2 * size) * batch["anatomy"]).mean() + 2 * anatomy

    def judge(self, network: nn.Module, batch: Batch) -> Verdict:
        guess = read_guess(network(batch["xyz"], batch["features"]))
        right = (guess.frames.argmax(1) == batch["frame"]) | (batch["anatomy"] == 0)
        return Verdict((right & ((guess.anatomy > 0) == (batch["anatomy"] > 0))).float().mean())
