"""The edits that a user makes to a layer. Each returns a new layer, for `Document.edit`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from ...core.analysis.islands import remove_islands
from ...core.analysis.pieces import piece_at
from ...core.anatomy.colours import Colour, palette
from ...core.anatomy.identity import class_of
from ...core.anatomy.names import name_of
from ...core.convert.sampling import with_enough_points
from ...core.data import edits as source_edits
from ...core.data.cloud import Cloud
from ...core.data.edits import Selection, nearest_to, number_for, selected
from ...core.data.labelling import Labelling
from ...core.errors import MedPointsError
from ...core.geometry.masks import Depths, Mask
from .colouring import CONFIDENCE, DISAGREEMENT, FILE_LABELS, PREDICTION, first_colouring
from .layer import Layer, Look


def segmented(layer: Layer, cloud: Cloud) -> Layer:
    return layer.with_cloud(cloud).with_look(
        visible=True, colouring=first_colouring(cloud), hidden_predicted=frozenset(), doubt_below=None
    )


def relabelled(layer: Layer, chosen: Selection, name: str) -> Layer:
    """Give what is chosen, of the listed labels, to the named structure, which is made if it is new."""
    return _with_structure(layer, name, lambda cloud, label: source_edits.relabelled(cloud, {label: chosen}))


def painted(layer: Layer, stroke: Mask, name: str) -> Layer:
    """The same for any voxels, with a label or without. Those of hidden structures stay theirs."""
    return _with_structure(layer, name, lambda cloud, label: source_edits.painted(cloud, stroke, label, layer.hidden))


def without_islands(layer: Layer) -> Layer:
    """Of the shown structures. The cloud's only notice says what was done, if anything."""
    shown = set(layer.editable.used) - layer.hidden
    return edited(layer, lambda cloud: remove_islands(cloud.replace(notices=()), labels=shown))


def in_region(layer: Layer, depths: Depths, labels: Collection[int]) -> Selection:
    """What these structures have in a region of the world, less what the filter for doubt leaves out."""
    cloud, placement = layer.as_listed, layer.placement
    return _shown(layer, selected(cloud, lambda points: depths(placement.to_world(points)) / placement.scale, labels))


def piece_of(layer: Layer, label: int, position: np.ndarray) -> Selection:
    """As `in_region`, for the piece of a structure that lies at a position in the cloud."""
    return _shown(layer, piece_at(layer.as_listed, label, position))


def _shown(layer: Layer, chosen: Selection) -> Selection:
    return chosen if layer.shown is layer.in_shown_structures else nearest_to(layer.as_listed, chosen, layer.shown)


def rebased(result: Layer, now: Layer) -> Layer:
    """An edit that a worker made, shown as its layer has come to be shown meanwhile."""
    return showing_editable(replace(result, look=now.look).with_skin(now.skin))


def edited(layer: Layer, change: Callable[[Cloud], Cloud]) -> Layer:
    """With a change to the labels that are listed, which may be the file's own beside a prediction."""
    cloud = layer.cloud
    return layer.with_cloud(change(cloud.swapped()).swapped() if layer.editable is cloud.reference else change(cloud))


def _with_structure(layer: Layer, name: str, change: Callable[[Cloud, int], Cloud]) -> Layer:
    label = label_for(layer, name)

    def named(cloud: Cloud) -> Cloud:
        own = (cloud := change(cloud, label)).labelling
        return cloud.replace(labelling=own.replace(names={label: name.strip()} | own.names)) if label else cloud

    return showing_editable(edited(layer, named))


def reassigned(layer: Layer, names: Mapping[int, str]) -> Layer:
    """Give all of each structure to the named one, all at once. The points move, so a file's name keeps its number."""
    own, numbers, naming = layer.editable, {}, layer
    for label, name in names.items():
        numbers[label] = number = label_for(naming, name)
        table = naming.editable.names if number == 0 else {number: name} | naming.editable.names
        naming = with_labelling(naming, naming.editable.replace(names=table))
    ids = np.array([numbers.get(label, label) for label in own.used], np.int64)[own.places]
    return showing_editable(with_labelling(layer, own.corrected(ids, naming.editable.names)))


def recoloured(layer: Layer, labels: Collection[int], colour: Colour) -> Layer:
    own = layer.editable
    return showing_editable(with_labelling(layer, own.replace(colours=own.colours | dict.fromkeys(labels, colour))))


def with_labelling(layer: Layer, labelling: Labelling) -> Layer:
    """In place of the one that is edited."""
    return edited(layer, lambda cloud: cloud.replace(labelling=labelling))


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
    return number_for(layer.cloud.swapped() if layer.editable is layer.cloud.reference else layer.cloud, name.strip())


def colour_for(layer: Layer, name: str) -> Colour:
    """The colour that the named structure has, or would have once it had points."""
    label, own = label_for(layer, name), layer.editable
    return palette([label], {label: name.strip()} | own.names, own.colours)[label]


def renamed(layer: Layer, label: int, name: str) -> Layer:
    """Rename a structure. Giving it the name of another merges the two."""
    own, other = layer.editable, label_for(layer, name)
    if label == 0 or (other != label and (other in own.palette or other in layer.cloud.reference.names)):
        return reassigned(layer, {label: name})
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
    name = f"{layer.cloud.name} {names[0] if len(names) == 1 else 'part'}"
    part = layer.cloud.subset(np.isin(layer.labelling.ids, list(labels))).replace(name=name, notices=())
    return Layer.of(
        with_enough_points(part), layer.file, Look(colouring=layer.colouring, as_points=layer.look.as_points)
    )


def cloud_renamed(layer: Layer, name: str) -> Layer:
    """A structure that was named after the cloud's file takes the new name too, so that the old one is gone."""

    def renaming(own: Labelling) -> Labelling:
        private = {label: name for label, old in own.names.items() if old in own.private_names and not class_of(old)}
        return own.replace(names=own.names | private, private_names=own.private_names | {name}) if private else own

    cloud = layer.cloud
    return layer.with_cloud(
        cloud.replace(name=name, labelling=renaming(cloud.labelling), reference=renaming(cloud.reference))
    )
