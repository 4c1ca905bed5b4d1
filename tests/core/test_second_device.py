"""The tasks on a simulated GPU."""

import json
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from scipy.spatial import KDTree

from medpoints.core import Cloud, Sphere, classify, complete, load, segment
from medpoints.core.kernels import backends, operations, reference
from medpoints.core.networks import models
from medpoints.core.networks.build import build_network
from medpoints.core.networks.presets import preset
from medpoints.core.runtime import compiling, devices, gpu_check
from medpoints.core.runtime.diagnosis import report
from medpoints.core.tasks import exercises
from medpoints.resources import SAMPLE

from .second_device import DEVICE, SecondDevice, as_a_gpu_kernel


@pytest.fixture
def untried(monkeypatch, tmp_path):
    compiling.compile_kernels()
    monkeypatch.setattr(devices, "listed_devices", lambda: ["meta", "cpu"])
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: nullcontext())
    monkeypatch.setattr(exercises, "exercises", partial(exercises.exercises, 1024))
    monkeypatch.setattr(gpu_check, "cache_file", lambda *key: tmp_path / compiling.cache_file(*key).name)
    caches = models._cached, gpu_check.verdict_on, backends._choose, backends.sampling_backend, backends.search_backend
    caches += (backends._choose_pooling,)
    for cached in caches:
        cached.cache_clear()
    yield SecondDevice()
    for cached in caches:
        cached.cache_clear()


@pytest.fixture
def device(untried, monkeypatch):
    """With its trial passed and its back ends chosen, so that what it counts is a task's own."""
    monkeypatch.setattr(devices, "verdict_on", lambda device: gpu_check.Verdict())
    with SecondDevice():
        backends.backends_on(DEVICE)
    return untried


@pytest.fixture
def with_triton(monkeypatch):
    monkeypatch.setattr(operations, "search_backend", as_a_gpu_kernel(operations.nearest))
    monkeypatch.setattr(operations, "sampling_backend", as_a_gpu_kernel(operations.farthest_points))


@pytest.fixture(scope="module")
def chest():
    return load(SAMPLE)


@pytest.fixture(scope="module")
def liver(chest):
    return Cloud(chest.points[chest.labels == next(key for key, name in chest.label_names.items() if name == "liver")])


def test_segmenting_gives_the_cpus_labels_with_no_trip_back_within_a_pass(chest, device, with_triton):
    cloud = Cloud(chest.points[::5], frame="RAS")
    with device:
        labels = segment(cloud, device="meta").labels
    # The frame, the pose and its mirror image, two for whether it is one structure, and six for the labels.
    assert device.trips <= 11 and (labels == segment(cloud, device="cpu").labels).mean() > 0.999


def test_completing_gives_the_cpus_points(liver, device, with_triton):
    region = Sphere.holding(liver.points, liver.points[0], 0.2)
    expected = complete(liver, region, device="cpu")
    with device:
        generated = complete(liver, region, device="meta").generated
        assert device.trips == 2
        unmasked = complete(Cloud(expected.kept), device="meta").generated
    assert len(generated) == pytest.approx(len(expected.generated), abs=1)
    assert KDTree(expected.generated).query(generated)[0].mean() < 0.1
    assert KDTree(complete(Cloud(expected.kept), device="cpu").generated).query(unmasked)[0].mean() < 0.1


def test_a_device_without_triton_names_a_shape_as_the_cpu_does(liver, device):
    with device:
        first = classify(liver, device="meta")[0]
    assert device.trips == 2 and first.name == "liver"  # one is to sample on the CPU
    assert first.probability == pytest.approx(classify(liver, device="cpu")[0].probability, abs=1e-3)


def test_without_triton_a_segmenter_pass_takes_few_operations(device):
    network = build_network(preset("compact", "segment"), 5).eval()
    xyz, features = torch.rand(1, 8192, 3), torch.randn(1, 8192, 37)
    with torch.inference_mode():
        expected = network(xyz, features)[0]
    with device, torch.inference_mode():
        inputs = network.to(DEVICE), xyz.to(DEVICE), features.to(DEVICE)
        device.operations = 0
        found = inputs[0](*inputs[1:])[0].cpu()
    assert device.operations < 1400 and device.trips == 2
    assert (found - expected).abs().median() < 1e-3


def test_without_triton_a_large_search_is_the_cpus(device, monkeypatch):
    monkeypatch.setattr(reference, "MOST_DISTANCES", 1000)
    points = torch.randint(5, (2, 100, 3)).float()
    with device:
        found = operations.nearest(points.to(DEVICE), points[:, :40].to(DEVICE), 7)
        assert found.device == DEVICE and torch.equal(found.cpu(), operations.nearest(points, points[:, :40], 7))


def takes(monkeypatch, **seconds):
    monkeypatch.setattr(gpu_check, "_seconds", lambda tasks, device: seconds[device.type])


@pytest.mark.parametrize(("seconds", "default"), [(1, "meta"), (3, "cpu")])
def test_the_default_is_the_device_measured_faster_and_is_remembered(untried, monkeypatch, seconds, default):
    takes(monkeypatch, meta=seconds, cpu=2)
    with untried:
        assert devices.run_on(None, lambda device: device.type) == (default, ())
        assert devices.run_on("meta", lambda device: device.type) == ("meta", ())
        gpu_check.verdict_on.cache_clear()
        before = untried.operations
        assert devices.resolve_device().type == default and untried.operations == before


def test_a_card_is_not_timed_against_the_stand_ins(untried, monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_check, "are_compiled", lambda: False)
    with untried:
        assert gpu_check.verdict_on(DEVICE) == gpu_check.Verdict() and not list(tmp_path.iterdir())


def test_the_doctor_replaces_an_earlier_or_a_damaged_verdict(untried, tmp_path):
    with untried:
        gpu_check._record(DEVICE).write_text(json.dumps({"fault": "it once did wrong", "seconds": None}))
        assert devices.resolve_device().type == "cpu"
        text = "\n".join(report())
        assert "the tasks give the CPU's results, in" in text and "long sequences on meta: parallel" in text
        assert gpu_check.verdict_on(DEVICE).fault is None and min(gpu_check.verdict_on(DEVICE).seconds) > 0
        gpu_check._record(DEVICE).write_text("[")
        gpu_check.verdict_on.cache_clear()
        assert gpu_check.verdict_on(DEVICE).fault is None


def test_a_device_that_gets_a_whole_task_wrong_is_not_used(untried, monkeypatch, liver):
    normalise = operations.rms_norm
    wrong = lambda x, *rest, **options: normalise(x if x.is_cpu else x.roll(1, -1), *rest, **options)  # noqa: E731
    monkeypatch.setattr(operations, "rms_norm", wrong)
    with untried:
        ranking = classify(liver, device="meta")
    assert ranking[0].name == "liver" and "gave another result there than on the CPU" in ranking.notices[0]


def test_a_device_that_fails_in_its_trial_is_tried_again_next_time(untried, monkeypatch, liver):
    def fail(*arguments):
        raise RuntimeError("CUDA error: an illegal memory access was encountered\nSearch for it in the manual")

    takes(monkeypatch, meta=1, cpu=2)
    with untried:
        with monkeypatch.context() as patch:
            patch.setattr(operations, "sampling_backend", as_a_gpu_kernel(fail))
            ranking = classify(liver)
        assert ranking[0].name == "liver" and "illegal memory access was encountered), so" in ranking.notices[0]
        assert devices.resolve_device() == DEVICE
