"""Choosing where the models run."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

from .errors import MedPointsError

T = TypeVar("T")
DeviceChoice = str | torch.device | None
_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"


def available_devices() -> list[str]:
    """The best first. Apple's GPU has only the plain scan, so it comes after the CPU and its fused kernels."""
    return ["cuda"] * torch.cuda.is_available() + ["cpu"] + ["mps"] * torch.backends.mps.is_available()


def resolve_device(choice: DeviceChoice = None) -> torch.device:
    available = available_devices()
    kind, _, number = str(choice or available[0]).lower().partition(":")
    if kind not in available or (number and not (number.isdigit() and int(number) < max(torch.cuda.device_count(), 1))):
        advice = f" {unused_card_notice() or ''}".rstrip() if kind == "cuda" else ""
        raise MedPointsError(f"The device {choice} is not available. Choose from: {', '.join(available)}.{advice}")
    return torch.device(kind, int(number)) if number else torch.device(kind)


def describe_device(choice: DeviceChoice = None) -> str:
    device = resolve_device(choice)
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return "GPU (Apple)" if device.type == "mps" else f"CPU ({threads} thread{'s' * (threads > 1)})"


def unused_card_notice() -> str | None:
    """Why an NVIDIA card is idle and how to mend that, or None if there is no such card."""
    if torch.cuda.is_available() or not _has_nvidia_card():
        return None
    if torch.version.cuda is None:
        return (
            "Your NVIDIA card is unused, because this PyTorch is built for the CPU only. To mend that, run "
            "`pip uninstall torch` in MedPoints' environment, then the CUDA command from pytorch.org/get-started."
        )
    return (
        f"Your NVIDIA card is unused, because PyTorch finds no driver for CUDA {torch.version.cuda}. To mend that, "
        "install NVIDIA's current driver, and check that `nvidia-smi` lists the card."
    )


def run_on(choice: DeviceChoice, job: Callable[[torch.device], T]) -> tuple[T, tuple[str, ...]]:
    """The job's result and any notice. A job that runs out of GPU memory is done again on the CPU."""
    device = resolve_device(choice)
    with torch.inference_mode():
        try:
            return job(device), ()
        except RuntimeError as error:
            # Apple's back end has no error class of its own for this.
            if device.type == "cpu" or not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                raise
        torch.cuda.empty_cache()
        return job(torch.device("cpu")), ("The GPU ran out of memory, so this was done on the CPU.",)


def _has_nvidia_card() -> bool:
    # Linux lists a card on the bus even when it has no driver, and so no nvidia-smi.
    return shutil.which("nvidia-smi") is not None or any(
        (card / "vendor").read_text().strip() == _NVIDIA_VENDOR
        and (card / "class").read_text().startswith(_DISPLAY_CLASS)
        for card in Path("/sys/bus/pci/devices").glob("*")
    )
