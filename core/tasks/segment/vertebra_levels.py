"""Numbering vertebrae and ribs as one sequence. A point alone can hardly tell the seventh from the eighth."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...anatomy.classes import RIB_LEVELS, VERTEBRAL_LEVELS
from ...geometry.components import rows_by_value
from ...kernels.cpu.neighbours import nearest
from .rib_instances import rib_pieces

FIRST_THORACIC = VERTEBRAL_LEVELS.index("T1")
_HEIGHTS_MM = np.interp(np.arange(len(VERTEBRAL_LEVELS)), [0, 2, 6, 12, 18, 20], [15, 16, 17, 23, 29, 34])
"""From each level's centre to the next one's, in an adult."""
_BLUR_MM = 4.0
_JOINT_MM, _FARTHEST_JOINT_MM = 9.0, 22.0
_LAST_ON_THE_SACRUM, _LUMBAR_RIB = 4.0, 2.0
"""In log-odds: for L5 as the vertebra on the sacrum, and against a last rib on L1."""
_SURE_MARGIN = 2.5
_SURE_OF_A_GUESS = 0.7


@dataclass(frozen=True, eq=False)
class Levels:
    """For each of some points: its level, counted from 0, and how likely that is."""

    levels: np.ndarray
    confidence: np.ndarray


class Votes(NamedTuple):
    """Points, where each puts its vertebra's centre or its rib's centreline, and their probabilities by level."""

    xyz: np.ndarray
    centres: np.ndarray
    chances: np.ndarray

    @property
    def expected(self) -> np.ndarray:
        return np.einsum("nk,k->n", self.chances, np.arange(self.chances.shape[1]))


def number(spine: Votes, sides: list[Votes], on_sacrum: bool) -> tuple[Levels, list[Levels], bool]:
    """The levels of the spine's points and of each side's ribs', and whether they rest on more than a guess."""
    points, centres, chances = spine
    vertebra_of, middles = _vertebrae(centres)
    evidence, sizes = _evidence(chances, vertebra_of, len(middles)), np.bincount(vertebra_of)
    pieces = [rib_pieces(side.centres, side.expected) for side in sides]
    for (xyz, _, own), piece_of in zip(sides, pieces, strict=True):
        votes = _evidence(own, piece_of, piece_of.max(initial=-1) + 1)
        for piece, vertebra in _joints(xyz, piece_of, points, vertebra_of, _JOINT_MM).items():
            extra = np.full(len(VERTEBRAL_LEVELS), votes[piece].min())
            extra[FIRST_THORACIC : FIRST_THORACIC + len(RIB_LEVELS)] = votes[piece]
            extra[FIRST_THORACIC + len(RIB_LEVELS)] = votes[piece, -1] - _LUMBAR_RIB
            evidence[vertebra] += 0.7 * extra
    if on_sacrum and len(evidence):
        evidence[-1, -1] += _LAST_ON_THE_SACRUM
    sequence, margin = _sequence(evidence, middles, sizes)
    levels = _with_scraps_at_the_ends(sequence[vertebra_of], centres)
    anchors = [
        _joints(xyz, piece_of, points, levels, _FARTHEST_JOINT_MM)
        for (xyz, _, _), piece_of in zip(sides, pieces, strict=True)
    ]
    anchors = _agreeing(anchors, [side.chances for side in sides], pieces)
    counted = margin > _SURE_MARGIN and _has_a_landmark(set(levels.tolist()), anchors, on_sacrum)
    sure = min(1 / (1 + np.exp(-margin)), 1.0 if counted else _SURE_OF_A_GUESS)
    ribs = [
        _rib_levels(side, piece_of, {piece: level - FIRST_THORACIC for piece, level in joints.items()}, sure)
        for side, piece_of, joints in zip(sides, pieces, anchors, strict=True)
    ]
    return Levels(levels, np.full(len(points), sure)), ribs, counted


