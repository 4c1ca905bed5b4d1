"""A network's input. It is drawn on the CPU, all but the descriptors, which are worked out where the network runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..kernels.operations import describe, searches_fast
from .geometry import Placement

_CPU = torch.device("cpu")


class LocalShape(NamedTuple):
    """Stands for the descriptors of the float32 `dense` points around each of the `queries`."""

    dense: np.ndarray
    queries: np.ndarray
    spacing: float


class View:
    """One cloud: float32 positions (n, 3), and features to join. One without a row a point is repeated for each."""

    def __init__(self, xyz: np.ndarray, *features: LocalShape | np.ndarray | tuple[float, ...]) -> None:
        self.xyz, self.features = xyz, features

    def arrays(self) -> dict[str, Any]:
        return {"xyz": self.xyz, "features": batched([self], _CPU)[1][0].numpy()}


def plain_view(points: np.ndarray, placement: Placement) -> View:
    xyz = placement.apply(points)
    return View(xyz, xyz)


def batched(views: Sequence[View], device: torch.device) -> tuple[Tensor, Tensor]:
    """Positions (B, n, 3) and features (B, n, F) of views that are alike in kind and size."""
    xyz = _stacked([view.xyz for view in views], device)
    parts: list[Any] = list(zip(*(view.features for view in views), strict=True))
    columns = [(_described if isinstance(part[0], LocalShape) else _stacked)(part, device) for part in parts]
    rows = [column.view(len(views), -1, column.shape[-1]).expand(-1, xyz.shape[1], -1) for column in columns]
    return xyz, torch.cat(rows, dim=-1)


def _described(surfaces: Sequence[LocalShape], device: torch.device) -> Tensor:
    place = device if searches_fast(device) else _CPU
    dense = _stacked([surface.dense for surface in surfaces], place)
    whole = all(surface.queries is surface.dense for surface in surfaces)
    queries = dense if whole else _stacked([surface.queries for surface in surfaces], place)
    return describe(dense, queries, surfaces[0].spacing).to(device)


def _stacked(arrays: Sequence[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(arrays, np.float32)).to(device)
