"""The completer's view: the surface around a gap, centred and scaled on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.regions import Plane, Sphere
from ..kernels.cpu.neighbours import nearest
from ..kernels.reference import DESCRIPTOR_SIZE
from .geometry import Placement, mean, principal_axes
from .views import LocalShape, View

FEATURES = 3 + DESCRIPTOR_SIZE + 3
DENSE_POINTS = 4096
_NEARBY = 0.5
_OPEN_REACH = 2.0
_RIM_SHARE = 0.06


@dataclass(frozen=True)
class Gap:
    """Where surface is missing: inside a sphere or, if one of these is given, within a `rim` or beyond a `plane`."""

    centre: np.ndarray
    radius: float
    rim: np.ndarray | None = None
    plane: Plane | None = None

    @classmethod
    def within(cls, rim: np.ndarray) -> Gap:
        spread = Placement.by_spread(rim)
        return cls(spread.centre, spread.size, rim)

    @classmethod
    def of(cls, region: Sphere | Plane, kept: np.ndarray) -> Gap:
        """A plane has no size, so the gap takes its own from the outline along which the `kept` points meet it."""
        if isinstance(region, Sphere):
            return cls(np.array(region.centre), region.radius)
        depths = region.depths(kept)
        outline = Placement.by_spread(kept[depths >= np.quantile(depths, 1 - _RIM_SHARE)])
        normal = np.array(region.normal)
        centre = outline.centre - ((outline.centre - region.centre) @ normal - (region.thickness or 0) / 2) * normal
        radius = max(1.5 * outline.size, 0.6 * Placement.by_spread(kept).size, region.thickness or 0)
        return cls(centre, radius, plane=region)

    @property
    def reach(self) -> float:
        """In radii, how far from the centre the missing surface is looked for."""
        return 1.0 if self.rim is None and self.plane is None else _OPEN_REACH

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """How far each point lies from the gap, in radii."""
        if self.plane:
            return np.maximum(-self.plane.depths(points) / self.radius, 0).astype(np.float32)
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
) -> tuple[View, Placement, np.ndarray]:
    """`count` of the kept points, drawn mostly near the gap, on the principal axes of those that surround it.

    Last come the rows of those points, followed by those of others that were drawn in the same way.
    """
    near = kept[nearby(clearance)]
    axes = _plane_axes(gap.plane) if gap.plane else principal_axes(near, rng)
    # The first axis is near the surface's normal; pointing it away from the surroundings makes it point outwards.
    axes[0] *= np.sign(axes[0] @ (gap.centre - mean(near))) or 1
    placement = Placement(gap.centre, gap.radius, axes)

    ranking = np.argsort(rng.standard_exponential(len(kept), np.float32) * (0.2 + clearance) ** 2)[:DENSE_POINTS]
    dense, chosen = placement.apply(kept[ranking]), np.resize(np.arange(min(count, len(ranking))), count)
    xyz, distance = dense[chosen], clearance[ranking[chosen], None]
    surface = LocalShape(dense, xyz, 0.09)
    xyz = drawn_in(xyz)
    kind = (1.0 if gap.rim is None else -1.0,)
    view = View(xyz, 1.5 * xyz, surface, 3 * np.exp(-10 * distance), np.log(0.2 + distance), kind)
    return view, placement, np.concatenate([ranking[chosen], ranking[count:]])


def drawn_in(xyz: np.ndarray) -> np.ndarray:
    """Far points only say which way the shape goes on; drawing them in keeps every input of order one."""
    return xyz * np.sqrt(2 / np.maximum(np.linalg.norm(xyz, axis=1, keepdims=True), 2))


def _plane_axes(plane: Plane) -> np.ndarray:
    """The normal, and two axes as near the cloud's own as can be, so that every cut-off liver is seen the same way."""
    normal = np.array(plane.normal)
    first, second = np.delete(np.eye(3), np.abs(normal).argmax(), axis=0)
    axes, signs = np.linalg.qr(np.column_stack([normal, first, second]))
    return (axes * np.sign(signs.diagonal())).T
