"""A bone whose surface is told apart into what is its own and what a cut left."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ...geometry.isosurfaces import Surface
from ...geometry.oriented import Oriented
from ...geometry.voxels import Grid

_NEIGHBOURHOOD_MM = 70.0
"""Bone that is further from the seat misleads: a femur's knee says little of how its neck is turned."""


@dataclass(frozen=True, eq=False)
class Defect:
    """`faces` numbers the cut face of each point of the `sample`, with 0 for none. `wanted` are the points to seat on.

    `sure` is false if the faces may be natural ones, so that only a deep piece would prove them cut. `sharp` is false
    if their edges may be rounded.
    """

    surface: Surface
    sample: Oriented
    faces: np.ndarray
    wanted: np.ndarray
    sure: bool = True
    sharp: bool = True

    @cached_property
    def intact(self) -> Oriented:
        return self.sample[self.faces == 0]

    @cached_property
    def cut(self) -> Oriented:
        return self.sample[self.faces > 0]

    @cached_property
    def seat(self) -> Oriented:
        return self.sample[self.wanted]

    def around_the_rim(self, count: int, even: int = 0, reach: float = 8.0) -> Oriented:
        """Intact points: first `even` from the whole neighbourhood, then others that thin out beyond `reach` mm."""
        pool = self.intact[:40_000]
        apart = self.seat[:600].distances(pool.points, _NEIGHBOURHOOD_MM)
        pool, nearness = pool[apart < _NEIGHBOURHOOD_MM], 1 / (1 + (apart[apart < _NEIGHBOURHOOD_MM] / reach) ** 3)
        turns = np.random.default_rng(0).exponential(size=len(pool)) / nearness
        turns[:even] = 0
        return pool[np.argsort(turns, kind="stable")[:count]]


class Estimate(Protocol):
    """The whole bone as it may have been, at least around its defect."""

    basis: str
    """What it was made from, to follow "Shaped from"."""
    cautions: tuple[str, ...]

    def extent(self, defect: Defect) -> np.ndarray:
        """Points whose box holds what the bone lacks."""
        ...

    def depth(self, grid: Grid) -> np.ndarray: ...

    def doubt(self, points: np.ndarray) -> np.ndarray:
        """At points on its surface, one standard deviation of where the true surface lies."""
        ...
