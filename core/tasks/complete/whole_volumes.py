"""The volume that an organ would have if the scan had not cut it off."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ...analysis.pieces import surrounding
from ...convert.fills import filled_with
from ...data.cloud import Cloud
from ...networks.models import load_model
from ...runtime.devices import DeviceChoice, run_on
from .completion import posed
from .remnants import TooLittleLeftError
from .signed_distance import Encoded

_CAUTION = 2.0
"""The interval's ends are the volumes within surfaces that are drawn in and out by so many scales of their error."""
_MOST_MISSING = 0.45
"""The share of an organ that may be made up. From less of it than the rest, the model guesses far too small."""


class WholeVolume(NamedTuple):
    ml: float
    low_ml: float
    high_ml: float


def whole_volume(cloud: Cloud, label: int, device: DeviceChoice = None) -> tuple[WholeVolume | None, tuple[str, ...]]:
    """Of a structure that is cut off, or None if too little of it is in the scan; and any notice."""
    return run_on(device, partial(_whole_volume, cloud, label))


def _whole_volume(cloud: Cloud, label: int, device: torch.device) -> WholeVolume | None:
    assert cloud.label_map
    model, none = load_model("complete", None, device), np.zeros(len(cloud), bool)
    measured, added = cloud.label_map.segments[label].mask.volume * cloud.space.ml, np.zeros(3)
    for edge in cloud.label_map.edges_of(label):
        try:
            problem = posed(cloud, label, edge, model)
        except TooLittleLeftError:
            return None
        if problem is None:
            return None
        estimate = Encoded(model, problem.remnant, problem.gap).estimate().moved(problem.to_cloud)
        for place, caution in enumerate((0, _CAUTION, -_CAUTION)):
            completion = filled_with(cloud, label, none, estimate.surface(caution), edge, surrounding(cloud))
            before, after = completion.volumes_ml or (0, 0)
            added[place] += after - before
    return WholeVolume(*(measured + added).tolist()) if added[0] <= _MOST_MISSING * (measured + added[0]) else None
