"""Making up the points of one gap."""

from collections.abc import Sequence

import numpy as np
import torch

from ...inputs.geometry import Placement, some
from ...inputs.holes import neighbourhood_radius
from ...inputs.masks import Gap, gap_view, nearby
from ...inputs.surroundings import Remnant, Surfels
from ...inputs.views import batched, plain_view
from ...networks.completers import QUERIES, Patches, patch_places
from ...networks.models import Model
from ..sampling import nearest_of
from .mls_projection import as_one_sheet
from .signed_distance import Encoded, as_dense_as_in_training

VIEWS_OF_PATCHES = 6
_OVERLAP = 1.12  # patches drawn a little larger than they were trained leave fewer slivers between them


def fill(model: Model, remnant: Remnant, gap: Gap) -> np.ndarray:
    """(M, 3) points for the gap, as dense as the kept points around it."""
    kept, rng = remnant.surface.points, np.random.default_rng(0)
    if model.config.completion_decoder == "folding":
        return _from_whole(model, kept, gap, rng)
    if model.config.completion_decoder == "surface":
        encoded = Encoded(model, remnant, gap, VIEWS_OF_PATCHES)
        return points_of(encoded.patches, encoded.placements, kept, gap)
    clearance = gap.clearance(kept)
    shown = as_dense_as_in_training(clearance, rng)
    count = min(model.config.input_points, shown.sum())
    drawn = (gap_view(kept[shown], gap, clearance[shown], count, rng) for _ in range(VIEWS_OF_PATCHES))
    views, placements, _ = zip(*drawn, strict=True)
    return points_of(model.infer(*batched(views, model.device)), placements, kept, gap)


def whole_shape(model: Model, kept: np.ndarray, gap: Gap) -> np.ndarray:
    """The model's idea of the complete shape, which is what the paper scores."""
    if model.config.completion_decoder == "folding":
        return _folded(model, kept, np.random.default_rng(0))
    return np.concatenate([kept, fill(model, Remnant(Surfels.bare(kept)), gap)])


def points_of(patches: Patches, placements: Sequence[Placement], kept: np.ndarray, gap: Gap) -> np.ndarray:
    """One even sheet of points from the patches of several views."""
    around, views = kept[nearby(gap.clearance(kept))], len(placements)
    wanted = round(len(around) * patches.log_share.mean().exp().item())
    per_patch = max(8, int(np.ceil(max(6 * len(around), 2 * wanted) / (views * QUERIES))))
    places = _OVERLAP * patch_places(views, per_patch, torch.Generator().manual_seed(0))
    guesses = patches.points(places.to(patches.log_share.device)).cpu().numpy()
    drawn = [placement.undo(points) for placement, points in zip(placements, guesses, strict=True)]

    candidates = np.random.default_rng(0).permutation(np.concatenate(drawn))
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
    """Which points lie in the gap: inside its region or, for an outline, `margin` neighbourhoods from the kept."""
    if gap.rim is None:
        return gap.clearance(points) == 0
    return np.linalg.norm(kept[nearest_of(kept, points)] - points, axis=1) > margin * neighbourhood_radius(kept)
