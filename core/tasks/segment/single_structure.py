"""A structure on its own, as a mesh file holds it. The segmenter knows one by its neighbours, and here it has none."""

from itertools import compress

import numpy as np
import torch

from ...anatomy.identity import identity_of
from ...data.cloud import Cloud
from ...geometry.components import connected, rows_by_value
from ...networks.models import load_model
from ..naming import Reading, reading_of
from .inference import DensePrediction
from .postprocess import Outputs

_SURE_OF_A_BODY = 0.85
_SURE_OF_A_SHAPE = 0.8
_TOUCHING_THEIR_LIKE = ("vertebrae", "lung", "gluteus", "thoracic_vessel")


def as_one_class(
    prediction: DensePrediction, cloud: Cloud, outputs: Outputs, device: torch.device
) -> DensePrediction | None:
    """The prediction within the class that the classifier takes the whole cloud for, if it does."""
    sample = prediction.probabilities[:2048].cpu().numpy()
    if sample.max(1).mean() > _SURE_OF_A_BODY and (np.bincount(outputs.class_codes, sample.mean(0)) > 0.01).sum() > 3:
        return None
    reading = reading_of(load_model("classify", None, device), cloud)
    name, probability = reading.name, reading.probabilities[reading.name]
    own = np.array(outputs.classes) == name
    if not own.any() or probability < _SURE_OF_A_SHAPE:
        return None
    # To the classifier, a spine with the stumps of its ribs and sacrum is a spine.
    if name in _TOUCHING_THEIR_LIKE and sample[:, own].sum(1).mean() > 0.6:
        return None
    within = prediction.among(np.arange(len(prediction.xyz)), np.flatnonzero(own)) + 1e-6
    within = within * [_allowed(each, reading) for each in compress(outputs.names, own)]
    within /= within.sum(1, keepdims=True)
    if name not in _TOUCHING_THEIR_LIKE:
        starts = np.repeat(np.arange(len(within)), prediction.neighbours.shape[1])
        for rows in rows_by_value(connected(len(within), starts, prediction.neighbours.ravel())).values():
            within[rows] = within[rows].mean(0)
    probabilities = np.zeros(prediction.probabilities.shape, np.float32)
    probabilities[:, own] = within * probability
    return prediction._replace(probabilities=torch.from_numpy(probabilities))


def _allowed(name: str, reading: Reading) -> float:
    """Next to nothing for a structure of another side or level than the shape shows."""
    identity, levels = identity_of(name), reading.likely_levels
    fits = identity and reading.side in ("", identity.side) and (not levels or identity.level in levels)
    return 1.0 if fits else 1e-9
