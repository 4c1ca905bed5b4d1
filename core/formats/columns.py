"""Named per-point columns, as every point format has them, made into a cloud."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..anatomy.names import plain_name
from ..convert.columns import OWN_COLOURS, restore_fields
from ..convert.description import Description, stored_labelling
from ..data.cloud import Cloud
from ..data.labelling import Origin
from ..data.mesh import Mesh
from ..errors import MedPointsError

Columns = dict[str, np.ndarray]

LABEL_NAMES = (
    *("label", "labels", "class", "classes", "classification", "label_id", "class_id", "label_value", "labelvalue"),
    *("segment", "segment_id", "seg", "structure", "organ"),
)
_NAME_COLUMNS = ("label_name", "class_name", "segment_name", "structure_name", "structure", "organ", "name", "class")
_COLOUR_COLUMNS = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ("rf", "gf", "bf"),
)
_NO_LABEL: tuple[str, ...] = ("", "na", "n/a", "nan", "none", "null", "background", "unlabelled", "unlabeled")


def key_of(name: str) -> str:
    """A column's name without its case, its separators and CloudCompare's prefix."""
    return plain_name(name).removeprefix("scalar_")


def find(columns: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The column that goes by the earliest of the `wanted` keys."""
    keys = {key_of(name): name for name in reversed(list(columns))}
    return next((keys[key] for key in wanted if key in keys), None)


def take_points(columns: Columns) -> np.ndarray:
    names = [find(columns, [axis]) for axis in "xyz"]
    if None in names:
        raise MedPointsError(f"The points need an x, a y and a z, and have: {', '.join(columns) or 'nothing'}.")
    return np.stack([columns.pop(str(name)) for name in names], axis=1, dtype=np.float64)


def to_cloud(points: np.ndarray, columns: Columns, description: Description | None = None) -> Cloud:
    """Labels, names, confidence and colours are known by their columns' names. The other columns become fields."""
    columns, description = dict(columns), dict(description or {})
    fields = restore_fields(columns, description)
    notices: list[str] = list(description.get("notices", ()))
    values: dict[str, Any] = {name: description.get(name) for name in ("frame", "mm_per_unit")}

    def take(key: str, highest: int) -> np.ndarray | None:
        name = find(columns, [key])
        return columns.pop(name) if name and _within(columns[name], 0, highest) else None

    def take_labels(prefix: str, titles: Iterable[str], name_titles: Iterable[str]) -> np.ndarray | None:
        if not (name := find(columns, titles)):
            return None
        if not (found := as_labels(columns[name])):
            notices.append(f"The column {name!r} does not hold whole numbers, so it is a field and not the labels.")
            return None
        del columns[name]
        names = found[1] or _take_texts(columns, name_titles, found[0], notices)
        for part, texts in (
            ("names", names),
            ("colours", _take_texts(columns, [f"{prefix}_colour"], found[0], notices)),
        ):
            description[f"{prefix}_{part}"] = description.get(f"{prefix}_{part}", {}) | texts
        return found[0]

    reference = take_labels("reference", ["reference_label"], ["reference_name"])
    labels, origins = take_labels("label", LABEL_NAMES, _NAME_COLUMNS), take("label_origin", max(Origin))
    origins = description.get("origin") if origins is None else origins
    values["labelling"] = stored_labelling(description, "label", len(points), labels, take("confidence", 1), origins)
    values["reference"] = stored_labelling(description, "reference", len(points), reference)
    if (generated := take("generated", 1)) is not None:
        values["generated"] = generated > 0

    colours = _take_colours(columns, _COLOUR_COLUMNS)
    own = _take_colours(columns, [OWN_COLOURS])
    values["colours"] = own if own is not None or description.get("baked_colours") else colours
    for name, column in columns.items():
        short = name[7:] if name.lower().startswith("scalar_") else name
        plain = column.astype(str) if column.dtype == object else np.ascontiguousarray(column)
        fields[name if short in fields or short in columns else short] = plain
    return Cloud(points, fields=fields, notices=tuple(notices), **values)


