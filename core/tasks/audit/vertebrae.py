"""Parts of a vertebra that have its neighbour's label."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...analysis.findings import Finding, Problem
from ...geometry.components import connected, rows_by_value
from ...geometry.neighbours import tree_of
from ...geometry.voxelising import split_by_points
from .levels import NO_PLACE, Levels
from .survey import Piece, Survey

_FEWEST_POINTS, _VOTERS = 12, 7
_SMALLEST_PART = 0.04
"""Of its vertebra. The model's borders are not fine enough to judge less."""
_SMOOTHER = 0.05


def mixed_vertebrae(survey: Survey, levels: Levels) -> Iterator[Finding]:
    """One finding for each run of levels that have parts of each other.

    The model may itself split or merge vertebrae, so it is believed only where the file bears it out: where a part
    lies apart from its label, or the change makes the volumes down the spine more even, or puts them in order.
    """
    labels = {levels.place_of(survey.actual[label]): label for label in levels.labels_of("vertebrae")}
    seen, told = levels.seen("vertebrae", np.arange(len(survey.points))), set()
    for is_last, reading in enumerate((seen, _as_the_bodies_count(survey, labels, seen))):
        moves = {
            part: to
            for place, label in labels.items()
            if label not in told
            for part, to in _foreign(survey, levels, reading, label, place)
            if levels.at(survey.actual[label], to)
        }
        for group in _runs(survey, levels, moves):
            if not _is_borne_out(survey, levels, labels, {part: moves[part] for part in group}):
                group = [part for part in group if is_last and _is_loose(survey, part) and moves[part] in labels]
            if group:
                told |= {part.label for part in group}
                yield _finding(survey, levels, group, [moves[part] for part in group], labels)
    yield from _swallowed(survey, levels, labels, told)


def _as_the_bodies_count(survey: Survey, labels: dict[int, int], seen: np.ndarray) -> np.ndarray:
    """The model may skip a level partway. Here each of its vertebrae is the one whose body, in front, the file has."""
    if survey.to_ras is None:
        return seen
    anchors = {}
    for place, label in sorted(labels.items()):
        rows = survey.pieces[label][0].rows
        if len(rows) >= _FEWEST_POINTS:
            forward = survey.points[rows] @ survey.to_ras[1]
            ((usual, count),) = Counter(seen[rows[forward >= np.median(forward)]].tolist()).most_common(1)
            anchors |= {place: usual} if usual != NO_PLACE and count > 0.4 * len(rows) else {}
    ours, theirs = np.array(list(anchors)), np.array(list(anchors.values()))
    if not anchors or (np.diff(theirs) <= 0).any():
        return seen
    return np.where(seen == NO_PLACE, seen, seen + np.rint(np.interp(seen, theirs, ours - theirs)).astype(int))


def _runs(survey: Survey, levels: Levels, moves: dict[Piece, int]) -> list[list[Piece]]:
    """The parts, grouped by the levels that they link."""
    parts = list(moves)
    ends = np.array([(levels.place_of(survey.actual[p.label]), moves[p]) for p in parts], np.int64).reshape(-1, 2).T
    run_of = connected(len(levels.order["vertebrae"]), *ends)[ends[0]]
    return [[parts[row] for row in rows] for rows in rows_by_value(run_of).values()]


def _is_borne_out(survey: Survey, levels: Levels, labels: dict[int, int], moves: dict[Piece, int]) -> bool:
    before = {place: survey.total_ml(label) for place, label in labels.items()}
    after, losers = dict(before), [levels.place_of(survey.actual[part.label]) for part in moves]
    for (part, to), place in zip(moves.items(), losers, strict=True):
        after[place] -= part.ml
        after[to] = after.get(to, 0) + part.ml
    cut = {place for place in (min(labels), max(labels)) if survey.is_cut_across(labels[place])}
    return _roughness(after, cut) < _roughness(before, cut) - _SMOOTHER or _is_disordered(survey, labels, losers)


