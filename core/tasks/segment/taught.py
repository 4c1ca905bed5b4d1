"""A taught model's lesson, laid over what the shipped segmenter predicts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, pad

from ...data.space import Space
from ...geometry.components import connected
from ...geometry.frames import to_ras
from ...inputs.scenes import BACKGROUND, scene_inputs
from ...kernels.operations import normalise
from ...networks.encoder import LevelState
from ...networks.layers import mean_interpolation
from ...networks.lesson import context
from ...networks.models import Model
from .inference import DensePrediction
from .pose import Pose
from .postprocess import Decision, outputs_of

_PASSES = 4
_LINKS = 8
_FAMILIAR = 0.68
"""The least cosine between a piece's features and its name's signature, at any level."""


def as_it_lies(space: Space) -> Pose:
    frame, unit = space.declared_frame, space.declared_unit
    return Pose(to_ras(frame or "RAS") * (unit or 1), frame, unit, anatomy=False)


def frozen_levels(model: Model, dense: Tensor) -> tuple[list[LevelState], Tensor]:
    """What a lesson reads of the first of the shuffled points (1, N, 3): the levels, and the input features."""
    network: Any = model.network
    xyz, features = scene_inputs(dense, model.config.input_points)
    levels = network.decoded_levels(xyz, features)
    for level in levels:
        level.features = normalise(level.features)
    return levels, features


def lesson_on(model: Model, points: np.ndarray, pose: Pose) -> Tensor | None:
    """(n, outputs) probabilities of the model's lesson, or None if nothing here is like what it was taught."""
    assert model.lesson
    config, most = model.lesson.config, model.lesson.config.most_points
    count = min(model.config.input_points, most)
    dense = torch.from_numpy(pose.placement(points, config.unit_mm).apply(points)).to(model.device)[None]
    levels, features = frozen_levels(model, dense[:, :most])
    logits = model.lesson(levels, features)
    familiar = is_familiar(model.lesson.signatures, levels, logits[0].argmax(1))
    taught = (familiar & (logits[0].argmax(1) < len(config.names))).float().mean()
    if not taught > (0 if config.in_a_body else 0.5):
        return None
    samples, outputs = [levels[0].xyz], [logits]
    for number in range(1, _PASSES if len(points) > count else 1):
        levels, features = frozen_levels(model, dense.roll(-number * min(count, len(points) // _PASSES), 1)[:, :most])
        samples.append(levels[0].xyz)
        outputs.append(model.lesson(levels, features))
    probabilities = mean_interpolation(torch.cat(outputs).softmax(-1), torch.cat(samples), dense)[0]
    if config.in_a_body:
        strange = mean_interpolation(familiar[None, :, None].float(), samples[0], dense)[0, :, 0] < 0.5
        probabilities[strange] = torch.eye(probabilities.shape[1], device=model.device)[-1]
    return probabilities


def by_lesson_alone(model: Model, points: np.ndarray, pose: Pose) -> Decision | None:
    """If the model was taught a shape that lies in no body, and this is one. The segmenter has no say on it."""
    if not model.lesson or model.lesson.config.in_a_body or (lesson := lesson_on(model, points, pose)) is None:
        return None
    coded = outputs_of(model.names).coded
    codes = np.array([coded.index(name) for name in (*model.lesson.config.names, BACKGROUND)])
    confidence, likeliest = (each.cpu().numpy() for each in lesson.max(1))
    return Decision(codes[likeliest], confidence, confidence)


def with_lesson(prediction: DensePrediction, model: Model, lesson: Tensor | None) -> DensePrediction:
    """With a column for each of the model's `names`. The segmenter names what the lesson leaves."""
    assert model.lesson
    probabilities = pad(prediction.probabilities, (0, len(model.names) - len(model.class_names)))
    if lesson is not None:
        probabilities = probabilities * lesson[:, -1:]
        probabilities[:, [model.names.index(name) for name in model.lesson.config.names]] += lesson[:, :-1]
    return prediction._replace(probabilities=probabilities)


def is_familiar(signatures: Tensor, levels: list[LevelState], codes: Tensor) -> Tensor:
    """Whether each point's piece looks like the structure that it was named as.

    A lesson has seen only its examples, and would find parotid glands in an abdomen.
    """
    assert levels[0].edges
    own, links = codes.cpu().numpy(), levels[0].edges.index[0, :, :_LINKS].cpu().numpy()
    starts, places = np.nonzero(own[links] == own[:, None])
    pieces = torch.from_numpy(connected(len(own), starts, links[starts, places])).to(codes.device)
    features = context(levels)
    sums = features.new_zeros(int(pieces.max()) + 1, features.shape[1]).index_add_(0, pieces, features)
    names = codes.new_zeros(len(sums)).scatter_(0, pieces, codes)
    widths, expected = [level.features.shape[-1] for level in levels[1:]], pad(signatures, (0, 0, 0, 1))[names]
    cosines = list(map(cosine_similarity, sums.split(widths, 1), expected.split(widths, 1)))
    alike = torch.stack(cosines).amin(0) > _FAMILIAR
    return (alike | (names == len(signatures)))[pieces]
