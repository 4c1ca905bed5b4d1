"""One open cloud, and how it is shown."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...core.analysis.overlap import Agreement, agreement
from ...core.analysis.pieces import surrounding
from ...core.anatomy.colours import GENERATED
from ...core.data.cloud import Cloud
from ...core.data.label_map import LabelMap
from ...core.data.labelling import Labelling
from ...core.progress import Progress, silent
from .colouring import DISAGREEMENT, FILE_LABELS, PLAIN, PREDICTION, coloured, colourings, first_colouring
from .picture import Dots, Key, with_alpha
from .placement import WorldPoints
from .skin import Skin, Surface
from .structures import file_labelling_of, prediction_of

_QUICK_FACES, _QUICK_RUNS = 300_000, 25_000
_VEIL = 0.06
_agreements: WeakKeyDictionary[Cloud, Agreement] = WeakKeyDictionary()
"""By the cloud, since each change of the look makes a new layer."""


@dataclass(frozen=True)
class Look:
    """Choices that change what is drawn, and never the data."""

    visible: bool = True
    colouring: str = PLAIN
    hidden_predicted: frozenset[int] = frozenset()
    hidden_from_file: frozenset[int] = frozenset()
    doubt_below: float | None = None
    """Show only the points whose confidence is lower than this."""
    as_points: bool = False
    """Even if the cloud has a surface."""
    opacities: frozenset[tuple[str, float]] = frozenset()
    """Of the structures with these names, where they are drawn as surfaces."""


@dataclass(frozen=True, eq=False)
class Layer:
    """`key` names the layer for as long as it is open, whatever is done to its cloud. `file` is where it came from."""

    cloud: Cloud
    placement: WorldPoints
    look: Look = Look()
    file: str = ""
    key: int = 0
    skin: Skin | None = None

    @classmethod
    def of(cls, cloud: Cloud, file: str = "", look: Look | None = None) -> Layer:
        """Takes seconds for millions of points or triangles, so workers call it."""
        return cls.at_first(cloud, file, look).with_own_skin()

    @classmethod
    def at_first(cls, cloud: Cloud, file: str = "", look: Look | None = None) -> Layer:
        """Without its skin, if that is slow to make."""
        layer = cls(cloud, WorldPoints.of(cloud), look or _first_look(cloud), file)
        _, source = layer.placement.preview, cloud.source
        if isinstance(source, LabelMap):
            is_slow = sum(len(segment.mask.starts) for segment in source.segments.values()) > _QUICK_RUNS
        else:
            is_slow = source is not None and len(source.face_sizes) > _QUICK_FACES
        return layer if is_slow else layer.with_own_skin()

    @property
    def needs_skin(self) -> bool:
        """Whether its source is not drawn yet, or is drawn as it was before an edit."""
        return self.cloud.source is not None and not (self.skin and self.skin.shows(self.as_listed))

    def with_own_skin(self, progress: Progress = silent) -> Layer:
        if not self.needs_skin:
            return self
        return replace(self, skin=Skin.of(self.as_listed, self.placement, self.skin, progress))

    def with_cloud(self, cloud: Cloud) -> Layer:
        """For its cloud after an edit."""
        return replace(self, cloud=cloud, placement=self.placement.after_edit(self.cloud, cloud)).with_skin(self.skin)

    def with_skin(self, skin: Skin | None) -> Layer:
        """The skin may have been made before the cloud was given its frame."""
        return replace(self, skin=skin and skin.moved_for(self.cloud))

    def with_look(self, **changes: Any) -> Layer:
        return replace(self, look=replace(self.look, **changes))

    def with_hidden(self, labels: frozenset[int]) -> Layer:
        return self.with_look(**{"hidden_predicted" if self.lists_prediction else "hidden_from_file": labels})

    def with_opacity(self, names: set[str], opacity: float) -> Layer:
        others = {pair for pair in self.look.opacities if pair[0] not in names}
        return self.with_look(opacities=frozenset(others | {(name, opacity) for name in names if opacity < 1}))

    @cached_property
    def surface(self) -> Surface | None:
        """The source's, whether or not it is what is drawn."""
        return Surface.on(self.as_listed, self.skin) if self.skin and self.cloud.source else None

    @cached_property
    def prediction(self) -> Labelling | None:
        return prediction_of(self.cloud)

    @cached_property
    def file_labelling(self) -> Labelling | None:
        return file_labelling_of(self.cloud)

    @property
    def agreement(self) -> Agreement | None:
        if not (self.prediction and self.file_labelling):
            return None
        if self.cloud not in _agreements:
            _agreements[self.cloud] = agreement(self.prediction, self.file_labelling, voxels=self.cloud.label_map)
        return _agreements[self.cloud]

    @property
    def colouring(self) -> str:
        return self.look.colouring if self.look.colouring in colourings(self.cloud) else PLAIN

    @property
    def labelling(self) -> Labelling | None:
        """The labels that are listed, named under the cursor, and hidden by structure."""
        if self.colouring == PLAIN:
            return self.prediction
        return self.file_labelling if self.colouring == FILE_LABELS else self.prediction or self.file_labelling

    @property
    def lists_prediction(self) -> bool:
        return self.prediction is not None and self.labelling is self.prediction

    @property
    def editable(self) -> Labelling:
        """The labels that an edit changes: those that are listed, or else the cloud's only ones."""
        return self.labelling or self.cloud.labelling

    @cached_property
    def as_listed(self) -> Cloud:
        """The cloud with the listed labels as its own, which is what is measured, and exported by structure."""
        return self.cloud if self.editable is self.cloud.labelling else self.cloud.with_reference_as_labels()

    @property
    def solid_labels(self) -> list[int]:
        """Those that a brush or a lasso takes: neither hidden nor see-through."""
        own, glassy = self.editable, dict(self.look.opacities) if self.surface and not self.look.as_points else {}
        shown = [label for label in own.used if label not in self.hidden]
        return [label for label in shown if own.name_of(label) not in glassy] or shown

    @property
    def hidden(self) -> frozenset[int]:
        if self.labelling is None:
            return frozenset()
        return self.look.hidden_predicted if self.lists_prediction else self.look.hidden_from_file

    @cached_property
    def in_shown_structures(self) -> np.ndarray:
        if self.labelling is None or not self.hidden:
            return np.ones(len(self.cloud), bool)
        return np.array([label not in self.hidden for label in self.labelling.used])[self.labelling.places]

    @cached_property
    def shown(self) -> np.ndarray:
        if self.look.doubt_below is None or self.cloud.confidence is None:
            return self.in_shown_structures
        return self.in_shown_structures & (self.cloud.confidence < self.look.doubt_below)

    @cached_property
    def drawing(self) -> tuple[Dots, Key | None]:
        judged = self.agreement if self.colouring == DISAGREEMENT else None
        colours, key = coloured(self.cloud, self.colouring, judged, self.key)
        colours, surface = with_alpha(colours, self.shown), None if self.look.as_points else self.surface
        if surface and self.labelling and (opacities := dict(self.look.opacities)):
            shares = np.array([opacities.get(self.labelling.name_of(label), 1) for label in self.labelling.used])
            colours[:, 3] = np.ceil(colours[:, 3] * shares[self.labelling.places])
        if self.cloud.generated is not None and self.cloud.generated.any():
            # In every colouring: made-up points must never pass for measured ones.
            colours[self.cloud.generated, :3] = GENERATED
            key = replace(key or Key(), swatches=(*(key.swatches if key else ()), ("generated", GENERATED)))
        blended = self.colouring not in (PLAIN, PREDICTION, FILE_LABELS, DISAGREEMENT)
        return Dots(self.placement, colours, self.key, surface=surface, blended=blended), key

    @cached_property
    def sure_points(self) -> Dots | None:
        """Those that the doubt filter leaves out, as specks: they give the doubtful ones their place in the body."""
        if self.shown is self.in_shown_structures:
            return None
        return self.drawing[0].as_backdrop(self.in_shown_structures & ~self.shown)

    def describe(self, row: int) -> str:
        """What to say of the point under the cursor."""
        cloud, words = self.cloud, []
        if self.labelling:
            words.append(self.labelling.name_of(int(self.labelling.ids[row])))
        if cloud.generated is not None and cloud.generated[row]:
            words.append("generated")
        elif self.lists_prediction:
            if cloud.confidence is not None and np.isfinite(cloud.confidence[row]) and cloud.labelling.origins[row]:
                words.append(f"{cloud.confidence[row]:.0%}")
            if self.file_labelling and self.file_labelling.ids[row]:
                words.append(f"file: {self.file_labelling.name_of(int(self.file_labelling.ids[row]))}")
        return "  ·  ".join(words)


def _first_look(cloud: Cloud) -> Look:
    """A label for the rest of the body would hide the whole case. It starts see-through or, as points, hidden."""
    look, around = Look(colouring=first_colouring(cloud)), frozenset(surrounding(cloud))
    if cloud.source is None:
        return replace(look, hidden_predicted=around, hidden_from_file=around)
    return replace(look, opacities=frozenset((cloud.labelling.name_of(label), _VEIL) for label in around))
