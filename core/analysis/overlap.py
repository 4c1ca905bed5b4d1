"""How far two labellings of the same points agree."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..anatomy.identity import covers, standard_name
from ..data.labelling import Labelling, Origin


class Overlaps(NamedTuple):
    """A value for each class. It is NaN for a class that is in neither the truth nor the prediction."""

    dice: np.ndarray
    iou: np.ndarray


def overlaps(truth: np.ndarray, predicted: np.ndarray, classes: int) -> Overlaps:
    both = np.bincount(truth[truth == predicted], minlength=classes)
    sizes = np.bincount(truth, minlength=classes) + np.bincount(predicted, minlength=classes)
    with np.errstate(invalid="ignore"):
        return Overlaps(2 * both / sizes, both / (sizes - both))


def mean_dice(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Over the classes that the truth has."""
    return float(overlaps(truth, predicted, max(truth.max(), predicted.max()) + 1).dice[np.unique(truth)].mean())


@dataclass(frozen=True, eq=False)
class Agreement:
    """`compared` marks the points that can be judged, and `differs` those of them that are labelled otherwise."""

    compared: np.ndarray
    differs: np.ndarray
    dice: dict[str, float]
    """For each name that either labelling has among the compared points, in the prediction's spelling."""
    dice_by_label: dict[int, float]
    """For the predicted labels. Those that the reference has under one name share its figure."""
    true_names: list[str]
    """Those that the reference has."""

    @property
    def mean_dice(self) -> float | None:
        return float(np.mean([self.dice[name] for name in self.true_names])) if self.true_names else None

    @property
    def share(self) -> float | None:
        return 1 - float(self.differs.sum() / self.compared.sum()) if self.compared.any() else None


def agreement(predicted: Labelling, reference: Labelling, *, judge_all: bool = False) -> Agreement:
    """Compare by identity, as finely as both allow: "Left Kidney" is "kidney_left", and "rib_left_3" agrees with "rib".

    A structure that the model misses altogether scores 0. Points are left out where the reference is unlabelled or has
    a name with no meaning, where the model left the file's label as it was, and where one person's label stands in
    both. `judge_all` keeps them.
    """
    given, wanted = ([side.name_of(label) for label in side.used] for side in (predicted, reference))
    spelling = {standard_name(name): name for name in (*wanted, *predicted.names.values(), *given)}
    judged = {standard_name(name) for name in (*predicted.names.values(), *given)}

    def is_judged(label: int, name: str) -> bool:
        return reference.has_meaning(label) or standard_name(name) in judged

    def common(name: str, others: list[str]) -> str:
        holders = [other for other in others if covers(other, name)]
        same = any(covers(name, other) for other in holders)
        return spelling[standard_name(name if same or not holders else holders[0])]

    ours = [common(name, wanted) for name in given]
    theirs = [
        common(name, given) if judge_all or (label and is_judged(label, name)) else None
        for label, name in zip(reference.used, wanted, strict=True)
    ]
    codes = {name: code for code, name in enumerate(sorted({*ours, *filter(None, theirs)}))}
    claimed = np.array([codes[name] for name in ours], np.int32)[predicted.places]
    true = np.array([codes[name] if name else -1 for name in theirs], np.int32)[reference.places]
    untouched = (predicted.origins == Origin.FILE) & predicted.predicted
    compared = (true >= 0) & (judge_all or ~(untouched | predicted.by_person & reference.by_person))
    scores = overlaps(true[compared], claimed[compared], len(codes)).dice
    dice = {name: float(scores[code]) for name, code in codes.items() if np.isfinite(scores[code])}
    by_label = {label: dice[name] for label, name in zip(predicted.used, ours, strict=True) if name in dice}
    present = np.bincount(true[compared], minlength=len(codes)) > 0
    return Agreement(
        compared, compared & (claimed != true), dice, by_label, [name for name in codes if present[codes[name]]]
    )
