"""What an export says about itself beyond its columns, and the frame tag that 3D Slicer reads and writes."""

import json
import re
from typing import Any

from ..anatomy.colours import label_colours
from ..data.cloud import Cloud
from ..errors import MedPointsError

VERSION = 1
"""Of every export. Raise it when the meaning of anything written changes, and keep reading the older ones."""

Description = dict[str, Any]

# MeshLab and CloudCompare read header lines into fixed buffers.
_LINE_LENGTH = 200


def check_version(version: Any) -> None:
    if int(version) > VERSION:
        raise MedPointsError(
            f"A newer MedPoints wrote this file (format {version}; this release reads up to {VERSION}). Please upgrade."
        )


def slicer_space(frame: str | None) -> str | None:
    return frame if frame in ("RAS", "LPS") else None


def space_in(text: str) -> Description:
    """What a `SPACE=LPS` tag declares. It comes from 3D Slicer, whose lengths are millimetres."""
    tag = re.search(r"\bSPACE *= *(RAS|LPS)", text, re.IGNORECASE)
    return {"frame": tag[1].upper(), "mm_per_unit": 1.0} if tag else {}


def describe(cloud: Cloud) -> Description:
    """Colours are written out for every label, so that a structure keeps its shade when exported alone."""
    colours = label_colours(cloud)
    return {
        "version": VERSION,
        "frame": cloud.declared_frame,
        "mm_per_unit": cloud.declared_unit,
        "label_names": {int(label): name for label, name in cloud.label_names.items()},
        "label_colours": {int(label): bytes(map(int, colour)).hex() for label, colour in colours.items() if label},
        "reference_names": {int(label): name for label, name in cloud.reference_names.items()},
    }


def described(description: Description) -> dict[str, Any]:
    """The arguments of `Cloud` that a description holds."""
    check_version(description.get("version", VERSION))

    def by_label(key: str) -> dict[int, str]:
        return {int(label): str(text) for label, text in description.get(key, {}).items()}

    return {
        "frame": description.get("frame"),
        "mm_per_unit": description.get("mm_per_unit"),
        "label_names": by_label("label_names"),
        "reference_names": by_label("reference_names"),
        "label_colours": {label: tuple(bytes.fromhex(text)) for label, text in by_label("label_colours").items()},
    }


def to_lines(description: Description) -> list[str]:
    """JSON in short ASCII lines, to be joined with nothing between them. No name in it can pass for a header's word."""
    text = json.dumps(description, indent=0, separators=(",", ":"))
    text = text.replace("=", r"\u003d").replace("end_header", r"end\u005fheader")
    lines = [""]
    for entry in text.splitlines():
        if len(lines[-1]) + len(entry) <= _LINE_LENGTH:
            lines[-1] += entry
        elif len(entry) <= _LINE_LENGTH:
            lines.append(entry)
        else:
            # Readers strip a space that a cut leaves at the end of a line.
            entry = entry.replace(" ", r"\u0020")
            lines += [entry[start : start + _LINE_LENGTH] for start in range(0, len(entry), _LINE_LENGTH)]
    return lines
