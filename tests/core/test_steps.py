"""Steps of the tasks that need no model."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from medpoints.core.tasks.complete.mls_projection import as_one_sheet


@pytest.mark.parametrize("count", [1000, 30_000])
def test_guesses_that_disagree_become_one_even_sheet(count):
    rng = np.random.default_rng(0)
    guesses = np.c_[rng.uniform(-30, 30, (6 * count, 2)), rng.choice([-1.0, 0, 1], 6 * count)] + 1e5
    points = as_one_sheet(guesses, count, np.empty((0, 3))) - 1e5
    assert len(points) == count and points[:, 2].std() < 0.35
    assert KDTree(points[:, :2]).query(rng.uniform(-28, 28, (500, 2)))[0].mean() < 0.52 * 60 / count**0.5
