"""A linear layer by oneDNN. Torch's own goes through MKL, which takes twice as long on AMD's processors."""

import torch
from torch import Tensor

FEWEST_PRODUCTS = 4_000_000
"""Below this many, oneDNN's longer way in costs more than it saves."""


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, rectified: bool) -> Tensor:
    """In float32, and without gradients."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu" if rectified else "none", [], "")
