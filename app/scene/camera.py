"""The view: an orthographic camera, in which a scale bar holds at every depth, and a clipping plane."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..document.placement import WorldPoints

Size = tuple[int, int]

STANDARD_VIEWS = {
    "A": ((0, 1, 0), (0, 0, 1)),
    "P": ((0, -1, 0), (0, 0, 1)),
    "L": ((-1, 0, 0), (0, 0, 1)),
    "R": ((1, 0, 0), (0, 0, 1)),
    "S": ((0, 0, 1), (0, 1, 0)),
    "I": ((0, 0, -1), (0, 1, 0)),
}
"""By the side of the patient that faces the viewer: that side's direction, and the one that is up, in RAS."""


def _axes_facing(side: str, anatomy: np.ndarray | None = None) -> np.ndarray:
    near, up = np.array(STANDARD_VIEWS[side], float) @ (np.eye(3) if anatomy is None else anatomy)
    return np.array([np.cross(up, near), up, near])


@dataclass(frozen=True, eq=False)
class Camera:
    """`axes` has the world directions of right, up and towards the viewer as rows.

    `focus` is in the middle of the pane, and `reach` is the world distance from there to the pane's nearest edge.
    Pixels are those of the widget, before any scaling of the display, counted from the top left.
    """

    axes: np.ndarray = field(default_factory=lambda: _axes_facing("A"))
    focus: np.ndarray = field(default_factory=lambda: np.zeros(3))
    reach: float = 1.0

    def pixels_per_unit(self, size: Size) -> float:
        return max(min(size), 1) / (2 * self.reach)

    def project(self, world: np.ndarray, size: Size) -> np.ndarray:
        """(..., 3) positions as pixels across, pixels down, and pixels towards the viewer."""
        return (world - self.focus) @ self.to_pixels(size).T + (size[0] / 2, size[1] / 2, 0)

    def to_pixels(self, size: Size) -> np.ndarray:
        return self.axes * np.array([[1], [-1], [1]]) * self.pixels_per_unit(size)

    def unproject(self, x: float, y: float, size: Size, level_with: np.ndarray) -> np.ndarray:
        """The world position under a pixel, at the depth of `level_with`."""
        across, down, _ = (x, y, 0) - self.project(level_with, size)
        return level_with + (across * self.axes[0] - down * self.axes[1]) / self.pixels_per_unit(size)

    def turned(self, about: int, degrees: float) -> Camera:
        """Turned about one of its own axes."""
        cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        pair = [(about + 1) % 3, (about + 2) % 3]
        axes = self.axes.copy()
        axes[pair] = np.array([[cosine, sine], [-sine, cosine]]) @ axes[pair]
        return replace(self, axes=axes)

    def orbited(self, right: float, down: float) -> Camera:
        """As if the shape's near side were dragged by these angles, in degrees."""
        return self.turned(1, -right).turned(0, -down)

    def panned(self, right: float, down: float, size: Size) -> Camera:
        return replace(
            self, focus=self.focus - (right * self.axes[0] - down * self.axes[1]) / self.pixels_per_unit(size)
        )

    def zoomed(self, factor: float, about: np.ndarray | None = None) -> Camera:
        """Magnified by `factor`, with the world position `about` staying where it is on screen."""
        about = self.focus if about is None else about
        return replace(self, focus=about + (self.focus - about) / factor, reach=self.reach / factor)

    def facing(self, side: str, anatomy: np.ndarray | None) -> Camera:
        return replace(self, axes=_axes_facing(side, anatomy))

    def with_sight_of(self, world: np.ndarray, others: np.ndarray, width: float, up: np.ndarray) -> Camera:
        """Upright, and turned until the fewest of the `others` lie within `width` of the line of sight to `world`."""
        level = np.cross(up, np.eye(3)[np.abs(up).argmin()])
        turns, tilts = np.radians(np.mgrid[0:360:30, -60:61:30].reshape(2, -1, 1))
        sights = np.cos(tilts) * (np.cos(turns) * level + np.sin(turns) * np.cross(up, level)) + np.sin(tilts) * up
        offsets = others - world
        along, squares = sights @ offsets.T, np.square(offsets).sum(axis=1)
        blocking = ((along > 0.7 * width) & (squares - along**2 < width**2)).sum(axis=1)
        # Among the clear ones, that which looks most squarely at the surface there.
        near = squares < (3 * width) ** 2
        slant = np.abs(along[:, near]).sum(axis=1) / (3 * width * max(near.sum(), 1))
        sight = sights[(blocking + slant - 0.05 * sights @ self.axes[2]).argmin()]
        right = np.cross(up, sight) / np.linalg.norm(np.cross(up, sight))
        return replace(self, axes=np.array([right, np.cross(sight, right), sight]))

    def fitted(self, parts: Iterable[tuple[WorldPoints, np.ndarray]]) -> Camera:
        """Centred on the chosen rows of some placements, and near enough for them to fill the pane."""
        corners = []
        for placement, rows in parts:
            if len(seen := placement.offsets[rows] @ self.axes.T.astype(np.float32)):
                corners += [self.axes @ placement.origin + extreme for extreme in (seen.min(axis=0), seen.max(axis=0))]
        if not corners:
            return self
        low, high = np.min(corners, axis=0), np.max(corners, axis=0)
        reach = max((high - low)[:2].max(), (high - low)[2] / 4) * 0.57
        return replace(self, focus=(low + high) / 2 @ self.axes, reach=float(reach) or 1.0)

    def to_json(self) -> dict[str, Any]:
        return {"axes": self.axes.tolist(), "focus": self.focus.tolist(), "reach": self.reach}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Camera:
        return cls(np.array(stored["axes"], float), np.array(stored["focus"], float), float(stored["reach"]))


@dataclass(frozen=True)
class Clip:
    """Only the points with `world @ normal <= offset` are drawn, picked and painted."""

    normal: tuple[float, float, float]
    offset: float

    def keeps(self, placement: WorldPoints) -> np.ndarray:
        return placement.offsets @ np.array(self.normal, np.float32) <= self.offset - placement.origin @ self.normal
