"""What `medpoints doctor` says: the device, the back ends in use on it, and why."""

import platform

import torch

from ..kernels.backends import backends_on
from . import cuda_errors
from .compiling import are_compiled, compile_kernels
from .devices import available_devices, describe_device, unused_card_notice
from .gpu_check import try_again


def report() -> list[str]:
    """It compiles the CPU's kernels if need be, and holds the GPU's trial again."""
    if not are_compiled():
        compile_kernels()
    available = available_devices()
    first = torch.device(available[0])
    trial = [] if first.type == "cpu" else [f"Trial of the GPU: {_outcome(first)}"]
    lines = [
        f"Python {platform.python_version()}, PyTorch {torch.__version__}, on {platform.system()} {platform.machine()}",
        f"Device: {describe_device()}, the best of: {', '.join(available)}",
        *trial,
        *filter(None, [unused_card_notice()]),
    ]
    for job, backend in backends_on(first).items():
        reason = "in plain PyTorch" if backend.name == "reference" else "which matches the reference here"
        lines.append(f"{job}{f' on {first}' * bool(trial)}: {backend.name}, {reason}")
        lines += [f"  {why}" for why in backend.passed_over]
    return lines


def _outcome(device: torch.device) -> str:
    try:
        verdict = try_again(device)
    except Exception as error:
        if not cuda_errors.is_device_error(error):
            raise
        return f"it failed ({cuda_errors.summary(error)})"
    if verdict.seconds is None:
        return verdict.fault or "the tasks give the CPU's results"
    return "the tasks give the CPU's results, in {:.2f} s against the CPU's {:.2f} s".format(*verdict.seconds)
