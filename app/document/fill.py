"""A completion that is not yet accepted, and how far it lies from what was there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.anatomy.colours import GENERATED
from ...core.data.cloud import Cloud
from ...core.data.regions import Sphere
from ...core.data.results import Completion
from ...core.geometry.neighbours import distances_to
from ...core.geometry.normals import normals_of
from ...core.geometry.sampling import spread_rows
from ...core.tasks.complete.masking import structure_under
from .colouring import ramp_colours
from .layer import Layer
from .picture import Dots, Key, Picture, solid
from .placement import WorldPoints, length_text

REMOVED_COLOUR = (255, 255, 255)
_ERROR_RAMP = "turbo"
_SHARE_POINTS = 20_000


class Masks:
    """Sizes spheres on one cloud. In a labelled cloud a share counts the points of the structure at the centre."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self._samples: dict[int, np.ndarray] = {}

    def holding(self, centre: np.ndarray, row: int, share: float) -> Sphere:
        distances = np.linalg.norm(self._structure_at(row) - centre, axis=1)
        return Sphere(centre, float(np.quantile(distances, share)) or np.finfo(float).eps)

    def share_in(self, sphere: Sphere, row: int) -> float:
        return float(sphere.contains(self._structure_at(row)).mean())

    def _structure_at(self, row: int) -> np.ndarray:
        label = int(self.cloud.labelling.ids[row])
        if label not in self._samples:
            rows = np.flatnonzero(structure_under(self.cloud, self.cloud.points[row]))
            self._samples[label] = self.cloud.points[rows[spread_rows(len(rows), _SHARE_POINTS)]]
        return self._samples[label]


@dataclass(frozen=True, eq=False)
class Distances:
    """From each of some points to the nearest of some others, in the filled cloud's own units."""

    values: np.ndarray

    @classmethod
    def between(cls, points: np.ndarray, others: np.ndarray) -> Distances:
        return cls(distances_to(others, points))

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def percentile_95(self) -> float:
        return float(np.percentile(self.values, 95))


@dataclass(frozen=True, eq=False)
class Fill:
    """`error` runs from each generated point to the truth; `gaps` from each removed point to the fill.

    Each is None where there is nothing to measure. The truth is the removed points, or another cloud.
    """

    source: Cloud
    region: Sphere | None
    completion: Completion
    patch: WorldPoints | None
    removed: WorldPoints | None
    error: Distances | None
    gaps: Distances | None
    against_another: bool = False
    """Only then is `error` one: the removed points may be the damage."""

    @classmethod
    def measured(cls, layer: Layer, region: Sphere | None, completion: Completion, truth: Layer | None = None) -> Fill:
        generated, removed, placement = completion.generated, completion.removed, layer.placement
        true_points = placement.to_own(truth.placement.to_world(truth.cloud.points)) if truth else removed
        error = Distances.between(generated, true_points) if len(generated) and len(true_points) else None
        gaps = Distances.between(removed, generated) if len(generated) and len(removed) and not truth else None
        spacing = placement.own_spacing
        patch = ghost = None
        if len(generated):
            patch = WorldPoints(generated, placement.matrix, spacing, normals_of(generated, spacing))
        if len(removed):
            ghost = WorldPoints(removed, placement.matrix, spacing)
        return cls(layer.cloud, region, completion, patch, ghost, error, gaps, truth is not None)

    @cached_property
    def label(self) -> int | None:
        """The structure that was filled, if it is one of several."""
        labels, count = self.completion.cloud.labels, len(self.completion.generated)
        if labels is None or not count or (labels[-count:] != labels[-1]).any() or (labels == labels[-1]).all():
            return None
        return int(labels[-1])

    @property
    def worst_shown(self) -> float:
        """The error at the top of the heat map. A few stray points would otherwise flatten it."""
        return (float(np.percentile(self.error.values, 99)) if self.error else 0.0) or 1.0

    def summary(self) -> str:
        name = "" if self.label is None else self.source.labelling.name_of(self.label)
        words = f"{len(self.completion.generated):,} points generated" + f" for {name}" * bool(name)
        if self.region is None:
            return f"{words}."
        radius = length_text(self.region.radius, self.source)
        return f"{words}, in place of the {len(self.completion.removed):,} within {radius}."

    def picture(
        self,
        base: Picture,
        layer: Layer,
        heat_map: bool = True,
        show_removed: bool = True,
        fade_others: bool = True,
        top: float | None = None,
    ) -> Picture:
        """`base` with the fill drawn in place of what it removes."""
        own, kept, dots = layer.drawing[0], layer.shown & ~self.completion.is_removed, dict(base.dots)
        if fade_others and self.label is not None:
            # Or the ribs would hide the liver that is being filled.
            others = self.source.labels != self.label
            dots["others"] = own.as_backdrop(kept & others)
            kept = kept & ~others
        dots[str(layer.key)] = own.showing(kept)
        key = Key(swatches=(("generated", GENERATED),))
        if self.patch:
            colours = GENERATED
            if heat_map and self.error:
                top = top or self.worst_shown
                colours = ramp_colours(self.error.values / top, _ERROR_RAMP)
                title = "Generated, by error" if self.against_another else "Generated, by distance to the removed"
                key = Key(title, _ERROR_RAMP, "0", length_text(top, self.source))
            dots["patch"] = Dots(self.patch, solid(colours, len(self.patch)))
        if self.removed:
            # Pickable even when unseen, so that a click on the fill moves the mask over the surface, not behind it.
            rows = np.flatnonzero(self.completion.is_removed)
            dots["removed"] = Dots(self.removed, solid(REMOVED_COLOUR, len(rows)), layer.key, rows, 0.3 * show_removed)
            key = replace(key, swatches=key.swatches + (("removed", REMOVED_COLOUR),) * show_removed)
        return replace(base, dots=dots, key=key)

    def accepted(self, layer: Layer) -> Layer:
        return layer.with_cloud(self.completion.cloud)

    def with_only_this_flagged(self) -> Cloud:
        """The filled cloud, for cutting this patch out of it without those of earlier fills."""
        whole = self.completion.cloud.without_source()
        return whole.replace(generated=np.arange(len(whole)) >= len(whole) - len(self.completion.generated))
