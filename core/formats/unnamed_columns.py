"""Names for the columns of a table or an array that gives none."""

from collections.abc import Sequence

import numpy as np

from .columns import Columns

_MOST_CLASSES = 256


def is_whole(column: np.ndarray) -> bool:
    return bool((np.isnan(column) | (column == np.rint(column))).all())


def name_extras(extras: Sequence[np.ndarray], first_number: int, notices: list[str]) -> Columns:
    """Name the columns after x, y and z by what they hold: unit normals, byte colours, and labels in the last one."""
    columns: Columns = {}
    position = 0
    while position < len(extras):
        three = extras[position : position + 3]
        if "nx" not in columns and _are_normals(three):
            names = ["nx", "ny", "nz"]
        elif "red" not in columns and _are_bytes(three):
            names = ["red", "green", "blue"]
        elif list(columns)[-1:] == ["blue"] and (three[0] == 255).all():
            names = ["alpha"]
        elif len(three) == 1 and _are_classes(three[0]):
            names = ["label"]
            notices.append(f"Column {first_number + position} has no name, and its whole numbers were read as labels.")
        else:
            names = [f"column_{first_number + position}"]
        columns |= dict(zip(names, three, strict=False))
        position += len(names)
    return columns


def _are_normals(three: Sequence[np.ndarray]) -> bool:
    if len(three) < 3:
        return False
    lengths = np.linalg.norm(np.stack([column[:1000] for column in three], dtype=float), axis=0)
    return bool((np.abs(lengths - 1) < 0.02).mean() > 0.9)


def _are_bytes(three: Sequence[np.ndarray]) -> bool:
    return len(three) == 3 and all(is_whole(column) and 0 <= column.min() <= column.max() <= 255 for column in three)


def _are_classes(column: np.ndarray) -> bool:
    return is_whole(column) and not (column < -1).any() and len(np.unique(column)) <= _MOST_CLASSES
