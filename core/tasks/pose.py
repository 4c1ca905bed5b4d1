"""Finding how a cloud lies in RAS millimetres, and whether it is anatomy at all."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..anatomy.classes import UNKNOWN
from ..data.cloud import Cloud
from ..data.frames import FRAMES, TURNS, to_ras
from ..inputs.frame import DENSE_POINTS, frame_view, read_guess
from ..inputs.geometry import Placement, mean
from ..inputs.views import batched
from ..models import load_model
from .naming import shape_probabilities

_UNITS = {1.0: 1.8, 10.0: 1.5, 1000.0: 1.6}
"""Millimetres, centimetres and metres, each with the factor by which the estimated size may be off."""
ROTATED_FRAMES = [frame for frame in FRAMES if np.linalg.det(to_ras(frame)) > 0]
ROTATIONS = TURNS[np.linalg.det(TURNS) > 0]
_USUAL_FRAMES = ("RAS", "LPS")
_MOST_CANDIDATES = 4
_CANDIDATE_MARGIN = 4.0
_FIT_WEIGHT = 40.0


@dataclass(frozen=True)
class Pose:
    """`scale` is in mm a unit. Unless `measured`, it is only an estimate from the size that such anatomy has."""

    frame: str
    scale: float
    measured: bool
    anatomy: bool

    def placement(self, points: np.ndarray, unit_mm: float) -> Placement:
        return Placement(mean(points), unit_mm / self.scale, to_ras(self.frame))


def find_pose(cloud: Cloud, sample: np.ndarray, device: torch.device, fit: Callable[[Pose], float]) -> Pose:
    """The declared frame and unit, or else those that the frame model finds in the `sample` of the cloud's points.

    Where that model hesitates between frames, `fit`, the segmenter's mean confidence in a pose, helps to decide.
    """
    frame, scale = cloud.declared_frame, cloud.declared_unit
    scores, anatomy, radius_mm = _guess(sample, device)
    estimate = radius_mm / Placement.by_spread(sample).size
    scale = scale or _unit_near(estimate, cloud.points)
    # One organ hardly shows which way up it is, and nor does an object. The classifier knows single shapes better.
    if not (anatomy and scores.max() > np.log(0.5)) and not _is_named(cloud, device):
        return Pose(frame or "RAS", scale or 1.0, False, False)
    scores = scores + [1.0 * (name in _USUAL_FRAMES) for name in ROTATED_FRAMES]
    likely = [i for i in np.argsort(-scores)[:_MOST_CANDIDATES] if scores[i] > scores.max() - _CANDIDATE_MARGIN]
    priors = {frame: 0.0} if frame else {ROTATED_FRAMES[i]: scores[i] for i in likely}
    poses = [Pose(name, scale or estimate, scale is not None, True) for name in priors]
    return poses[0] if len(poses) == 1 else max(poses, key=lambda pose: priors[pose.frame] + _FIT_WEIGHT * fit(pose))


def _guess(sample: np.ndarray, device: torch.device) -> tuple[np.ndarray, bool, float]:
    """Log-probabilities of the frames, whether it is anatomy, and its radius in mm, pooled over all 24 turns."""
    model = load_model("frame", None, device)
    points, count = Placement.by_spread(sample).apply(sample), model.config.input_points
    turns, first = ROTATIONS.astype(np.float32), np.arange(min(len(points), DENSE_POINTS))
    views = [
        frame_view(points.take(first + count * number, axis=0, mode="wrap") @ turn.T, count)
        for number, turn in enumerate(turns)
    ]
    guess = read_guess(model.network(*batched(views, device)).cpu())
    # A view that was turned by T and is put right by V says that the cloud is put right by V·T.
    frames = np.einsum("vij,tjk,fik->tvf", turns, turns, turns).argmax(1)
    scores = np.take_along_axis(
        (guess.axes.flatten(1) @ torch.from_numpy(turns).flatten(1).T).log_softmax(1).numpy(), frames, axis=1
    ).mean(0)
    return scores, bool(guess.anatomy.mean() > 0), float(guess.log_radius.mean().exp())


def _is_named(cloud: Cloud, device: torch.device) -> bool:
    probabilities = shape_probabilities(load_model("classify", None, device), cloud)
    return probabilities[UNKNOWN] < max(probabilities.values())


def _unit_near(estimate: float, points: np.ndarray) -> float | None:
    sizes = np.abs(points).max(), np.ptp(points, axis=0).max(), np.sqrt(np.einsum("nd,nd->n", points, points).max())
    if np.isclose(sizes, 1, atol=1e-4).any():  # normalised, which a tall cloud in metres could be mistaken for
        return None
    return next((unit for unit, slack in _UNITS.items() if 1 / slack < estimate / unit < slack), None)
