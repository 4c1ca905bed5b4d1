"""An implant that is not yet accepted, or a guide laid on the bone, and how it is drawn."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ...core.anatomy.colours import GENERATED
from ...core.data.cloud import Cloud
from .colouring import ramp_colours
from .layer import Layer
from .picture import Dots, Key, Picture, Segments, solid
from .placement import figure

if TYPE_CHECKING:
    from ...core.tasks.implant.results import Draft, Implant

_RAMP = "turbo"
_ARROW_MM, _ARROW_COLOUR = 30.0, (40, 190, 90)
MAPS = {None: "plain", "doubt_mm": "its doubt", "thickness_mm": "its thickness"}
"""The fields that a piece can be coloured by."""


@dataclass(frozen=True, eq=False)
class Preview:
    """A generated `piece`, drawn on its bone. `distances` are those of a guide from the bone, in mm.

    `implant` is None for a guide that was only laid on the bone, and for a draft.
    `removed` flags the bone's resected points.
    """

    piece: Layer
    summary: str
    distances: np.ndarray | None = None
    implant: Implant | None = None
    removed: np.ndarray | None = None

    @property
    def cloud(self) -> Cloud:
        return self.piece.cloud

    @property
    def is_draft(self) -> bool:
        return self.implant is None and self.distances is None

    @property
    def is_overlay(self) -> bool:
        return self.distances is not None

    @classmethod
    def of_draft(cls, draft: Draft) -> Preview:
        return cls(_placed(draft.piece), "This is a draft. Making the implant…", removed=draft.is_removed)

    @classmethod
    def of_implant(cls, implant: Implant) -> Preview:
        piece = implant.piece
        assert piece is not None
        summary = "\n".join([implant.summary, *implant.notices])
        return cls(_placed(piece), summary, None, implant, implant.is_removed)

    @classmethod
    def of_overlay(cls, layer: Layer, guide: Layer | None, structure: str | None) -> Preview:
        from ...core.tasks.implant.mirroring import mirror_and_register

        overlay = mirror_and_register(layer.as_listed, guide and guide.as_listed, structure=structure)
        apart = overlay.distances
        summary = (
            f"The guide{', mirrored,' * overlay.mirrored} lies {figure(apart.mean())} mm from the bone on average, "
            f"and 95% of it within {figure(np.percentile(apart, 95))} mm."
        )
        return cls(_placed(overlay.cloud), summary, apart)

    def picture(self, base: Picture, layer: Layer, field: str | None) -> Picture:
        """`field` is one of the `MAPS`."""
        dots, colours, key = dict(base.dots), GENERATED, Key(swatches=(("generated", GENERATED),))
        placement, surface = self.piece.placement, None if layer.look.as_points else self.piece.surface
        if self.removed is not None:
            dots[str(layer.key)] = layer.drawing[0].showing(layer.shown & ~self.removed)
        values, title = self.distances, "The guide, by distance"
        if self.implant and field:
            values, title = self.cloud.fields[field], f"Generated, by {MAPS[field]}"
        if values is not None:
            # A few stray points would otherwise flatten the map.
            top = max(float(np.percentile(values, 90 if field and self.implant else 99)), 0.1)
            colours, key = ramp_colours(values / top, _RAMP), Key(title, _RAMP, "0", f"{figure(top)} mm")
            surface = None  # a generated surface is magenta whatever its points are
        dots["implant"] = Dots(placement, solid(colours, len(placement)), surface=surface)
        return replace(base, dots=dots, key=key)

    def arrows(self) -> list[Segments]:
        """One that points the way in, and ends just short of the piece."""
        if self.implant is None or (along := self.implant.direction) is None:
            return []
        size, points = _ARROW_MM / self.cloud.space.mm, self.cloud.points
        centre, across = points.mean(axis=0), np.linalg.svd(along[None])[2][1:]
        tip = centre + (((points - centre) * along).sum(axis=1).min() - 0.05 * size) * along
        tails = [-along, *(0.1 * side - 0.25 * along for side in (*across, *-across))]
        ends = self.piece.placement.to_world(np.array([(tip, tip + size * tail) for tail in tails]))
        return [Segments(ends, np.tile(_ARROW_COLOUR, (len(ends), 1)), width=3)]

    def accepted(self) -> Layer:
        return self.piece


def _placed(cloud: Cloud) -> Layer:
    layer = Layer.of(cloud)
    return replace(layer, placement=layer.placement.with_normals(cloud))
