"""A hole in a cranial vault, and splines that carry the outer table and the thickness across it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from ...geometry.components import connected
from ...geometry.gaussian_process import Spline
from ...geometry.neighbours import tree_of
from ...geometry.oriented import Oriented, dot, even_directions, unit
from ...geometry.voxels import Grid
from .defects import Defect
from .fields import positions

_CELLS, _MAP = 10_000, 56
_RADII_MM, _THICKEST_MM = (40.0, 120.0), 18.0
_LEAST_HOLE_MM2, _MOST_HOLE_SHARE = 200.0, 0.22
_RING_MM, _WALL_MM = 35.0, 12.0
_FACING = 0.75
_OVERCONFIDENCE = 1.8
_LIKENESS, _MOST_MIRRORED = 0.7, 1200
"""How much of a ridge on one side is found on the other."""
_OUTER = ((14.0, 150.0), (0.3, 15.0))
_THICKNESS = ((0.5, 50.0), (1.0, 10.0))


class Vault:
    """Both tables as radii about one centre, over the directions near a hole."""

    basis = "splines through the vault's inner and outer tables"
    cautions: tuple[str, ...] = ()

    def __init__(
        self, centre: np.ndarray, radius: float, hole: np.ndarray, outer: np.ndarray, inner: np.ndarray
    ) -> None:
        """`hole` holds its directions. `outer` and `inner` are each cell's mean point, from the centre, or NaN."""
        self._centre, self._radius, self._hole = centre, radius, tree_of(radius * hole)
        apart = self._hole.query(radius * _cells()[0], distance_upper_bound=_RING_MM)[0]
        thickness = np.linalg.norm(outer, axis=1) - np.linalg.norm(inner, axis=1)
        plain = (thickness > 0.5) & (thickness < _THICKEST_MM)
        self._plain_share = float(plain[(apart > 5) & (apart < 18)].mean())
        # The nearest cells are partly wall, and the far ones say less, so fewer of them do.
        chance = np.random.default_rng(0).random(_CELLS)
        self._ring = np.flatnonzero(plain & (apart > 3.5) & (chance * apart < 11))
        self._tables = outer[self._ring], inner[self._ring]

    def is_a_defect(self, marked: bool) -> bool:
        """Whether it has plain, smooth vault all around it, as no orbit or foramen has. Ask before all else."""
        return self._plain_share > (0.55 if marked else 0.7) and self._roughness < 0.3

    @cached_property
    def _roughness(self) -> float:
        """Of the outer table around the hole, in mm. It is known once the splines are fitted."""
        (outer, inner), radius = self._tables, self._radius
        heights = np.linalg.norm(outer, axis=1)
        rough = np.abs(Spline(radius * unit(outer), heights, _OUTER, 0.3).misses)
        kept = rough < max(0.4, 4 * float(np.median(rough)))
        self._outer = Spline(radius * unit(outer[kept]), heights[kept], _OUTER, 0.15)
        places = radius * unit(inner[kept])
        self._measured = places, self._outer(places) - np.linalg.norm(inner[kept], axis=1)
        self._thickness = Spline(*self._measured, _THICKNESS, 0.25)
        self._draw_maps(unit(outer), self._thickness)
        return float(rough.mean())

    def with_mirror(self, mirrored: Oriented | None) -> Vault:
        """With the inner table's ridges and hollows from the other side, which the rim cannot foretell."""
        if mirrored is None:
            return self
        outer, inner = _tables(mirrored, self._centre, self._radius)[1]
        thickness, cells = np.linalg.norm(outer, axis=1) - np.linalg.norm(inner, axis=1), self._radius * _cells()[0]
        apart = self._hole.query(cells, distance_upper_bound=_RING_MM)[0]
        plain, own = (thickness > 0.5) & (thickness < _THICKEST_MM), apart < 1e-6
        if plain[own].mean() < 0.5:  # the hole crosses the midline, or has a twin
            return self
        rows = np.flatnonzero(plain & (np.random.default_rng(0).random(_CELLS) * apart < 8))
        rows = np.random.default_rng(0).permutation(rows)[:_MOST_MIRRORED]
        other, (places, measured) = Spline(cells[rows], thickness[rows], _THICKNESS, 0.25), self._measured
        rest, vault = Spline(places, measured - _LIKENESS * other(places), _THICKNESS, 0.25), copy(self)
        vault._draw_maps(unit(self._tables[0]), lambda at: _LIKENESS * other(at) + rest(at))
        vault.basis = "splines through the vault's tables, and the other side's thickness"
        return vault

    def is_wall(self, sample: Oriented) -> np.ndarray:
        arms = sample.points - self._centre
        rows = np.flatnonzero(self._hole.query(self._radius * unit(arms), distance_upper_bound=_WALL_MM)[0] < np.inf)
        depth, across = self._depth_at(arms[rows]), np.abs(dot(unit(arms[rows]), sample.normals[rows]))
        wall = np.zeros(len(sample), bool)
        wall[rows] = (depth > 1.2) | ((depth > -1) & (across < 0.6))
        return wall

    def extent(self, defect: Defect) -> np.ndarray:
        return self.across_the_hole()

    def across_the_hole(self) -> np.ndarray:
        directions = unit(self._hole.data)
        outer, thickness = self._maps_at(directions)
        return self._centre + np.concatenate([directions * outer[:, None], directions * (outer - thickness)[:, None]])

    def depth(self, grid: Grid) -> np.ndarray:
        return self._depth_at(positions(grid).reshape(-1, 3) - self._centre).reshape(grid.shape)

    def doubt(self, points: np.ndarray) -> np.ndarray:
        arms = points - self._centre
        places, (outer, thickness) = self._radius * unit(arms), self._maps_at(unit(arms))
        inward = ((outer - np.linalg.norm(arms, axis=1)) / thickness).clip(0, 1)
        return _OVERCONFIDENCE * np.hypot(self._outer.deviation(places), inward * self._thickness.deviation(places))

    def _depth_at(self, arms: np.ndarray) -> np.ndarray:
        outer, thickness = self._maps_at(unit(arms))
        under = outer - np.sqrt(dot(arms, arms))
        return np.minimum(under, thickness - under)

    def _draw_maps(self, ring: np.ndarray, thickness: Callable[[np.ndarray], np.ndarray]) -> None:
        """The splines on a stereographic map, which is far quicker to look up for every voxel."""
        pole = unit(self._hole.data.mean(axis=0))
        self._axes = np.vstack([np.linalg.svd(pole[None])[2][1:], pole])
        self._span = np.abs(self._projected(ring)).max()
        u, v = np.meshgrid(*[np.linspace(-self._span, self._span, _MAP)] * 2, indexing="ij")
        places = self._radius * unit(np.stack([2 * u, 2 * v, 1 - u**2 - v**2], axis=-1).reshape(-1, 3)) @ self._axes
        maps = self._outer(places), thickness(places).clip(1.0)
        self._maps = [ndimage.zoom(each.reshape(_MAP, _MAP), 4, mode="nearest") for each in maps]

    def _projected(self, directions: np.ndarray) -> np.ndarray:
        local = self._axes @ directions.T
        return local[:2] / (1 + local[2]).clip(1e-6)

    def _maps_at(self, directions: np.ndarray) -> list[np.ndarray]:
        pixels = (self._projected(directions) / self._span + 1) * (4 * _MAP - 1) / 2
        return [ndimage.map_coordinates(each, pixels, order=1, mode="nearest") for each in self._maps]


