"""Pictures of a model's scans, drawn on the cloud. Each part of it has the colour of the nearest scanned point."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ...core.data.forward_pass import Ablation, LevelView
from ...core.geometry.neighbours import tree_of
from ...core.geometry.orders import MORTON, SCAN_ORDERS, inverse, scan_order
from .colouring import ramp_colours
from .layer import Layer
from .picture import Dots, Key, Mark, Picture, Pins, Segments, with_alpha

UNREAD, CHOSEN = (120, 124, 132), (255, 255, 255)
_CHANGED = (255, 72, 96)
_RAMP, _STRENGTH_RAMP = "turbo", "inferno"
_TRAIL = 6
_DECADES = 3


def order_title(name: str) -> str:
    if name == MORTON:
        return f"{MORTON} (not used by the model)"
    axis, _, reverse = name.partition(" ")
    return f"{axis}{'-order' * (len(axis) == 1)}{', reversed' * bool(reverse)}"


class Cells:
    """A layer, parted among some of its points by which is nearest. Workers make it."""

    def __init__(self, layer: Layer, rows: np.ndarray) -> None:
        self._layer, self._surface = layer, None if layer.look.as_points else layer.surface
        self._placement = layer.placement if self._surface else layer.placement.preview
        self._rows = None if self._surface else layer.placement.preview_rows
        self._tree = tree_of(layer.cloud.points[rows])
        self._owners = self._tree.query(self._placement.points)[1]
        self.centres = layer.placement.to_world(layer.cloud.points[rows])

    def at(self, row: int) -> int:
        return int(self._tree.query(self._layer.cloud.points[row])[1])

    def dots(self, colours: np.ndarray) -> dict[str, Dots]:
        """With a colour for each cell. What is see-through, such as the rest of the body, is left out."""
        shown = self._layer.drawing[0].colours[:, 3] == 255
        colours = with_alpha(colours[self._owners], shown if self._rows is None else shown[self._rows])
        return {
            "scan": Dots(self._placement, colours, self._layer.key, self._rows, surface=self._surface, blended=True)
        }


class OrderedPoints:
    """One order of the points that a level scans, as its `block` ran it."""

    def __init__(self, cells: Cells, level: LevelView, name: str, block: int = 0) -> None:
        self.name, self._cells, self._scan = name, cells, level.scans[block]
        self._index = None if name == MORTON else SCAN_ORDERS.index(name)
        self.order = scan_order(level.xyz, name) if self._index is None else self._scan.orders[self._index]

    def picture(self, position: float) -> Picture:
        """The scan as it stands when this share of the points has been read, with its last few steps."""
        shares = inverse(self.order) / max(len(self.order) - 1, 1)
        colours, reached = ramp_colours(shares, _RAMP), int((shares <= position).sum())
        colours[shares > position] = UNREAD
        marks: tuple[Mark, ...] = ()
        if position < 1:
            trail = self._cells.centres[self.order[max(reached - _TRAIL, 0) : reached]]
            ends = np.stack([trail[:-1], trail[1:]], axis=1)
            marks = Segments(ends, np.tile(CHOSEN, (len(ends), 1))), Pins(trail[-1:], CHOSEN, 10)
        key = Key(f"{len(shares):,} points, read", _RAMP, "first", "last")
        return Picture(self._cells.dots(colours), marks, order_title(self.name), key)

    def steps_picture(self) -> Picture:
        if self._index is None:
            return self.picture(1)
        steps = self._scan.mean_steps(self._index)
        low, high = np.quantile(steps, (0.02, 0.98))
        colours = ramp_colours((steps - low) / (high - low or 1), _STRENGTH_RAMP)
        key = Key("Δ", _STRENGTH_RAMP, f"{low:.2g}", f"{high:.2g}")
        return Picture(self._cells.dots(colours), (), order_title(self.name), key)

    def reach_picture(self, row: int | None) -> Picture:
        """How much each point reaches the one nearest to `row` through the state, on a scale of powers of ten."""
        if self._index is None or row is None:
            return self.picture(1)
        target, places = self._cells.at(row), inverse(self.order)
        reach = np.linalg.norm(self._scan.terms(self._index, target), axis=1)
        colours = ramp_colours(1 + np.log10(reach / (reach.max() or 1) + 1e-12) / _DECADES, _STRENGTH_RAMP)
        colours[places > places[target]] = UNREAD
        key = Key("Reaches it", _STRENGTH_RAMP, f"1/{10**_DECADES:,}", "most", (("read after it", UNREAD),))
        pin = Pins(self._cells.centres[target][None], CHOSEN, 12)
        return Picture(self._cells.dots(colours), (pin,), order_title(self.name), key)


def ablation_picture(layer: Layer, ablation: Ablation, name: str) -> tuple[Picture, str]:
    """Where the labels change without the named order, and the same in words."""
    changed, title = ablation.before != ablation.after, f"Without {order_title(name)}"
    dots = Cells(layer, ablation.points).dots(np.where(changed[:, None], _CHANGED, UNREAD).astype(np.uint8))
    commonest = Counter(zip(ablation.before[changed], ablation.after[changed], strict=True)).most_common(3)
    words = f"{title}, {changed.mean():.1%} of the labels change"
    words += ": most often " * bool(commonest) + ", ".join(f"{old} to {new}" for (old, new), _ in commonest)
    return Picture(dots, (), title, Key(swatches=(("changed", _CHANGED), ("the same", UNREAD)))), f"{words}."
