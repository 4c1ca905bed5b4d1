"""Where a segmenter should say that each point's structure lies."""

import torch
from torch import Tensor

from ...core.inputs.scenes import UNIT_MM
from ...core.kernels.operations import nearest
from ...core.kernels.reference import gather, squared_distances

_MOST_RIBS = 24
_ANCHORS, _BLENDED = 192, 4
_CENTRELINE_MM = 11.0
_APART = 20.0
"""Each structure is moved this much further than the last, so that a point's nearest anchors are its own rib's."""


def centres_of(dense: Tensor, kinds: Tensor, rows: Tensor, is_rib: Tensor) -> Tensor:
    """(B, Q, 3) for the `rows` (B, Q) of shuffled clouds: their structure's centre or, on a rib, its centreline.

    No shape here depends on the values, so a GPU is never waited for.
    """
    sizes = kinds.new_zeros(len(kinds), len(is_rib)).scatter_add_(1, kinds, torch.ones_like(kinds))
    sums = dense.new_zeros(*sizes.shape, 3).scatter_add_(1, kinds[..., None].expand_as(dense), dense)
    own = kinds.gather(1, rows)
    centres = gather(sums / sizes.clamp(min=1)[..., None], own)

    ribs = (~is_rib).byte().argsort(stable=True)[:_MOST_RIBS]
    starts, counts = (sizes.cumsum(1) - sizes)[:, ribs, None], sizes[:, ribs, None].clamp(min=1)
    places = (starts + torch.arange(_ANCHORS, device=dense.device) % counts).clamp(max=dense.shape[1] - 1)
    anchors = gather(dense, kinds.short().argsort(stable=True).gather(1, places.flatten(1)).view_as(places))
    each = anchors.flatten(0, 1)
    weights = (squared_distances(each, each) * (-0.5 * (UNIT_MM / _CENTRELINE_MM) ** 2)).softmax(-1)
    lines = (weights @ each).view(len(dense), -1, 3)
    moved = (anchors + _APART * ribs[:, None, None]).flatten(1, 2)
    on_a_rib = is_rib[own, None]
    near = nearest(moved, torch.where(on_a_rib, gather(dense, rows) + _APART * own[..., None], moved[:, :1]), _BLENDED)
    return torch.where(on_a_rib, gather(lines, near).mean(2), centres)
