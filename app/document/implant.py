"""An implant that is not yet accepted, or a guide laid on the bone, and how it is drawn."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ...core.anatomy.colours import GENERATED
from ...core.data.cloud import Cloud
from .colouring import ramp_colours
from .layer import Layer
from .picture import Dots, Key, Picture, solid
from .placement import figure

if TYPE_CHECKING:
    from ...core.tasks.implant.implanting import Draft, Implant

_RAMP = "turbo"


@dataclass(frozen=True, eq=False)
class Preview:
    """A generated `piece`, drawn on its bone. `values` are lengths in mm for a heat map, which is called `title`.

    `implant` is None for a guide that was only laid on the bone, and for a draft, which has no `values` either.
    `removed` flags the bone's resected points.
    """

    piece: Layer
    values: np.ndarray | None
    title: str
    summary: str
    implant: Implant | None = None
    removed: np.ndarray | None = None

    @property
    def cloud(self) -> Cloud:
        return self.piece.cloud

    @property
    def is_draft(self) -> bool:
        return self.values is None

    @property
    def is_overlay(self) -> bool:
        return self.implant is None and not self.is_draft

    @classmethod
    def of_draft(cls, draft: Draft) -> Preview:
        return cls(_placed(draft.piece), None, "", "This is a draft. Making the implant…", None, draft.is_removed)

    @classmethod
    def of_implant(cls, implant: Implant) -> Preview:
        from ...core.tasks.implant.implanting import DOUBT

        piece = implant.piece
        assert piece is not None
        summary = "\n".join([implant.summary, *implant.notices])
        return cls(_placed(piece), piece.fields[DOUBT], "Generated, by doubt", summary, implant, implant.is_removed)

    @classmethod
    def of_overlay(cls, layer: Layer, guide: Layer | None, structure: str | None) -> Preview:
        from ...core.tasks.implant.mirroring import mirror_and_register

        overlay = mirror_and_register(layer.as_listed, guide and guide.as_listed, structure=structure)
        apart = overlay.distances
        summary = (
            f"The guide{', mirrored,' * overlay.mirrored} lies {figure(apart.mean())} mm from the bone on average, "
            f"and 95% of it within {figure(np.percentile(apart, 95))} mm."
        )
        return cls(_placed(overlay.cloud), apart, "The guide, by distance", summary)

    def picture(self, base: Picture, layer: Layer, heat_map: bool) -> Picture:
        dots, colours, key = dict(base.dots), GENERATED, Key(swatches=(("generated", GENERATED),))
        placement, surface = self.piece.placement, None if layer.look.as_points else self.piece.surface
        if self.removed is not None:
            dots[str(layer.key)] = layer.drawing[0].showing(layer.shown & ~self.removed)
        if self.values is not None and (heat_map or self.implant is None):
            # A few stray points would otherwise flatten the map.
            top = max(float(np.percentile(self.values, 99)), 0.1)
            colours, key = ramp_colours(self.values / top, _RAMP), Key(self.title, _RAMP, "0", f"{figure(top)} mm")
            surface = None  # a generated surface is magenta whatever its points are
        dots["implant"] = Dots(placement, solid(colours, len(placement)), surface=surface)
        return replace(base, dots=dots, key=key)

    def accepted(self) -> Layer:
        return self.piece


def _placed(cloud: Cloud) -> Layer:
    layer = Layer.of(cloud)
    return replace(layer, placement=layer.placement.with_normals(cloud))
