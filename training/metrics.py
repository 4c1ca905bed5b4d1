"""Scores, each by the authors' protocol and by a sound one."""

from typing import NamedTuple

import numpy as np


class Overlaps(NamedTuple):
    """A value for each class. It is NaN for a class that is in neither the truth nor the prediction."""

    dice: np.ndarray
    iou: np.ndarray


def overlaps(truth: np.ndarray, predicted: np.ndarray, classes: int) -> Overlaps:
    both = np.bincount(truth[truth == predicted], minlength=classes)
    sizes = np.bincount(truth, minlength=classes) + np.bincount(predicted, minlength=classes)
    with np.errstate(invalid="ignore"):
        return Overlaps(2 * both / sizes, both / (sizes - both))
