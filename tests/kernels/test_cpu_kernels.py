from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from medpoints.core.kernels import operations, reference
from medpoints.core.kernels.cpu import scan
from medpoints.core.kernels.cpu.points import distinct, moments, transformed

seeds = st.integers(0, 2**31)
small = st.integers(1, 4)


def assert_same(fast, plain, inputs, tolerance=2e-4):
    """Values and the gradient of every floating-point input that asks for one."""
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    results = []
    for function in (fast, plain):
        out = function(*inputs)
        weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(0))
        results.append([out, *torch.autograd.grad((out * weights).sum(), wanted)])
    for ours, theirs in zip(*results, strict=True):
        assert ours.dtype == theirs.dtype
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * max(1, theirs.abs().max().item()))


def scan_inputs(groups, sequences, length, channels, states, dtype=torch.float32):
    u, delta = (3 * torch.randn(groups, sequences, length, channels, dtype=dtype) for _ in range(2))
    B, C = (torch.randn(groups, sequences, length, states, dtype=dtype) for _ in range(2))
    A, D = -8 * torch.rand(groups, channels, states), torch.randn(groups, channels)
    return [tensor.requires_grad_() for tensor in (u, delta, A, B, C, D)]


@given(seeds, small, small, st.integers(1, 100), st.integers(1, 50), st.integers(1, 9))
def test_scan_equals_the_reference(seed, groups, sequences, length, channels, states):
    torch.manual_seed(seed)
    inputs = scan_inputs(groups, sequences, length, channels, states)
    assert_same(scan.selective_scan, reference.selective_scan, inputs, 2e-5)


def test_scan_in_bfloat16():
    torch.manual_seed(0)
    assert_same(scan.selective_scan, reference.selective_scan, scan_inputs(2, 3, 32, 32, 4, torch.bfloat16), 2e-2)


def test_a_kernel_refuses_a_type_that_it_would_misread():
    with pytest.raises(TypeError, match="float64"):
        operations.leaky_group_norm(torch.ones(1, 2, 16), 8, *torch.ones(2, 16, dtype=torch.float64))


def test_reference_scan_follows_the_recurrence_worked_by_hand():
    u = torch.tensor([1.0, 2.0]).view(1, 1, 2, 1)
    ones, step = torch.ones_like(u), np.log(2)  # softplus(0)
    y = reference.selective_scan(u, 0 * u, -torch.ones(1, 1, 1), ones, 3 * ones, torch.ones(1, 1))
    assert y.flatten().tolist() == pytest.approx([3 * step + 1, 3 * (step / 2 + 2 * step) + 2])


@given(seeds, small, small, st.integers(1, 20), st.sampled_from([16, 48]))
def test_convolution_equals_the_reference(seed, groups, sequences, length, channels):
    torch.manual_seed(seed)
    shapes = (sequences, length, channels), (groups, 4, channels), (groups, channels)
    x, weight, bias = (torch.randn(shape, requires_grad=True) for shape in shapes)
    orders = torch.rand(groups, sequences, length).argsort()
    assert_same(operations.sorted_convolution, reference.sorted_convolution, [x, orders, weight, bias])


@given(seeds, small, st.integers(1, 30), st.integers(1, 16), st.sampled_from([16, 48]))
def test_pooling_equals_the_reference(seed, clouds, queries, k, channels):
    torch.manual_seed(seed)
    values, slopes = torch.randn(clouds, 20, channels, requires_grad=True), torch.randn(3, channels, requires_grad=True)
    index = torch.randint(20, (clouds, queries, k))
    assert_same(operations.gather, reference.gather, [values, index])
    assert_same(operations.weighted_sum, reference.weighted_sum, [values, index, torch.rand(index.shape)])
    assert_same(operations.edge_max, reference.edge_max, [values, index, torch.randn(*index.shape, 3), slopes])
    own, first = torch.randn(clouds, min(queries, 15), channels, requires_grad=True), 5
    edges = index[:, :15], torch.randn(*index[:, :15].shape, 3)
    fast, plain = (partial(owner.edge_features, first=first) for owner in (operations, reference))
    assert_same(fast, plain, [own, values, *edges, slopes])
    points, centres = torch.randn(clouds, 20, 3), torch.randn(clouds, queries, 3)
    torch.testing.assert_close(*(owner.offsets(points, centres, index, 0.3) for owner in (operations, reference)))
    assert_same(operations.normalise, lambda x: torch.rms_norm(x, [channels], eps=1e-5), [values])


@given(seeds, small, st.integers(2, 20), st.sampled_from([16, 48]))
def test_group_norm_and_rectifier_equal_the_reference(seed, sequences, length, channels):
    torch.manual_seed(seed)
    shapes = (sequences, length, channels), channels, channels
    x, weight, bias = (torch.randn(shape, requires_grad=True) for shape in shapes)
    fast, plain = (partial(owner.linear, rectified=True) for owner in (operations, reference))
    assert_same(fast, plain, [x, torch.randn(channels, channels, requires_grad=True), bias])
    fast, plain = (lambda x, w, b, owner=owner: owner.leaky_group_norm(x, 8, w, b) for owner in (operations, reference))
    assert_same(fast, plain, [x, weight, bias])


