"""What the loop needs to know of a task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...core.networks.config import ModelConfig
from ...core.networks.models import Model
from ..data.prepared import Dataset
from ..data.sampler import Sampler

Batch = dict[str, Tensor]
Sample = dict[str, Any]


class BatchScore(NamedTuple):
    """A batch's score, the higher the better.

    A task whose probabilities users see adds logits (n, classes) and labels (n,), on which they are calibrated.
    """

    score: Tensor
    logits_and_labels: tuple[Tensor, Tensor] | None = None


class Task(ABC):
    score_name: str
    sizes: tuple[int, ...]
    """How many points a cloud has before the network's input is drawn from it. Each batch takes one of them."""

    def __init__(self, config: ModelConfig, data: Dataset, augment: bool) -> None:
        self.config, self.data = config, data
        self.sampler = Sampler(data, augment)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.data.class_names

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Sample: ...

    @abstractmethod
    def loss(self, network: nn.Module, batch: Batch) -> Tensor: ...

    @abstractmethod
    def judge(self, network: nn.Module, batch: Batch) -> BatchScore: ...

    def batch(self, count: int, rng: np.random.Generator) -> Batch:
        size = int(rng.choice(self.sizes)) if self.config.compact and self.sampler.augment else self.usual_size
        samples = [self.sample(size, rng) for _ in range(count)]
        return {key: torch.from_numpy(np.stack([sample[key] for sample in samples])) for key in samples[0]}

    def derived(self, batch: Batch) -> Batch:
        """What `loss` and `judge` take. It is worked out on the batch's device, which spares the cores that sample."""
        return batch

    def loss_and_gradient(self, network: nn.Module, batch: Batch, bfloat16: bool) -> tuple[Tensor, Tensor]:
        """The gradient is one vector, in the order of the network's weights."""
        weights = list(network.parameters())
        with torch.autocast(weights[0].device.type, torch.bfloat16, enabled=bfloat16):
            loss = self.loss(network, batch)
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        return loss.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    @property
    def usual_size(self) -> int:
        return self.sizes[0] if self.config.compact else self.config.input_points

    @torch.no_grad()
    def validate(self, model: Model, batches: Iterable[Batch]) -> float:
        """The mean score. It also sets the model's temperature to the one that fits these batches best."""
        verdicts = [self.judge(model.network, batch) for batch in batches]
        if pairs := [verdict.logits_and_labels for verdict in verdicts if verdict.logits_and_labels]:
            logits, labels = (torch.cat(tensors) for tensors in zip(*pairs, strict=True))
            temperatures = np.geomspace(0.5, 3, 25).tolist()
            model.temperature = min(temperatures, key=lambda t: nn.functional.cross_entropy(logits / t, labels).item())
        return float(np.mean([verdict.score.item() for verdict in verdicts]))
