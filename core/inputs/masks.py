"""The completer's view: the surface around a gap, centred and scaled on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..kernels.cpu.neighbours import nearest
from ..kernels.reference import DESCRIPTOR_SIZE
from .geometry import Placement, mean, principal_axes
from .views import LocalShape, View

FEATURES = 3 + DESCRIPTOR_SIZE + 3
DENSE_POINTS = 4096
_NEARBY = 0.5


@dataclass(frozen=True)
class Gap:
    """Where surface is missing: inside a sphere or, if its `rim` is given, within that outline."""

    centre: np.ndarray
    radius: float
    rim: np.ndarray | None = None

    @classmethod
    def within(cls, rim: np.ndarray) -> Gap:
        spread = Placement.by_spread(rim)
        return cls(spread.centre, spread.size, rim)

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """How far each point lies from the gap, in radii."""
        placement = Placement(self.centre, self.radius)
        local = placement.apply(points)
        if self.rim is None:
            return np.maximum(np.linalg.norm(local, axis=1) - 1, 0)
        rim = placement.apply(self.rim)
        return np.linalg.norm(rim[nearest(rim, local, 1)[:, 0]] - local, axis=1)


def nearby(clearance: np.ndarray) -> np.ndarray:
    """The kept points whose number is the yardstick for the number of missing ones."""
    return clearance < clearance.min() + _NEARBY


def gap_view(
    kept: np.ndarray, gap: Gap, clearance: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[View, Placement]:
    """`count` of the kept points, drawn mostly near the gap, on the principal axes of those that surround it."""
    near = kept[nearby(clearance)]
    axes = principal_axes(near, rng)
    # The first axis is near the surface's normal; pointing it away from the surroundings makes it point outwards.
    axes[0] *= np.sign(axes[0] @ (gap.centre - mean(near))) or 1
    placement = Placement(gap.centre, gap.radius, axes)

    ranking = np.argsort(rng.standard_exponential(len(kept), np.float32) * (0.2 + clearance) ** 2)[:DENSE_POINTS]
    dense, chosen = placement.apply(kept[ranking]), np.resize(np.arange(min(count, len(ranking))), count)
    xyz, distance = dense[chosen], clearance[ranking[chosen], None]
    surface = LocalShape(dense, xyz, 0.09)
    # Far points only say which way the shape goes on; drawing them in keeps every input of order one.
    xyz = xyz * np.sqrt(2 / np.maximum(np.linalg.norm(xyz, axis=1, keepdims=True), 2))
    kind = (1.0 if gap.rim is None else -1.0,)
    return View(xyz, 1.5 * xyz, surface, 3 * np.exp(-10 * distance), np.log(0.2 + distance), kind), placement
