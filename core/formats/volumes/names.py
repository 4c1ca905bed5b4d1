"""Labels and names that lie in other files beside the one being opened."""

import json
import re
from pathlib import Path

import numpy as np

from ...anatomy.classes import CLASSES
from ...anatomy.colours import Colour
from ...convert.description import Description
from ...errors import MedPointsError
from ..checks import reading
from ..registry import named_suffix, stem_of
from ..tables.colour_tables import read_colour_table

_TABLE_SUFFIXES = (".ctbl", ".label", ".txt", ".csv")
_LARGEST_TABLE = 1 << 20

# The classes of MedPointS that the shipped models do not cover.
_OTHER_MEDPOINTS_NAMES = {
    6: "breast",
    7: "bronchi",
    8: "celiac_trunk",
    9: "cheek",
    15: "eyeball",
    29: "mediastinal_tissue",
    35: "thymus",
    38: "uterine_cervix",
    39: "uterus",
    41: "gonads",
}
MEDPOINTS_NAMES = {label: kind.name for kind in CLASSES for label in kind.medpoints_ids} | _OTHER_MEDPOINTS_NAMES


def table_beside(path: Path) -> tuple[dict[int, str], dict[int, Colour]]:
    """A label map's names and any colours. A colour table that has its name comes first, and then its folder's list."""
    folder, stem = path.absolute().parent, stem_of(path).casefold()
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() in _TABLE_SUFFIXES and file.is_file())
    own = [
        file
        for file in files
        if re.fullmatch(rf"{re.escape(stem)}([._-](colou?rs|colortable|labels))?", file.stem.casefold())
    ]
    tables = _colour_tables(own)
    if not tables and (names := _listed_names(path)):
        return names, {}
    # A table that is named after another label map is that one's.
    suffixes = (".nii.gz", ".nii", ".nrrd", ".seg.nrrd", ".mha")
    others = tuple(stem_of(file).casefold() for file in folder.iterdir() if named_suffix(file) in suffixes)
    tables = tables or _colour_tables([file for file in files if not file.stem.casefold().startswith(others)])
    if any(table != tables[0] for table in tables):
        return {}, {}
    entries = tables[0] if tables else {}
    return {label: name for label, (name, _) in entries.items()}, {label: rgb for label, (_, rgb) in entries.items()}


def _colour_tables(files: list[Path]) -> list[dict[int, tuple[str, Colour]]]:
    """Of one table in two formats, the CSV, since a .ctbl cannot hold a space."""
    small = [file for file in files if file.stat().st_size < _LARGEST_TABLE]
    tables = {file: table for file in small if (table := read_colour_table(file))}
    return [table for file, table in tables.items() if file.suffix == ".csv" or file.with_suffix(".csv") not in tables]


def _listed_names(path: Path) -> dict[int, str]:
    """A label map's names: from a labels.json in its folder, or the dataset.json of the nnU-Net data set it is in."""
    listing = path.with_name("labels.json")
    if not listing.is_file() and path.absolute().parent.name in ("labelsTr", "labelsTs"):
        listing = path.absolute().parent.with_name("dataset.json")
    if not listing.is_file():
        return {}
    with reading(listing, "JSON"):
        entries = json.loads(listing.read_bytes())
        if isinstance(entries, dict) and isinstance(entries.get("labels"), dict):
            entries = entries["labels"]
        pairs = entries.items() if isinstance(entries, dict) else ()
        names = {int(value): key for key, value in pairs if isinstance(value, int)}
        names |= {int(key): value for key, value in pairs if isinstance(value, str) and key.strip().isdecimal()}
        if not names:
            raise MedPointsError('It should pair labels with names, as in {"1": "spleen", "2": "liver"}.')
        return {label: name for label, name in names.items() if label}


def medpoints_labels_beside(path: Path) -> Path | None:
    folder = path.absolute().parent
    places = [folder, folder.with_name("coarse_label")] if folder.name == "pcd" else [folder]
    return next((file for place in places if (file := place / f"{path.stem}.seg").is_file()), None)


def with_medpoints_labels(path: Path, count: int, columns: dict[str, np.ndarray], known: Description) -> Description:
    """Add the labels of a MedPointS .seg file to the `columns` of a PLY file, and their names to its description."""
    listing = medpoints_labels_beside(path)
    # Our own export's labels are newer than a .seg file that happens to share its name.
    if listing is None or ("version" in known and "scalar_label" in columns):
        return known
    with reading(listing, "MedPointS label"):
        labels = np.array(listing.read_text("utf-8-sig").split(), float)
        if len(labels) != count:
            raise MedPointsError(f"It has {len(labels):,} labels for the {count:,} points of {path.name}.")
        if not (np.isfinite(labels) & (labels == np.rint(labels))).all():
            raise MedPointsError("Its labels must be whole numbers.")
    others = {(f"ply_{name}" if name == "label" else name): columns.pop(name) for name in list(columns)}
    columns |= {"label": labels} | others
    used = set(np.unique(labels).astype(int).tolist()) - {0}
    if not used <= MEDPOINTS_NAMES.keys():
        return known
    return known | {"label_names": {label: MEDPOINTS_NAMES[label] for label in sorted(used)}}
