"""Finding the holes in one structure's surface."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from scipy.spatial import KDTree

from ...geometry.components import connected, rows_by_value
from ...inputs.holes import neighbourhood_radius, surface_view
from ...inputs.masks import Gap
from ...inputs.views import batched
from ...kernels.cpu.neighbours import nearest
from ...networks.models import load_model
from ..sampling import even_sample, nearest_of

# Lengths are in units of the surface's `neighbourhood_radius`.
_LINK = 2.0
_FEWEST_RIM_POINTS = 12
_SURE = 0.85
_FACING = 0.1
_MOST_IN_CONTACT = 0.25


@dataclass(frozen=True)
class _Rim:
    """`heading` is the mean of the unit directions in which the surface would go on from the rim's points."""

    centre: np.ndarray
    radius: float
    heading: np.ndarray

    def shares_a_hole_with(self, other: "_Rim") -> bool:
        """The two sides of a pierced plate overlap, and the two stumps of a severed tube face each other."""
        between = other.centre - self.centre
        distance = float(np.linalg.norm(between))
        facing = min(float(self.heading @ between), float(-other.heading @ between)) > _FACING * distance
        return distance < self.radius + other.radius or (facing and distance < 30 * max(self.radius, other.radius))


def find_gaps(points: np.ndarray, device: torch.device, beyond: np.ndarray | None = None) -> list[Gap]:
    """Where the surface goes on among the points `beyond`, its edge is only where a label ends, and is no hole."""
    model = load_model("holes", None, device)
    points = _off_the_grid(points)
    points = points[even_sample(points, model.config.input_points)]
    radius = neighbourhood_radius(points)
    view = surface_view(points, radius)
    chances = model.network(*batched([view], device))[0][0].softmax(-1)[:, 1].cpu().numpy()
    found = np.flatnonzero(chances > 0.5)
    pieces = [
        found[piece] for piece in _groups(len(found), KDTree(view.xyz[found]).query_pairs(_LINK, output_type="ndarray"))
    ]
    pieces = [piece for piece in pieces if len(piece) >= _FEWEST_RIM_POINTS // 2]
    rims = [_measured(view.xyz, piece) for piece in pieces]
    pairs = [pair for pair in combinations(range(len(rims)), 2) if rims[pair[0]].shares_a_hole_with(rims[pair[1]])]
    outlines = [np.concatenate([pieces[i] for i in group]) for group in _groups(len(rims), np.array(pairs, int))]
    sure = [points[outline] for outline in outlines if (chances[outline] > _SURE).sum() >= _FEWEST_RIM_POINTS]
    return [Gap.within(rim) for rim in sure if beyond is None or not _meets(rim, beyond, radius)]


def _off_the_grid(points: np.ndarray) -> np.ndarray:
    """Voxels' centres, each moved to anywhere in its voxel. The gaps between thick slices look like holes."""
    levels = [np.unique(column[:20_000].round(4)) for column in points.T]
    steps = [np.median(np.diff(each)) if 1 < len(each) < min(len(points), 20_000) / 8 else 0 for each in levels]
    return points + np.random.default_rng(0).uniform(-0.5, 0.5, points.shape) * steps if any(steps) else points


def _meets(rim: np.ndarray, others: np.ndarray, radius: float) -> bool:
    gaps = np.linalg.norm(others[nearest_of(others, rim)] - rim, axis=1)
    return bool(np.mean(gaps < radius) > _MOST_IN_CONTACT)


def _groups(count: int, pairs: np.ndarray) -> list[np.ndarray]:
    return list(rows_by_value(connected(count, *pairs.reshape(-1, 2).T)).values())


def _measured(xyz: np.ndarray, piece: np.ndarray) -> _Rim:
    rim = xyz[piece]
    away = rim - xyz[nearest(xyz, rim, 32)].mean(1)
    headings = away / (np.linalg.norm(away, axis=1, keepdims=True) + 1e-9)
    return _Rim(rim.mean(0), float(np.linalg.norm(rim - rim.mean(0), axis=1).mean()), headings.mean(0))
