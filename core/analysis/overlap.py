"""How far two labellings of the same points agree."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..anatomy.identity import covers, standard_name
from ..data.label_map import LabelMap
from ..data.labelling import Labelling, Origin
from ..geometry.voxelising import shared


class Overlaps(NamedTuple):
    """A value for each class. It is NaN for a class that is in neither the truth nor the prediction."""

    dice: np.ndarray
    iou: np.ndarray


def overlaps(truth: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None) -> Overlaps:
    both = np.bincount(truth, (truth == predicted) * (1 if weights is None else weights), classes)
    sizes = np.bincount(truth, weights, classes) + np.bincount(predicted, weights, classes)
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
    """For each name that either labelling has where they are compared, in the prediction's spelling."""
    dice_by_label: dict[int, float]
    """For the predicted labels. Those that the reference has under one name share its figure."""
    true_names: list[str]
    """Those that the reference has."""
    share: float | None
    """Of what is compared, how much agrees."""

    @property
    def mean_dice(self) -> float | None:
        return float(np.mean([self.dice[name] for name in self.true_names])) if self.true_names else None


def agreement(
    predicted: Labelling, reference: Labelling, *, judge_all: bool = False, voxels: LabelMap | None = None
) -> Agreement:
    """Compare by identity, as finely as both allow: "Left Kidney" is "kidney_left", and "rib_left_3" agrees with "rib".

    The figures count points or, given a label map with both labellings, its voxels. A structure that the model misses
    altogether scores 0. Nothing is compared where the reference is unlabelled or has a name with no meaning, where the
    model left the file's structure as it was, or where one person's label stands in both, unless `judge_all`.
    """
    labels, true_labels = [*dict.fromkeys([*predicted.used, 0])], reference.used
    given, wanted = list(map(predicted.name_of, labels)), list(map(reference.name_of, true_labels))
    spelling = {standard_name(name): name for name in (*wanted, *predicted.names.values(), *given)}
    judged = {standard_name(name) for name in (*predicted.names.values(), *given)}
    left = set(left_as_in_the_file(predicted))

    def is_judged(label: int, name: str) -> bool:
        return label not in (0, *left) and (reference.has_meaning(label) or standard_name(name) in judged)

    def common(name: str, others: list[str]) -> str:
        holders = [other for other in others if covers(other, name)]
        same = any(covers(name, other) for other in holders)
        return spelling[standard_name(name if same or not holders else holders[0])]

    ours = [common(name, wanted) for name in given]
    theirs = [
        common(name, given) if judge_all or is_judged(label, name) else None
        for label, name in zip(true_labels, wanted, strict=True)
    ]
    codes = {name: code for code, name in enumerate(sorted({*ours, *filter(None, theirs)}))}
    own_codes = np.array([codes[name] for name in ours], np.int32)
    true_codes = np.array([codes[name] if name else -1 for name in theirs], np.int32)
    claimed, true = own_codes[predicted.places], true_codes[reference.places]
    compared = (true >= 0) & (judge_all or ~(predicted.by_person & reference.by_person))
    differs, (true, claimed, weights) = compared & (claimed != true), (true[compared], claimed[compared], None)
    if voxels and voxels.reference:
        counts = _shared_voxels(voxels, labels, true_labels) * (true_codes >= 0)
        rows, columns = np.nonzero(counts)
        true, claimed, weights = true_codes[columns], own_codes[rows], counts[rows, columns]
    scores = overlaps(true, claimed, len(codes), weights).dice
    dice = {name: float(scores[code]) for name, code in codes.items() if np.isfinite(scores[code])}
    by_label = {
        label: dice[name] for label, name in zip(labels, ours, strict=True) if name in dice and label not in left
    }
    present, share = set(np.unique(true).tolist()), np.average(true == claimed, weights=weights) if len(true) else None
    return Agreement(compared, differs, dice, by_label, [name for name in codes if codes[name] in present], share)


def left_as_in_the_file(prediction: Labelling) -> list[int]:
    """The labels in it that the model had no say on."""
    own = prediction.ids[prediction.origins == Origin.FILE] if prediction.predicted else []
    return np.setdiff1d(own, [0]).astype(int).tolist()


def _shared_voxels(label_map: LabelMap, labels: list[int], true_labels: list[int]) -> np.ndarray:
    """The volume that each of the labels shares with each of the reference's. What was erased counts for 0."""
    volumes = np.zeros((len(labels), len(true_labels)))
    masks = {labels.index(label): each.mask for label, each in label_map.segments.items() if label in labels and label}
    rows = {mask: row for row, mask in masks.items()}
    for column, label in enumerate(true_labels):
        if (segment := (label_map.reference or {}).get(label)) is None:
            continue
        if (true := segment.mask) in rows:  # most structures keep their voxels, whatever their name
            volumes[rows[true], column] = true.volume
            continue
        for row, mask in masks.items():
            volumes[row, column] = shared(*sorted((mask, true), key=lambda each: len(each.starts))).volume
        volumes[labels.index(0), column] = max(true.volume - volumes[:, column].sum() - 1e-9 * true.volume, 0)
    return volumes
