"""Ribs that change their number along the way. A rib is one connected thing, with one name."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...analysis.findings import Finding, Problem
from ...anatomy.identity import Identity
from ...geometry.components import rows_by_value
from ...geometry.masks import Mask
from ...geometry.neighbours import tree_of
from .levels import NO_PLACE, Levels
from .survey import Piece, Survey

_WHOLE_ML = 3.0
"""A smaller piece may be a stump, whose number the model can only guess."""
_FUSED = 1.7
"""A piece of so many times the usual volume is two ribs that touch."""
_JOINT_MM = 35
"""Image models often stop a rib well short of its vertebra."""
_SKIPPED = 0.5


def mixed_ribs(survey: Survey, levels: Levels) -> Iterator[Finding]:
    """One finding for each side."""
    labels = [label for label in levels.labels_of("rib") if survey.actual[label].side and label in survey.masks]
    if not labels:
        return
    ribs = _connected(survey, labels)
    sizes = [sum(part.ml for part in parts) for parts in ribs]
    usual = float(np.quantile([ml for ml in sizes if ml > _WHOLE_ML] or sizes, 0.75))
    groups = [
        group
        for parts, ml in zip(ribs, sizes, strict=True)
        for group in ([[part] for part in parts] if ml > _FUSED * usual else [parts])
    ]
    chosen = [_name(survey, levels, group) for group in groups]
    for row, counted in _counted(survey, levels, groups, chosen, usual).items():
        if counted in (survey.actual[part.label] for part in groups[row]):
            chosen[row] = counted
    names = {part: name for group, name in zip(groups, chosen, strict=True) for part in group}
    # A rib that had one name gives it up only for one that no other whole rib keeps.
    kept = {
        names[parts[0]]
        for parts, ml in zip(ribs, sizes, strict=True)
        if ml > usual / 2 and any(names[p] == survey.actual[p.label] for p in parts)
    }
    wrong = defaultdict(list)
    for parts, ml in zip(ribs, sizes, strict=True):
        if len(parts) > 1 or ml < usual / 2 or names[parts[0]] not in kept:
            for part in (each for each in parts if names[each] != survey.actual[each.label]):
                wrong[names[part].side].append(part)
    for side, parts in sorted(wrong.items()):
        numbers = sorted({int(names[part].level) for part in parts})
        which = f"rib {numbers[0]} has" if len(numbers) == 1 else f"ribs {numbers[0]} to {numbers[-1]} have"
        message, heirs = (
            f"The {side} {which} parts with another rib's number.",
            [survey.name_for(names[p]) for p in parts],
        )
        yield survey.finding(Problem.MIXED, message, parts, heirs, "Give each rib one number.")


def _connected(survey: Survey, labels: list[int]) -> list[list[Piece]]:
    """Each connected run of rib, as the part that each label has of it."""
    masks = {label: survey.remaining(label) for label in labels}
    whole = Mask.union(list(masks.values()))
    piece_of, ribs = whole.pieces()[0], defaultdict(list)
    for label, mask in masks.items():
        rows, runs = survey.rows_of(label), piece_of[whole.run_at(mask.run_cells()[0])]
        beside = mask.run_beside(survey.points[rows])
        for piece, own in rows_by_value(runs).items():
            ribs[piece].append(survey.piece_of(label, mask.runs(own), rows[(beside >= 0) & (runs[beside] == piece)]))
    return list(ribs.values())


def _name(survey: Survey, levels: Levels, parts: list[Piece]) -> Identity:
    given = Counter({survey.actual[part.label]: part.ml for part in parts})
    (usual, _), rows = given.most_common(1)[0], np.concatenate([part.rows for part in parts])
    places = levels.seen("rib", rows)
    votes = Counter(
        levels.at(replace(usual, side=seen.side), place)
        for seen, place in zip(survey.seen[rows], places.tolist(), strict=True)
        if place != NO_PLACE
    )
    if not votes or (best := votes.most_common(1)[0])[0] is None:
        return usual
    seen, share = best[0], best[1] / len(rows)
    assert seen
    if seen in given:
        return seen
    is_cut = any(part.edges for part in parts)
    is_stump = is_cut and (len(parts) == 1 or given.total() < _WHOLE_ML)
    return seen if share > (0.6 if len(parts) > 1 else 0.9) and len(rows) >= 10 and not is_stump else usual


def _counted(
    survey: Survey, levels: Levels, ribs: list[list[Piece]], names: list[Identity], usual_ml: float
) -> dict[int, Identity]:
    """For the long ribs that meet the spine, by their rows: the numbers that run down each side and fit best.

    The model judges each rib alone, and may give two of them one number.
    """
    spine = np.isin(survey.labels, [label for label, own in survey.actual.items() if own.kind == "vertebrae"])
    if survey.to_ras is None or not spine.any():
        return {}
    tree, numbers, sides = tree_of(survey.points[spine]), np.arange(len(levels.order["rib"])), defaultdict(list)
    for row, parts in enumerate(ribs):
        rows, ml = np.concatenate([part.rows for part in parts]), sum(part.ml for part in parts)
        gaps = tree.query(survey.points[rows])[0] * survey.mm
        if ml > 0.3 * usual_ml and (gaps < _JOINT_MM).any():
            fit = (levels.seen("rib", rows)[:, None] == numbers).mean(axis=0)
            for part in parts:
                fit[levels.place_of(survey.actual[part.label])] += part.ml / ml
            height = survey.points[rows[gaps < gaps.min() + 5]].mean(axis=0) @ survey.to_ras[2]
            sides[names[row].side].append((-height, row, fit))
    counted = {}
    for side in sides.values():
        _, rows, fits = zip(*sorted(side, key=lambda rib: rib[0]), strict=True)
        if len(rows) <= len(numbers):
            places = _rising(np.array(fits))
            counted |= {row: replace(names[row], level=str(place + 1)) for row, place in zip(rows, places, strict=True)}
    return counted


def _rising(fits: np.ndarray) -> list[int]:
    """A column for each row, each further on than the last, with the greatest sum. A column left out between costs."""
    steps = np.arange(fits.shape[1])[None] - np.arange(fits.shape[1])[:, None]
    gains, totals = np.where(steps > 0, -_SKIPPED * (steps - 1), -np.inf), [fits[0]]
    for fit in fits[1:]:
        totals.append(fit + (totals[-1][:, None] + gains).max(axis=0))
    columns = [int(totals[-1].argmax())]
    for total in totals[-2::-1]:
        columns.append(int((total + gains[:, columns[-1]]).argmax()))
    return columns[::-1]
