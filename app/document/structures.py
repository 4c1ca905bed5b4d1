"""A cloud's named structures, and how two labellings of it compare."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.anatomy.colours import label_colours
from ...core.anatomy.identity import class_of
from ...core.anatomy.names import plain_name
from ...core.data.cloud import Cloud, Colour

UNLABELLED = "unlabelled"
_TABLE_LIMIT = 1 << 20


@dataclass(frozen=True)
class Structure:
    label: int
    name: str
    colour: Colour
    count: int


class Labelling:
    """One set of labels over a cloud: the model's prediction, or those of the file."""

    def __init__(self, cloud: Cloud, *, predicted: bool) -> None:
        assert cloud.labels is not None
        self.cloud = cloud
        self.labels = cloud.labels
        self.predicted = predicted

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        if self.labels.min() < 0 or self.labels.max() >= _TABLE_LIMIT:
            return np.unique(self.labels, return_inverse=True)
        # Counting is linear, where sorting five million labels would stall every stroke of the brush.
        present = np.bincount(self.labels) > 0
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[self.labels]

    @property
    def places(self) -> np.ndarray:
        """For each point, the place of its structure in `structures`."""
        return self._index[1]

    @cached_property
    def structures(self) -> list[Structure]:
        counts = np.bincount(self.places).tolist()
        labels = self._index[0].tolist()
        colours = colours_of(labels, self.cloud.label_names, self.cloud.label_colours)
        return [Structure(k, self.name_of(k), colours[k], count) for k, count in zip(labels, counts, strict=True)]

    def name_of(self, label: int) -> str:
        return UNLABELLED if label == 0 else self.cloud.label_names.get(label, f"label {label}")

    def colours(self) -> np.ndarray:
        return np.array([structure.colour for structure in self.structures], np.uint8)[self.places]


def colours_of(labels: list[int], names: dict[int, str], chosen: dict[int, Colour]) -> dict[int, Colour]:
    """The palette, asked with one point a label, which spares it a search through millions."""
    return label_colours(Cloud(np.zeros((len(labels), 3)), np.array(labels), names, label_colours=chosen))


def prediction_of(cloud: Cloud) -> Labelling | None:
    """A model's labels, which come with its confidence, and any corrections made to them."""
    if cloud.labels is None or (cloud.confidence is None and cloud.reference_labels is None):
        return None
    return Labelling(cloud, predicted=True)


def file_labelling_of(cloud: Cloud) -> Labelling | None:
    if cloud.reference_labels is not None:
        own = cloud.replace(labels=cloud.reference_labels, label_names=cloud.reference_names, label_colours={})
        return Labelling(own, predicted=False)
    if cloud.labels is None or cloud.confidence is not None:
        return None
    return Labelling(cloud, predicted=False)


@dataclass(frozen=True, eq=False)
class Agreement:
    """`compared` marks the points that can be judged, and `differs` those of them that are labelled otherwise."""

    compared: np.ndarray
    differs: np.ndarray
    dice: dict[str, float]
    """By the predicted class's name, for each class that either labelling has among the compared points."""
    mean_dice: float | None
    """Over the classes that the reference has."""

    @property
    def share(self) -> float | None:
        return 1 - float(self.differs.sum() / self.compared.sum()) if self.compared.any() else None


def agreement(predicted: Labelling, reference: Labelling, *, judge_all: bool = False) -> Agreement:
    """Compare by name, so that "rib_left_3" agrees with "rib".

    Points are left out where the reference is unlabelled or names what neither the prediction nor the shipped classes
    cover, since no answer there could be right; `judge_all` keeps them.
    """
    own = {plain_name(name): name for name in predicted.cloud.label_names.values()}
    own |= {plain_name(structure.name): structure.name for structure in predicted.structures}

    def counterpart(structure: Structure) -> str | None:
        name = own.get(plain_name(structure.name)) or class_of(structure.name)
        if judge_all:
            return name or structure.name
        return name if structure.label else None

    given = [structure.name for structure in predicted.structures]
    wanted = [counterpart(structure) for structure in reference.structures]
    classes = {name: code for code, name in enumerate(sorted({*given, *filter(None, wanted)}))}
    ours = np.array([classes[name] for name in given], np.int32)[predicted.places]
    theirs = np.array([classes[name] if name else -1 for name in wanted], np.int32)[reference.places]
    compared = theirs >= 0
    differs = compared & (ours != theirs)
    hits, claimed, true = (
        np.bincount(codes, minlength=len(classes))
        for codes in (ours[compared & ~differs], ours[compared], theirs[compared])
    )
    dice = {name: float(2 * hits[k] / (claimed[k] + true[k])) for name, k in classes.items() if claimed[k] + true[k]}
    present = [score for name, score in dice.items() if true[classes[name]]]
    return Agreement(compared, differs, dice, float(np.mean(present)) if present else None)
