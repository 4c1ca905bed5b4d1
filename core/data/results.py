"""What the tasks return."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .cloud import Cloud


@dataclass(frozen=True)
class Prediction:
    name: str
    probability: float


class Ranking(list[Prediction]):
    """Predictions, the likeliest first, with what a user should be told about them."""

    def __init__(self, predictions: Iterable[Prediction], notices: tuple[str, ...] = ()) -> None:
        super().__init__(sorted(predictions, key=lambda prediction: -prediction.probability))
        self.notices = notices


@dataclass(frozen=True, eq=False)
class Completion:
    """A filled region. `cloud` is the kept points followed by the generated ones, which it flags.

    `kept`, `removed` and `generated` are (n, 3) arrays. `is_removed` marks the removed among the input's points.
    `notices` are this completion's own; `cloud.notices` has them after the input's.
    """

    cloud: Cloud
    kept: np.ndarray
    removed: np.ndarray
    generated: np.ndarray
    is_removed: np.ndarray
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class LevelView:
    """One level of a model's hierarchy. Every index is into the inspected cloud's points.

    `points` (n,) are those that the level keeps. `neighbours[k]` (n, k) are the points that each of them reads,
    nearest first; `feature_space` tells whether "nearest" was measured between features or between positions.
    """

    points: np.ndarray
    neighbours: dict[int, np.ndarray]
    feature_space: bool
