"""PLY. plyfile reads row by row wherever there is text or a list, so elements with even rows go through NumPy."""

import io
import json
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty

from ...convert.columns import numeric_columns
from ...convert.description import Description, describe_faces, slicer_space, space_in, to_lines
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ..checks import check_count, check_holds, truncated
from ..columns import Columns, labels_among, take_points, to_geometry
from ..volumes.names import with_medpoints_labels

_OUR_COMMENT = "medpoints "
_ROWS_AT_ONCE = 1 << 18
# Other lines are remarks that lack the word "comment". One that looks like a misspelt declaration is not passed over.
_MAY_BE_LAYOUT = re.compile(
    r"(format|element|property)\b|\S+ (list|u?(char|short|int)\d*|float\d*|double|vertex|face) "
)


@dataclass
class _Header:
    layout: PlyData
    counts: list[int]
    comments: list[str]


def read(path: Path) -> Cloud | Mesh:
    elements: dict[str, Columns] = {}
    with path.open("rb") as file:
        header = _read_header(file)
        _check_claims(header, path.stat().st_size - file.tell())
        for element, count in zip(header.layout.elements, header.counts, strict=True):
            if count and element.properties:
                elements[element.name.lower()] = _read_element(file, header.layout, element, count)
    if "vertex" not in elements:
        raise MedPointsError("The file holds no points.")

    ragged = [name for name, column in elements["vertex"].items() if column.dtype == object]
    columns = {name: column for name, column in elements["vertex"].items() if name not in ragged}
    points = take_points(columns)
    notices = [f"Left out {name!r}, whose lists differ in length from point to point." for name in ragged]
    description = with_medpoints_labels(path, len(points), columns, _description(header.comments))
    faces = elements.get("face", {})
    return to_geometry(points, columns, *_corners(faces), description | {"notices": notices}, labels_among(faces))


