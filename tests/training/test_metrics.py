import numpy as np
import pytest
import torch

from medpoints.core.analysis.overlap import overlaps
from medpoints.training import losses, metrics


def test_overlaps():
    result = overlaps(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1]), 3)
    np.testing.assert_allclose(result.dice, [2 / 3, 4 / 5, np.nan])
    np.testing.assert_allclose(result.iou, [1 / 2, 2 / 3, np.nan])
    soft = metrics.soft_dice(np.array([0, 1]), np.array([[0.5, 0.5, 0], [0, 1, 0]]))
    np.testing.assert_allclose(soft, [2 / 3, 4 / 5, 1], atol=1e-4)


def test_only_the_exact_emd_finds_a_cloud_equal_to_itself():
    points = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    assert metrics.exact_emd(points, points[::-1]) == 0
    assert metrics.exact_emd(points, points + np.array([0.3, 0, 0])) == pytest.approx(0.3)
    assert metrics.sinkhorn_emd(points, points) > 0.3


def test_patch_error_is_the_worse_direction():
    kept, removed = np.array([[0.0, 0, 0]]), np.array([[4.0, 0, 0]])
    assert metrics.patch_error(kept[:0], kept, removed, removed) == 4
    assert metrics.patch_error(np.array([[4.0, 0, 0], [4, 6, 0]]), kept, removed, removed) == 3
    assert metrics.chamfer_distance(kept, np.concatenate([kept, removed])) == 1


def test_the_segmentation_loss():
    labels = torch.tensor([[0, 0, 1, 1]])
    assert losses.cross_entropy_and_dice(30.0 * torch.eye(3)[labels], labels) == pytest.approx(0, abs=1e-5)
    assert losses.cross_entropy_and_dice(torch.zeros(1, 4, 2), labels) == pytest.approx(np.log(2) + 0.5, abs=1e-5)


def test_density_aware_chamfer_punishes_clumps_that_plain_chamfer_misses():
    target = torch.tensor([[[0.0, 0, 0], [1e-3, 0, 0], [2e-3, 0, 0], [3e-3, 0, 0]]])
    clumped = torch.zeros(1, 4, 3)
    assert losses.density_aware_chamfer(target, target) == pytest.approx(0, abs=1e-6)
    assert losses.chamfer(clumped, target).max() < 2e-3
    assert losses.density_aware_chamfer(clumped, target) == pytest.approx(1 - 4**-0.5, abs=1e-3)
