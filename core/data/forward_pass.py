"""What a model did with a cloud, for showing to a person. Every index of a point is into that cloud's points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class ScanView:
    """One group block's scans of a level's n points. The first axis of each array is by `SCAN_ORDERS`.

    `orders` (8, n) sorts the level's points. `u` and `steps`, which is Δ, are (8, n, channels), and `B` and `C` are
    (8, n, states), all as sorted. `A` is (8, channels, states).
    """

    orders: np.ndarray
    u: np.ndarray
    steps: np.ndarray
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray

    def mean_steps(self, order: int) -> np.ndarray:
        """Δ at each of the level's points, over the channels. A large one writes much, and forgets as much."""
        return self.steps[order].mean(axis=1)[np.argsort(self.orders[order])]

    def terms(self, order: int, target: int) -> np.ndarray:
        """(n, channels): what each point adds through the state to the output at `target`. It is Eq. 1, unrolled."""
        read = int(np.flatnonzero(self.orders[order] == target)[0]) + 1
        steps = self.steps[order, :read]
        since = steps[::-1].cumsum(axis=0)[::-1] - steps
        left = np.einsum(
            "tcs,ts->tc", np.exp(since[..., None] * self.A[order]), self.B[order, :read] * self.C[order, read - 1]
        )
        terms = np.zeros_like(self.u[order])
        terms[self.orders[order, :read]] = left * steps * self.u[order, :read]
        return terms


@dataclass(frozen=True, eq=False)
class LevelView:
    """`points` (n,) are those that the level keeps, and `xyz` (n, 3) is where they lie on the model's own axes.

    `neighbours[k]` (n, k) are the points that each of them reads, nearest first: by feature if `feature_space`, and
    among the points of the level before if `pooled`. `scans` are its group blocks, in turn.
    """

    points: np.ndarray
    xyz: np.ndarray
    neighbours: dict[int, np.ndarray]
    feature_space: bool = False
    pooled: bool = False
    scans: tuple[ScanView, ...] = ()


class Ablation(NamedTuple):
    """The `points` that the model was shown, and the name that it gave each `before` and `after` losing an order."""

    points: np.ndarray
    before: np.ndarray
    after: np.ndarray


class ForwardPass(NamedTuple):
    """`levels` are the finest first. `without_order` runs the model again, with that order silent in every block."""

    levels: list[LevelView]
    without_order: Callable[[int], Ablation]
