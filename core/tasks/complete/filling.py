"""Making up the points of one gap."""

import numpy as np
import torch

from ...inputs.geometry import Placement, some
from ...inputs.holes import neighbourhood_radius
from ...inputs.masks import Gap, gap_view, nearby
from ...inputs.views import batched, plain_view
from ...networks.completers import QUERIES, Patches, patch_places
from ...networks.models import Model
from ..sampling import nearest_of
from .mls_projection import as_one_sheet

_VIEWS = 6
_MOST_NEARBY = 2500
"""A denser cloud is thinned to this many points near the gap, about the most that training showed the model."""
_OVERLAP = 1.12  # patches drawn a little larger than they were trained leave fewer slivers between them


def fill(model: Model, kept: np.ndarray, gap: Gap) -> np.ndarray:
    """(M, 3) points for the gap, as dense as the kept points around it."""
    draw = _from_patches if model.config.completion_decoder == "patches" else _from_whole
    return draw(model, kept, gap, np.random.default_rng(0))


def whole_shape(model: Model, kept: np.ndarray, gap: Gap) -> np.ndarray:
    """The model's idea of the complete shape, which is what the paper scores."""
    if model.config.completion_decoder == "folding":
        return _folded(model, kept, np.random.default_rng(0))
    return np.concatenate([kept, fill(model, kept, gap)])


def _from_patches(model: Model, kept: np.ndarray, gap: Gap, rng: np.random.Generator) -> np.ndarray:
    clearance = gap.clearance(kept)
    around = kept[nearby(clearance)]
    shown = rng.random(len(kept)) < _MOST_NEARBY / len(around)
    kept, clearance = kept[shown], clearance[shown]
    count = min(model.config.input_points, len(kept))
    views, placements = zip(*(gap_view(kept, gap, clearance, count, rng) for _ in range(_VIEWS)), strict=True)

    patches: Patches = model.infer(*batched(views, model.device))
    # Enough for the largest gap that the model can expect, since how many are wanted is known only afterwards.
    per_patch = max(8, int(np.ceil(6 * len(around) / (_VIEWS * QUERIES))))
    places = _OVERLAP * patch_places(_VIEWS, per_patch, torch.Generator().manual_seed(0)).to(model.device)
    guesses = patches.points(places).cpu().numpy()
    wanted = round(len(around) * patches.log_share.mean().exp().item())
    drawn = [placement.undo(points) for placement, points in zip(placements, guesses, strict=True)]

    candidates = rng.permutation(np.concatenate(drawn))
    points = as_one_sheet(candidates[_is_missing(candidates, around, gap, 0.25)], wanted, around)
    return points[gap.clearance(points) == 0] if gap.rim is None else points


def _from_whole(model: Model, kept: np.ndarray, gap: Gap, rng: np.random.Generator) -> np.ndarray:
    """The folding decoder draws the whole shape again, so only what falls in the gap is taken."""
    points = _folded(model, kept, rng)
    points = points[np.linalg.norm(points - gap.centre, axis=1) < 2 * gap.radius]
    return points[_is_missing(points, rng.permutation(kept), gap, 1)]


def _folded(model: Model, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    placement = Placement.in_box(kept)
    view = plain_view(some(kept, model.config.input_points, rng), placement)
    return placement.undo(model.network(*batched([view], model.device))[0].cpu().numpy())


def _is_missing(points: np.ndarray, kept: np.ndarray, gap: Gap, margin: float) -> np.ndarray:
    """Which points lie in the gap: inside its sphere or, for an outline, `margin` neighbourhoods from the kept."""
    if gap.rim is None:
        return np.linalg.norm(points - gap.centre, axis=1) < gap.radius
    return np.linalg.norm(kept[nearest_of(kept, points)] - points, axis=1) > margin * neighbourhood_radius(kept)
