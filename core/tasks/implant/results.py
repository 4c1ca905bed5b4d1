"""What is asked for, and what comes back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...data.cloud import Cloud
from ...data.regions import Region, Vector
from ...errors import MedPointsError
from ...geometry.oriented import unit
from . import CLEARANCE_MM, MOST_CLEARANCE_MM, MOST_THICKNESS_MM
from .checks import Check
from .finishing import Fit

DOUBT = "doubt_mm"
"""The field of a piece that says how far from each point the true surface may lie, as one standard deviation."""
THICKNESS = "thickness_mm"


@dataclass(frozen=True)
class Request:
    """What a user tries out on one bone. See `implant`."""

    region: Region | None = None
    clearance: float = CLEARANCE_MM
    least_thickness: float = 0.0
    structure: str | None = None
    resect: bool = False
    direction: ArrayLike | None = None
    undercuts: bool = False
    defect: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.region, Region | None):
            kind = type(self.region).__name__
            raise MedPointsError(f"The region is a Sphere, a Plane, a Wedge, Paint or None, not a {kind}.")
        if self.resect and self.region is None:
            raise MedPointsError("A resection needs a sphere, a plane, a wedge or paint to cut out.")
        for name, value, most in (
            ("clearance", self.clearance, MOST_CLEARANCE_MM),
            ("least thickness", self.least_thickness, MOST_THICKNESS_MM),
        ):
            if not 0 <= value <= most:
                raise MedPointsError(f"The {name} lies between 0 and {most:g} mm, and {value} does not.")
        if self.direction is not None:
            vector = np.asarray(self.direction, float)
            if vector.shape != (3,) or not np.isfinite(vector).all() or not vector.any():
                raise MedPointsError(f"The direction is three finite numbers that are not all 0, not {self.direction}.")
        if not isinstance(self.defect, Integral) or self.defect < 1:
            raise MedPointsError(f"Defects are numbered from 1, not from {self.defect}.")

    @property
    def fit(self) -> Fit:
        direction = None if self.direction is None else unit(np.asarray(self.direction, float))
        return Fit(self.clearance, direction, self.undercuts)


class Site(NamedTuple):
    """A defect that was found. `centre` is in the cloud's coordinates, and `structure` is empty if it has no name."""

    centre: Vector
    volume_ml: float
    structure: str

    def __str__(self) -> str:
        place = ", ".join(f"{value:.3g}" for value in self.centre)
        return f"{self.volume_ml:.1f} ml{f' of {self.structure}' * bool(self.structure)} at ({place})"


class Draft(NamedTuple):
    piece: Cloud
    is_removed: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Implant:
    """`piece` has a closed mesh, all flagged as generated. It is None if there is none to offer: `notices` say why.

    `basis` says what gave it its shape, and `label` which structure of the cloud it belongs to. `is_removed` marks
    the cloud's points that a resection took. `direction` is the unit vector along which it moves into place.
    `defects` are all that were found, the largest first, and `fractured` names the bones that seem to be broken.
    """

    piece: Cloud | None
    volume_ml: float
    basis: str
    label: int | None
    notices: tuple[str, ...]
    _repair: Callable[[], Cloud] = field(repr=False)
    is_removed: np.ndarray | None = field(default=None, repr=False)
    direction: np.ndarray | None = None
    checks: tuple[Check, ...] = ()
    defects: tuple[Site, ...] = ()
    fractured: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether there is a piece, and it passes every check."""
        return self.piece is not None and all(check.passed for check in self.checks)

    @property
    def summary(self) -> str:
        if self.piece is None:
            return "No piece."
        # One standard deviation would be read as a bound, and is passed a third of the time.
        error = 2 * np.percentile(self.piece.fields[DOUBT], 95)
        owner = "".join(f" for {name}" for name in self.piece.label_names.values())
        made = f"A piece of {self.volume_ml:.1f} ml{owner}, shaped from {self.basis}."
        return f"{made} Its surface may be off by {error:.1f} mm."

    @property
    def report(self) -> list[str]:
        """The direction and each check, as sentences."""
        if self.direction is None:
            return []
        along = ", ".join(f"{value:z.2f}" for value in self.direction)
        return [f"It is put in along ({along}).", *map(str, self.checks)]

    @cached_property
    def repaired(self) -> Cloud:
        """That structure with the piece in it, whose vertices are flagged. With no piece, the cloud as it came."""
        return self._repair()
