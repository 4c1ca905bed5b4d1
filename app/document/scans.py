"""Pictures of how a model reads a shape: its scan orders, its hierarchy and a point's neighbours."""

from __future__ import annotations

import numpy as np

from ...core.data.results import LevelView
from ...core.geometry.frames import to_ras
from ...core.geometry.orders import MORTON, inverse, scan_order
from ...core.geometry.sampling import spread_rows
from .colouring import ramp_colours
from .layer import Layer
from .picture import Dots, Key, Mark, Picture, Pins, Segments, solid, with_alpha
from .placement import WorldPoints

_RAMP = "turbo"
_UNREAD = (120, 124, 132)
_KEPT, _KEPT_BEHIND, _CHOSEN = (255, 196, 61), (150, 125, 70), (255, 255, 255)
_NEIGHBOUR_COLOURS = ((255, 72, 96), (64, 170, 255), (120, 220, 120))
_PATH_CANDIDATES = 8192
_BACKDROP_POINTS = 20_000


def order_title(name: str) -> str:
    if name == MORTON:
        return f"{MORTON} (not used by the model)"
    axis, _, reverse = name.partition(" ")
    return f"{axis}{'-order' * (len(axis) == 1)}{', reversed' * bool(reverse)}"


class OrderedPoints:
    """One order over the shown points of a layer, with a path through `stops` of them, evenly spread.

    The axes are the patient's where the frame is known, as they are for the model.
    """

    def __init__(self, layer: Layer, name: str, stops: int) -> None:
        self.name = name
        self._placement = layer.placement.preview
        self._shown = layer.in_shown_structures[layer.placement.preview_rows]
        points = self._placement.points[self._shown]
        upright = points @ to_ras(layer.cloud.frame or "RAS").T
        self.shares = np.ones(len(self._shown))
        """How far through the scan each point is read, from 0 to 1."""
        self.path, self.path_shares = np.empty((0, 3)), np.empty(0)
        if len(points):
            self.shares[self._shown] = shares = inverse(scan_order(upright, name)) / max(len(points) - 1, 1)
            visited = _farthest(points, stops)
            visited = visited[np.argsort(shares[visited])]
            self.path, self.path_shares = self._placement.to_world(points[visited]), shares[visited]
        self._colours = ramp_colours(self.shares, _RAMP)

    def picture(self, position: float, *, path: bool = True) -> Picture:
        """The scan as it stands when this share of the points has been read."""
        colours = with_alpha(self._colours, self._shown)
        colours[self.shares > position, :3] = _UNREAD
        marks: list[Mark] = []
        reached = int((self.path_shares <= position).sum())
        if path:
            colours[:, :3] = colours[:, :3] // 3 * 2  # dimmed, for the path to stand out
        if path and reached:
            ends = np.stack([self.path[: reached - 1], self.path[1:reached]], axis=1)
            marks.append(Segments(ends, ramp_colours(self.path_shares[1:reached], _RAMP), 2))
            marks.append(Pins(self.path[reached - 1 : reached], _CHOSEN, 10))
        dots = Dots(self._placement, colours, size=0.3 if path else 1.0)
        return Picture({"scan": dots}, tuple(marks), order_title(self.name), Key("Read", _RAMP, "first", "last"))


def _farthest(points: np.ndarray, count: int) -> np.ndarray:
    candidates = spread_rows(len(points), _PATH_CANDIDATES)
    pool, nearest = points[candidates], np.full(len(candidates), np.inf)
    chosen = [0]
    for _ in range(min(count, len(pool)) - 1):
        nearest = np.minimum(nearest, np.square(pool - pool[chosen[-1]]).sum(axis=1))
        chosen.append(int(nearest.argmax()))
    return candidates[chosen]


def level_picture(layer: Layer, level: LevelView, row: int | None, caption: str) -> Picture:
    """The points that a level keeps, over the faded cloud, with the neighbours of the one nearest to `row`."""
    points, placement = layer.cloud.points, layer.placement
    kept = WorldPoints(points[level.points], placement.matrix, placement.own_spacing)
    sparse = placement.preview.part(spread_rows(len(placement.preview), _BACKDROP_POINTS))
    rows = placement.preview_rows[spread_rows(len(placement.preview), _BACKDROP_POINTS)]
    colour = _KEPT if row is None else _KEPT_BEHIND
    size = min(0.3 * (len(points) / len(kept)) ** 0.25, 0.99)
    dots = {
        "cloud": Dots(sparse, solid(_UNREAD, len(rows)), layer.key, rows, size=0.05, backdrop=True),
        "level": Dots(kept, solid(colour, len(kept)), layer.key, level.points, size),
    }
    swatches = [(f"{len(kept):,} points kept", colour)]
    marks: list[Mark] = []
    if row is not None:
        place = int(np.square(kept.points - points[row]).sum(axis=1).argmin())
        centre = placement.to_world(kept.points[place])
        # The widest scale first, since it holds the narrower ones, which are drawn over it.
        for k, colour in reversed(list(zip(sorted(level.neighbours), _NEIGHBOUR_COLOURS, strict=False))):
            others = placement.to_world(points[level.neighbours[k][place]])
            ends = np.stack([np.broadcast_to(centre, others.shape), others], axis=1)
            marks += [Segments(ends, np.tile(colour, (len(others), 1)), 1.0), Pins(others, colour, 10)]
            swatches.insert(1, (f"nearest {k}", colour))
        marks.append(Pins(centre[None], _CHOSEN, 14))
    title = f"Neighbours by {'feature' if level.feature_space else 'position'}"
    return Picture(dots, tuple(marks), caption, Key(title, swatches=tuple(swatches)))
