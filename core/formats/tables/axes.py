"""Which columns of a table are the coordinates."""

import re
from dataclasses import dataclass

import numpy as np

from ...errors import MedPointsError
from ..columns import LABEL_NAMES, Columns, key_of
from ..units import MM_PER_UNIT
from ..unnamed_columns import is_whole, name_extras

_NOT_POSITIONS = ("n", "normal", "normals", "norm", "v", "velocity", "d", "o", "ow")
_IDS = ("", "id", "index", "idx", "no", "nr", "number", "point", "point_id", "row", "unnamed_0")
_ADVICE = "Add a header row that names the columns, such as id,x,y,z or x,y,z,label."


@dataclass
class Axes:
    columns: list[int]
    frame: str | None = None
    mm_per_unit: float | None = None


def names_axes(header: list[str]) -> bool:
    return bool(_complete(_families(header)))


def axes_in(header: list[str], numeric: list[int], notices: list[str]) -> Axes:
    """The coordinates by their names or, where none is named as one, the only three columns that they could be."""
    families = _families(header)
    complete = _complete(families)
    if not complete:
        if named := [axis for axis in "xyz" if axis in families.get("", {})]:
            absent = " or ".join(axis for axis in "xyz" if axis not in named)
            raise MedPointsError(f"No column is named {absent}. The header has: {_listed(header)}.")
        possible = [index for index in numeric if key_of(header[index]) not in (*_IDS, *LABEL_NAMES)]
        if len(possible) != 3:
            raise MedPointsError(
                f"No columns are named x, y and z, and {len(possible)} could hold coordinates. "
                f"Rename the right three among: {_listed(header)}."
            )
        notices.append(f"The columns {_listed([header[index] for index in possible])} were read as x, y and z.")
        return Axes(possible)

    chosen = {"": complete[""]} if "" in complete else complete
    columns = [index for family in chosen.values() for indices in family for index in indices]
    names = [header[index] for index in columns]
    if len(columns) > 3:
        raise MedPointsError(
            f"The columns {_listed(names)} name an axis more than once, so the coordinates are ambiguous. "
            "Call the right three x, y and z, and the others something else."
        )
    units = {unit for name in names if (unit := _split_name(name)[1])}
    if len(units) > 1:
        raise MedPointsError(f"The columns {_listed(names)} are in different units. Convert them to one.")
    frame = next((code for code in ("RAS", "LPS") if code.lower() in chosen), None)
    return Axes(columns, frame, units.pop() if units else 1.0 if frame else None)


def name_by_content(columns: list[np.ndarray], is_pts: bool, notices: list[str]) -> Columns:
    """Name the columns of a table that has no header."""
    numeric = [index for index, column in enumerate(columns) if column.dtype.kind == "f" and not np.isnan(column).all()]
    if len(numeric) < 3:
        raise MedPointsError("There are no finite points.")
    named: Columns = {}
    if len(numeric) > 3 and _is_id([columns[index] for index in numeric[:4]], numeric[0] + 1):
        notices.append(f"Column {numeric[0] + 1} counts the rows, so it was read as an id and not as x.")
        named["id"] = columns[numeric.pop(0)]
    named |= {axis: columns[index] for axis, index in zip("xyz", numeric, strict=False)}
    extras = numeric[3:]
    # Leica's layout is x y z intensity, with or without red green blue.
    if is_pts and len(extras) in (1, 4):
        named["intensity"] = columns[extras.pop(0)]
    named |= name_extras([columns[index] for index in extras], extras[0] + 1 if extras else 0, notices)
    for index, column in enumerate(columns):
        if column.dtype.kind != "f":
            repeats = len(set(column.tolist())) < len(column)
            role = "label_name" if "label" in named else "label"
            named[role if repeats and role not in named else f"column_{index + 1}"] = column
    return named


def _is_id(columns: list[np.ndarray], number: int) -> bool:
    """Whether the first of four columns is an id. Whole numbers there may also be an x."""
    first, *others = columns
    if len(first) < 2 or not is_whole(first):
        return False
    fractional = [not is_whole(column) for column in others]
    steps = np.diff(first)
    rising = bool((steps > 0).all())
    if rising and (all(fractional) or (any(fractional) and (steps == 1).all() and len(first) > 3)):
        return True
    if all(fractional) or ((steps == 1).all() and len(first) > 2):
        raise MedPointsError(
            f"The columns are ambiguous: column {number} holds whole numbers that could be an id, a label or x, so the "
            f"coordinates could be columns {number}–{number + 2} or {number + 1}–{number + 3}. {_ADVICE}"
        )
    return False


def _split_name(name: str) -> tuple[list[str], float | None]:
    """The words of a column's name, and the unit that ends it."""
    words = re.findall(r"[^\W\d_]+|\d+|\ufffd", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if len(words) > 1 and words[-1] in MM_PER_UNIT and words[-2] != "\ufffd":
        return words[: -2 if len(words) > 2 and words[-2] == "in" else -1], MM_PER_UNIT[words[-1]]
    return words, None


def _families(header: list[str]) -> dict[str, dict[str, list[int]]]:
    """The columns that name an axis, grouped by the rest of their name: pos_x is the x of "pos"."""
    families: dict[str, dict[str, list[int]]] = {}
    for index, name in enumerate(header):
        words = _split_name(name)[0]
        found = [
            (" ".join(words[:at] + words[at + 1 :]), word) for at, word in enumerate(words) if word in ("x", "y", "z")
        ]
        joined = "".join(words)
        if run_on := re.fullmatch(r"(p|pos|position|coord|point)([xyz])", joined) if not found else None:
            found.append((run_on[1], run_on[2]))
        if run_on := re.fullmatch(r"([xyz])(pos|position|coord|coordinate)", joined) if not found else None:
            found.append((run_on[2], run_on[1]))
        # ParaView's Points:0, Points:1 and Points:2.
        if numbered := re.fullmatch(r"points([012])", joined):
            found.append(("points", "xyz"[int(numbered[1])]))
        found += [(code, "xyz"[code.index(joined)]) for code in ("ras", "lps") if len(joined) == 1 and joined in code]
        for family, axis in found:
            families.setdefault(family, {}).setdefault(axis, []).append(index)
    return families


def _complete(families: dict[str, dict[str, list[int]]]) -> dict[str, list[list[int]]]:
    whole = {name: axes for name, axes in families.items() if len(axes) == 3 and name not in _NOT_POSITIONS}
    return {name: [axes[axis] for axis in "xyz"] for name, axes in whole.items()}


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name.strip()) for name in names)
