"""CSV exports. The header is the first line and every row is a point, so that any spreadsheet or script reads them."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.colours import label_colours
from ...data.cloud import Cloud
from ..description import VERSION
from ..export_columns import unused

VERSION_COLUMN = "medpoints_format"
TEXT_COLUMNS = ("label_name", "label_colour", "reference_name")

_OURS = ("label", "confidence", "generated", "reference_label", "frame", "mm_per_unit", VERSION_COLUMN, *TEXT_COLUMNS)
_ROWS_AT_ONCE = 1 << 14


def as_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, or turn into a number or a date."""
    return f"'{text}" if re.match(r"\s|[=+\-@']|[\d.,:/%eE\- ]*\d[\d.,:/%eE\- ]*\Z", text) else text


def write(cloud: Cloud, path: Path) -> None:
    columns: dict[str, np.ndarray] = dict(zip("xyz", cloud.points.T, strict=True))
    if cloud.labels is not None:
        columns["label"] = cloud.labels
        if cloud.label_names:
            columns["label_name"] = _texts(cloud.labels, lambda label: cloud.label_names.get(label, ""))
    if cloud.confidence is not None:
        columns["confidence"] = cloud.confidence
    if cloud.generated is not None:
        columns["generated"] = cloud.generated
    if cloud.reference_labels is not None:
        columns["reference_label"] = cloud.reference_labels
        if cloud.reference_names:
            columns["reference_name"] = _texts(
                cloud.reference_labels, lambda label: cloud.reference_names.get(label, "")
            )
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
    constants = {"frame": cloud.declared_frame, "mm_per_unit": cloud.declared_unit, VERSION_COLUMN: VERSION}
    columns |= {name: np.broadcast_to(value, len(cloud)) for name, value in constants.items() if value is not None}

    # Excel needs a byte-order mark to read names beyond ASCII. Some scripts trip over it, so only those files get one.
    texts = [*columns, *cloud.label_names.values(), *cloud.reference_names.values()]
    encoding = "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, columns))
        for start in range(0, len(cloud), _ROWS_AT_ONCE):
            writer.writerows(zip(*(_cells(c[start : start + _ROWS_AT_ONCE]) for c in columns.values()), strict=True))


def write_colour_table(cloud: Cloud, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["LabelValue", "Name", "Color_R", "Color_G", "Color_B", "Color_A"])
        writer.writerow([0, "Background", 0, 0, 0, 0])
        for label, colour in label_colours(cloud).items():
            if label > 0:
                writer.writerow([label, as_text(cloud.label_names.get(label, f"label {label}")), *colour, 255])


def _texts(keys: np.ndarray, text_of: Callable[[Any], str]) -> np.ndarray:
    distinct, index = np.unique(keys, return_inverse=True)
    return np.array([as_text(text_of(key)) for key in distinct.tolist()], object)[index]


def _cells(column: np.ndarray) -> list[Any]:
    """Floats are written with the fewest digits that read back as the same value."""
    if column.dtype.kind == "b":
        return column.astype(np.uint8).tolist()
    return (column.astype(str) if column.dtype == np.float32 else column).tolist()
