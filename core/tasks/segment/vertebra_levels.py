"""Numbering vertebrae and ribs as one sequence. A point alone can hardly tell the seventh from the eighth."""

from typing import NamedTuple

import numpy as np

from ...anatomy.classes import RIB_LEVELS, VERTEBRAL_LEVELS
from ...geometry.components import rows_by_value
from ...kernels.cpu.neighbours import nearest
from .rib_instances import rib_instances

FIRST_THORACIC = VERTEBRAL_LEVELS.index("T1")
_FIRST_LUMBAR = VERTEBRAL_LEVELS.index("L1")
_HEIGHTS_MM = np.interp(np.arange(len(VERTEBRAL_LEVELS)), [0, 2, 6, 12, 18, 20], [15, 16, 17, 23, 29, 34])
"""From each level's centre to the next one's, in an adult."""
_BLUR_MM = 4.0
_BESIDE_MM = 60.0
_SLIVER_LEVELS = 0.6
_JOINT_MM = (9.0, 22.0)
_SURE_MARGIN = 2.5
_SURE_OF_A_GUESS = 0.7


class Levels(NamedTuple):
    """For each of some points: its level, counted from 0, and how likely that is."""

    levels: np.ndarray
    confidence: np.ndarray


class Votes(NamedTuple):
    """Points, where each puts its vertebra's centre or its rib's centreline, and their probabilities by level."""

    xyz: np.ndarray
    centres: np.ndarray
    probabilities: np.ndarray

    @property
    def expected(self) -> np.ndarray:
        return np.einsum("nk,k->n", self.probabilities, np.arange(self.probabilities.shape[1]))


class Numbering(NamedTuple):
    """The levels of the spine's points and of each side's ribs'. Unless `counted` from a landmark, they are a guess."""

    vertebrae: Levels
    ribs: list[Levels]
    counted: bool


class _Ribs(NamedTuple):
    """One side's: each point's rib, each rib's probabilities by level, and the level of each that meets the spine."""

    rib_of: np.ndarray
    probabilities: np.ndarray
    joints: dict[int, int]

    @property
    def expected(self) -> np.ndarray:
        return self.probabilities @ np.arange(len(RIB_LEVELS))


def number(spine: Votes, sides: list[Votes], on_sacrum: bool) -> Numbering:
    """A sixth lumbar vertebra gets the level after the last of `VERTEBRAL_LEVELS`."""
    vertebra_of, middles = _vertebrae(spine.centres)
    # What only looks like a vertebra, such as an artefact, votes far beside the spine. It has no say.
    misses = np.hypot(*(spine.centres - middles[vertebra_of]).T[:2])
    near = misses < _BESIDE_MM / 2
    near |= ~np.isin(vertebra_of, vertebra_of[near])
    voters, own = Votes(*(column[near] for column in spine)), vertebra_of[near]
    evidence = np.log(_means(voters.probabilities, own) + 0.003)
    sequence, margin = _viterbi(evidence, middles, np.bincount(own))
    levels = sequence[vertebra_of]
    levels[near] = _with_slivers(levels[near], voters)
    ribs = [_ribs(side, voters.xyz, levels[near]) for side in sides]
    jointed = {level for side in ribs for level in side.joints.values()}
    counted = margin > _SURE_MARGIN and _has_a_landmark(set(levels.tolist()), jointed, on_sacrum)
    if on_sacrum and _has_six_lumbar(sequence, middles, ribs):
        levels += np.r_[np.zeros(len(sequence) - 6, int), _FIRST_LUMBAR + np.arange(6) - sequence[-6:]][vertebra_of]
    sure = min(1 / (1 + np.exp(-margin)), 1.0 if counted else _SURE_OF_A_GUESS)
    return Numbering(Levels(levels, np.full(len(levels), sure)), _rib_levels(ribs, sure), counted)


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
        if not kept or (mass[place] > max(0.06 * mass.max(), 2) and _is_another(peaks[place], np.array(kept))):
            kept.append(peaks[place])
    middles = np.array(sorted(kept, key=lambda peak: -peak[2]))
    owners = np.square((centres[:, None] - middles) * scale).sum(-1).argmin(1)
    used, owners = np.unique(owners, return_inverse=True)
    return owners, middles[used]


def _is_another(peak: np.ndarray, others: np.ndarray) -> bool:
    """Not if it is all but on one of the others, or lies far off beside one: a spine has one vertebra at a height."""
    rise, distance = np.abs(peak[2] - others[:, 2]), np.linalg.norm(peak - others, axis=1)
    return not (((rise < 8) & (distance < 25)) | ((rise < 20) & (distance > _BESIDE_MM))).any()


def _viterbi(evidence: np.ndarray, middles: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, float]:
    """The likeliest levels that run down the spine, and by what log-odds they beat those that number it otherwise."""
    count, levels = evidence.shape
    if not count:
        return np.empty(0, int), np.inf
    steps = np.arange(levels) - np.arange(levels)[:, None]
    heights = np.r_[0, np.cumsum(_HEIGHTS_MM)][:levels]
    costs = []
    for distance in np.linalg.norm(np.diff(middles, axis=0), axis=1):
        surprise = np.square(np.log((distance + 4) / (np.abs(heights - heights[:, None]) + 4)) / 0.22) / 2
        # Two peaks may be one vertebra, if they are close.
        same = np.clip(12 * (distance / _HEIGHTS_MM - 0.4), 0, None)[:, None] + 0.5
        costs.append(np.select([steps < 0, steps == 0, steps == 1], [np.inf, same, surprise.clip(max=7)], surprise + 4))
    forward, backward = evidence.copy(), np.zeros_like(evidence)
    for place, cost in enumerate(costs):
        forward[place + 1] += (forward[place][:, None] - cost).max(0)
    for place, cost in reversed(list(enumerate(costs))):
        backward[place] = (backward[place + 1] + evidence[place + 1] - cost).max(1)
    totals = forward + backward
    best, second = np.sort(totals[sizes.argmax()])[::-1][:2]
    return totals.argmax(1), float(best - second)


