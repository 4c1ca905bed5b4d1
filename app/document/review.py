"""A finding in its surroundings, as it is and as it would be mended."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ...core.analysis.findings import Finding, mended
from . import edits
from .layer import Layer
from .picture import Picture

_FAINT, _GLASSY = 0.06, 0.3
_AROUND_MM = 50
_HIDES = 20
"""A structure of so many times a finding's volume would hide what it is to be given."""


def mended_layer(layer: Layer, findings: Iterable[Finding]) -> Layer:
    return edits.edited(edits.showing_file_labels(layer), lambda cloud: mended(cloud, findings))


def concerned(layer: Layer, finding: Finding) -> set[str]:
    """The structures that lose or gain by it. None, if it is about the whole case."""
    names = {name for move in finding.moves for name in (layer.editable.name_of(move.label), move.heir)}
    return (names | {finding.structure}) - {""}


def rows_of(layer: Layer, names: set[str]) -> np.ndarray:
    own = layer.editable
    return np.array([not names or own.name_of(label) in names for label in own.used])[own.places]


def in_surroundings(layer: Layer, finding: Finding) -> Layer:
    """What it concerns is solid, the structures near its position are faint, and the others are hidden."""
    names, own, mm = concerned(layer, finding), layer.editable, layer.cloud.space.mm
    if not names:
        return layer.with_hidden(frozenset())
    near = np.square(layer.cloud.points - finding.position).sum(axis=1) < (_AROUND_MM / mm) ** 2
    around = {own.name_of(label) for label in np.unique(own.ids[near]).tolist()} - names
    opacities = dict.fromkeys(around, _FAINT)
    losers, label_map = {move.label for move in finding.moves}, layer.as_listed.label_map
    for label, segment in label_map.segments.items() if label_map and losers else ():
        is_large = segment.mask.volume * layer.cloud.space.ml > _HIDES * finding.ml
        if own.name_of(label) in names and label not in losers and is_large:
            opacities[own.name_of(label)] = _GLASSY
    shown = names | around if layer.surface and not layer.look.as_points else names
    hidden = frozenset(label for label in own.used if own.name_of(label) not in shown)
    return layer.with_hidden(hidden).with_look(opacities=frozenset(opacities.items()), doubt_below=None)


def picture_of(layer: Layer, finding: Finding, caption: str) -> Picture:
    return Picture({"review": in_surroundings(layer, finding).drawing[0]}, caption=caption)
