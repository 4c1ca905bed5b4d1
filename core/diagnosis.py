"""What `medpoints doctor` says: the device, the back ends in use on it, and why."""

import platform

import torch

from ..resources import WEIGHTS
from .devices import available_devices, describe_device, resolve_device, unused_card_notice
from .errors import MedPointsError
from .kernels.backends import LONG, product_backend, sampling_backend, scan_backend, search_backend
from .models import Model


def report() -> list[str]:
    device = resolve_device()
    lines = [
        f"Python {platform.python_version()}, PyTorch {torch.__version__}, on {platform.system()} {platform.machine()}",
        f"Device: {describe_device(device)}, the best of: {', '.join(available_devices())}",
        *filter(None, [unused_card_notice()]),
    ]
    with torch.inference_mode():
        backends = {"Scan for neighbour sequences": scan_backend(device, 16)}
        backends["Scan for long sequences"] = scan_backend(device, LONG)
        if device.type == "cpu":
            backends["Large matrix products"] = product_backend()
        else:
            backends |= {"Farthest-point sampling": sampling_backend(device), "Nearest points": search_backend(device)}
    for job, backend in backends.items():
        reason = "in plain PyTorch" if backend.name == "reference" else "which matches the reference here"
        lines += [f"{job}: {backend.name}, {reason}", *(f"  {why}" for why in backend.passed_over)]
    for path in sorted(WEIGHTS.glob("*.safetensors")):
        try:
            weights = sum(tensor.numel() for tensor in Model.read(path).network.parameters())
            lines.append(f"Model {path.stem}: {weights:,} weights")
        except MedPointsError as error:
            lines.append(str(error))
    return lines