def holes_in_vault(sample: Oriented) -> Iterator[Vault]:
    """The largest first, and none if the bone is no vault."""
    centre = _centre_of(sample[:3000])
    arms = sample.points - centre
    radii = np.sqrt(dot(arms, arms))
    facing, radius = dot(unit(arms), sample.normals), float(np.median(radii))
    if not _RADII_MM[0] < radius < _RADII_MM[1] or min((facing > 0.85).mean(), (facing < -0.85).mean()) < 0.13:
        return
    (directions, _, links), (empty, tables) = _cells(), _tables(sample, centre, radius)
    holes = connected(_CELLS, *links[:, empty[links].all(axis=0)])
    shares = np.bincount(holes, empty) / _CELLS
    for hole in np.argsort(-shares)[: (shares * 4 * np.pi * radius**2 > _LEAST_HOLE_MM2).sum()]:
        if shares[hole] <= _MOST_HOLE_SHARE:
            yield Vault(centre, radius, directions[holes == hole], *tables)


def _centre_of(sample: Oriented) -> np.ndarray:
    """The point that most normals pass close to."""
    across = np.eye(3) - sample.normals[:, :, None] * sample.normals[:, None]
    centre = sample.points.mean(axis=0)
    for _ in range(8):
        weights = dot(unit(sample.points - centre), sample.normals) ** 8
        left, right = np.einsum("n,nij->ij", weights, across), np.einsum("n,nij,nj->i", weights, across, sample.points)
        centre = np.linalg.lstsq(left, right)[0]
    return centre


def _tables(sample: Oriented, centre: np.ndarray, radius: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """Which cells have no bone, and the outer and the inner table."""
    sample = sample[np.linalg.norm(sample.points - centre, axis=1) > radius / 2]
    arms = sample.points - centre
    radii, facing, cells = np.sqrt(dot(arms, arms)), dot(unit(arms), sample.normals), _cells()[1].query(unit(arms))[1]
    empty = np.bincount(cells, minlength=_CELLS) == 0
    return empty, [_table(cells, arms, side * radii, side * facing) for side in (1, -1)]


def _table(cells: np.ndarray, arms: np.ndarray, heights: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """In each cell, the mean point of the topmost layer, which passes over hollows in the bone. NaN on a wall."""
    tops = np.full(_CELLS, -np.inf)
    np.maximum.at(tops, cells, heights)
    top = (heights > tops[cells] - 2.5) & (facing > 0)
    counts, slopes, *sums = (np.bincount(cells, top * values, _CELLS) for values in (1, facing, *arms.T))
    return np.stack(sums, axis=1) / np.where(slopes > _FACING * counts, counts, np.nan)[:, None]


@cache
def _cells() -> tuple:
    """Even directions, a tree of them, and the (2, n) pairs of neighbours."""
    directions = even_directions(_CELLS)
    tree = tree_of(directions)
    return directions, tree, np.stack([np.repeat(np.arange(_CELLS), 6), tree.query(directions, 7)[1][:, 1:].ravel()])
