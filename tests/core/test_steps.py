"""Steps of the tasks that need no model."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from medpoints.core.tasks.complete.mls_projection import as_one_sheet
from medpoints.core.tasks.segment.rib_instances import rib_pieces


@pytest.mark.parametrize("seed", range(3))
def test_a_rib_stays_one_piece_though_its_count_drifts_and_strays_lie_between(seed):
    rng = np.random.default_rng(seed)
    ribs, angles = rng.integers(5, size=2000), rng.uniform(0, 3, 2000)
    shown = np.abs(angles - 1.5) > 0.05  # a gap of a centimetre
    ribs, angles = ribs[shown], angles[shown]
    between = rng.uniform(0, 1, len(ribs)) * (rng.random(len(ribs)) < 0.03)
    centres = np.c_[100 * np.cos(angles), 80 * np.sin(angles), -20 * (ribs + between) - 25 * angles]
    pieces = rib_pieces((centres + rng.normal(0, 1, centres.shape)).astype(np.float32), ribs + between + 0.4 * angles)
    tallies = [np.bincount(pieces[(ribs == rib) & (between == 0)]) for rib in range(5)]
    assert len({tally.argmax() for tally in tallies}) == 5 and all(t.max() > 0.97 * t.sum() for t in tallies)


@pytest.mark.parametrize("count", [1000, 30_000])
def test_guesses_that_disagree_become_one_even_sheet(count):
    rng = np.random.default_rng(0)
    guesses = np.c_[rng.uniform(-30, 30, (6 * count, 2)), rng.choice([-1.0, 0, 1], 6 * count)] + 1e5
    points = as_one_sheet(guesses, count, np.empty((0, 3))) - 1e5
    assert len(points) == count and points[:, 2].std() < 0.35
    assert KDTree(points[:, :2]).query(rng.uniform(-28, 28, (500, 2)))[0].mean() < 0.52 * 60 / count**0.5