def _with_slivers(levels: np.ndarray, spine: Votes) -> np.ndarray:
    """What a scan's edge leaves of a vertebra makes no peak of its own, and so joins the last one that does.

    Its points stand out there: they vote for a centre further out, or expect the next level, or a little of both.
    """
    shown, result, expected = np.unique(levels), levels.copy(), spine.expected
    for (level, *inner), step in ((shown, -1), (shown[::-1], 1)) if len(shown) else ():
        end, outwards = np.flatnonzero(levels == level), np.array([0, 0, -step])
        if inner:
            outwards = np.median(spine.centres[end], axis=0) - np.median(spine.centres[levels == inner[0]], axis=0)
        places = spine.centres[end] @ outwards / np.linalg.norm(outwards) / _HEIGHTS_MM[level] + step * expected[end]
        if 0 <= level + step < len(VERTEBRAL_LEVELS):
            result[end[places > np.median(places) + _SLIVER_LEVELS]] += step
    return result


def _ribs(side: Votes, spine: np.ndarray, levels: np.ndarray) -> _Ribs:
    rib_of = rib_instances(side.centres, side.expected)
    ribs = _Ribs(rib_of, _means(side.probabilities, rib_of), {})
    if not len(rib_of) or not len(spine):
        return ribs
    closest = nearest(spine, side.xyz, 1)[:, 0]
    gaps, sizes = np.linalg.norm(spine[closest] - side.xyz, axis=1), np.bincount(rib_of)
    for rib in np.argsort(-sizes).tolist():
        # Some label maps begin a rib well short of the spine, and a sparse cloud has few points near it.
        reach = np.clip(np.sort(gaps[rib_of == rib])[:10][-1], *_JOINT_MM)
        touched = levels[closest[(rib_of == rib) & (gaps <= reach)]] - FIRST_THORACIC
        level = int(np.median(touched)) if len(touched) >= 3 else -1
        if 0 <= level < len(RIB_LEVELS) and level not in ribs.joints.values():
            ribs.joints[rib] = level
    return ribs


def _rib_levels(sides: list[_Ribs], sure: float) -> list[Levels]:
    """Ribs that meet the spine show by how much the network miscounts there, and the ribs next to them follow."""
    pairs = [(side.expected[rib], level) for side in sides for rib, level in side.joints.items()]
    expected, counted = np.reshape(pairs, (-1, 2)).T
    errors = counted - expected

    def errors_near(levels: np.ndarray, count: int) -> np.ndarray:
        return errors[np.argsort(np.abs(levels[:, None] - expected), axis=1)[:, :count]]

    if pairs:  # in a sparse cloud, a joint is often found one vertebra out
        usual = np.abs(errors - np.quantile(errors_near(expected, 5), 0.5, axis=1, method="nearest")) < 0.8
        expected, errors = expected[usual], errors[usual]
    found = []
    for side in sides:
        levels = side.expected + (errors_near(side.expected, 2).mean(1) if len(errors) else 0)
        levels, confidence = np.rint(levels).clip(0, len(RIB_LEVELS) - 1).astype(int), side.probabilities.max(1)
        confidence[[rib for rib, level in side.joints.items() if level == levels[rib]]] = sure
        found.append(Levels(levels[side.rib_of], confidence[side.rib_of]))
    return found


def _has_six_lumbar(sequence: np.ndarray, middles: np.ndarray, sides: list[_Ribs]) -> bool:
    """Whether six whole vertebrae lie below the last rib. The sequence has only five names for them."""
    last = len(RIB_LEVELS) - 1
    has_last_rib = any(side.expected[r] > last - 0.5 for side in sides for r, at in side.joints.items() if at == last)
    heights = np.linalg.norm(np.diff(middles[-7:], axis=0), axis=1)
    return has_last_rib and np.sum(sequence >= _FIRST_LUMBAR) == 6 and bool(heights.min() > 0.75 * np.median(heights))


def _has_a_landmark(vertebrae: set[int], ribs: set[int], on_sacrum: bool) -> bool:
    """Either end of the spine or of the rib cage. An end of the cage shows only with bare vertebrae beyond it."""
    last = len(RIB_LEVELS) - 1
    ends_of_spine = {0, 1} <= vertebrae or (on_sacrum and len(VERTEBRAL_LEVELS) - 1 in vertebrae)
    top = bool(ribs & {0, 1}) and FIRST_THORACIC - 1 in vertebrae
    bottom = bool(ribs & {last, last - 1}) and FIRST_THORACIC + last + 2 in vertebrae
    return ends_of_spine or top or bottom or len(ribs) >= last


def _means(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """A row for each owner. They are numbered from 0."""
    return np.array([values[rows].mean(0) for rows in rows_by_value(owners).values()]).reshape(-1, values.shape[1])
