from dataclasses import replace

import numpy as np
import pytest
import torch

from medpoints.core.geometry.orders import SCAN_ORDERS, scan_order
from medpoints.core.inputs.scenes import dense_surface
from medpoints.core.kernels import operations
from medpoints.core.networks import layers
from medpoints.core.networks.baselines import BASELINES
from medpoints.core.networks.build import build_network
from medpoints.core.networks.layers import ball_query, interpolate
from medpoints.core.networks.presets import preset
from medpoints.core.networks.pssm import Mamba, Orders

OUTPUTS = {"classify": (2, 5), "segment": (2, 256, 5), "complete": (2, 2025, 3)}
SWITCHES = [{}, {"mixer": "attention"}, {"grouping": "ball", "scans": False}]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def output_of(network, xyz):
    output = network(xyz, xyz)
    return output[0] if isinstance(output, tuple) else output


def test_the_paper_preset_has_the_published_sizes():
    network = build_network(preset("paper", "classify"), 46).eval()
    assert 16e6 < sum(weight.numel() for weight in network.encoder.parameters()) < 19e6
    xyz = torch.rand(1, 2048, 3)
    with torch.inference_mode():
        stages = network.encoder(xyz, xyz)
        assert network.latent(stages).shape == (1, 1024)
    sizes = [tuple(stage.features.shape[1:]) for stage in stages[1:]]
    assert sizes == [(1024, 64), (512, 64), (256, 128), (128, 256), (64, 512)]
    assert all(stage.neighbours.shape[-1] == 32 for stage in stages[1:])


@pytest.mark.parametrize("task", OUTPUTS)
@pytest.mark.parametrize("encoder", SWITCHES + [{"name": name} for name in BASELINES], ids=str)
def test_every_encoder_serves_every_decoder_and_all_weights_learn(task, encoder):
    config = preset("miniature", task)
    network = build_network(replace(config, encoder=replace(config.encoder, **encoder)), 5)
    output = output_of(network, torch.rand(2, 256, 3))
    assert output.shape == OUTPUTS[task]
    output.square().mean().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []


def test_the_network_gives_the_same_on_the_plain_kernels_that_a_gpu_runs(monkeypatch):
    network, xyz = build_network(preset("compact", "segment"), 5), torch.rand(1, 600, 3)
    features = torch.randn(1, 600, 37)
    with torch.inference_mode():
        fast = network(xyz, features)[0]
        monkeypatch.setattr(operations, "fits", lambda tensor: False)
        monkeypatch.setenv("MEDPOINTS_SCAN", "reference")
        torch.testing.assert_close(network(xyz, features)[0], fast, atol=1e-3, rtol=0)


def test_a_forward_pass_off_the_cpu_never_asks_for_a_value(monkeypatch):
    """A meta tensor has no data, so any trip to the host, or any tensor left on it, fails."""
    monkeypatch.setattr("medpoints.core.networks.pssm.selective_scan", lambda u, *rest: u)
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: torch.no_grad())
    network = build_network(preset("compact", "segment"), 5).to("meta")
    xyz, features = torch.empty(1, 140, 3, device="meta"), torch.empty(1, 140, 37, device="meta")
    descriptors, neighbours = dense_surface(xyz)
    logits = network(xyz, features, xyz[None], descriptors[None], neighbours[None])
    assert [tuple(tensor.shape) for tensor in logits] == [(1, 140, 5 + 6), (1, 1, 140, 5 + 6)]
    refined = network.refine(xyz, network.decode(xyz, features), xyz[0], descriptors[0], neighbours[0])
    assert refined.shape == (140, 5 + 6)


@pytest.mark.parametrize(("clouds", "size"), [(1, 50), (5, 7), (2, 17)])
def test_an_edge_block_in_pieces_equals_the_whole(clouds, size, monkeypatch):
    monkeypatch.setattr(layers, "_CACHED_VALUES", 16 * 16)
    torch.manual_seed(0)
    block, x, xyz = layers.EdgeBlock(16), torch.randn(clouds, size, 16), torch.randn(clouds, size, 3)
    edges = layers.Edges.nearest(xyz, xyz, 4, 1)
    whole = block(x, edges)
    with torch.inference_mode():
        torch.testing.assert_close(block(x, edges), whole)


@torch.inference_mode()
def test_refining_a_dense_cloud_equals_the_trained_path():
    torch.manual_seed(0)
    network, dense = build_network(preset("compact", "segment"), 5), torch.randn(1, 1, 300, 3)
    xyz, (descriptors, neighbours) = dense.view(2, 150, 3), dense_surface(dense[0])
    decoded = torch.randn(2, 150, network.head.in_features)
    context = network.detail.context(xyz, decoded, dense.expand(2, -1, -1, -1)).mean(0, keepdim=True)
    expected = network.detail(context, dense, descriptors[None], neighbours[None])[0, 0]
    refined = network.refine(xyz, decoded, dense[0, 0], descriptors[0], neighbours[0])
    torch.testing.assert_close(refined, expected, atol=1e-4, rtol=0)


def test_the_model_scans_the_orders_that_the_viewer_shows():
    xyz = torch.rand(2, 50, 3)
    orders = Orders.of_points(xyz)
    for forward, name in zip(orders.forward, SCAN_ORDERS, strict=True):
        assert np.array_equal(forward[1], scan_order(xyz[1].numpy(), name))
    assert torch.equal(orders.forward.gather(2, orders.inverse), torch.arange(50).expand(8, 2, 50))


def test_the_group_block_does_not_depend_on_the_order_of_storage():
    """It would if the convolution ran before the sorting."""
    mamba, xyz, x, shuffle = Mamba(16, 8, 4, 2), torch.rand(1, 40, 3), torch.randn(1, 40, 16), torch.randperm(40)
    shuffled = mamba(x[:, shuffle], Orders.of_points(xyz[:, shuffle]))
    torch.testing.assert_close(shuffled, mamba(x, Orders.of_points(xyz))[:, shuffle], atol=1e-5, rtol=0)


def test_the_vanilla_block_is_causal():
    mamba, x = Mamba(16, 1, 4, 2), torch.randn(3, 16, 16)
    changed = x.clone()
    changed[:, 9] += 1
    moved = (mamba(changed) - mamba(x)).abs().amax((0, 2))
    assert not moved[:9].any() and moved[9:].all()


def test_interpolation_weighs_by_inverse_distance():
    points = torch.tensor([[[1.0, 0, 0], [0, 2, 0], [0, 0, 4], [9, 9, 9]]])
    values = interpolate(torch.eye(4)[None], points, torch.zeros(1, 1, 3))
    assert values.flatten().tolist() == pytest.approx([4 / 7, 2 / 7, 1 / 7, 0], abs=1e-5)


def test_a_ball_query_takes_nothing_from_outside():
    points = torch.arange(6.0)[None, :, None] * torch.tensor([1.0, 0, 0])
    assert ball_query(points, points[:, :1], 5, 2.5).flatten().tolist() == [0, 1, 2, 0, 0]
