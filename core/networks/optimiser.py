# Torch documents its _foreach_ functions, which take many tensors in one launch, but does not export them.
# pyright: reportPrivateImportUsage=false
"""Muon for the hidden matrices, and AdamW for the rest."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels.cuda_graphs import Replayed

_NARROWEST = 24


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024), scaled to the size of AdamW's.

    Torch has one from 2.9 on, but it takes the matrices one at a time, and ours are small and many.
    """

    def __init__(self, parameters: list[Tensor], lr: float, weight_decay: float) -> None:
        # As a group, which may be empty in a very narrow network, whereas a bare list may not.
        super().__init__([{"params": parameters}], {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})
        on_a_card = any(weight.is_cuda for weight in parameters)
        self._orthogonal = Replayed(_orthogonal, parameters[0].device) if on_a_card else _orthogonal

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            alike, momentum = defaultdict(list), group["momentum"]
            for weight in group["params"]:
                alike[weight.shape].append(weight)
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
            for weights in alike.values():
                gradients = [weight.grad for weight in weights]
                velocities = [self.state[weight]["velocity"] for weight in weights]
                torch._foreach_lerp_(velocities, gradients, 1 - momentum)
                updates = torch.stack(gradients).lerp_(torch.stack(velocities), momentum)
                rate = group["lr"] * 0.2 * max(updates.flatten(2).shape[1:]) ** 0.5
                updates.copy_(self._orthogonal(updates.flatten(2)).reshape(updates.shape))
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(weights, updates.unbind(), alpha=-rate)


def optimisers(network: nn.Module, name: str, lr: float, weight_decay: float) -> list[torch.optim.Optimizer]:
    if name == "adam":
        return [torch.optim.AdamW(network.parameters(), lr, weight_decay=weight_decay)]
    matrices = [
        layer.weight
        for path, layer in network.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv3d)
        and min(layer.weight.flatten(1).shape) >= _NARROWEST
        and not path.endswith("head")
    ]
    taken = set(map(id, matrices))
    rest = [weight for weight in network.parameters() if id(weight) not in taken]
    return [Muon(matrices, lr, weight_decay), torch.optim.AdamW(rest, lr, (0.9, 0.98), weight_decay=0, fused=True)]


def _orthogonal(updates: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value of each matrix near 1."""
    tall = updates.shape[1] > updates.shape[2]
    x = (updates.mT if tall else updates) / (updates.norm(dim=(1, 2), keepdim=True) + 1e-9)
    x = x.to(torch.bfloat16, memory_format=torch.contiguous_format) if has_fast_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Torch 2.6 has only the private function, which any release may drop.
    if hasattr(torch.cpu, "get_capabilities"):
        return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
