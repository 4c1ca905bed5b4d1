"""A completion that is not yet accepted, and how far it lies from what was there."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ...core.anatomy.colours import GENERATED
from ...core.data.cloud import Cloud
from ...core.data.regions import Plane, Sphere
from ...core.data.results import Completion
from ...core.geometry.neighbours import distances_to
from ...core.geometry.normals import normals_of
from ...core.geometry.sampling import spread_rows
from ...core.tasks.complete.masking import is_tried_beyond_planes, structure_under
from .colouring import ramp_colours
from .fill_surface import FillSurface
from .layer import Layer
from .picture import Dots, Key, Picture, solid
from .placement import WorldPoints, figure, length_text

REMOVED_COLOUR = (255, 255, 255)
_SHARE_POINTS = 20_000
_GLASS = 18
"""The opacity, of 255, of the structures that a fill leaves alone."""


class HeatMap(Enum):
    UNCERTAINTY = "Uncertainty"
    DISTANCE = "Distance"
    NONE = "Nothing"


_RAMPS = {HeatMap.UNCERTAINTY: "plasma", HeatMap.DISTANCE: "turbo"}
_surroundings: WeakKeyDictionary[Layer, dict[tuple[tuple[int, ...], bool], Dots]] = WeakKeyDictionary()
"""The same dots for every fill of one structure, so that moving the mask does not paint the whole body again."""


def cut_off_structures(cloud: Cloud) -> dict[int, str]:
    """Their names, by label. The organs on which the model was measured come first, and then the largest."""
    if (label_map := cloud.label_map) is None:
        return {}
    labels = [label for label in label_map.segments if label in cloud.labelling.used and label_map.is_cut_off(label)]
    names = {label: cloud.labelling.name_of(label) if cloud.labelling else cloud.name for label in labels}
    labels.sort(key=lambda label: (not is_tried_beyond_planes(names[label]), -label_map.segments[label].mask.volume))
    return {label: names[label] for label in labels}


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

    Each is None where there is nothing to measure. The truth is the removed points, or another cloud. A cloud with
    voxels or faces is previewed as a `surface`, and any other as the points of its `patch`.
    """

    before: Cloud
    region: Sphere | Plane | None
    completion: Completion
    patch: WorldPoints | None
    surface: FillSurface | None
    removed: WorldPoints | None
    error: Distances | None
    gaps: Distances | None
    against_another: bool = False
    """Only then is `error` one: the removed points may be the damage."""
    _drawn: dict[tuple[Layer, HeatMap, float], Dots] = field(default_factory=dict)

    @classmethod
    def measured(
        cls, layer: Layer, region: Sphere | Plane | None, completion: Completion, truth: Layer | None = None
    ) -> Fill:
        generated, placement = completion.generated, layer.placement
        # All that lies beyond a scan's edge is the face of the cut, which is no truth.
        removed = completion.removed[:0] if isinstance(region, Plane) else completion.removed
        spacing = placement.own_spacing
        patch = surface = ghost = error = gaps = None
        if len(generated):
            patch = WorldPoints(generated, placement.matrix, spacing, normals_of(generated, spacing))
            if completion.cloud.source:
                surface = FillSurface.of(completion, _filled_labels(completion), region, placement)
        if len(removed):
            ghost = WorldPoints(removed, placement.matrix, spacing)
        if len(generated) and truth:
            error = Distances.between(generated, placement.to_own(truth.placement.to_world(truth.cloud.points)))
        elif len(generated) and len(removed):
            # A surface's vertices lie far closer together than its points, whose own spacing would pass for an error.
            drawn = surface.shell.vertices.points[surface.in_patch] if surface else generated[:0]
            error = Distances.between(generated, np.concatenate([removed, _masked_vertices(layer, completion)]))
            gaps = Distances.between(removed, np.concatenate([generated, drawn]))
        return cls(layer.cloud, region, completion, patch, surface, ghost, error, gaps, truth is not None)

    @cached_property
    def label(self) -> int | None:
        """The structure that was filled, if it is one of several."""
        labels = _filled_labels(self.completion)
        return labels[0] if len(labels) == 1 < len(self.completion.cloud.labelling.used) else None

    @property
    def heat_maps(self) -> list[HeatMap]:
        """Those that it has the values for, the most telling first."""
        order = list(HeatMap)[1::-1] if self.against_another else list(HeatMap)[:2]
        return [*(each for each in order if self._values(each) is not None), HeatMap.NONE]

    def worst_shown(self, heat_map: HeatMap) -> float:
        """The value at the top of a heat map. A few stray points would otherwise flatten it."""
        values = self._values(heat_map)
        return (0.0 if values is None else float(np.percentile(values, 99))) or 1.0

    def summary(self) -> str:
        name = "" if self.label is None else self.before.labelling.name_of(self.label)
        where = " beyond the scan's edge" * isinstance(self.region, Plane)
        if self.surface:
            within = f", within {self._length(self.region.radius)}" if isinstance(self.region, Sphere) else where
            return f"Generated{f' for {name}' * bool(name)}{within}."
        words = f"{len(self.completion.generated):,} points generated" + f" for {name}" * bool(name)
        if not isinstance(self.region, Sphere):
            return f"{words}{where}."
        return f"{words}, in place of the {len(self.completion.removed):,} within {self._length(self.region.radius)}."

    def volumes(self) -> list[tuple[str, str]]:
        """The structure's, before and after. With no unit there are no millilitres."""
        if self.completion.volumes_ml is None or self.before.mm_per_unit is None:
            return []
        before, after = self.completion.volumes_ml
        change = f"{'−' if after < before else '+'}{figure(abs(after - before))}"
        return [("Before", f"{figure(before)} ml"), ("After", f"{figure(after)} ml"), ("Change", f"{change} ml")]

    def picture(
        self,
        base: Picture,
        layer: Layer,
        heat_map: HeatMap | None = None,
        show_removed: bool = True,
        fade_others: bool = True,
        top: float | None = None,
    ) -> Picture:
        """`base` with the fill drawn in place of what it removes."""
        heat_map = heat_map if heat_map in self.heat_maps else self.heat_maps[0]
        top, dots = top or self.worst_shown(heat_map), dict(base.dots)
        as_surface = self.surface is not None and layer.drawing[0].surface is not None
        dots |= (self._as_surface if as_surface else self._as_points)(layer, heat_map, top, fade_others)
        key = Key(swatches=(("generated", GENERATED),))
        if self.patch and heat_map is not HeatMap.NONE:
            by_distance = "error" if self.against_another else "distance to the removed"
            title = f"Generated, by {'uncertainty' if heat_map is HeatMap.UNCERTAINTY else by_distance}"
            key = Key(title, _RAMPS[heat_map], "0", self._length(top))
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
        whole = self.completion.cloud
        if whole.source and not self.before.is_generated.any():
            return whole
        flags = np.arange(len(whole)) >= len(whole) - len(self.completion.generated)
        return whole.without_source().replace(generated=flags)

    def _as_surface(self, layer: Layer, heat_map: HeatMap, top: float, fade_others: bool) -> dict[str, Dots]:
        assert self.surface
        own, labels, ids = layer.drawing[0], tuple(_filled_labels(self.completion)), self.before.labelling.ids
        filled, known = np.isin(ids, labels), _surroundings.setdefault(layer, {})
        if (labels, fade_others) not in known:
            colours = own.colours.copy()
            colours[:, 3] = np.minimum(colours[:, 3], _GLASS if fade_others else 255) * ~filled
            known[labels, fade_others] = replace(own, colours=colours)
        if (layer, heat_map, top) not in self._drawn:
            measured = {label: own.colours[(ids == label) & ~self.before.is_generated, :3] for label in labels}
            colours_of = {k: np.median(each if len(each) else [GENERATED], axis=0) for k, each in measured.items()}
            values = self._values(heat_map)
            heat = None if values is None else ramp_colours(self.surface.blended(values) / top, _RAMPS[heat_map])
            self._drawn[layer, heat_map, top] = self.surface.dots(colours_of, heat)
        # The preview has no rows of the cloud, so a click lands on the structure's own points, which are not drawn.
        targets = replace(own.showing(layer.shown & filled), surface=None, size=0)
        return {str(layer.key): known[labels, fade_others], "patch": self._drawn[layer, heat_map, top], "own": targets}

    def _as_points(self, layer: Layer, heat_map: HeatMap, top: float, fade_others: bool) -> dict[str, Dots]:
        own, kept, dots = layer.drawing[0], layer.shown & ~self.completion.is_removed, {}
        if fade_others and self.label is not None:
            # Or the ribs would hide the liver that is being filled.
            others = self.before.labels != self.label
            dots["others"] = own.as_backdrop(kept & others)
            kept = kept & ~others
        dots[str(layer.key)] = own.showing(kept)
        if self.patch:
            values = self._values(heat_map)
            colours = GENERATED if values is None else ramp_colours(values / top, _RAMPS[heat_map])
            dots["patch"] = Dots(self.patch, solid(colours, len(self.patch)))
        return dots

    def _values(self, heat_map: HeatMap) -> np.ndarray | None:
        distances = self.error.values if self.error else None
        return {HeatMap.UNCERTAINTY: self.completion.uncertainty, HeatMap.DISTANCE: distances}.get(heat_map)

    def _length(self, length: float) -> str:
        return length_text(length, self.before)


def _filled_labels(completion: Completion) -> list[int]:
    return np.unique(completion.cloud.labelling.ids[len(completion.kept) :]).tolist()


def _masked_vertices(layer: Layer, completion: Completion) -> np.ndarray:
    if layer.surface is None:
        return np.empty((0, 3))
    shell, is_removed = layer.surface.skin.fine, np.append(completion.is_removed, False)[layer.surface.rows]
    return shell.vertices.points[is_removed[shell.near[:, 0]]]
