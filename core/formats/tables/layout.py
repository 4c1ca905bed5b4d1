"""How a text table is laid out, judged from its first lines: its separator, title, header and columns."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from ...errors import MedPointsError
from ..units import MM_PER_UNIT
from .axes import names_axes
from .numbers import decimal_mark, is_missing, is_number, to_number

COMMENT_MARKS = ("#", "//", "%")

# None stands for runs of spaces. Of two that find as many numbers, the earlier is taken.
_SEPARATORS = (";", "\t", "|", ",", None)


@dataclass
class Layout:
    separator: str | None
    decimal_mark: str
    first_line: int
    """The number of lines above the first point."""
    header: list[str] | None
    width: int
    numeric: list[int]
    """The columns that hold numbers in most of the first rows."""
    count: int | None
    """The number of points, if a line above them gives it."""


def split(lines: Iterable[str], separator: str | None) -> Iterator[list[str]]:
    if separator is not None:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return (_quoted_words(line) if '"' in line else line.split() for line in lines)


def trimmed(row: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets pad a row with."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def find_layout(lines: list[str]) -> Layout:
    tables = {separator: _rows(lines, separator) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda separator: _evidence(tables[separator].values()))
    rows = tables[separator]
    points = {line: row for line, row in rows.items() if _count_numbers(row) >= 3}
    points = {line: row for line, row in points.items() if not row[0].startswith(COMMENT_MARKS)} or points
    if not points:
        most = max((_count_numbers(row) for table in tables.values() for row in table.values()), default=0)
        if not most:
            raise MedPointsError("The file holds no points: none of its first lines has a number.")
        raise MedPointsError(f"A point needs three numbers, x, y and z, and the rows have no more than {most}.")

    # A title may have numbers too, so the later rows show what a point looks like.
    later = list(points.values())[len(points) // 2 :]
    width = Counter(map(len, reversed(later))).most_common()[0][0]
    numeric = _numeric_columns(later, max(map(len, later)))[:3]
    alike = (line for line, row in points.items() if all(i < len(row) and is_number(row[i]) for i in numeric))
    first = next(alike, min(points))
    header_line, header = _find_header(lines, rows, first, separator, width)
    if header_line is None and _is_numbered_header(numbered := rows[min(points)], later):
        header_line, header = min(points), [{"0": "x", "1": "y", "2": "z"}.get(name, name) for name in numbered]
    if header_line is None or header is None:
        # A damaged first row must be reported, and not passed over as a title.
        first = min([first, *(line for line, row in rows.items() if _is_damaged_point(row, width))])
    else:
        below = [line for line in rows if line > header_line]
        if below and all(cell.strip(" ()[]").lower() in (*MM_PER_UNIT, "", "-") for cell in rows[below[0]]):
            units = (cell.strip(" ()[]-") for cell in rows[below.pop(0)])
            header = [f"{name} ({unit})" if (unit := next(units, "")) else name for name in header]
        first = next((line for line in below if line >= first or _count_numbers(rows[line]) >= 2), len(lines))

    body = [row for line, row in points.items() if line >= first]
    _check_commas(header, body, separator, width)
    width = width if header is None else len(header)
    above = [row for line, row in rows.items() if line < first and line != header_line]
    count = int(above[-1][0]) if above and len(above[-1]) == 1 and above[-1][0].strip().isdecimal() else None
    mark = decimal_mark((cell for row in body for cell in row), separator)
    return Layout(separator, mark, first, header, width, _numeric_columns(body, width), count)


def _check_commas(header: list[str] | None, body: list[list[str]], separator: str | None, width: int) -> None:
    """Refuse rows with more cells than they should have, as decimal commas between commas give."""
    advice = "Name every column; if commas are decimal marks too, separate the columns with semicolons."
    if header is not None and separator is not None and width > len(header):
        raise MedPointsError(f"The header names {len(header)} columns and the rows have {width}. {advice}")
    in_pairs = all(re.fullmatch(r"(-?\d+,\d+,){3}", ",".join(row) + ",") for row in body)
    if header is None and separator == "," and in_pairs and any(not 0 <= int(c) < 256 for r in body for c in r[3:]):
        raise MedPointsError(
            f"The columns are ambiguous: {','.join(body[0])} is six numbers, or three with decimal commas. {advice}"
        )


def _quoted_words(line: str) -> list[str]:
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]


def _rows(lines: list[str], separator: str | None) -> dict[int, list[str]]:
    """The rows that are not empty, by the index of their line."""
    rows = {index: trimmed(next(split([line], separator), [])) for index, line in enumerate(lines)}
    return {index: row for index, row in rows.items() if row}


def _count_numbers(row: list[str]) -> int:
    return sum(map(is_number, row))


def _evidence(rows: Collection[list[str]]) -> tuple[bool, int, int]:
    """For a separator: a first row that it splits into axes, then rows that could be points, then numbers."""
    counts = [count for row in rows if (count := _count_numbers(row)) >= 3]
    has_header = any(names_axes(row) for row in islice(rows, 1) if len(row) >= 3)
    # A title may mention the axes too, so the same separator must also give points that fit under it.
    fits = any(len(row) <= len(next(iter(rows))) for row in rows if _count_numbers(row) >= 3)
    return has_header and fits, len(counts), sum(counts)


def _numeric_columns(rows: list[list[str]], width: int) -> list[int]:
    numeric = []
    for index in range(width):
        cells = [row[index] for row in rows if index < len(row)]
        cells = [cell for cell in cells if is_number(cell) or not is_missing(cell)]
        if cells and 2 * sum(is_number(cell) or to_number(cell, ".") is not None for cell in cells) >= len(cells):
            numeric.append(index)
    return numeric


def _is_damaged_point(row: list[str], width: int) -> bool:
    numbers = _count_numbers(row)
    return (
        numbers >= 2
        and numbers >= min(len(row), width - 1)
        and len(row) <= width
        and not row[0].startswith(COMMENT_MARKS)
    )


def _is_numbered_header(row: list[str], later: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, after an empty cell if it writes its index too."""
    cells = row[1:] if row[0] == "" else row
    if cells != [str(number) for number in range(len(cells))] or row in later:
        return False
    return row[0] == "" or all(re.search(r"[.,]", cell) for other in later for cell in other[:3])


