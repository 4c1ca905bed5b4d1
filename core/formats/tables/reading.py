"""Text tables (XYZ, PTS, ASC, TXT, CSV), as scanners, scripts, spreadsheets and people write them."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ...convert.columns import unused
from ...convert.description import Description, space_in
from ...data.cloud import Cloud
from ...errors import MedPointsError
from ...progress import Progress, silent
from ..checks import check_holds, head_of
from ..columns import Columns, key_of, to_cloud
from ..unnamed_columns import is_whole
from .axes import Axes, axes_in, name_by_content
from .layout import COMMENT_MARKS, Layout, find_layout, split, trimmed
from .numbers import is_missing, is_number, to_number, to_numbers
from .writing import TEXT_COLUMNS, VERSION_COLUMN

_LINES_TO_JUDGE = 200
_ROWS_AT_ONCE = 4096
_SUMMARY = re.compile(r"\s*(grand )?(totals?|sum|mean|average)\W*", re.IGNORECASE)
_OTHER_ASIDES = re.compile(r"#.*|\s*(median|min(imum)?|max(imum)?|std(ev)?|sd|count)\W*", re.IGNORECASE)


@dataclass
class _Reading:
    """One pass over the rows."""

    layout: Layout
    coordinates: list[int]
    texts: set[int]
    claimed: int | None
    skipped: list[int] = field(default_factory=list)


def read(path: Path, progress: Progress = silent) -> Cloud:
    if b"\0" in head_of(path):
        raise MedPointsError('This is binary data or UTF-16, not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".')
    with _opened(path) as file:
        lines = _first_lines(file)
    layout = find_layout(lines)
    header, notices = layout.header, []
    is_ours = header is not None and VERSION_COLUMN in header and header[:3] == ["x", "y", "z"]
    axes = Axes([0, 1, 2]) if is_ours else axes_in(header, layout.numeric, notices) if header else None
    coordinates = axes.columns if axes else layout.numeric[:3]
    texts = {index for index, name in enumerate(header or ()) if key_of(name) in TEXT_COLUMNS}
    reading = _Reading(layout, coordinates, texts, layout.count)

    cells = _read_plain(path, reading, progress)
    while cells is None:
        cells = _read_rows(path, reading, progress)
    if reading.claimed is not None:
        check_holds(reading.claimed, len(cells[0]), f"{reading.claimed:,} points")
    if reading.skipped:
        count = len(reading.skipped)
        notices.append(f"Skipped {count:,} row{'s' * (count > 1)} of text, from line {reading.skipped[0]:,}.")
    cells = [column if column.dtype.kind == "f" else _cleaned(column, is_ours, notices) for column in cells]

    description = space_in("".join(lines[: layout.first_line]).replace("CoordinateSystem", "SPACE"))
    if header and axes:
        points = [cells[index] for index in axes.columns]
        columns = _named(header, cells, axes.columns, is_ours)
        declared = {"frame": axes.frame, "mm_per_unit": axes.mm_per_unit}
        description |= {key: value for key, value in declared.items() if value} | (_ours(columns) if is_ours else {})
    else:
        columns = name_by_content(cells, path.suffix.lower() == ".pts", notices)
        points = [columns.pop(axis) for axis in "xyz"]
    return to_cloud(np.stack(points, axis=1), _typed(columns), description | {"notices": dict.fromkeys(notices)})


def _opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def _first_lines(file: TextIO) -> list[str]:
    lines, filled = [], 0
    while filled < _LINES_TO_JUDGE and (line := file.readline(1 << 16)):
        lines.append(line)
        filled += bool(line.strip(" \t\r\n,;"))
    return lines


def _read_plain(path: Path, reading: _Reading, progress: Progress) -> list[np.ndarray] | None:
    """The columns of a table whose every row is a plainly spelt point, which NumPy reads several times faster."""
    layout, size = reading.layout, path.stat().st_size
    texts = reading.texts | (set(range(layout.width)) - set(layout.numeric))
    if layout.decimal_mark != "." or texts.intersection(reading.coordinates):
        return None

    def lines(file: TextIO) -> Iterator[str]:
        while some := file.readlines(1 << 20):
            progress(file.buffer.tell() / size, f"Reading {path.name}")
            yield from some

    row = [(str(index), object if index in texts else float) for index in range(layout.width)]
    options: dict[str, Any] = {"delimiter": layout.separator, "skiprows": layout.first_line, "quotechar": '"'}
    try:
        with _opened(path) as file:
            table = np.loadtxt(lines(file), row, None, converters=dict.fromkeys(texts, sys.intern), ndmin=1, **options)
    except ValueError:
        return None
    for index in texts:
        distinct = set(table[str(index)].tolist())
        is_numeric = index not in reading.texts and to_numbers(list(distinct), ".") is not None
        if is_numeric or any(cell.startswith(' "') or _SUMMARY.fullmatch(cell) for cell in distinct):
            return None
    return [table[name] for name, _ in row] if len(table) else None


def _read_rows(path: Path, reading: _Reading, progress: Progress) -> list[np.ndarray] | None:
    """The columns, or None if one that began with numbers proved to be text, and the pass must be made again."""
    layout, size = reading.layout, path.stat().st_size
    reading.claimed, reading.skipped = layout.count, []
    chunks: list[list[np.ndarray]] = []
    with _opened(path) as file:
        rows = _point_rows(file, reading)
        while chunk := list(islice(rows, _ROWS_AT_ONCE)):
            progress(file.buffer.tell() / size, f"Reading {path.name}")
            numbers, table = zip(*chunk, strict=True)
            columns = []
            for index, cells in enumerate(zip(*table, strict=True)):
                column = None if index in reading.texts else to_numbers(cells, layout.decimal_mark)
                if column is None and index in reading.coordinates:
                    at = next(at for at, cell in enumerate(cells) if to_number(cell, layout.decimal_mark) is None)
                    hint = f" with the decimal mark {layout.decimal_mark!r} of the others" * is_number(cells[at])
                    raise MedPointsError(
                        f"Line {numbers[at]:,}: the coordinate {cells[at][:40]!r} is not a number{hint}."
                    )
                if column is None and index not in reading.texts:
                    reading.texts.add(index)
                    if chunks:
                        return None
                columns.append(np.array(list(map(sys.intern, cells)), object) if column is None else column)
            chunks.append(columns)
    if not chunks:
        raise MedPointsError("The file holds no points.")
    return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


def _point_rows(file: TextIO, reading: _Reading) -> Iterator[tuple[int, list[str]]]:
    """Each point's line number and its cells, as many as the table is wide."""
    layout, number, last = reading.layout, reading.layout.first_line, ""
    width, first_axis = layout.width, min(reading.coordinates)

    def counted() -> Iterator[str]:
        nonlocal number, last
        for last in islice(file, layout.first_line, None):
            number += 1
            yield last

    for row in split(counted(), layout.separator):
        begins = row[first_axis][:1] if len(row) == width else ""
        if begins and begins in "-0123456789" and (first_axis == 0 or not _is_aside(row, layout)):
            yield number, row
            continue
        row = trimmed(row)
        if not row or (row[0].lstrip().startswith(COMMENT_MARKS) and (0 in layout.numeric or len(row) != width)):
            continue
        if len(row) == 1 and row[0].strip().isdecimal() and reading.claimed is not None and last[-1] in "\r\n":
            # A PTS file counts each of its scans.
            reading.claimed += int(row[0])
            continue
        coordinates = [row[index] for index in reading.coordinates if index < len(row)]
        is_words = any(not is_missing(cell) for cell in row) and not any(map(is_number, coordinates))
        if _is_aside(row, layout) or (is_words and not (coordinates and all(map(is_missing, coordinates)))):
            reading.skipped.append(number)
            continue
        yield number, _fitted(row, last, number, layout, reading.coordinates)


