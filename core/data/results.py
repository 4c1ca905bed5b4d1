"""What the tasks return."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from .cloud import Cloud

T = TypeVar("T")


@dataclass(frozen=True)
class Prediction:
    name: str
    probability: float


class Rows(list[T]):
    """A list, with what a user should be told about it."""

    def __init__(self, rows: Iterable[T], notices: tuple[str, ...] = ()) -> None:
        super().__init__(rows)
        self.notices = notices


class Ranking(Rows[Prediction]):
    """Predictions, the likeliest first. Where its shape shows them: the first one's `side`, and its likely `levels`."""

    side: str = ""
    levels: tuple[str, ...] = ()

    def __init__(self, predictions: Iterable[Prediction], notices: tuple[str, ...] = ()) -> None:
        super().__init__(sorted(predictions, key=lambda prediction: -prediction.probability), notices)

    @property
    def detail(self) -> str:
        """The side and the levels in words, such as "left, 6 to 8"."""
        return ", ".join(filter(None, (self.side, " to ".join(dict.fromkeys(self.levels[:1] + self.levels[-1:])))))


@dataclass(frozen=True, eq=False)
class Completion:
    """A filled region. `cloud` is the kept points followed by the generated ones, which it flags.

    `kept`, `removed` and `generated` are (n, 3) arrays. `is_removed` marks the removed among the input's points.
    `notices` are this completion's own; `cloud.notices` has them after the input's. `volumes_ml` are the structure's
    before and after, if the cloud has voxels or faces. `uncertainty` is how far the model expects each generated point
    to lie from the true surface, in the cloud's units, if it says.
    """

    cloud: Cloud
    kept: np.ndarray
    removed: np.ndarray
    generated: np.ndarray
    is_removed: np.ndarray
    notices: tuple[str, ...] = ()
    volumes_ml: tuple[float, float] | None = None
    uncertainty: np.ndarray | None = None

    @classmethod
    def of(
        cls, before: Cloud, after: Cloud, is_removed: np.ndarray, volumes: tuple[float, float] | None = None
    ) -> Self:
        """The `volumes` are in the cloud's own units."""
        kept, ml = before.points[~is_removed], before.space.ml
        in_ml = volumes and (volumes[0] * ml, volumes[1] * ml)
        return cls(after, kept, before.points[is_removed], after.points[len(kept) :], is_removed, volumes_ml=in_ml)


class Marks(NamedTuple):
    """How teaching is going: the Dice of each new structure on the case that was `left_out`, if one could be spared."""

    step: int
    steps: int
    left_out: str | None
    dice: dict[str, float]

    @property
    def mean_dice(self) -> float | None:
        return sum(self.dice.values()) / len(self.dice) if self.dice else None
