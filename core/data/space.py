"""What a cloud's coordinates mean, and who says so."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ..errors import MedPointsError
from ..geometry.frames import checked_frame


class Basis(Enum):
    GIVEN = auto()
    """By the user, whose word nothing overrules."""
    TAGGED = auto()
    """By the file."""
    INFERRED = auto()
    """By a model, or from the files beside it."""


@dataclass(frozen=True)
class Space:
    """An anatomical frame and the length of one unit. Either may be unknown."""

    frame: str | None = None
    mm_per_unit: float | None = None
    frame_basis: Basis = Basis.GIVEN
    unit_basis: Basis = Basis.GIVEN

    def __post_init__(self) -> None:
        if self.frame is not None:
            object.__setattr__(self, "frame", checked_frame(self.frame))
        if self.mm_per_unit is not None:
            if not 0 < self.mm_per_unit < np.inf:
                raise MedPointsError(f"mm_per_unit must be a positive number, not {self.mm_per_unit}.")
            object.__setattr__(self, "mm_per_unit", float(self.mm_per_unit))

    @property
    def mm(self) -> float:
        """The length of one unit, which is taken for a millimetre if it is unknown."""
        return self.mm_per_unit or 1.0

    @property
    def ml(self) -> float:
        """The volume of one cubic unit."""
        return self.mm**3 / 1000

    @property
    def declared_frame(self) -> str | None:
        return None if self.frame_basis is Basis.INFERRED else self.frame

    @property
    def declared_unit(self) -> float | None:
        return None if self.unit_basis is Basis.INFERRED else self.mm_per_unit

    def names_with(self, basis: Basis) -> frozenset[str]:
        """Which of "frame" and "mm_per_unit" are known on this basis."""
        bases = {"frame": self.frame_basis, "mm_per_unit": self.unit_basis}
        return frozenset(name for name, own in bases.items() if own is basis and getattr(self, name))

    def with_frame(self, frame: str | None, basis: Basis = Basis.GIVEN) -> Space:
        return replace(self, frame=frame, frame_basis=basis)

    def with_unit(self, mm_per_unit: float | None, basis: Basis = Basis.GIVEN) -> Space:
        return replace(self, mm_per_unit=mm_per_unit, unit_basis=basis)

    def as_tagged(self) -> Space:
        """As a file declares it."""
        space = self.with_frame(self.frame, Basis.TAGGED) if self.declared_frame else self
        return space.with_unit(self.mm_per_unit, Basis.TAGGED) if self.declared_unit else space

    def overruled(self, frame: str | None, mm_per_unit: float | None) -> Space:
        """By whichever of these the user gives."""
        space = self if frame is None else self.with_frame(frame)
        return space if mm_per_unit is None else space.with_unit(mm_per_unit)

    def as_inferred(self, frame: str | None, mm_per_unit: float | None) -> Space:
        """With what a model found. Where that is what was declared, it stays declared."""
        space = self if frame == self.declared_frame else self.with_frame(frame, Basis.INFERRED)
        return space if mm_per_unit == self.declared_unit else space.with_unit(mm_per_unit, Basis.INFERRED)
