"""The tasks on a stand-in for a GPU: tensors that say they are on the meta device, and keep their values on the CPU."""

from contextlib import nullcontext

import pytest
import torch
from scipy.spatial import KDTree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from medpoints.core import Cloud, Sphere, classify, complete, devices, load, models, segment
from medpoints.core.kernels import operations
from medpoints.core.kernels.backends import Backend
from medpoints.resources import SAMPLE

DEVICE = torch.device("meta")
aten = torch.ops.aten


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(values.is_inference()):
            tensor = cls._make_wrapper_subclass(cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return SecondDevice().__torch_dispatch__(operation, types, arguments, options)


class SecondDevice(TorchDispatchMode):
    """Refuses what mixes the devices, as CUDA does. It counts the trips back to the host."""

    def __init__(self):
        super().__init__()
        self.trips = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        here = any(isinstance(tensor, Elsewhere) for tensor in tensors)
        target = options.get("device") or (DEVICE if here else None)
        if not (here or target == DEVICE):
            return operation(*arguments, **options)
        with self:
            if (parts := operation.decompose(*arguments, **options)) is not NotImplemented:
                return parts
        if here and operation is not aten.copy_.default:
            assert all(isinstance(tensor, Elsewhere) or not tensor.ndim for tensor in tensors), f"{operation} mixes"
        if "device" in options:
            options["device"] = torch.device("cpu")
        held, options = tree_map_only(Elsewhere, lambda tensor: tensor.held, (arguments, options))
        result = operation(*held, **options)
        if target != DEVICE or operation in (aten._local_scalar_dense.default, aten.nonzero.default):
            self.trips += 1
        if arguments and held[0] is result and operation._schema.is_mutable:
            return arguments[0]
        return tree_map_only(torch.Tensor, Elsewhere, result) if target == DEVICE else result


def as_a_gpu_kernel(function):
    def run(*arguments):
        with _disable_current_modes():
            return Elsewhere(function(*tree_map_only(Elsewhere, lambda tensor: tensor.held, arguments)))

    return lambda device: Backend("triton", run)


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr(devices, "available_devices", lambda: ["cpu", "meta"])
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: nullcontext())
    yield SecondDevice()
    models._cached.cache_clear()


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


def test_segmenting_gives_the_cpus_labels_with_one_trip_back_a_model(chest, device, with_triton):
    cloud = Cloud(chest.points[::5], frame="RAS")
    with device:
        labels = segment(cloud, device="meta").labels
    assert device.trips == 2 and (labels == segment(cloud).labels).mean() > 0.999


def test_completing_gives_the_cpus_points(liver, device, with_triton):
    region = Sphere.holding(liver.points, liver.points[0], 0.2)
    expected = complete(liver, region)
    with device:
        generated = complete(liver, region, device="meta").generated
        assert device.trips == 2
        unmasked = complete(Cloud(expected.kept), device="meta").generated
    assert len(generated) == pytest.approx(len(expected.generated), abs=1)
    assert KDTree(expected.generated).query(generated)[0].mean() < 0.1
    assert KDTree(complete(Cloud(expected.kept)).generated).query(unmasked)[0].mean() < 0.1


def test_a_device_without_triton_names_a_shape_as_the_cpu_does(liver, device):
    with device:
        first = classify(liver, device="meta")[0]
    assert device.trips == 1 and first.name == "liver"
    assert first.probability == pytest.approx(classify(liver)[0].probability, abs=1e-3)