def _agreeing(
    anchors: list[dict[int, int]], chances: list[np.ndarray], pieces: list[np.ndarray]
) -> list[dict[int, int]]:
    """Without a joint that is a whole level from what those around it suggest: a head that met the vertebra above."""
    errors = [
        {piece: level - own[piece_of == piece].mean(0) @ np.arange(own.shape[1]) for piece, level in joints.items()}
        for joints, own, piece_of in zip(anchors, chances, pieces, strict=True)
    ]
    every = [
        (joints[piece], error) for joints, own in zip(anchors, errors, strict=True) for piece, error in own.items()
    ]

    def usual(level: int) -> float:
        return float(np.median([error for other, error in every if abs(other - level) <= 2]))

    return [
        {piece: level for piece, level in joints.items() if abs(own[piece] - usual(level)) < 0.8}
        for joints, own in zip(anchors, errors, strict=True)
    ]


def _has_a_landmark(shown: set[int], anchors: list[dict[int, int]], on_sacrum: bool) -> bool:
    """Either end of the spine or of the rib cage. An end of the cage shows only with two bare vertebrae beyond it."""
    first, last = FIRST_THORACIC, FIRST_THORACIC + len(RIB_LEVELS) - 1
    with_ribs = {level for joints in anchors for level in joints.values()}
    ends_of_spine = {0, 1} <= shown or (on_sacrum and len(VERTEBRAL_LEVELS) - 1 in shown)
    top = bool(with_ribs & {first, first + 1}) and first - 1 in shown
    return (
        ends_of_spine
        or len(with_ribs) >= len(RIB_LEVELS) - 1
        or top
        or (bool(with_ribs & {last, last - 1}) and last + 2 in shown)
    )


