"""Names as text: their words, their order, and the name of a label that has none."""

import re
from collections.abc import Mapping

_PLACEHOLDERS = {
    *("label", "labels", "unlabelled", "segment", "segmentation", "seg", "roi", "region", "mask", "class", "structure"),
    *("object", "mesh", "model", "group", "part", "material", "solid", "surface", "node", "geometry", "layer"),
    *("default", "new", "untitled", "unknown"),
}


def plain_name(name: str) -> str:
    """A name without the differences of case and separator that people type: "Left Kidney" is "left_kidney"."""
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


def words_of(name: str) -> list[str]:
    """In lower case, cut at separators, at capitals and around numbers: "LeftRib_12" is left, rib and 12."""
    found = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [word.lstrip("0") or "0" if word.isdecimal() else word for word in found]


def is_placeholder(name: str) -> bool:
    """Whether it is a name that a program gave, such as "label 7", "Segment_1" or "Object.001"."""
    return all(word.isdecimal() or word in _PLACEHOLDERS for word in words_of(name))


def natural(name: str) -> list[str]:
    """A sort key that puts rib_2 before rib_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]


def name_of(label: int, names: Mapping[int, str]) -> str:
    return names.get(label) or (f"label {label}" if label else "unlabelled")
