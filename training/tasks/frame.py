"""Telling which way up a cloud is, how large it is, and whether it is anatomy at all."""

from functools import cache

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, smooth_l1_loss

from ...core.geometry.frames import TURNS
from ...core.inputs.frame import DENSE_POINTS, frame_view, read_guess
from ...core.inputs.geometry import Placement
from ..data.objects import not_anatomy
from ..data.sampler import pick
from ..data.warps import sliced
from .base import Batch, BatchScore, Sample, Task

_NOT_ANATOMY = 0.12


class FrameFinding(Task):
    score_name = "accuracy of the frame"
    sizes = (*[DENSE_POINTS] * 8, 4096, 2048)

    @property
    def class_names(self) -> tuple[str, ...]:
        return ()

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        chance = rng.random()
        if chance < _NOT_ANATOMY:
            points = not_anatomy(size, rng)
        elif chance < 0.24:
            points = self.sampler.shape(size, rng, whole_class=0.4, cut_off=0.1, mirror=False).points
        else:
            points = self.sampler.scene(size, rng, closed=False, clutter=True)[0]
        if 0.22 < chance < 0.28:
            points = sliced(points, 2, rng.uniform(1, 5))
        log_radius, form = np.log(Placement.by_spread(points).size), rng.random()
        turn, log_stretch = pick(list(TURNS), rng), np.zeros(3)
        if form < 0.35:
            oblique = rng.normal(0, 0.25, 3) if form < 0.12 else Rotation.random(rng=rng).as_rotvec()
            turn = Rotation.from_rotvec(oblique).as_matrix() @ turn
        elif form < 0.55 and self.config.regressions:  # counted in voxels, whose slices are seldom thinner than wide
            log_stretch = -rng.uniform(-0.4, 2.0) * np.abs(turn[pick((2, 2, 2, 2, 2, 0, 1), rng)])
        view = frame_view(points @ (turn * np.exp(log_stretch)).astype(np.float32), self.config.input_points)
        return view.arrays() | {
            "turn": turn.astype(np.float32),
            "anatomy": np.float32(chance >= _NOT_ANATOMY),
            "log_radius": np.float32(log_radius),
            "log_stretch": (log_stretch - log_stretch.mean()).astype(np.float32),
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        guess, turn = read_guess(network(batch["xyz"], batch["features"])), batch["turn"]
        # Choosing among the 48 frames teaches which way each axis points, and the cosines teach the angle within that.
        frame = -_frame_logits(guess.axes, turn).log_softmax(1)[:, 0]
        angle = (1.0001 - cosine_similarity(guess.axes[:, 1:], turn[:, 1:], dim=2)).sqrt().sum(1)
        size = smooth_l1_loss(guess.log_radius, batch["log_radius"], reduction="none", beta=0.1)
        stretch = smooth_l1_loss(guess.log_stretch, batch["log_stretch"], reduction="none", beta=0.05).sum(1)
        anatomy = binary_cross_entropy_with_logits(guess.anatomy, batch["anatomy"])
        return ((frame + 1.5 * angle + 2 * size + 1.5 * stretch) * batch["anatomy"]).mean() + 2 * anatomy

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        guess = read_guess(network(batch["xyz"], batch["features"]))
        right = (_frame_logits(guess.axes, batch["turn"]).argmax(1) == 0) | (batch["anatomy"] == 0)
        return BatchScore((right & ((guess.anatomy > 0) == (batch["anatomy"] > 0))).float().mean())


def _frame_logits(axes: Tensor, turn: Tensor) -> Tensor:
    """(B, 48) for the true `turn`, which comes first, and the others that differ from it by a change of frame."""
    changes = _changes_of_frame(axes.device)
    return ((axes[:, :, None] * turn[:, None]).sum(-1)[:, None] * changes).sum((2, 3))


@cache
def _changes_of_frame(device: torch.device) -> Tensor:
    return torch.as_tensor(TURNS, dtype=torch.float32, device=device)