def _find_header(
    lines: list[str], rows: dict[int, list[str]], first: int, separator: str | None, width: int
) -> tuple[int | None, list[str] | None]:
    """The last line above the points that names the axes or, failing that, one just above them with a word a column."""
    above = [line for line, row in rows.items() if line < first and _count_numbers(row) < min(len(row), 3)]
    for line in reversed(above):
        text = re.sub(r"^\s*(#+|//|%)\s*(?=[^\s,;|])(columns\s*[:=]\s*)?", "", lines[line], flags=re.IGNORECASE)
        for other in (separator, *_SEPARATORS):
            names = trimmed(next(split([re.sub(r" +(?=[(\[])", "", text) if other is None else text], other), []))
            # R heads its row numbers with nothing at all.
            if len(names) == width - 1 and all(rows[n][0].isdecimal() for n in rows if n >= first) and '"' in text:
                names = ["", *names]
            fits = len(names) == width or (other == separator and (separator is not None or len(names) < width))
            if fits and names_axes(names):
                return line, names
            if other is None and names_axes(names) and re.findall(r"\b[xyz]\b", text.lower()) != ["x", "y", "z"]:
                raise MedPointsError(f"Line {line + 1} has {len(names)} names for {width} columns: {text.strip()!r}.")
    # Between spaces, a title of the right length cannot be told from a header.
    if above and separator is not None and len(rows[above[-1]]) == width and not _count_numbers(rows[above[-1]]):
        return above[-1], rows[above[-1]]
    return None, None