def _foreign(
    survey: Survey, levels: Levels, reading: np.ndarray, label: int, place: int
) -> Iterator[tuple[Piece, int]]:
    """The parts of a label that the `reading` of the survey's points gives to another vertebra, each with its place."""
    for number, piece in enumerate(survey.pieces[label]):
        seen = reading[piece.rows]
        rows, seen = piece.rows[seen != NO_PLACE], seen[seen != NO_PLACE]
        if len(rows) < _FEWEST_POINTS:
            yield from _attached(survey, levels, piece) if number else ()
            continue
        # Points on a joint lie on both of its bones, so each goes with the most of those around it.
        around = seen[tree_of(survey.points[rows]).query(survey.points[rows], _VOTERS)[1]]
        seen = np.take_along_axis(around, (around[:, :, None] == around[:, None]).sum(2).argmax(1)[:, None], 1)[:, 0]
        places, counts = np.unique(seen, return_counts=True)
        if counts.max() > 0.88 * len(rows):
            yield from [(piece, int(places[counts.argmax()]))] * int(places[counts.argmax()] != place)
        elif piece.mask is None:
            other = int(np.where(places == place, 0, counts).argmax())
            if counts[other] > 0.36 * len(rows):
                yield replace(piece, ml=piece.ml * counts[other] / len(rows)), int(places[other])
        else:
            for to, share in split_by_points(piece.mask, survey.points[rows], seen).items():
                piece_of, volumes = share.pieces()
                large = share.runs((volumes > _SMALLEST_PART * survey.masks[label].volume)[piece_of])
                yield from [(survey.piece_of(label, large), to)] if large and to != place else ()
    if specks := survey.specks.get(label):
        for runs in rows_by_value(specks.pieces()[0]).values():
            yield from _attached(survey, levels, survey.piece_of(label, specks.runs(runs)))


def _attached(survey: Survey, levels: Levels, piece: Piece) -> Iterator[tuple[Piece, int]]:
    """A scrap that lies apart from its own vertebra and on another is part of that one."""
    assert piece.mask
    label, contact = survey.heir_of(piece.mask, piece.label)
    if contact > 0.15 and label in levels.labels_of("vertebrae"):
        yield piece, levels.place_of(survey.actual[label])


def _is_loose(survey: Survey, part: Piece) -> bool:
    main = survey.pieces[part.label][0].mask
    return bool(part.mask and main and not part.mask.intersection(main))


def _roughness(ml: dict[int, float], cut: set[int]) -> float:
    return float(np.abs(np.diff(np.log1p([max(ml[place], 0) for place in sorted(ml.keys() - cut)]))).sum())


def _is_disordered(survey: Survey, labels: dict[int, int], places: list[int]) -> bool:
    if survey.to_ras is None:
        return False
    heights = [survey.pieces[labels[place]][0].places.mean(axis=0) @ survey.to_ras[2] for place in np.unique(places)]
    return bool((np.diff(heights) > 5).any())


def _finding(survey: Survey, levels: Levels, parts: list[Piece], places: list[int], labels: dict[int, int]) -> Finding:
    heirs = [
        survey.name_for(each)
        for p, to in zip(parts, places, strict=True)
        if (each := levels.at(survey.actual[p.label], to))
    ]
    if any(place not in labels for place in places) and len(parts) == 1:
        message = f"{survey.name_of(parts[0].label)} and {heirs[0]} share a label."
        return survey.finding(Problem.MERGED, message, parts, heirs, "Part them.")
    order = levels.order["vertebrae"]
    first, *_, last = sorted([*places, *(levels.place_of(survey.actual[part.label]) for part in parts)])
    message = f"The vertebrae {order[first]} to {order[last]} have parts of each other."
    return survey.finding(Problem.MIXED, message, parts, heirs, "Give each part to its own vertebra.")


def _swallowed(survey: Survey, levels: Levels, labels: dict[int, int], told: set[int]) -> Iterator[Finding]:
    """A level is missing between two others, of which one is much the larger."""
    for place in (each for each in range(1, len(levels.order["vertebrae"])) if each not in labels):
        if {place - 1, place + 1} <= labels.keys():
            small, large = sorted((labels[place - 1], labels[place + 1]), key=survey.total_ml)
            if not told & {small, large} and survey.total_ml(large) > 1.35 * survey.total_ml(small):
                message = f"{survey.name_of(large)} and {levels.order['vertebrae'][place]} seem to share a label."
                yield survey.finding(Problem.MERGED, message, survey.pieces[large][:1])
