"""A picture of one level of a model's hierarchy, and of what one of its points reads."""

from __future__ import annotations

import numpy as np

from ...core.anatomy.colours import Colour
from ...core.data.forward_pass import LevelView
from ...core.geometry.sampling import spread_rows
from .layer import Layer
from .picture import Dots, Key, Mark, Picture, Pins, Segments, solid
from .placement import WorldPoints
from .scans import CHOSEN, UNREAD, Cells

_KEPT, _PATCH = (220, 175, 70), (190, 196, 210)
_NEIGHBOUR_COLOURS = ((255, 72, 96), (64, 170, 255), (120, 220, 120))
_BACKDROP_POINTS = 20_000


def level_words(level: LevelView) -> str:
    among = "of the level before" if level.pooled else "of this level"
    reads = f"Each point reads its nearest {among}, by position."
    if level.feature_space:
        reads = f"Each point reads its nearest {among} by their learnt features, so they may lie far apart."
    count = len(level.scans)
    scans = f" Then {count} block{'s scan' if count > 1 else ' scans'} all its points, in eight orders: see Orders."
    return reads * bool(level.neighbours) + (scans if count else " It has no global scan.")


def _kept_points(layer: Layer, level: LevelView) -> tuple[dict[str, Dots], tuple[str, Colour]]:
    """As a patch each on a surface, or else as dots over the faded cloud."""
    count, placement = len(level.points), layer.placement
    if layer.surface and not layer.look.as_points:
        shades = np.random.default_rng(0).uniform(0.45, 1, (count, 1))
        dots = Cells(layer, level.points).dots((shades * _PATCH).astype(np.uint8))
        return dots, (f"{count:,} points kept, a patch each", _PATCH)
    kept = WorldPoints(layer.cloud.points[level.points], placement.matrix, placement.own_spacing)
    few, size = spread_rows(len(placement.preview), _BACKDROP_POINTS), min(0.3 * (len(placement) / count) ** 0.25, 0.99)
    faded, rows = solid(UNREAD, len(few)), placement.preview_rows[few]
    dots = {
        "cloud": Dots(placement.preview.part(few), faded, layer.key, rows, size=0.05, backdrop=True),
        "level": Dots(kept, solid(_KEPT, count), layer.key, level.points, size),
    }
    return dots, (f"{count:,} points kept", _KEPT)


def level_picture(layer: Layer, level: LevelView, row: int | None, caption: str) -> Picture:
    """The points that a level keeps, with the neighbours of the one nearest to `row`."""
    points, placement = layer.cloud.points, layer.placement
    dots, *swatches = _kept_points(layer, level)
    marks: list[Mark] = []
    if row is not None:
        place = int(np.square(points[level.points] - points[row]).sum(axis=1).argmin())
        centre = placement.to_world(points[level.points[place]])
        # The widest scale first, since it holds the narrower ones, which are drawn over it.
        for k, colour in reversed(list(zip(sorted(level.neighbours), _NEIGHBOUR_COLOURS, strict=False))):
            others = placement.to_world(points[level.neighbours[k][place]])
            ends = np.stack([np.broadcast_to(centre, others.shape), others], axis=1)
            marks += [Segments(ends, np.tile(colour, (len(others), 1)), 1.0), Pins(others, colour, 10)]
            swatches.insert(1, (f"nearest {k}" + " of the level before" * level.pooled, colour))
        marks.append(Pins(centre[None], CHOSEN, 14))
    title = f"Neighbours by {'feature' if level.feature_space else 'position'}"
    return Picture(dots, tuple(marks), caption, Key(title, swatches=tuple(swatches)))
