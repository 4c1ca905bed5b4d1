"""Choosing where the models run."""

from collections.abc import Callable
from typing import TypeVar

import torch

from ..errors import MedPointsError
from . import cuda_errors
from .compiling import without_waiting
from .gpu_check import is_under_way, verdict_on

T = TypeVar("T")
DeviceChoice = str | torch.device | None
CPU = torch.device("cpu")


def listed_devices() -> list[str]:
    """Those that torch sees, the likeliest to be fastest first. Apple's GPU has no fused kernels, and the CPU has."""
    return ["cuda"] * torch.cuda.is_available() + ["cpu"] + ["mps"] * torch.backends.mps.is_available()


def available_devices() -> list[str]:
    return [name for name in listed_devices() if not _probe(torch.device(name))]


def resolve_device(choice: DeviceChoice = None) -> torch.device:
    """The device named, if it can compute. With no choice, the one that a task would run on."""
    if not choice:
        return _place(None)[0]
    if fault := _probe(device := _named(choice)):
        raise MedPointsError(f"The device {choice} is not available. {fault}")
    return device


def describe_device(choice: DeviceChoice = None) -> str:
    device = resolve_device(choice)
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return "GPU (Apple)" if device.type == "mps" else f"CPU ({threads} thread{'s' * (threads > 1)})"


def unused_card_notice() -> str | None:
    """Why an NVIDIA card cannot be used and how to mend that, or None if there is no such card."""
    return cuda_errors.probe(torch.device("cuda")) if torch.cuda.is_available() else cuda_errors.absence()


def run_on(choice: DeviceChoice, job: Callable[[torch.device], T]) -> tuple[T, tuple[str, ...]]:
    """The job's result and any notice. If the GPU is unsound, or fails in the job, the job is done on the CPU."""
    with torch.inference_mode(), without_waiting():
        if is_under_way():
            return job(_named(choice)), ()
        device, notice = _place(choice)
        if device.type != "cpu":
            try:
                return job(device), ()
            except Exception as error:
                notice = _failure(error)
            cuda_errors.release_memory()  # only now, since the error's traceback held the job's tensors
        return job(CPU), (notice,) if notice else ()


def _place(choice: DeviceChoice) -> tuple[torch.device, str | None]:
    """The device to use, and what is wrong with the GPU if that is why it is the CPU."""
    device = _named(choice)
    if device.type == "cpu":
        return device, None
    if fault := _probe(device):
        return CPU, fault
    try:
        verdict = verdict_on(device)
    except Exception as error:
        return CPU, _failure(error)
    if verdict.fault:
        return CPU, f"The GPU is unused, because {verdict.fault}. Run `medpoints doctor` to try it again."
    return CPU if verdict.is_slower and not choice else device, None


def _named(choice: DeviceChoice) -> torch.device:
    listed = listed_devices()
    kind, _, number = str(choice or listed[0]).lower().partition(":")
    if kind not in listed or (number and not (number.isdigit() and int(number) < max(torch.cuda.device_count(), 1))):
        advice = f" {cuda_errors.absence() or ''}".rstrip() if kind == "cuda" else ""
        raise MedPointsError(f"The device {choice} is not available. Choose from: {', '.join(listed)}.{advice}")
    return torch.device(kind, int(number)) if number else torch.device(kind)


def _probe(device: torch.device) -> str | None:
    return cuda_errors.probe(device) if device.type == "cuda" else None


def _failure(error: Exception) -> str:
    """The notice for a device's error. Any other is raised again."""
    if not cuda_errors.is_device_error(error):
        raise error
    what = "ran out of memory" if cuda_errors.is_out_of_memory(error) else f"failed ({cuda_errors.summary(error)})"
    return f"The GPU {what}, so this was done on the CPU."
