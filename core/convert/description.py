"""What an export says about itself beyond its columns, and the frame tag that 3D Slicer reads and writes."""

import json
import re
from typing import Any

import numpy as np

from ..data.labelling import Labelling, Origin
from ..data.mesh import Mesh
from ..data.point_set import PointSet
from ..errors import MedPointsError

VERSION = 2
"""Of every export but an NPZ. Raise it when the meaning of anything written changes, and keep reading the older."""

Description = dict[str, Any]
DESCRIPTION_ARRAY = "MedPoints"

# MeshLab and CloudCompare read header lines into fixed buffers.
_LINE_LENGTH = 200


def check_version(version: Any, newest: int = VERSION) -> None:
    if int(version) > newest:
        raise MedPointsError(
            f"A newer MedPoints wrote this file (format {version}; this release reads up to {newest}). Please upgrade."
        )


def slicer_space(frame: str | None) -> str | None:
    return frame if frame in ("RAS", "LPS") else None


def space_in(text: str) -> Description:
    """What a `SPACE=LPS` tag declares. It comes from 3D Slicer, whose lengths are millimetres."""
    tag = re.search(r"\bSPACE *= *(RAS|LPS)", text, re.IGNORECASE)
    return {"frame": tag[1].upper(), "mm_per_unit": 1.0} if tag else {}


def describe(cloud: PointSet) -> Description:
    """Colours are written out for every label, so that a structure keeps them in a later release."""
    return {
        "version": VERSION,
        "frame": cloud.space.declared_frame,
        "mm_per_unit": cloud.space.declared_unit,
        **table_of(cloud.labelling.replace(colours=cloud.labelling.palette), "label"),
        **table_of(cloud.reference, "reference"),
    }


def describe_faces(geometry: PointSet | Mesh) -> Description:
    if not isinstance(geometry, Mesh):
        return {}
    return {"face_labels": geometry.face_labels is not None, "reconstructed": geometry.reconstructed}


def table_of(labelling: Labelling, prefix: str) -> Description:
    return {
        f"{prefix}_names": {int(label): name for label, name in labelling.names.items()},
        f"{prefix}_colours": {int(k): bytes(map(int, colour)).hex() for k, colour in labelling.colours.items() if k},
    }


def stored_labelling(
    description: Description,
    prefix: str,
    count: int,
    ids: np.ndarray | None,
    confidence: np.ndarray | None = None,
    origins: np.ndarray | None = None,
) -> Labelling:
    """From a file's arrays and its `table_of`. Where no origins are stored, labels with a confidence are a model's."""
    version = description.get("version", VERSION)
    check_version(version)
    names = {int(label): str(name) for label, name in description.get(f"{prefix}_names", {}).items()}
    colours: Any = {
        int(k): tuple(bytes.fromhex(text[-6:])) for k, text in description.get(f"{prefix}_colours", {}).items()
    }
    labelling = Labelling.given(count, ids, confidence, names=names, colours=colours)
    if origins is None and confidence is not None and int(version) == 1:
        # Version 1 marked a correction only by a confidence of exactly 1, which its models never reach.
        origins = np.where(confidence == 1, Origin.PERSON, Origin.MODEL)
    if origins is not None:
        labelling = labelling.replace(origins=np.broadcast_to(np.nan_to_num(origins).astype(np.uint8), count))
    return labelling.replace(private_names=frozenset(description.get(f"{prefix}_private", ())))


def summary_of(mesh: Mesh) -> str:
    """One line of at most 80 letters, for the formats that have room for no more."""
    cloud, origins = mesh.vertices, mesh.vertices.labelling.origins
    words = [f"MedPoints {VERSION}"]
    if cloud.is_generated.any():
        words.append("generated" if cloud.is_generated.all() else "partly generated")
    words += ["reconstructed"] * mesh.reconstructed
    if origins.any():
        words.append("corrected" if (origins == Origin.PERSON).all() else "predicted")
    words += [f"SPACE={space}"] if (space := slicer_space(cloud.space.declared_frame)) else []
    words += [f"AXES={cloud.frame}"] if cloud.space.declared_frame and not space else []
    return " ".join(words + [f"MM={cloud.space.mm:.6g}"] * bool(cloud.space.declared_unit))


def read_summary(text: str) -> Description:
    """What `summary_of` said, or else what a Slicer tag does."""
    if not (ours := re.search(r"MedPoints (\d+)\b.*", text)):
        return space_in(text)
    check_version(ours[1])
    frame, unit = (re.search(pattern, ours[0]) for pattern in (r"(?:SPACE|AXES)=(\w{3})", r"MM=([-+.\de]+)"))
    words = ours[0].split()
    origin = Origin.PERSON if "corrected" in words else Origin.MODEL if "predicted" in words else Origin.FILE
    flags = {word: word in words for word in ("generated", "partly", "reconstructed")}
    return flags | {"frame": frame and frame[1], "mm_per_unit": unit and float(unit[1]), "origin": origin}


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
