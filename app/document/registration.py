"""One cloud laid on another, coloured by how far it lies from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .colouring import FIELD, ramp_colours
from .layer import Layer, Look
from .picture import Dots, Key, Picture, solid
from .placement import figure

_RAMP = "turbo"


@dataclass(frozen=True, eq=False)
class Registered:
    """`layer` is the moved copy, which is not in the document until it is kept."""

    layer: Layer
    distances: np.ndarray

    @classmethod
    def of(cls, moving: Layer, fixed: Layer) -> Registered:
        """Hidden structures take no part."""
        from ...core.tasks.shapes.alignment import DISTANCE, register

        own, target = (
            each.as_listed.subset(each.in_shown_structures) if each.hidden else each.as_listed
            for each in (moving, fixed)
        )
        result = register(own, target)
        cloud = result.cloud.replace(name=f"{own.name} on {target.name}")
        return cls(Layer.of(cloud, look=Look(colouring=FIELD + DISTANCE)), result.distances)

    @property
    def summary(self) -> str:
        mean, most = figure(self.distances.mean()), figure(np.percentile(self.distances, 95))
        return f"It lies {mean} {self._unit} from the fixed cloud on average, and 95% within {most} {self._unit}."

    @property
    def _unit(self) -> str:
        return "mm" if self.layer.cloud.mm_per_unit else "units"

    def picture(self, fixed: Layer | None) -> Picture:
        top = max(float(np.percentile(self.distances, 99)), 1e-6)  # a few strays would otherwise flatten the map
        colours = solid(ramp_colours(self.distances / top, _RAMP), len(self.distances))
        dots = Dots(self.layer.placement, colours, surface=self.layer.surface, blended=True)
        key = Key("Distance to the fixed cloud", _RAMP, "0", f"{figure(top)} {self._unit}")
        around = {"fixed": fixed.drawing[0].as_backdrop(fixed.shown)} if fixed else {}
        return Picture({"registered": dots} | around, key=key)
