"""What the viewer shows of a model, against what `segment` and `classify` really compute."""

import numpy as np
import pytest

from medpoints import classify, load, segment
from medpoints.core.geometry.orders import SCAN_ORDERS, scan_order
from medpoints.core.networks import layers, pssm
from medpoints.core.tasks.hierarchy import hierarchy
from medpoints.resources import SAMPLE, WEIGHTS


@pytest.fixture(scope="module")
def chest():
    return load(SAMPLE)


@pytest.fixture(scope="module")
def recorded(chest):
    return hierarchy(chest, device="cpu")


@pytest.fixture
def scanned(monkeypatch):
    """The output of each global scan that is run, less its skip, for the first cloud of its batch."""
    calls, scan = [], pssm.selective_scan

    def spy(u, delta, A, B, C, D):
        y = scan(u, delta, A, B, C, D)
        calls.extend([(y - u * D[:, None, None])[:, 0].numpy()] * (len(u) > 1))
        return y

    monkeypatch.setattr(pssm, "selective_scan", spy)
    return calls


@pytest.mark.parametrize("task", ["segment", "classify"])
def test_what_reaches_a_point_adds_up_to_what_the_real_scan_gave_it(chest, scanned, task):
    cloud = chest if task == "segment" else chest["liver"]
    (segment if task == "segment" else classify)(cloud, device="cpu")
    real = list(scanned)
    levels = hierarchy(cloud, model=WEIGHTS / f"{task}.safetensors", device="cpu").levels
    views = [scan for level in levels for scan in level.scans]
    assert len(views) == (7 if task == "segment" else 1)
    for view in views:
        places = [(order, len(view.orders[0]) * (order + 1) // 9) for order in range(8)]
        sums = np.array([view.terms(order, view.orders[order, place]).sum(axis=0) for order, place in places])
        alike = [y[tuple(np.transpose(places))] for y in real if y.shape == view.u.shape]
        assert min(np.abs(sums - y).max() for y in alike) < 1e-3 * np.abs(sums).max()


def test_the_orders_are_those_of_the_points_on_the_models_axes(recorded):
    for level in recorded.levels[2:]:
        for index, name in enumerate(SCAN_ORDERS):
            assert np.mean(level.scans[0].orders[index] == scan_order(level.xyz, name)) > 0.97


def test_the_last_level_reads_the_level_before_and_none_of_its_own(chest, recorded, monkeypatch):
    assert [len(level.points) for level in recorded.levels] == [8192, 2048, 512, 128]
    before, last = recorded.levels[2:]
    assert set(last.points) < set(before.points) and (before.pooled, last.pooled) == (False, True)
    read, forward = [], layers.EdgePool.forward
    monkeypatch.setattr(
        layers.EdgePool, "forward", lambda own, x, edges: read.append(edges.index[0]) or forward(own, x, edges)
    )
    segment(chest, device="cpu")
    assert any(np.array_equal(before.points[index], last.neighbours[12]) for index in read if len(index) == 128)


def test_a_silent_order_adds_nothing_and_changes_some_labels_but_not_the_model(recorded, scanned):
    ablation = recorded.without_order(2)
    assert 0 < np.mean(ablation.before != ablation.after) < 0.5
    assert not any(y[2].any() for y in scanned[7:]) and all(y[2].any() and y[3].any() for y in scanned[:7])
    assert np.array_equal(recorded.without_order(3).before, ablation.before)
