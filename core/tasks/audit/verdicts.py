"""What the checks of an audit share: how they say things, and a verdict on whole structures."""

from collections.abc import Iterable
from typing import NamedTuple

from ...analysis.findings import Problem
from ...anatomy.identity import Identity


class Renaming(NamedTuple):
    """What these labels really are."""

    problem: Problem
    message: str
    identities: dict[int, Identity]
    is_sure: bool = True


def listed(names: Iterable[str], most: int = 3) -> str:
    *first, last = names = list(dict.fromkeys(names))
    if len(names) > most + 1:
        first, last = names[:most], f"{len(names) - most} more"
    return f"{', '.join(first)} and {last}" if first else last
