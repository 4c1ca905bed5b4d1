"""The edits that a user makes to a layer. Each returns a new layer, for `Document.edit`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ...core.anatomy.colours import Colour, palette
from ...core.anatomy.identity import standard_name
from ...core.anatomy.names import name_of
from ...core.convert.solids import with_enough_points
from ...core.data.cloud import Cloud
from ...core.data.labelling import Labelling
from ...core.errors import MedPointsError
from .colouring import CONFIDENCE, DISAGREEMENT, FILE_LABELS, PREDICTION
from .layer import Layer, Look
from .slices import lies_on


def segmented(layer: Layer, cloud: Cloud) -> Layer:
    return layer.with_cloud(cloud).with_look(
        visible=True, colouring=PREDICTION, hidden_predicted=frozenset(), doubt_below=None
    )


def relabelled(layer: Layer, chosen: np.ndarray, name: str) -> Layer:
    """Give the chosen points to the named structure, which is made if it is new. The user is sure of them."""
    labelling, label = layer.editable, label_for(layer, name)
    ids = labelling.ids.copy()
    ids[chosen] = label
    names = labelling.names if label == 0 else {label: name.strip()} | labelling.names
    return with_ids(layer, ids, names, chosen)


def reassigned(layer: Layer, names: Mapping[int, str]) -> Layer:
    """Give all of each structure to the named one, all at once. The points move, so a file's name keeps its number."""
    own, numbers, naming = layer.editable, {}, layer
    for label, name in names.items():
        numbers[label] = number = label_for(naming, name)
        table = naming.editable.names if number == 0 else {number: name} | naming.editable.names
        naming = with_labelling(naming, naming.editable.replace(names=table))
    ids = np.array([numbers.get(label, label) for label in own.used], np.int64)[own.places]
    return with_ids(layer, ids, naming.editable.names)


def with_ids(layer: Layer, ids: np.ndarray, names: dict[int, str], confirmed: np.ndarray | None = None) -> Layer:
    return showing_editable(with_labelling(layer, layer.editable.corrected(ids, names, confirmed)))


def recoloured(layer: Layer, labels: Collection[int], colour: Colour) -> Layer:
    own = layer.editable
    return showing_editable(with_labelling(layer, own.replace(colours=own.colours | dict.fromkeys(labels, colour))))


def with_labelling(layer: Layer, labelling: Labelling) -> Layer:
    """In place of the one that is edited."""
    field = "reference" if layer.editable is layer.cloud.reference else "labelling"
    return layer.with_cloud(layer.cloud.replace(**{field: labelling}))


def showing_editable(layer: Layer) -> Layer:
    """The layer coloured so that a change to its labels can be seen."""
    if layer.editable is not layer.prediction:
        return showing_file_labels(layer)
    shows_it = layer.colouring in (PREDICTION, CONFIDENCE, DISAGREEMENT)
    return layer if shows_it else layer.with_look(colouring=PREDICTION)


def showing_file_labels(layer: Layer) -> Layer:
    return layer.with_look(colouring=FILE_LABELS) if layer.file_labelling else layer


def label_for(layer: Layer, name: str) -> int:
    """The label of the structure with this name, in the edited labelling or else in the other, or an unused one."""
    if not name.strip():
        raise MedPointsError("Name the structure first.")
    own, cloud = layer.editable, layer.cloud
    known = {label: own.name_of(label) for label in (0, *own.names, *own.used)}
    listed = cloud.source.outline.listed_names if cloud.source else {}
    known |= {k: v for k, v in (listed | cloud.labelling.names | cloud.reference.names).items() if k not in known}
    exact = [label for label, other in known.items() if other == name.strip()]
    alike = [label for label, other in known.items() if standard_name(other) == standard_name(name)]
    return next(iter(sorted(exact + alike, key=lambda label: label not in own.palette)), max(known) + 1)


def colour_for(layer: Layer, name: str) -> Colour:
    """The colour that the named structure has, or would have once it had points."""
    label, own = label_for(layer, name), layer.editable
    return palette([label], {label: name.strip()} | own.names, own.colours)[label]


def renamed(layer: Layer, label: int, name: str) -> Layer:
    """Rename a structure. Giving it the name of another merges the two."""
    own, other = layer.editable, label_for(layer, name)
    if label == 0 or (other != label and (other in own.palette or other in layer.cloud.reference.names)):
        return relabelled(layer, own.ids == label, name)
    # The colour went with the old name.
    colours = {k: colour for k, colour in own.colours.items() if k != label or not own.predicted}
    revised = own.corrected(own.ids, own.names | {label: name.strip() or name_of(label, {})}, own.ids == label)
    return with_labelling(layer, revised.replace(colours=colours))


def declared(layer: Layer, field: str, value: str | float | None) -> Layer:
    """Set "frame" or "mm_per_unit" on the user's word. The coordinates stay as they are."""
    return layer.with_cloud(layer.cloud.replace(**{field: value}))


def extracted(layer: Layer, labels: Collection[int]) -> Layer:
    """The listed structures as a cloud of their own, with their part of the source and enough points to work on."""
    assert layer.labelling is not None
    names = [layer.labelling.name_of(label) for label in labels]
    rows = np.isin(layer.labelling.ids, list(labels))
    name = f"{layer.cloud.name} {names[0] if len(names) == 1 else 'part'}"
    part = layer.cloud.subset(rows).replace(name=name, notices=())
    dense = with_enough_points(part)
    alone = Layer.of(dense, layer.source, Look(colouring=layer.colouring, as_points=layer.look.as_points))
    placement = layer.placement.part(rows) if dense is part else alone.placement.with_normals(dense)
    return replace(alone, placement=placement, image=layer.image if lies_on(dense, layer.image) else None)