@given(seeds, st.integers(1, 6000), st.integers(1, 32), st.booleans())
def test_nearest_is_exact(seed, size, k, on_a_grid):
    rng = np.random.default_rng(seed)
    points, queries = (rng.normal(size=(count, 3)).astype(np.float32) * [9, 3, 1] for count in (size, 50))
    points = points.round() if on_a_grid else points
    index = operations.nearest(torch.tensor(points)[None], torch.tensor(queries)[None], k)[0].numpy()
    expected = KDTree(points).query(queries, k=list(range(1, min(k, size) + 1)))[0]
    np.testing.assert_allclose(np.linalg.norm(points[index] - queries[:, None], axis=2), expected, atol=1e-4)
    assert all(len(set(row)) == len(row) for row in index)


@pytest.mark.parametrize("odd", [np.nan, -np.nan, np.inf, 1e30, 1e19, 1e6])
def test_one_wild_query_spoils_no_others_neighbours(odd):
    torch.manual_seed(0)
    points, queries = torch.randn(1, 500, 3), torch.randn(1, 100, 3)
    expected = operations.nearest(points, queries, 5)
    queries[0, 0] = odd
    found = operations.nearest(points, queries, 5)
    assert torch.equal(found[:, 1:], expected[:, 1:]) and found.min() >= 0 and found.max() < 500


@given(seeds, st.sampled_from([40, 64, 256]), st.integers(1, 32))
def test_nearest_in_feature_space(seed, size, k):
    torch.manual_seed(seed)
    points, queries = torch.randn(2, size, 8), torch.randn(2, 9, 8)
    distances = torch.cdist(queries, points)
    found = distances.gather(2, operations.nearest(points, queries, k))
    torch.testing.assert_close(found, distances.topk(k, largest=False).values, atol=1e-4, rtol=0)


@given(seeds, st.integers(1, 200))
def test_farthest_points_equal_the_reference_and_never_repeat(seed, size):
    torch.manual_seed(seed)
    points = torch.randint(4, (2, size, 3)).float()
    index = operations.farthest_points(points, size)
    assert torch.equal(index, reference.farthest_points(points, size))
    assert torch.equal(index.sort().values, torch.arange(size).expand(2, -1))


def test_descriptors_find_a_planes_normal():
    torch.manual_seed(0)
    points = torch.rand(1, 2000, 3) * torch.tensor([1, 0, 1])
    outer_product = (operations.describe(points, points[:, :50], 0.03)[0, :, 26:29] + 1) / 3
    np.testing.assert_allclose(outer_product, np.tile([0, 1, 0], (50, 1)), atol=0.01)


@given(seeds, small, st.integers(1, 300), st.sampled_from([1, 0.05, 0]))
def test_descriptors_equal_the_reference(seed, clouds, size, thickness):
    torch.manual_seed(seed)
    points = torch.randn(clouds, size, 3) * torch.tensor([1, 1, thickness]) @ torch.linalg.qr(torch.randn(3, 3)).Q
    queries = points[:, :20]
    expected = reference.describe(points, queries, operations.nearest(points, queries, 24), 0.1)
    # The thickness is a square root, so near 0 it magnifies float32's rounding.
    torch.testing.assert_close(
        operations.describe(points, queries, 0.1), expected, rtol=0, atol=0.1 if size < 4 else 0.02
    )


@given(seeds, small, st.integers(1, 700), st.integers(0, 40))
def test_each_cloud_of_a_batch_is_searched_alone(seed, clouds, size, count):
    torch.manual_seed(seed)
    points, queries = torch.randn(clouds, size, 3), torch.randn(clouds, count, 3)
    expected = [operations.nearest(own[None], asked[None], 5) for own, asked in zip(points, queries, strict=True)]
    assert torch.equal(operations.nearest(points, queries, 5), torch.cat(expected))


@given(seeds, st.booleans(), st.booleans())
def test_large_linear_layers_equal_the_reference(seed, biased, rectified):
    torch.manual_seed(seed)
    inputs = torch.randn(2, 1000, 40)[..., 3:], torch.randn(64, 37), torch.randn(64) if biased else None, rectified
    with torch.inference_mode():
        torch.testing.assert_close(operations.linear(*inputs), reference.linear(*inputs), rtol=0, atol=1e-4)


@given(seeds, st.integers(0, 500), st.sampled_from([np.float32, np.float64]))
def test_distinct_gives_the_first_of_each_point(seed, size, dtype):
    points = np.random.default_rng(seed).normal(0, 2, (size, 3)).round().astype(dtype)  # with 0 and -0
    assert distinct(points).tolist() == sorted(np.unique(points + 0.0, axis=0, return_index=True)[1])


@given(seeds, st.integers(2, 200))
def test_moments_and_transforms_stay_exact_far_from_the_origin(seed, size):
    rng = np.random.default_rng(seed)
    near, far, matrix = rng.normal(size=(size, 3)), np.array([4e6, -5e6, 300]), rng.normal(size=(3, 3))
    mean, covariance = moments(near + far)
    np.testing.assert_allclose(mean - far, near.mean(0), atol=1e-7)
    np.testing.assert_allclose(covariance, np.cov(near.T, bias=True), atol=1e-7)
    np.testing.assert_allclose(transformed(near + far, far, matrix), near @ matrix.T, atol=1e-5)