def to_geometry(
    points: np.ndarray,
    columns: Columns,
    corners: np.ndarray,
    face_sizes: np.ndarray,
    description: Description | None = None,
    face_labels: np.ndarray | None = None,
) -> Cloud | Mesh:
    """A mesh, or a cloud if there are no faces. A vertex that is not finite goes, and takes its faces with it."""
    vertices = to_cloud(points, columns, description)
    corners, face_sizes = np.asarray(corners, np.int64).ravel(), np.asarray(face_sizes, np.int64)
    if not (face_sizes >= 3).any():
        return vertices
    if corners.min() < 0 or corners.max() >= len(points):
        raise MedPointsError(f"The mesh is damaged: a face uses a vertex that is not among its {len(points):,}.")
    if len(vertices) < len(points):
        finite = np.asarray(np.isfinite(points).all(axis=1))
        face_of_corner = np.repeat(np.arange(len(face_sizes)), face_sizes)
        whole = np.bincount(face_of_corner[~finite[corners]], minlength=len(face_sizes)) == 0
        corners, face_sizes = (np.cumsum(finite) - 1)[corners[whole[face_of_corner]]], face_sizes[whole]
        face_labels = None if face_labels is None else face_labels[whole]
    said = description or {}
    if face_labels is not None and not vertices.labelling:
        labels = np.zeros(len(vertices), np.int64)
        labels[corners] = np.repeat(face_labels, face_sizes)
        vertices = vertices.replace(labelling=vertices.labelling.replace(ids=labels, assigned=True))
    elif not said.get("face_labels"):  # another program's two kinds of label may mean different things
        face_labels = None
    return Mesh(vertices, corners, face_sizes, face_labels, reconstructed=bool(said.get("reconstructed")))


def labels_among(columns: Columns) -> np.ndarray | None:
    """The labels among the columns of a mesh's faces."""
    name = find(columns, LABEL_NAMES)
    return found[0] if name and (found := as_labels(columns[name])) else None


def as_labels(column: np.ndarray) -> tuple[np.ndarray, dict[int, str]] | None:
    """Labels from whole numbers of any type, or from names, which are numbered in order of appearance."""
    if column.ndim != 1:
        return None
    if column.dtype.kind in "OU":
        texts = column.tolist()
        numbers, names, of_text = dict.fromkeys(_NO_LABEL, 0), {}, {}
        for text in dict.fromkeys(texts):
            if number := numbers.setdefault(_folded(text), len(names) + 1):
                names.setdefault(number, text)
            of_text[text] = number
        return np.array([of_text[text] for text in texts], np.int64), names
    if column.dtype.kind == "f":
        # CloudCompare saves labels as floats, and a point with none as NaN.
        column = np.where(np.isnan(column), 0, column)
        if not ((np.abs(column) < 2**62) & (column == np.rint(column))).all():
            return None
    return column.astype(np.int64), {}


def as_colours(channels: np.ndarray) -> np.ndarray | None:
    """Bytes from channels in 0–1, 0–255 or 0–65535."""
    if not len(channels) or not _within(channels.ravel(), 0, 65535) or np.isnan(channels).any():
        return None
    brightest = channels.max()
    scale = 1 / 257 if brightest > 255 else 255 if channels.dtype.kind == "f" and brightest <= 1 else 1
    return (channels if scale == 1 else np.rint(channels * scale)).astype(np.uint8)


def _take_texts(columns: Columns, wanted: Iterable[str], labels: np.ndarray, notices: list[str]) -> dict[int, str]:
    """Each label's text, from a column that has one text for each label."""
    name = find([name for name, column in columns.items() if column.dtype.kind in "OU"], wanted)
    if name is None:
        return {}
    texts: dict[int, str] = {}
    for label, text in dict.fromkeys(zip(labels.tolist(), columns[name].tolist(), strict=True)):
        if label and text and _folded(texts.setdefault(label, text)) != _folded(text):
            notices.append(f"The column {name!r} calls label {label} {texts[label]!r} and {text!r}, so it is a field.")
            return {}
    del columns[name]
    return dict(sorted(texts.items()))


def _folded(name: str) -> str:
    """The same for "Liver" and "liver.", as one hand types them."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(". ")


def _take_colours(columns: Columns, spellings: Iterable[tuple[str, ...]]) -> np.ndarray | None:
    for spelling in spellings:
        names: list[Any] = [find(columns, [channel]) for channel in spelling]
        if all(name is not None and columns[name].ndim == 1 for name in names):
            colours = as_colours(np.stack([columns[name] for name in names], axis=1))
            if colours is not None:
                for name in names:
                    del columns[name]
                return colours
    return None


def _within(column: np.ndarray, lowest: float, highest: float) -> bool:
    return column.ndim == 1 and column.dtype.kind in "biuf" and not ((column < lowest) | (column > highest)).any()
