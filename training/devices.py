"""Where training runs, and whether it can be trusted there."""

import copy
import os
import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from ..core.errors import MedPointsError
from ..core.runtime.devices import CPU, available_devices, resolve_device, unused_card_notice
from .tasks.base import Batch, Task

_LOSS_TOLERANCE = 0.1
_LEAST_COSINE = 0.5
_warn = partial(print, file=sys.stderr)


def training_device(choice: str | None, report: Callable[[str], None] = _warn) -> torch.device:
    """The device named, or else a card that works, or the CPU. A card becomes the one that "cuda" means.

    The trial by which a task chooses is no guide here: it times one cloud at a time, with no gradients.
    """
    if "LOCAL_RANK" in os.environ and choice in (None, "", "cuda") and torch.cuda.is_available():
        choice = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    elif not choice and (notice := unused_card_notice()):
        report(notice)
    device = resolve_device(choice or available_devices()[0])
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def require_agreement(task: Task, network: nn.Module, batch: Batch, bfloat16: bool) -> None:
    """One cloud's loss and gradients, on the network's device and in the run's precision, against the CPU's in float32.

    The bounds are wide, since rounding changes which neighbours and maxima are chosen. In the paper's design, which
    finds neighbours by their features, bfloat16 alone halves the cosine, so there it need only be a number.
    """
    cloud, device = {name: tensor[:1] for name, tensor in batch.items()}, next(network.parameters()).device
    loss, gradient = _loss_and_gradient(task, network, cloud, device, bfloat16)
    expected_loss, expected_gradient = _loss_and_gradient(task, network, cloud, CPU, False)
    cosine = cosine_similarity(gradient, expected_gradient, dim=0).item()
    close = abs(loss - expected_loss) <= _LOSS_TOLERANCE * (1 + abs(expected_loss))
    aligned = cosine >= (_LEAST_COSINE if task.config.compact else -1)
    if expected_gradient.isfinite().all() and not (close and aligned):
        raise MedPointsError(
            f"Training on {device} disagrees with the CPU: a loss of {loss:.4g} against {expected_loss:.4g}, and "
            f"gradients with a cosine of {cosine:.2f}. Try --precision fp32, MEDPOINTS_SCAN=parallel or --device cpu."
        )


def _loss_and_gradient(
    task: Task, network: nn.Module, batch: Batch, device: torch.device, bfloat16: bool
) -> tuple[float, Tensor]:
    network = copy.deepcopy(network).to(device).eval()  # in which nothing is drawn at random
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        batch = task.derived({name: tensor.to(device) for name, tensor in batch.items()})
    loss, gradient = task.loss_and_gradient(network, batch, bfloat16)
    return loss.item(), gradient.cpu()
