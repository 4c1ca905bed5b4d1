"""Two models' answers on one cloud, as pictures and a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from ...core.analysis.overlap import agreement
from ...core.data.cloud import Cloud
from ...core.data.results import Ranking
from . import edits
from .colouring import FILE_LABELS
from .fill import Fill, HeatMap
from .layer import Layer, Look
from .picture import Picture
from .placement import length_text


@dataclass(frozen=True, eq=False)
class Comparison:
    summary: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    pictures: list[Picture] = field(default_factory=list)
    differences: list[Picture] = field(default_factory=list)
    """The same pictures, with only the points on which the two disagree."""
    layers: list[Layer] = field(default_factory=list)


def of_rankings(rankings: Sequence[Ranking], top: int = 5) -> Comparison:
    shares = [{each.name: each.probability for each in ranking} for ranking in rankings]
    names = {each.name for ranking in rankings for each in ranking[:top]}
    ordered = sorted(names, key=lambda name: (-sum(side.get(name, 0) for side in shares), name))
    rows = [(name, *(f"{side[name]:.1%}" if name in side else "" for side in shares)) for name in ordered]
    verdict = f"The left says {rankings[0][0].name}; the right says {rankings[1][0].name}."
    return Comparison(
        _with_notices(verdict, (ranking.notices for ranking in rankings)), ("Name", "Left", "Right"), rows
    )


def of_segmentations(layer: Layer, clouds: Sequence[Cloud | None], titles: Sequence[str]) -> Comparison:
    """None in place of a segmented cloud stands for the file's own labels."""
    blank = replace(layer, look=Look(colouring=FILE_LABELS))
    layers = [blank if cloud is None else edits.segmented(blank, cloud) for cloud in clouds]
    layers = [each.with_own_skin() for each in layers]
    left, right = (each.labelling for each in layers)
    assert left and right
    ours, theirs = (each.as_listed.label_map for each in layers)
    between = agreement(left, right, judge_all=right.predicted, voxels=ours and ours.with_reference(theirs))
    summary = f"They agree on {between.share or 0:.1%} of the {'voxels' if ours else 'points'}."
    if right.predicted and (judged := [each.agreement for each in layers if each.agreement]):
        headings = ("Dice with file", "Left", "Right")
        # Over the same structures, or the model that knows the fewest would seem the best.
        true = {name for side in judged for name in side.true_names}
        means = ("mean", *(_score(fmean(side.dice.get(name, 0) for name in true) if true else None) for side in judged))
        names = sorted({name for side in judged for name in side.dice})
        rows = [
            means,
            *((name, *(_score(side.dice.get(name, 0 if name in true else None)) for side in judged)) for name in names),
        ]
    else:
        headings = ("Structure", "Dice")
        rows = [("mean", _score(between.mean_dice)), *((name, _score(dice)) for name, dice in between.dice.items())]
    pictures, differences = [], []
    for each, title in zip(layers, titles, strict=True):
        dots, key = each.drawing
        pictures.append(Picture({"cloud": dots.showing(layer.shown)}, (), title, key))
        apart = {
            "cloud": dots.showing(layer.shown & between.differs),
            "rest": dots.as_backdrop(layer.shown & ~between.differs),
        }
        differences.append(Picture(apart, (), title, key))
    notices = ([n for n in cloud.notices if n not in layer.cloud.notices] for cloud in clouds if cloud is not None)
    return Comparison(_with_notices(summary, notices), headings, rows, pictures, differences, layers)


def of_fills(layer: Layer, fills: Sequence[Fill], titles: Sequence[str]) -> Comparison:
    # One scale for both, or the same colour would mean two errors.
    top = max(fill.worst_shown(HeatMap.DISTANCE) for fill in fills)
    pictures = [
        replace(fill.picture(Picture(), layer, HeatMap.DISTANCE, show_removed=False, top=top), caption=title)
        for fill, title in zip(fills, titles, strict=True)
    ]
    rows: list[tuple[str, ...]] = [("Points", *(f"{len(fill.completion.generated):,}" for fill in fills))]
    for title, sides in (("Fill", [fill.error for fill in fills]), ("Surface", [fill.gaps for fill in fills])):
        rows.append((f"{title}, mean", *(length_text(side.mean, layer.cloud) if side else "" for side in sides)))
        rows.append(
            (f"{title}, 95%", *(length_text(side.percentile_95, layer.cloud) if side else "" for side in sides))
        )
    summary = "Distances from the fill to the removed surface, and from that surface to the fill."
    notices = (fill.completion.notices for fill in fills)
    return Comparison(_with_notices(summary, notices), ("", "Left", "Right"), rows, pictures)


def _score(dice: float | None) -> str:
    return "" if dice is None else f"{dice:.2f}"


def _with_notices(summary: str, sides: Iterable[Sequence[str]]) -> str:
    notices = (f"{side}: {notice}" for side, own in zip(("Left", "Right"), sides, strict=False) for notice in own)
    return "\n".join((summary, *notices))
