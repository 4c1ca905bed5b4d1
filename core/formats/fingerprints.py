"""Telling whether an input would still open as it did, without opening it."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import MedPointsError
from .folder import files_opened, opened_as
from .registry import format_name, stem_of, suffix_of
from .volumes.names import medpoints_labels_beside, table_beside

_DATA_FILE = re.compile(r"(?im)^\s*(?:ElementDataFile\s*=|data ?file:)\s*(.*\S)")


def fingerprint(path: Path) -> str:
    """Of all that `load` would go by: the bytes and names of the files, and the names that lie beside a label map."""
    path = opened_as(path)
    files = files_opened(path) if path.is_dir() else [path, *_series_of(path)]
    facts: list[Any] = [stem_of(path)]
    for file in files:
        facts += [file.name, *map(digest_of_file, [file, *_data_beside(file)])]
        if format_name(file) in ("NIfTI", "NRRD", "MetaImage", "NPY", "VTK"):
            # Whether a damaged list matters is for the reader to say.
            with suppress(MedPointsError):
                facts.append(table_beside(file))
    return digest_of(facts)


def digest_of(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _series_of(path: Path) -> list[Path]:
    if suffix_of(path) != ".dcm":
        return []
    from .volumes.dicom import files_read_with

    return files_read_with(path)


def _data_beside(path: Path) -> list[Path]:
    if (suffix := suffix_of(path)).endswith((".mhd", ".nhdr")):
        named = (path.parent / name for name in _DATA_FILE.findall(path.read_text("utf-8", "replace")))
        return [file for file in named if file.is_file()]
    return [labels] if suffix == ".ply" and (labels := medpoints_labels_beside(path)) else []
