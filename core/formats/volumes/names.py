"""Labels and names that lie in other files beside the one being opened."""

import json
from pathlib import Path

import numpy as np

from ...anatomy.classes import CLASSES
from ...errors import MedPointsError
from ..checks import reading
from ..description import Description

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


def names_beside(path: Path) -> dict[int, str]:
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


def with_medpoints_labels(path: Path, count: int, columns: dict[str, np.ndarray], known: Description) -> Description:
    """Add the labels of a MedPointS .seg file to the `columns` of a PLY file, and their names to its description."""
    folder = path.absolute().parent
    places = [folder, folder.with_name("coarse_label")] if folder.name == "pcd" else [folder]
    listing = next((file for place in places if (file := place / f"{path.stem}.seg").is_file()), None)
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