def _is_aside(row: list[str], layout: Layout) -> bool:
    """A row of totals or a comment. Where the first column holds names, "max" and "#1" may well be points."""
    return bool(_SUMMARY.fullmatch(row[0]) or (0 in layout.numeric and _OTHER_ASIDES.fullmatch(row[0])))


def _fitted(row: list[str], line: str, number: int, layout: Layout, coordinates: list[int]) -> list[str]:
    width = layout.width
    ends_in_text = width - 1 not in layout.numeric
    if len(row) > width and row[width].startswith(COMMENT_MARKS):
        return row[:width]
    if len(row) > width and layout.separator is None and ends_in_text:
        return [*row[: width - 1], " ".join(row[width - 1 :])]
    # Empty cells count if their separators are there; text at the end of a row may simply be left off.
    written = len(row) if layout.separator is None else len(next(split([line], layout.separator)))
    needed = max(*coordinates, *(layout.numeric if layout.separator is None or line[-1] not in "\r\n" else ())) + 1
    if len(row) > width or max(written, len(row)) < needed:
        cause = " The file seems to be truncated." if line[-1] not in "\r\n" and len(row) < width else ""
        raise MedPointsError(f"Line {number:,} has {len(row)} values, and the table has {width} columns.{cause}")
    return row + [""] * (width - len(row))


def _cleaned(column: np.ndarray, is_ours: bool, notices: list[str]) -> np.ndarray:
    cells = column.tolist()
    clean = {cell: cell.removeprefix("'") if is_ours else cell.strip() for cell in set(cells)}
    if any("\ufffd" in cell for cell in clean):
        notices.append('Some letters are not UTF-8, and show as \ufffd. Save the table as "CSV UTF-8" to keep them.')
    return np.array([clean[cell] for cell in cells], object)


def _named(header: list[str], cells: list[np.ndarray], coordinates: list[int], is_ours: bool) -> Columns:
    columns: Columns = {}
    for index, (title, column) in enumerate(zip(header, cells, strict=True)):
        name = title.removeprefix("'") if is_ours else title.strip()
        if index not in coordinates and (name or column.dtype.kind != "f" or not np.isnan(column).all()):
            columns[unused(name or f"column_{index + 1}", {*map(str.casefold, columns)})] = column
    return columns


def _ours(columns: Columns) -> Description:
    """Take out the columns in which an export describes itself."""
    description = {}
    for name, key in ((VERSION_COLUMN, "version"), ("frame", "frame"), ("mm_per_unit", "mm_per_unit")):
        # Rows that a user added may leave them empty.
        values = {value for value in columns.pop(name, np.empty(0)).tolist() if value != "" and value == value}
        if len(values) > 1 and key != "version":
            raise MedPointsError(f"Its rows differ in their {name}, so they are not in one space.")
        if values:
            description[key] = max(values)
    return description


def _typed(columns: Columns) -> Columns:
    def is_integer(column: np.ndarray) -> bool:
        return column.dtype.kind == "f" and bool((np.abs(column) < 2**53).all()) and is_whole(column)

    return {name: column.astype(np.int64) if is_integer(column) else column for name, column in columns.items()}
