"""What training does for a GPU's sake, played on the CPU."""

import math
import tomllib
from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from medpoints.core import MedPointsError
from medpoints.core.networks.optimiser import has_fast_bfloat16
from medpoints.core.runtime import cuda_errors
from medpoints.core.runtime import devices as core_devices
from medpoints.training import devices, loop
from medpoints.training.cli import main
from medpoints.training.config import RunConfig
from medpoints.training.tasks import TASKS

CPU = torch.device("cpu")


@pytest.fixture
def new_run(prepared, tmp_path):
    def make(**changes):
        settings = {"task": "classify", "data": str(prepared), "preset": "miniature", "precision": "fp32"}
        settings |= {"batch_size": 5, "validation_samples": 5, "steps": 2, "device": "cpu"}
        return loop.Run(RunConfig.of(settings | changes), tmp_path / "run")

    return make


def limit_memory(monkeypatch, clouds):
    """Of the loss, and of validation."""

    def limited(method):
        def run(task, network, batch):
            if len(batch["xyz"]) > clouds:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
            return method(task, network, batch)

        return run

    for name in ("loss", "judge"):
        monkeypatch.setattr(TASKS["classify"], name, limited(getattr(TASKS["classify"], name)))


def test_a_batch_that_does_not_fit_is_taken_in_parts_with_the_same_gradients(new_run, monkeypatch, capsys):
    run = new_run()
    whole = run.fitter.run(run.validation[0], run._accumulate)
    limit_memory(monkeypatch, 2)
    in_parts = run.fitter.run(run.validation[0], run._accumulate)
    torch.testing.assert_close(in_parts, whole, rtol=1e-3, atol=1e-4)
    assert "2 at a time" in capsys.readouterr().out and run.train().exists()


def test_a_model_that_does_not_fit_at_all_is_explained(new_run, monkeypatch):
    limit_memory(monkeypatch, 0)
    with pytest.raises(MedPointsError, match=r"too little memory.*2\.00 GiB.*--device cpu"):
        new_run().train()


class Waits(TorchDispatchMode):
    """Counts the times that a value which depends on the weights is asked for."""

    def __init__(self, ignored):
        super().__init__()
        self.count, self.ignored = 0, ignored

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.is_nonzero.default):
            self.count += not any(arguments[0] is tensor for tensor in self.ignored)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("optimiser", ["muon", "adam"])
def test_a_step_asks_the_device_for_no_value(new_run, optimiser):
    run = new_run(optimiser=optimiser)
    run._step(run.validation[0], 0)
    # Plain AdamW counts its steps in tensors that stay on the host.
    counters = [state["step"] for state in run.optimisers[-1].state.values()]
    with Waits(counters) as waits:
        loss = run._step(run.validation[0], 0)
        assert waits.count == 0
        assert loss.item() > 0 and waits.count == 1


@pytest.mark.parametrize("spoilt", [math.nan, math.inf])
def test_a_gradient_that_is_not_finite_spoils_no_weight(new_run, spoilt):
    run = new_run()
    weights = list(run.model.network.parameters())
    weights[0].register_hook(lambda gradient: gradient + spoilt)
    run._step(run.validation[0], 0)
    assert all(weight.isfinite().all() and not weight.grad.any() for weight in weights)


def test_the_first_gradients_are_checked_against_the_cpus(new_run, monkeypatch):
    run = new_run(preset="compact")
    check = run.task, run.model.network, run.validation[0], True
    devices.require_agreement(*check)
    loss = run.task.loss

    def backwards_in_bfloat16(network, batch):
        value = loss(network, batch)
        return 2 * value.detach() - value if torch.is_autocast_enabled("cpu") else value

    monkeypatch.setattr(run.task, "loss", backwards_in_bfloat16)
    with pytest.raises(MedPointsError, match=r"disagrees with the CPU.*cosine of -.*fp32"):
        devices.require_agreement(*check)


def test_apples_gpu_is_used_only_when_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (devices.training_device(None).type, devices.training_device("mps").type) == ("cpu", "mps")


@pytest.mark.parametrize(("fault", "expected"), [(None, "cuda"), ("The card is busy.", "cpu")])
def test_a_card_is_the_default_only_if_it_works(monkeypatch, fault, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda_errors, "probe", lambda card: fault)
    said = []
    assert devices.training_device(None, said.append).type == expected and said == [fault] * bool(fault)
    with pytest.raises(MedPointsError, match="busy") if fault else nullcontext():
        assert devices.training_device("cuda").type == "cuda"


def test_each_process_of_a_launch_takes_its_own_card(monkeypatch):
    chosen = []
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.setattr(cuda_errors, "probe", lambda card: None)
    assert [devices.training_device(None)] == chosen == [torch.device("cuda:1")]


def test_the_device_is_an_option_and_is_not_saved_with_the_run(prepared, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(core_devices, "listed_devices", lambda: ["cpu"])
    command = ["train", "classify", str(prepared), "-o", str(tmp_path), "--preset", "miniature", "--steps", "1"]
    command += ["--batch-size", "2", "--validation-samples", "2", "--precision", "fp32", "--device"]
    assert main([*command, "cuda"]) == 1 and "cuda is not available" in capsys.readouterr().err
    assert main([*command, "cpu"]) == 0 and "device" not in tomllib.loads((tmp_path / "config.toml").read_text("utf-8"))


def test_a_torch_that_cannot_tell_of_bfloat16_trains_in_float32(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True, raising=False)
    assert has_fast_bfloat16(CPU)
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert not has_fast_bfloat16(CPU)
