"""Starting one model from what another has learnt."""

import torch

from ..core.anatomy.identity import covers
from ..core.networks.models import Model


def take_weights(model: Model, start: Model) -> None:
    """Copy each weight that fits. An output takes the row of its own class, or else of one that includes it."""
    weights, outputs = model.network.state_dict(), _output_weights(model)
    rows = {}
    for row, name in enumerate(model.class_names):
        if sources := [name] * (name in start.class_names) or [own for own in start.class_names if covers(own, name)]:
            rows[row] = start.class_names.index(sources[0])
    # Regressions follow the classes.
    shared = min(model.config.regressions, start.config.regressions)
    rows |= {len(model.class_names) + number: len(start.class_names) + number for number in range(shared)}
    for name, tensor in start.network.state_dict().items():
        if name not in weights or weights[name].shape[1:] != tensor.shape[1:]:
            continue
        if name in outputs:
            weights[name][list(rows)] = tensor[list(rows.values())]
        elif len(tensor) <= len(weights[name]):
            weights[name][: len(tensor)] = tensor


def _output_weights(model: Model) -> set[str]:
    """The weights that have a row a class: those whose shape changes with the number of classes."""
    with torch.device("meta"):
        other = Model.untrained(model.config, (*model.class_names, "one more")).network.state_dict()
    return {name for name, tensor in model.network.state_dict().items() if tensor.shape != other[name].shape}
