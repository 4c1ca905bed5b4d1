"""What an audit says of a case, and what would mend it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from ..data.cloud import Cloud
from ..data.edits import number_for, relabelled
from ..data.results import Rows
from ..geometry.masks import Mask

COLUMNS = ("structure", "problem", "message", "ml", "remedy")


class Problem(StrEnum):
    MIRRORED = "mirrored"
    MISNAMED = "misnamed"
    IMPOSSIBLE = "impossible"
    TOO_SMALL = "too small"
    WRONG_SIDE = "wrong side"
    WRONG_LEVEL = "wrong level"
    MIXED = "mixed"
    MERGED = "merged"
    SLAB_MISSING = "slab missing"
    IN_PIECES = "in pieces"


class Move(NamedTuple):
    """Voxels of the `label` that belong to the structure named `heir`, or to none if that is empty."""

    label: int
    mask: Mask
    heir: str


@dataclass(frozen=True)
class Finding:
    """One cause. `structure` is the file's own name for the one that it harms most, or empty for the whole case.

    `position` is in the cloud's coordinates, and `ml` is the volume that is wrong. If the audit is sure how to mend
    it, the `moves` do that, and the `remedy` says so in words.
    """

    structure: str
    label: int
    problem: Problem
    message: str
    position: tuple[float, ...]
    ml: float = 0.0
    remedy: str = ""
    moves: tuple[Move, ...] = field(default=(), repr=False, compare=False)

    @property
    def need(self) -> float:
        """The ml that are wrong, and 1 more: even the smallest fault puts a wrong figure in a table."""
        return round(1 + self.ml, 1)


class Findings(Rows[Finding]):
    """The gravest first."""

    @property
    def need(self) -> float:
        """Of review: 0 if nothing was found. It is for ranking cases, and is no probability."""
        return round(sum(finding.need for finding in self), 1)

    def cells(self) -> list[dict[str, Any]]:
        return [{"need": self.need} | row for row in cells_of(self)]


def ml_text(ml: float) -> str:
    return f"{ml:,.0f} ml" if ml >= 10 else f"{ml:.2g} ml"


def cells_of(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """By `COLUMNS`. A sound case has a row too, so that a table shows that it was checked."""
    rows = [(f.structure, str(f.problem), f.message, float(f"{f.ml:.4g}"), f.remedy) for f in findings]
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows or [("", "", "Nothing was found.", 0.0, "")]]


def can_mend(cloud: Cloud, finding: Finding) -> bool:
    """Whether `mended` would change a voxel."""
    return any(_movable(cloud, move) for move in finding.moves)


def mended(cloud: Cloud, findings: Iterable[Finding]) -> Cloud:
    """With their moves made, all at once. A voxel that a person has labelled, or a model made up, stays as it is."""
    moves: dict[int, dict[int, Mask]] = {}
    for move in (move for finding in findings for move in finding.moves):
        if not (taken := _movable(cloud, move)):
            continue
        heir = number_for(cloud, move.heir) if move.heir else 0
        if heir and heir not in cloud.label_names:
            cloud = cloud.replace(labelling=cloud.labelling.replace(names=cloud.label_names | {heir: move.heir}))
        earlier = moves.setdefault(heir, {}).get(move.label, taken)
        moves[heir][move.label] = Mask.union([earlier, taken])
    return relabelled(cloud, moves, by_person=False) if moves else cloud


def _movable(cloud: Cloud, move: Move) -> Mask | None:
    own = cloud.label_map.segments.get(move.label) if cloud.label_map else None
    return None if own is None else own.within(move.mask).without(own.corrected).without(own.generated).mask