def write(geometry: Cloud | Mesh, path: Path) -> None:
    cloud = geometry.vertices if isinstance(geometry, Mesh) else geometry
    columns, description = numeric_columns(cloud, "scalar_")
    description |= describe_faces(geometry)
    with np.errstate(over="ignore"):
        single = cloud.points.astype(np.float32)
    points = single if np.array_equal(single, cloud.points) else cloud.points
    columns = dict(zip("xyz", points.T, strict=True)) | columns
    row = np.dtype([(name, column.dtype.newbyteorder("<")) for name, column in columns.items()])

    lines = ["ply", "format binary_little_endian 1.0"]
    if space := slicer_space(cloud.space.declared_frame):
        lines.append(f"comment SPACE={space}")
    lines += [f"comment {_OUR_COMMENT}{line}" for line in to_lines(description)]
    lines.append(f"element vertex {len(cloud)}")
    lines += map(str, PlyElement.describe(np.empty(0, row), "vertex").properties)
    faces = np.empty(0, np.uint8)
    if isinstance(geometry, Mesh):
        sizes = geometry.face_sizes
        counter, unit = ("uchar", np.uint8) if sizes.max() < 256 else ("int", np.dtype("<i4"))
        words, lengths = geometry.corners.astype("<i4"), sizes
        lines += [f"element face {len(sizes)}", f"property list {counter} int vertex_indices"]
        if geometry.face_labels is not None:
            words, lengths = np.insert(words, np.cumsum(sizes), geometry.face_labels), sizes + 1
            lines.append("property int label")
        faces = np.insert(words.view(unit), (np.cumsum(lengths) - lengths) * (4 // np.dtype(unit).itemsize), sizes)

    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode("ascii"))
        for start in range(0, len(cloud), _ROWS_AT_ONCE):
            file.write(np.rec.fromarrays([c[start : start + _ROWS_AT_ONCE] for c in columns.values()], dtype=row).data)
        file.write(faces.data)


def _read_header(file: BinaryIO) -> _Header:
    """plyfile is given the layout with no rows, so that the counts are checked before it takes memory for them."""
    if file.readline(16).strip().lower() != b"ply":
        raise MedPointsError("This is not a PLY file: it does not begin with 'ply'.")
    layout, counts, comments = ["ply"], [], []
    while (line := file.readline(1 << 20).decode(errors="replace")).strip() != "end_header":
        if not line.endswith("\n"):
            raise MedPointsError("The file is truncated: its header has no end.")
        words = line.split()
        if words[:1] in (["comment"], ["obj_info"]):
            comments.append(line.strip().removeprefix(words[0]).strip())
        elif words[:1] == ["element"] and len(words) == 3:
            counts.append(int(words[2]))
            layout.append(f"element {words[1]} 0")
        elif _MAY_BE_LAYOUT.match(" ".join(words)):
            layout.append(re.sub(r"[^ -~]", "_", " ".join(words)))
    return _Header(_parse(layout, b"")[0], counts, comments)


def _parse(header: list[str], body: bytes) -> tuple[PlyData, int]:
    """What plyfile makes of a header and a body, and how many bytes of a binary body it used."""
    start = "\n".join([*header, "end_header\n"]).encode()
    stream = io.BytesIO(start + body)
    data = PlyData.read(stream)
    return data, len(body) if data.text else stream.tell() - len(start)


def _check_claims(header: _Header, available: int) -> None:
    needed = -1 if header.layout.text else 0
    for element, count in zip(header.layout.elements, header.counts, strict=True):
        check_count(count, _what(element))
        for part in element.properties:
            first = part.len_dtype if isinstance(part, PlyListProperty) else part.val_dtype
            needed += count * (2 if header.layout.text else np.dtype(first).itemsize)
        check_holds(needed, available, f"{count:,} {_what(element)}")


def _what(element: PlyElement) -> str:
    return "points" if element.name.lower() == "vertex" else f"{element.name}s"


def _read_element(file: BinaryIO, layout: PlyData, element: PlyElement, count: int) -> Columns:
    start = file.tell()
    columns = _even_text(file, element, count) if layout.text else _even_binary(file, element, count, layout.byte_order)
    if columns is not None:
        return columns
    file.seek(start)
    body = b"".join(islice(filter(bytes.strip, file), count)) if layout.text else file.read()
    header = [*layout.header.splitlines()[:2], f"element {element.name} {count}", *map(str, element.properties)]
    data, used = _parse(header, body)
    if not layout.text:
        file.seek(start + used)
    return {part.name: data[element.name][part.name] for part in element.properties}


def _even_binary(file: BinaryIO, element: PlyElement, count: int, order: str) -> Columns | None:
    """The element's columns, if every list is as long as it is in the first row."""
    start, end = file.tell(), file.seek(0, io.SEEK_END)
    parts: list[Any] = []
    for part in element.properties:
        if isinstance(part, PlyListProperty):
            counter, value = part.list_dtype(order)
            file.seek(start + np.dtype(parts).itemsize)
            length = np.fromfile(file, counter, 1)
            if not len(length) or not 0 < length[0] < 256:
                return None
            parts += [(f"{part.name} length", counter), (part.name, value, (int(length[0]),))]
        else:
            parts.append((part.name, part.dtype(order)))
    if count * np.dtype(parts).itemsize > end - start:
        return None
    file.seek(start)
    rows = np.fromfile(file, np.dtype(parts), count)
    if any((rows[name] != rows[name][0]).any() for name, *_ in parts if name.endswith(" length")):
        return None
    return {part.name: rows[part.name].astype(part.val_dtype, copy=False) for part in element.properties}


def _even_text(file: BinaryIO, element: PlyElement, count: int) -> Columns | None:
    """As `_even_binary`. Coordinates keep all the digits that were written, even if the header calls them floats."""
    try:
        table = np.loadtxt(islice(filter(bytes.strip, file), count), ndmin=2, comments=None)  # pyright: ignore
    except ValueError:
        return None
    if len(table) < count:
        raise truncated(f"{count:,} {_what(element)}")
    columns, position = {}, 0
    for part in element.properties:
        if position >= table.shape[1]:
            return None
        values, position = table[:, position], position + 1
        if isinstance(part, PlyListProperty):
            if not 0 < values[0] <= table.shape[1] or (values != values[0]).any():
                return None
            length = int(values[0])
            values, position = table[:, position : position + length], position + length
        typed = values.astype(part.val_dtype)
        fits = typed.dtype.kind == "f" or np.array_equal(typed, values)
        columns[part.name] = typed if fits and part.name.lower() not in ("x", "y", "z") else values
    return columns if position == table.shape[1] else None


def _corners(faces: Columns) -> tuple[np.ndarray, np.ndarray]:
    lists = next((faces[name] for name in faces if name.lower() in ("vertex_indices", "vertex_index")), None)
    if lists is None:
        return np.empty(0), np.empty(0)
    if lists.dtype == object:
        return np.concatenate(list(lists)), np.array([len(face) for face in lists])
    return lists, np.full(len(lists), lists.shape[1])


def _description(comments: list[str]) -> Description:
    ours = [comment.removeprefix(_OUR_COMMENT) for comment in comments if comment.startswith(_OUR_COMMENT)]
    tagged = space_in("\n".join(comments))
    if not ours or not ours[0].startswith('{"version":'):
        return tagged
    description = json.loads("".join(ours))
    return description | {"frame": tagged.get("frame", description["frame"])}
