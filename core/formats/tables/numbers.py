"""Numbers as people and spreadsheets spell them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ...errors import MedPointsError

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?")
_TRUTHS = {"true": 1.0, "false": 0.0}
_SIGNS = str.maketrans("−–\u00a0\u202f’", "--  '")
_ANY_NUMBER = re.compile(r"[-+]?(((\d{1,3}([.,' ]\d{3})+|\d+)([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(_ANY_NUMBER.fullmatch(cell.translate(_SIGNS).strip()))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def decimal_mark(cells: Iterable[str], separator: str | None) -> str:
    """The mark that the numbers among `cells` use. One such as 1,234 could use either, and so decides nothing."""
    numbers = [cell.translate(_SIGNS).strip() for cell in cells if is_number(cell)]
    with_comma = [number for number in numbers if "," in number]
    if not with_comma:
        return "."
    for mark, other in (".,", ",."):
        if any(mark in number and not _GROUPED[other].fullmatch(number) for number in numbers):
            return mark
    with_point = next((number for number in numbers if "." in number), None)
    if with_point is None and (separator == ";" or len(with_comma) > len(numbers) / 2):
        return ","
    raise MedPointsError(
        f"The comma in {with_comma[0]!r} could be a decimal mark or could separate thousands. "
        "Save the table without thousands separators, or with decimal points."
    )


def to_number(cell: str, mark: str) -> float | None:
    """NaN for a missing value, and None for text."""
    text = cell.translate(_SIGNS).strip().lower()
    if text in _MISSING:
        return np.nan
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^-+\d{mark}]", "", text)
    elif mark == "," and "." in text:
        return None
    try:
        return None if "_" in text else float(text.replace(mark, "."))
    except ValueError:
        return _TRUTHS.get(text)


def to_numbers(cells: Sequence[str], mark: str) -> np.ndarray | None:
    """A column at speed if it is plainly spelt, and cell by cell if not. None if it has text."""
    joined = "\0".join(cells)
    if "_" not in joined and (mark == "." or "." not in joined):
        try:
            return np.fromiter(map(float, joined.replace(mark, ".").split("\0")), float, len(cells))
        except ValueError:
            pass
    numbers = [to_number(cell, mark) for cell in cells]
    return None if None in numbers else np.array(numbers, float)
