"""The edits that a user makes to a layer. Each returns a new layer, for `Document.edit`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ...core.anatomy.names import plain_name
from ...core.data.cloud import Cloud, Colour
from ...core.errors import MedPointsError
from .colouring import CONFIDENCE, DISAGREEMENT, FILE_LABELS, PREDICTION
from .layer import Layer, Look
from .structures import UNLABELLED, Labelling, colours_of


def segmented(layer: Layer, cloud: Cloud) -> Layer:
    return replace(layer.with_cloud(cloud), segmented_here=True).with_look(
        visible=True, colouring=PREDICTION, hidden_predicted=frozenset(), doubt_below=None
    )


def relabelled(layer: Layer, chosen: np.ndarray, name: str) -> Layer:
    """Give the chosen points to the named structure, which is made if it is new. The user is sure of them."""
    cloud = layer.cloud
    label = label_for(cloud, name)
    labels = np.zeros(len(cloud), np.int64) if cloud.labels is None else cloud.labels.copy()
    labels[chosen] = label
    names = cloud.label_names if label == 0 else {label: name.strip()} | cloud.label_names
    confidence = None if cloud.confidence is None else cloud.confidence.copy()
    if confidence is not None:
        confidence[chosen] = 1
    return showing_editable(layer.with_cloud(cloud.replace(labels=labels, label_names=names, confidence=confidence)))


def showing_editable(layer: Layer) -> Layer:
    """The layer coloured so that a change to its labels can be seen."""
    if layer.prediction is None:
        return layer.with_look(colouring=FILE_LABELS)
    shows_it = layer.colouring in (PREDICTION, CONFIDENCE, DISAGREEMENT)
    return layer if shows_it else layer.with_look(colouring=PREDICTION)


def label_for(cloud: Cloud, name: str) -> int:
    """The label of the structure with this name, or an unused one."""
    if not name.strip():
        raise MedPointsError("Name the structure first.")
    known = {0: UNLABELLED} | {k: v for k, v in cloud.label_names.items() if k}
    if cloud.labels is not None:
        known |= {each.label: each.name for each in Labelling(cloud, predicted=False).structures}
    exact = [label for label, other in known.items() if other == name.strip()]
    alike = [label for label, other in known.items() if plain_name(other) == plain_name(name) != ""]
    return next(iter(exact + alike), max(known) + 1)


def colour_for(cloud: Cloud, name: str) -> Colour:
    """The colour that the named structure has, or would have once it had points."""
    label = label_for(cloud, name)
    return colours_of([label], {label: name.strip()} | cloud.label_names, cloud.label_colours)[label]


def renamed(layer: Layer, label: int, name: str) -> Layer:
    """Rename a structure. Giving it the name of another merges the two."""
    cloud = layer.cloud
    assert cloud.labels is not None
    other = label_for(cloud, name)
    if label == 0 or (other != label and (other == 0 or other in cloud.label_names or (cloud.labels == other).any())):
        return relabelled(layer, cloud.labels == label, name)
    return layer.with_cloud(cloud.replace(label_names=cloud.label_names | {label: name.strip()}))


def declared(layer: Layer, field: str, value: str | float | None) -> Layer:
    """Set "frame" or "mm_per_unit" on the user's word. The coordinates stay as they are."""
    cloud = layer.cloud.replace(**{field: value}, inferred=layer.cloud.inferred - {field})
    return layer.with_cloud(cloud)


def extracted(layer: Layer, labels: Collection[int]) -> Layer:
    """The listed structures as a cloud of their own."""
    assert layer.labelling is not None
    names = [layer.labelling.name_of(label) for label in labels]
    rows = np.isin(layer.labelling.labels, list(labels))
    name = f"{layer.cloud.name} {names[0] if len(names) == 1 else 'part'}"
    part = layer.cloud.subset(rows).replace(name=name, notices=())
    return Layer(part, layer.placement.part(rows), Look(colouring=layer.colouring), layer.source)
