"""The structures that a fill changes, as they will be drawn once it is accepted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.anatomy.colours import GENERATED
from ...core.convert.solids import Solid, solids_of
from ...core.data.regions import Plane, Sphere
from ...core.data.results import Completion
from ...core.geometry.neighbours import tree_of
from ...core.geometry.remeshing import Remesh
from .picture import Dots, solid
from .placement import WorldPoints
from .skin import Shell, Skin, Surface

_MOST_TRIANGLES = 300_000
_SMOOTHING_STEPS = 8
_BLENDED_POINTS = 8
_EDGE = 0.6
"""How much of the patch's colour gives way to the structure's along one triangle at its border."""


@dataclass(frozen=True, eq=False)
class FillSurface:
    """One shell, so that the patch meets the rest with no seam. Each vertex has a colour of its own.

    The vertices `in_patch` have these `shares` of its colour, and blend the values of their `near` generated points by
    these `weights`. The `earlier` ones belong to other fills.
    """

    completion: Completion
    shell: Shell
    labels: np.ndarray
    earlier: np.ndarray
    in_patch: np.ndarray
    shares: np.ndarray
    near: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, completion: Completion, labels: list[int], region: Sphere | Plane | None, placement: WorldPoints
    ) -> FillSurface | None:
        solids = [each for each in solids_of(completion.cloud, labels) if len(each.triangles)]
        if not solids:
            return None
        parts = [_fit_to_draw(each) for each in solids]
        whole, pairs = Remesh.joined(parts), list(zip(solids, parts, strict=True))
        count, own = len(whole.vertices), np.concatenate([np.full(len(p.vertices), s.label) for s, p in pairs])
        is_generated = np.concatenate([_flags(each)[part.vertex_origins] for each, part in pairs])

        shares, earlier = is_generated.astype(float), np.zeros(count, bool)
        if region:
            # The region's wall is a smooth line, whereas the flags follow the voxels' corners.
            depths = region.depths(whole.vertices) / (2 * whole.area() / len(whole.triangles)) ** 0.5
            shares, earlier = (0.5 + _EDGE * depths).clip(0, 1), is_generated & (depths < -3)
        in_patch, points = np.flatnonzero(shares), completion.generated
        ranks = np.minimum(np.arange(1, _BLENDED_POINTS + 1), len(points)).tolist()
        gaps, near = tree_of(points).query(whole.vertices[in_patch], ranks)
        # Falling to 0 at the last of them, so that a colour does not jump where the nearest points change.
        weights = np.square(1.001 - gaps / (gaps[:, -1:] + 1e-30))
        weights /= weights.sum(axis=1, keepdims=True)
        shell = Shell(
            WorldPoints(whole.vertices, placement.matrix, placement.own_spacing, whole.normals.astype(np.float32)),
            whole.triangles.astype(np.int32),
            own[whole.triangles[:, 0]],
            np.arange(count, dtype=np.int32)[:, None],
            np.ones((count, 1), np.float32),
            np.zeros(count, bool),
        )
        return cls(completion, shell, own, earlier, in_patch, shares[in_patch, None], near, weights)

    def blended(self, values: np.ndarray) -> np.ndarray:
        """For each vertex in the patch, from a value for each generated point."""
        return np.einsum("nk,nk->n", values[self.near], self.weights)

    def dots(self, colours_of: dict[int, np.ndarray], patch_colours: np.ndarray | None) -> Dots:
        """With each structure in its colour. What is generated has the colour of that, unless it is given others."""
        colours = np.empty((len(self.labels), 3), np.uint8)
        for label, colour in colours_of.items():
            colours[self.labels == label] = colour
        colours[self.earlier] = GENERATED
        patch = np.array(GENERATED) if patch_colours is None else patch_colours
        colours[self.in_patch] = np.rint(self.shares * patch + (1 - self.shares) * colours[self.in_patch])
        return Dots(self.shell.vertices, solid(colours, len(colours)), surface=self._surface, blended=True)

    @cached_property
    def _surface(self) -> Surface:
        return Surface(Skin(self.completion.cloud, self.shell, self.shell, {}), np.arange(len(self.labels)))


def _fit_to_draw(each: Solid) -> Remesh:
    fewer = Remesh.of(each.vertices, each.triangles).clustered(_MOST_TRIANGLES)
    return fewer.smoothed(_SMOOTHING_STEPS) if each.mask else fewer.creased()


def _flags(each: Solid) -> np.ndarray:
    return np.zeros(len(each.vertices), bool) if each.generated is None else each.generated
