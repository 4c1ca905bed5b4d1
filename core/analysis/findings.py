"""What an audit says of a case."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ..data.results import Rows

COLUMNS = ("need", "structure", "problem", "message")


class Problem(StrEnum):
    MIRRORED = "mirrored"
    MISNAMED = "misnamed"
    WRONG_SIDE = "wrong side"
    WRONG_LEVEL = "wrong level"
    MERGED = "merged"
    SLAB_MISSING = "slab missing"
    IN_PIECES = "in pieces"


# Models leave many structures in pieces, and that seldom changes a study's result.
_NEED = {Problem.MIRRORED: 10, Problem.IN_PIECES: 1}
_USUAL_NEED = 4


@dataclass(frozen=True)
class Finding:
    """`structure` is the file's own name, or empty for the whole case. `position` is in the cloud's coordinates."""

    structure: str
    label: int
    problem: Problem
    message: str
    position: tuple[float, ...]

    @property
    def need(self) -> int:
        return _NEED.get(self.problem, _USUAL_NEED)


class Findings(Rows[Finding]):
    """The gravest first."""

    @property
    def need(self) -> int:
        """Of review: 0 if nothing was found. It is for ranking cases, and is no probability."""
        return sum(finding.need for finding in self)

    def cells(self) -> list[dict[str, Any]]:
        """By `COLUMNS`. A sound case has a row too, so that a table shows that it was checked."""
        rows = [(each.structure, str(each.problem), each.message) for each in self] or [("", "", "Nothing was found.")]
        return [dict(zip(COLUMNS, (self.need, *row), strict=True)) for row in rows]
