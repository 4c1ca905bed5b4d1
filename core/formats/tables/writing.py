"""CSV exports. The header is the first line and every row is a point, so that any spreadsheet or script reads them."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson

from ...convert.columns import RESULTS, result_columns, unused
from ...convert.description import VERSION
from ...data.cloud import Cloud

VERSION_COLUMN = "medpoints_format"
TEXT_COLUMNS = ("label_name", "label_colour", "reference_name")

_OURS = (*RESULTS, "frame", "mm_per_unit", VERSION_COLUMN, *TEXT_COLUMNS)
_ROWS_AT_ONCE = 1 << 14


def as_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, or turn into a number or a date."""
    return f"'{text}" if re.match(r"\s|[=+\-@']|[\d.,:/%eE\- ]*\d[\d.,:/%eE\- ]*\Z", text) else text


def write(cloud: Cloud, path: Path) -> None:
    columns: dict[str, np.ndarray] = dict(zip("xyz", cloud.points.T, strict=True))
    for name, values in result_columns(cloud).items():
        columns[name] = values
        if name in ("label", "reference_label"):
            prefix, labelling = ("label", cloud.labelling) if name == "label" else ("reference", cloud.reference)
            if labelling.names:
                columns[f"{prefix}_name"] = _texts(values, lambda label, names=labelling.names: names.get(label, ""))
    if cloud.labels is not None and cloud.label_colours:
        swatches = {label: f"#{bytes(map(int, colour)).hex()}" for label, colour in cloud.label_colours.items()}
        columns["label_colour"] = _texts(cloud.labels, lambda label: swatches.get(label, ""))
    if cloud.colours is not None:
        columns |= dict(zip(("red", "green", "blue"), cloud.colours.T, strict=True))
    for name, values in cloud.fields.items():
        table = np.asarray(values).reshape(len(cloud), -1)
        for index, column in enumerate(table.T):
            title = unused(name if table.shape[1] == 1 else f"{name}_{index}", {*map(str.casefold, columns), *_OURS})
            columns[title] = column if column.dtype.kind in "biuf" else _texts(column.astype(str), str)
    # The same in every row, so that they survive sorting and filtering.
    constants = {"frame": cloud.space.declared_frame, "mm_per_unit": cloud.space.declared_unit, VERSION_COLUMN: VERSION}
    for name, value in constants.items():
        if value is not None:
            columns[name] = np.broadcast_to(np.array(str(value), object), len(cloud))

    with _opened(path, [*columns, *cloud.label_names.values(), *cloud.reference_names.values()]) as file:
        csv.writer(file).writerow(map(as_text, columns))
        for start in range(0, len(cloud), _ROWS_AT_ONCE):
            rows = zip(*(_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns.values()), strict=True)
            file.write("\r\n".join([*map(",".join, rows), ""]))


def write_rows(header: Sequence[str], rows: Iterable[Sequence[Any]], path: Path) -> None:
    """None is an empty cell."""
    table = [[as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)]
    with _opened(path, [str(cell) for row in table for cell in row]) as file:
        csv.writer(file).writerows(table)


def _opened(path: Path, texts: Iterable[str]) -> TextIO:
    # Excel needs a byte-order mark to read names beyond ASCII. Some scripts trip over it, so only those files get one.
    encoding = "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"
    return path.open("w", encoding=encoding, errors="replace", newline="")


def _texts(keys: np.ndarray, text_of: Callable[[Any], str]) -> np.ndarray:
    distinct, index = np.unique(keys, return_inverse=True)
    return np.array([_quoted(as_text(text_of(key))) for key in distinct.tolist()], object)[index]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,"\r\n]', text) else text


def _cells(column: np.ndarray) -> list[str]:
    """Floats get the fewest digits that read back as the same value. orjson finds them many times as fast as Python."""
    if column.dtype == object:
        return column.tolist()
    if column.dtype.kind == "f" and (column.dtype.itemsize not in (4, 8) or not np.isfinite(column).all()):
        return column.astype(str).tolist()
    numbers = np.ascontiguousarray(column, np.uint8 if column.dtype == bool else column.dtype.newbyteorder("="))
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
