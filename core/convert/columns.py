"""A cloud as columns of plain numbers under safe names, for the binary formats, and its fields back from them."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from ..anatomy.colours import GENERATED, as_measured
from ..data.labelling import Origin
from ..data.point_set import PointSet
from .description import Description, describe

RESULTS = ("label", "confidence", "generated", "reference_label", "label_origin")
OWN_COLOURS = ("own_colour_0", "own_colour_1", "own_colour_2")

# Other tools give these names a meaning, which a prefix would take away.
_STANDARD_FIELDS = ("nx", "ny", "nz", "alpha", "s", "t", "u", "v", "texture_u", "texture_v", "quality")
_RESERVED = (*RESULTS, "x", "y", "z", "red", "green", "blue", *OWN_COLOURS)


def numeric_columns(cloud: PointSet, prefix: str = "") -> tuple[dict[str, np.ndarray], Description]:
    """Everything but the coordinates, in the order that CloudCompare needs, and how to read it back."""
    description = describe(cloud)
    columns: dict[str, np.ndarray] = {}
    baked = _baked_colours(cloud)
    if (shown := cloud.colours if baked is None else baked) is not None:
        columns |= dict(zip(("red", "green", "blue"), shown.T, strict=True))
    columns |= {prefix + name: _narrowed(values) for name, values in result_columns(cloud).items()}
    if baked is not None and cloud.colours is not None:
        columns |= {prefix + name: channel for name, channel in zip(OWN_COLOURS, cloud.colours.T, strict=True)}

    taken: set[str] = set(_RESERVED)
    entries = []
    for name, values in cloud.fields.items():
        table, entry = _encoded(np.asarray(values))
        names = []
        for index, column in enumerate(table.T):
            safe = unused(_safe_name(name) + (f"_{index}" if table.shape[1] > 1 else ""), taken)
            taken.add(safe.casefold())
            names.append(safe if safe in _STANDARD_FIELDS else prefix + safe)
            columns[names[-1]] = column
        entries.append({"name": name, "columns": names, **entry})
    return columns, description | {"baked_colours": baked is not None, "fields": entries}


def result_columns(cloud: PointSet) -> dict[str, np.ndarray]:
    """Those of `RESULTS` that the cloud has. Origins are left out where a reader would assume them anyway."""
    origins, assumed = cloud.labelling.origins, Origin.FILE if cloud.confidence is None else Origin.MODEL
    telling = cloud.labelling and (origins != assumed).any()
    arrays = cloud.labels, cloud.confidence, cloud.generated, cloud.reference_labels, origins if telling else None
    return {name: values for name, values in zip(RESULTS, arrays, strict=True) if values is not None}


def restore_fields(columns: dict[str, np.ndarray], description: Description) -> dict[str, np.ndarray]:
    """Take the described fields out of `columns`. Another tool may have kept the description and dropped a column."""
    fields = {}
    for entry in description.get("fields", ()):
        if not all(name in columns for name in entry["columns"]):
            continue
        table = np.stack([columns.pop(name) for name in entry["columns"]], axis=1)
        if "texts" in entry:
            table = np.array(entry["texts"], str)[table.astype(np.int64)]
        elif entry.get("halves"):
            table = table.astype("<u4").view(np.dtype(entry["type"]).newbyteorder("<"))
        else:
            table = table.astype(entry["type"], copy=False)
        fields[entry["name"]] = table.reshape(len(table), *entry["shape"])
    return fields


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, or else name_2, name_3 and so on: the first whose casefolded form is not taken."""
    candidate, number = name, 1
    while candidate.casefold() in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _baked_colours(cloud: PointSet) -> np.ndarray | None:
    """Colours that show labels and generated points in tools that drop fields, or None to leave the cloud's own."""
    by_label = cloud.labelling and (cloud.colours is None or cloud.labelling.predicted)
    if not by_label and not cloud.is_generated.any():
        return None
    colours = cloud.labelling.point_colours() if by_label or cloud.colours is None else as_measured(cloud.colours)
    colours[cloud.is_generated] = GENERATED
    return colours


def _encoded(values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """A field as an (N, K) table of a type that PLY has, and what undoes that."""
    entry: dict[str, Any] = {"type": values.dtype.name, "shape": values.shape[1:]}
    table = values.reshape(len(values), -1)
    if values.dtype.kind not in "biuf":
        texts, codes = np.unique(table.astype(str), return_inverse=True)
        return _narrowed(codes.reshape(table.shape)), entry | {"type": "str", "texts": texts.tolist()}
    if values.dtype.kind in "iu" and max(-int(table.min()), int(table.max())) > 2**53:
        return np.ascontiguousarray(table, values.dtype.newbyteorder("<")).view("<u4"), entry | {"halves": True}
    return _narrowed(table), entry


def _narrowed(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "f":
        return values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
    if values.itemsize < 8:
        return values
    return values.astype(np.int32 if values.min() >= -(2**31) and values.max() < 2**31 else np.float64)


def _safe_name(name: str) -> str:
    if name in _STANDARD_FIELDS:
        return name
    safe = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "field"
    # CloudCompare takes any name that contains nx, ny or nz for a normal, and trimesh stops at any end_header.
    return re.sub(r"(?i)(n)(?=[xyz])", r"\1_", safe).replace("end_header", "endheader")
