"""The losses of the three tasks."""

import torch
from torch import Tensor

from ..core.kernels import reference
from ..core.kernels.operations import nearest


def cross_entropy_and_dice(
    logits: Tensor, labels: Tensor, dice_weight: float = 1.0, groups: Tensor | None = None
) -> Tensor:
    """Cross-entropy, plus one minus the soft Dice of each class present in each cloud. logits: (B, N, classes).

    `groups` (classes, G) marks the group that each class is in, such as "rib". The loss of the groups is then averaged
    in, so that the wrong rib costs less than the wrong organ.
    """
    probabilities = logits.softmax(-1)
    loss = _cross_entropy_and_dice(probabilities, labels, dice_weight)
    if groups is None:
        return loss
    with torch.autocast(logits.device.type, enabled=False):
        return (loss + _cross_entropy_and_dice(probabilities @ groups, groups.argmax(1)[labels], dice_weight)) / 2


def _cross_entropy_and_dice(probabilities: Tensor, labels: Tensor, dice_weight: float) -> Tensor:
    of_truth = probabilities.gather(2, labels[..., None])[..., 0]
    totals = probabilities.sum(1)
    sizes = torch.zeros_like(totals).scatter_add(1, labels, torch.ones_like(of_truth))
    dice = 2 * torch.zeros_like(totals).scatter_add(1, labels, of_truth) / (totals + sizes + 1e-6)
    # A class of a point or two would swing the loss at random, so it counts for less.
    weights = sizes / (sizes + 4)
    return -(of_truth + 1e-12).log().mean() + dice_weight * (((1 - dice) * weights).sum(1) / weights.sum(1)).mean()


def nearest_distances(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Each query's squared distance (B, Q) to its nearest point, and that point's index."""
    index = nearest(points, queries, 1)[..., 0]
    return (reference.gather(points, index) - queries).square().sum(-1), index


def chamfer(predicted: Tensor, target: Tensor) -> Tensor:
    """(B, 2): the mean distance from the prediction to the target, and the other way round."""
    pairs = ((target, predicted), (predicted, target))
    return torch.stack([(nearest_distances(*pair)[0] + 1e-8).sqrt().mean(1) for pair in pairs], dim=1)


def density_aware_chamfer(predicted: Tensor, target: Tensor, alpha: float = 40, power: float = 0.5) -> Tensor:
    """The paper's completion loss. A point that many others claim as their nearest counts for less to each."""
    loss = predicted.new_zeros(())
    for points, queries in ((target, predicted), (predicted, target)):
        squares, index = nearest_distances(points, queries)
        claims = squares.new_zeros(points.shape[:2]).scatter_add(1, index, torch.ones_like(squares)).gather(1, index)
        weights = (queries.shape[1] / points.shape[1]) / claims**power
        loss = loss + (1 - torch.exp(-alpha * squares) * weights).mean() / 2 + 0.001 * squares.mean()
    return loss