def _with_scraps_at_the_ends(levels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """What a scan's edge leaves of a vertebra has too few votes for a peak, but they fall beyond the last one's."""
    shown, result = np.unique(levels), levels.copy()
    for order, step in ((shown, -1), (shown[::-1], 1)) if len(shown) > 1 else ():
        end, inner = (np.flatnonzero(levels == level) for level in order[:2])
        middle = np.median(centres[end], axis=0)
        outwards = middle - np.median(centres[inner], axis=0)
        beyond = (centres[end] - middle) @ outwards / np.linalg.norm(outwards) > 0.42 * _HEIGHTS_MM[order[0]]
        if 0 <= order[0] + step < len(VERTEBRAL_LEVELS) and beyond.mean() > 0.02:
            result[end[beyond]] += step
    return result


def _vertebrae(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's vertebra, counted from the top, and their middles: the peaks of the points' votes, by mean shift."""
    if not len(centres):
        return np.empty(0, int), np.empty((0, 3))
    votes = centres[:3000]
    peaks = np.unique(np.rint(votes / [12, 12, 5]), axis=0).astype(np.float32) * np.array([12, 12, 5], np.float32)
    # A vote is less sure of a vertebra's place from side to side, and that matters less.
    scale, mass = np.array([0.6, 0.6, 1], np.float32) / _BLUR_MM, np.ones(len(peaks))
    for _ in range(12):
        weights = np.exp(-0.5 * np.square((peaks[:, None] - votes) * scale).sum(-1))
        mass = weights.sum(1) + 1e-9
        peaks = np.einsum("pv,vd->pd", weights, votes) / mass[:, None]
        peaks, first = np.unique(np.rint(peaks * 2) / 2, axis=0, return_index=True)
        mass = mass[first]
    kept: list[np.ndarray] = []
    for place in np.argsort(-mass).tolist():
        apart = all(abs(peaks[place, 2] - other[2]) > 8 or np.linalg.norm(peaks[place] - other) > 25 for other in kept)
        if not kept or (apart and mass[place] > max(0.06 * mass.max(), 2)):
            kept.append(peaks[place])
    middles = np.array(sorted(kept, key=lambda peak: -peak[2]))
    owners = np.square((centres[:, None] - middles) * scale).sum(-1).argmin(1)
    used, owners = np.unique(owners, return_inverse=True)
    return owners, middles[used]


def _evidence(chances: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """(count, levels) log-likelihoods. A scrap of a bone has less say than a whole one."""
    evidence = np.zeros((count, chances.shape[1]))
    groups = rows_by_value(owners)
    usual = np.quantile([len(rows) for rows in groups.values()] or [1], 0.8)
    for owner, rows in groups.items():
        evidence[owner] = np.log(chances[rows].mean(0) + 0.003) * min(2 * len(rows) / usual, 1)
    return evidence


def _joints(
    xyz: np.ndarray, piece_of: np.ndarray, spine: np.ndarray, vertebra_of: np.ndarray, farthest: float
) -> dict[int, int]:
    """The vertebra that a piece of rib lies along. Its head also touches the one above, but its neck only its own."""
    if not len(xyz) or not len(spine):
        return {}
    closest = nearest(spine, xyz, 1)[:, 0]
    gaps, sizes = np.linalg.norm(spine[closest] - xyz, axis=1), np.bincount(piece_of)
    joints: dict[int, int] = {}
    for piece in np.argsort(-sizes)[: np.sum(sizes > 0.1 * sizes.max())].tolist():
        own = np.flatnonzero(piece_of == piece)
        # Some label maps begin a rib well short of the spine, and a sparse cloud has few points near it.
        reach = np.clip(np.sort(gaps[own])[:10][-1], _JOINT_MM, farthest)
        votes = np.bincount(vertebra_of[closest[own[gaps[own] <= reach]]], minlength=1)
        if votes.max() >= 3 and votes.argmax() not in joints.values():
            joints[piece] = int(votes.argmax())
    return joints


def _sequence(evidence: np.ndarray, middles: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, float]:
    """The likeliest levels that run down the spine, and by what log-odds they beat those that number it otherwise."""
    count, levels = evidence.shape
    if not count:
        return np.empty(0, int), np.inf
    steps = np.arange(levels) - np.arange(levels)[:, None]
    heights = np.r_[0, np.cumsum(_HEIGHTS_MM)][:levels]
    costs = []
    for place, distance in enumerate(np.linalg.norm(np.diff(middles, axis=0), axis=1)):
        surprise = np.square(np.log((distance + 4) / (np.abs(heights - heights[:, None]) + 4)) / 0.22) / 2
        # Two peaks may be one vertebra, if they are close or one is a scrap. A scrap's middle is a false one.
        scrap = min(sizes[place : place + 2]) / np.median(sizes)
        same = np.clip(12 * (distance / _HEIGHTS_MM - 0.4), 0, None)[:, None] * min(2 * scrap, 1) + 0.5
        cost = np.minimum(surprise, 3 if scrap < 0.6 else 7) * (steps == 1) + (surprise + 4) * (steps > 1)
        costs.append(np.where(steps < 0, np.inf, np.where(steps == 0, same, cost)))
    forward, backward = evidence.copy(), np.zeros_like(evidence)
    for place, cost in enumerate(costs):
        forward[place + 1] += (forward[place][:, None] - cost).max(0)
    for place, cost in reversed(list(enumerate(costs))):
        backward[place] = (backward[place + 1] + evidence[place + 1] - cost).max(1)
    totals = forward + backward
    best, second = np.sort(totals[sizes.argmax()])[::-1][:2]
    return totals.argmax(1), float(best - second)


def _rib_levels(side: Votes, piece_of: np.ndarray, anchors: dict[int, int], sure: float) -> Levels:
    """A piece that meets the spine takes its vertebra's number. The others are miscounted as the ribs by them are."""
    count, known = side.chances.shape[1], np.full(piece_of.max(initial=-1) + 1, -1)
    for piece, level in anchors.items():
        known[piece] = level if 0 <= level < count else -1
    beliefs = np.array([side.chances[rows].mean(0) for rows in rows_by_value(piece_of).values()]).reshape(-1, count)
    levels, anchored = beliefs.argmax(1), np.flatnonzero(known[piece_of] >= 0)
    if len(anchored):
        errors = known[piece_of[anchored]] - side.expected[anchored]
        beside = nearest(side.xyz[anchored], side.xyz, min(16, len(anchored)))
        mended = np.bincount(piece_of, side.expected + errors[beside].mean(1)) / np.bincount(piece_of)
        levels = np.where(known >= 0, known, np.rint(mended).clip(0, count - 1).astype(int))
    return Levels(levels[piece_of], np.where(known >= 0, sure, beliefs.max(1))[piece_of])
