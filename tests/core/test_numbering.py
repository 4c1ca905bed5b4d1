"""Numbering, on made-up votes with the mistakes that the segmenter makes. Each test needs one of its rules."""

import numpy as np
import pytest

from medpoints.core.anatomy.classes import VERTEBRAL_LEVELS
from medpoints.core.tasks.segment.rib_instances import rib_instances
from medpoints.core.tasks.segment.vertebra_levels import FIRST_THORACIC, Votes, number

HEIGHT_MM = 25.0
POINTS = 300
NO_RIBS = Votes(np.empty((0, 3), np.float32), np.empty((0, 3), np.float32), np.empty((0, 12)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def level(name):
    return VERTEBRAL_LEVELS.index(name)


def votes(xyz, centres, expected, count):
    """Each point's probability is shared between the two levels on either side of the one that it expects."""
    probabilities = (1 - np.abs(np.arange(count) - np.broadcast_to(expected, len(xyz))[:, None])).clip(0)
    return Votes(xyz.astype(np.float32), centres.astype(np.float32), probabilities)


def vertebra(rng, place, expected=None, points=POINTS, votes_for=None):
    """The side of a drum at the level `place`, which may be taken for another level, or misjudge its centre."""
    angles, heights = rng.uniform(0, 2 * np.pi, points), rng.uniform(-0.45, 0.45, points)
    xyz = np.c_[20 * np.cos(angles), 20 * np.sin(angles), HEIGHT_MM * (heights - place)]
    centres = rng.normal([0, 0, -HEIGHT_MM * (place if votes_for is None else votes_for)], 1.5, (points, 3))
    return votes(xyz, centres, place if expected is None else expected, len(VERTEBRAL_LEVELS))


def rib(rng, which, expected=None, gap=2.0, rise=0.0):
    """A straight right rib, counted from 0, that begins `gap` from the side of its vertebra and `rise` above it."""
    centres = np.tile([20 + gap, 0, rise - HEIGHT_MM * (FIRST_THORACIC + which)], (POINTS, 1))
    centres[:, 0] += rng.uniform(0, 100, POINTS)
    return votes(centres + rng.normal(0, 0.5, centres.shape), centres, which if expected is None else expected, 12)


def joined(parts):
    return Votes(*map(np.concatenate, zip(*parts, strict=True))) if parts else NO_RIBS


def numbered(vertebrae, ribs=(), on_sacrum=False):
    """The level that nearly all the points of each vertebra get, and of each rib, and whether they were counted."""
    found = number(joined(vertebrae), [NO_RIBS, joined(ribs)], on_sacrum)

    def agreed(levels, parts):
        groups = np.split(levels, np.cumsum([len(part.xyz) for part in parts]))[:-1]
        return [tally.argmax() if tally.max() > 0.9 * tally.sum() else None for tally in map(np.bincount, groups)]

    return agreed(found.vertebrae.levels, vertebrae), agreed(found.ribs[1].levels, ribs), found.counted


def spine(rng, first, last):
    return [vertebra(rng, place) for place in range(level(first), level(last) + 1)]


def test_a_vertebra_that_is_taken_for_its_neighbour_gets_the_number_that_its_place_gives(rng):
    places = list(range(level("T5"), level("T11")))
    assert numbered([vertebra(rng, place, place + 0.8 * (place == level("T8"))) for place in places])[0] == places


def test_the_count_leaps_over_vertebrae_that_are_not_labelled(rng):
    places = [level(name) for name in ("T6", "T7", "T8", "T11")]
    assert numbered([vertebra(rng, place, min(place, level("T10") + 0.4)) for place in places])[0] == places


def test_a_vertebra_whose_votes_fall_in_two_peaks_has_one_number(rng):
    split = level("T9")
    halves = [vertebra(rng, split, votes_for=split + shift) for shift in (-0.22, 0.22)]
    found = numbered([*spine(rng, "T7", "T8"), *halves, *spine(rng, "T10", "T10")])[0]
    assert found == [split - 2, split - 1, split, split, split + 1]


@pytest.mark.parametrize("on_sacrum", [True, False])
def test_six_vertebrae_between_the_last_rib_and_the_sacrum_are_l1_to_l6(rng, on_sacrum):
    first = level("T12")
    places = first + 1.3 * np.arange(7)
    vertebrae = [vertebra(rng, *pair) for pair in zip(places, first + np.array([0, 1, 2, 3, 3, 4, 5]), strict=True)]
    found = numbered(vertebrae, [rib(rng, 11)], on_sacrum)[0]
    assert (found == list(range(first, first + 7))) == on_sacrum


def test_an_artefact_in_front_of_the_spine_does_not_upset_the_count(rng):
    blob = vertebra(rng, level("T9") + 0.5, expected=level("L3"), points=250)
    blob = blob._replace(xyz=blob.xyz + np.float32([0, 120, 0]), centres=blob.centres + np.float32([0, 120, 0]))
    assert numbered([*spine(rng, "T7", "T10"), blob])[0][:4] == list(range(level("T7"), level("T11")))


@pytest.mark.parametrize("step", [-1, 1], ids=["top", "bottom"])
@pytest.mark.parametrize(("in_level", "in_place"), [(0.9, 0.1), (0, 1.3)], ids=["by its level", "by its place"])
def test_a_sliver_at_the_scans_edge_is_not_given_to_its_neighbour(rng, step, in_level, in_place):
    end = level("T9") + step
    sliver = vertebra(rng, end + step, end + step * in_level, points=12, votes_for=end + step * in_place)
    assert numbered([*spine(rng, "T8", "T10"), sliver])[0] == [*range(level("T8"), level("T11")), end + step]


def test_ribs_take_their_vertebras_numbers_and_one_that_is_cut_off_from_the_spine_follows(rng):
    ribs = [
        rib(rng, 4, expected=5, gap=60),
        rib(rng, 5, expected=6),
        rib(rng, 6, expected=7),
        rib(rng, 7, expected=7.7),
    ]
    assert numbered(spine(rng, "T6", "T8"), ribs)[1] == [4, 5, 6, 7]


def test_a_rib_that_alone_meets_the_wrong_vertebra_keeps_its_number(rng):
    ribs = [rib(rng, 4, rise=HEIGHT_MM), rib(rng, 5, expected=5.2), rib(rng, 6), rib(rng, 7)]
    assert numbered(spine(rng, "T3", "T8"), ribs)[1] == [4, 5, 6, 7]


def test_a_rib_that_begins_short_of_the_spine_still_finds_its_vertebra(rng):
    assert numbered(spine(rng, "T5", "T8"), [rib(rng, 6, expected=5, gap=14)])[1] == [6]


def test_a_vertebra_gives_its_number_to_only_one_rib_of_a_side(rng):
    stump = Votes(*(column[:150] for column in rib(rng, 6, expected=7, rise=-0.3 * HEIGHT_MM)))
    assert numbered(spine(rng, "T5", "T9"), [rib(rng, 6, rise=0.3 * HEIGHT_MM), stump])[1] == [6, 7]


def test_a_rib_beside_a_lumbar_vertebra_does_not_shift_the_others(rng):
    assert numbered(spine(rng, "L1", "L3"), [rib(rng, 10, gap=60), rib(rng, 12, expected=11)])[1] == [10, 11]


@pytest.mark.parametrize(
    ("first", "last", "ribs", "on_sacrum", "counted"),
    [
        ("T5", "T9", [5, 6], False, False),
        ("C1", "C4", [], False, True),
        ("C7", "T3", [0], False, True),
        ("T11", "L2", [11], False, True),
        ("T11", "L1", [11], False, False),
        ("L3", "L5", [], False, False),
        ("L3", "L5", [], True, True),
        ("T1", "T12", range(12), False, True),
    ],
)
def test_numbers_are_counted_only_from_a_landmark(rng, first, last, ribs, on_sacrum, counted):
    assert numbered(spine(rng, first, last), [rib(rng, which) for which in ribs], on_sacrum)[2] == counted


def are_apart(found, ribs):
    tallies = [np.bincount(found[ribs == each]) for each in np.unique(ribs[ribs >= 0])]
    return len({tally.argmax() for tally in tallies}) == len(tallies) and all(t.max() > 0.97 * t.sum() for t in tallies)


@pytest.mark.parametrize("seed", range(3))
def test_a_rib_stays_whole_though_its_count_drifts_and_strays_lie_between(seed):
    rng = np.random.default_rng(seed)
    ribs, angles = rng.integers(5, size=2000), rng.uniform(0, 3, 2000)
    shown = np.abs(angles - 1.5) > 0.05  # a gap of a centimetre
    ribs, angles = ribs[shown], angles[shown]
    between = rng.uniform(0, 1, len(ribs)) * (rng.random(len(ribs)) < 0.03)
    centres = np.c_[100 * np.cos(angles), 80 * np.sin(angles), -20 * (ribs + between) - 25 * angles]
    centres = (centres + rng.normal(0, 1, centres.shape)).astype(np.float32)
    assert are_apart(rib_instances(centres, ribs + between + 0.4 * angles), np.where(between == 0, ribs, -1))


@pytest.mark.parametrize(("apart_mm", "levels"), [(20, 0), (50, 2)], ids=["side by side", "two levels apart"])
def test_two_ribs_that_cartilage_joins_stay_two(rng, apart_mm, levels):
    ribs, along = rng.integers(2, size=1000), rng.uniform(0, 150, 1000)
    turn = rng.uniform(0, 1, 200)
    bend = apart_mm / 2 * np.c_[np.sin(np.pi * turn), 0 * turn, 1 - np.cos(np.pi * turn)] + [150, 0, 0]
    centres = np.r_[np.c_[along, 0 * along, apart_mm * ribs], bend].astype(np.float32)
    assert are_apart(rib_instances(centres, levels * np.r_[ribs, turn]), np.r_[ribs, np.full(200, -1)])


def test_ribs_that_meet_end_to_end_are_told_apart_by_the_leap_in_their_levels(rng):
    along = rng.uniform(-100, 100, 1000)
    centres = np.c_[along + 2.5, 0 * along, 0 * along].astype(np.float32)
    assert are_apart(rib_instances(centres, 1.0 * (along > 0)), (along > 0).astype(int))
