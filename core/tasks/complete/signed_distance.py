"""Running the surface completer: the whole structure's signed distance in a gap, and how far it may be wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from ...geometry.frames import transformed
from ...geometry.isosurfaces import Surface, zero_level
from ...geometry.voxels import Voxels, shifted
from ...inputs.geometry import Placement
from ...inputs.masks import Gap, nearby
from ...inputs.surroundings import Remnant, Surroundings
from ...networks.completers import Patches
from ...networks.models import Model
from ...networks.surface_completer import DEEPEST

VIEWS = 2
TRAINING_POINTS, FEWEST_NEARBY = 8192, 600
# Lengths are in radii of the gap.
_COARSE_STEP, _REFINEMENT = 0.16, 3
_BAND = 0.13
"""Only where the coarse pass comes this near to the surface is the network asked again."""
_MARGIN = 0.08
_QUERIES_AT_ONCE = 512
_BLURS = (0.5, 1.0)
"""In nodes, of the depths and the scales. The network is told of the nearest points, and those change in steps."""
_MEAN_ERROR = 2 * np.log(2)
"""Of a logistic distribution, in its scales."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Two lattices over a gap: the `depths` in the whole structure, and the `scales` of their logistic errors."""

    depths: Voxels
    scales: Voxels

    def moved(self, affine: np.ndarray) -> Estimate:
        """By a similarity, which scales the values too."""
        factor = float(np.linalg.norm(affine[:3, 0]))
        depths, scales = (Voxels(factor * each.values, affine @ each.affine) for each in (self.depths, self.scales))
        return Estimate(depths, scales)

    def errors_at(self, points: np.ndarray) -> np.ndarray:
        """The mean size of the error that the model expects of its surface there."""
        return _MEAN_ERROR * _interpolated(self.scales, points)

    def surface(self, caution: float = 0.0) -> Surface:
        """Closed. With `caution`, it is drawn in by so many of its errors' scales, or out if that is negative."""
        depths = self.depths.values - caution * self.scales.values
        for axis in range(3):
            depths = _doubled(depths, axis)
        return zero_level(Voxels(depths, self.depths.affine @ np.diag([0.5, 0.5, 0.5, 1])))


class Encoded:
    """A remnant as the network has read it, in several random views whose answers are averaged."""

    def __init__(self, model: Model, remnant: Remnant, gap: Gap, views: int = VIEWS) -> None:
        self._network: Any = model.network
        rng, self._gap, self._device = np.random.default_rng(0), gap, model.device
        shown = as_dense_as_in_training(gap.clearance(remnant.surface.points), rng)
        remnant = replace(remnant, surface=remnant.surface.at(shown))
        self._views = [Surroundings(remnant, gap, model.config.input_points, rng) for _ in range(views)]
        arrays = {name: self._stacked([view.arrays[name] for view in self._views]) for name in self._views[0].arrays}
        self._field: Any = model.network(**arrays)

    @property
    def patches(self) -> Patches:
        return self._field.patches

    @property
    def placements(self) -> list[Placement]:
        return [view.placement for view in self._views]

    def errors_at(self, points: np.ndarray) -> np.ndarray:
        """As `Estimate.errors_at`, with no lattice."""
        return _MEAN_ERROR * self._gap.radius * self._answers(points)[1] if len(points) else np.empty(0)

    def estimate(self) -> Estimate:
        gap, side = self._gap, int(np.ceil((self._gap.reach + _MARGIN) / _COARSE_STEP))
        affine = np.diag([_COARSE_STEP * gap.radius] * 3 + [1.0])
        affine[:3, 3] = gap.centre - side * _COARSE_STEP * gap.radius
        coarse = np.zeros((2, *[2 * side + 1] * 3), np.float32)
        coarse[0], coarse[1] = -DEEPEST, DEEPEST / 4
        self._ask(coarse, affine, np.ones(coarse.shape[1:], bool), _MARGIN + _COARSE_STEP)

        occupied = Voxels(ndimage.binary_dilation(coarse[0] > -_BAND, np.ones((3, 3, 3))), affine)
        box = occupied.occupied_box() or np.s_[:2, :2, :2]
        affine = shifted(affine, [each.start for each in box]) @ np.diag([1 / _REFINEMENT] * 3 + [1])
        fine = np.stack([_refined(values[box]) for values in coarse])
        self._ask(fine, affine, np.abs(fine[0]) < _BAND, _MARGIN)
        depths, scales = (ndimage.gaussian_filter(*each, mode="nearest") for each in zip(fine, _BLURS, strict=True))
        return Estimate(Voxels(gap.radius * depths, affine), Voxels(gap.radius * scales, affine))

    def _ask(self, values: np.ndarray, affine: np.ndarray, wanted: np.ndarray, margin: float) -> None:
        """Write the depth and its scale at the `wanted` nodes that lie within `margin` of the gap."""
        gap, points = self._gap, transformed(np.argwhere(wanted), affine)
        near = np.linalg.norm(points - gap.centre, axis=1) < (gap.reach + margin) * gap.radius
        if gap.plane:
            near &= gap.clearance(points) < margin
        asked = wanted.copy()
        asked[wanted] = near
        if near.any():
            values[:, asked] = self._answers(points[near])

    def _answers(self, points: np.ndarray) -> np.ndarray:
        """(2, n): the views' mean depth and scale, in radii."""
        queries = [view.placement.apply(points) for view in self._views]
        probes = [view.probes(own) for view, own in zip(self._views, queries, strict=True)]
        batches = zip(*(self._stacked(each).split(_QUERIES_AT_ONCE, 1) for each in (queries, probes)), strict=True)
        answers = torch.cat([torch.stack(self._network.depths(self._field, *batch)) for batch in batches], dim=-1)
        return answers.clamp(-DEEPEST, DEEPEST).mean(1).cpu().numpy()

    def _stacked(self, arrays: list[Any]) -> torch.Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self._device)


def as_dense_as_in_training(clearance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which points to show. A dense cloud is thinned, but never so far that a small gap loses its surroundings."""
    return rng.random(len(clearance)) < max(TRAINING_POINTS / len(clearance), FEWEST_NEARBY / nearby(clearance).sum())


def _refined(values: np.ndarray) -> np.ndarray:
    shape = [_REFINEMENT * (size - 1) + 1 for size in values.shape]
    return ndimage.affine_transform(values, [1 / _REFINEMENT] * 3, output_shape=shape, order=1, mode="nearest")


def _doubled(values: np.ndarray, axis: int) -> np.ndarray:
    """With a node between each two, on the cubic through the nearest four, so that no facets show."""
    rows = np.moveaxis(values, axis, 0)
    padded = np.concatenate([rows[:1], rows, rows[-1:]])
    doubled = np.empty((2 * len(rows) - 1, *rows.shape[1:]), values.dtype)
    doubled[::2], doubled[1::2] = rows, (9 * (rows[:-1] + rows[1:]) - padded[:-3] - padded[3:]) / 16
    return np.moveaxis(doubled, 0, axis)


def _interpolated(lattice: Voxels, points: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(lattice.values, lattice.indices(points).T, order=1, mode="nearest")
