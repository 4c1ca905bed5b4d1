"""The Point Cloud Library's PCD."""

import io
import struct
from pathlib import Path

import numpy as np
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from ...convert.description import space_in
from ...data.cloud import Cloud
from ...errors import MedPointsError
from ..checks import check_count, check_holds
from ..columns import Columns, find, take_points, to_cloud

_LZF_RATIO = 90
_MAX_VALUES_PER_POINT = 65_536
# What pypcd4 calls the padding fields named "_".
_PADDING = "#$%&~~"


def read(path: Path) -> Cloud:
    lines: list[str] = []
    with path.open("rb") as file:
        while not lines or not lines[-1].startswith("DATA"):
            if not (line := file.readline(1 << 16)) or len(lines) > 1000:
                raise MedPointsError("The file is truncated, or is not a PCD file: its header has no DATA line.")
            lines.append(line.decode(errors="replace").strip())
        body = file.read()
    header = _parse_header(lines)
    check_count(header.points)
    if not header.points:
        raise MedPointsError("The file holds no points.")
    if sum(header.count) > _MAX_VALUES_PER_POINT:
        raise MedPointsError(f"The header is damaged: it claims {sum(header.count):,} values a point.")
    values = iter(_read_text(header, body) if header.data == Encoding.ASCII else _read_binary(header, body))

    columns: Columns = {}
    for name, count in zip(header.fields, header.count, strict=True):
        parts = [next(values) for _ in range(count)]
        # Compressed data keeps each field together, and pypcd4 cuts a field of several values across its rows.
        if count > 1 and header.data not in (Encoding.ASCII, Encoding.BINARY):
            parts = list(np.concatenate(parts).reshape(-1, count).T)
        if not name.startswith(_PADDING):
            columns[name] = parts[0] if count == 1 else np.stack(parts, axis=1)
    if (name := find(columns, ["rgb", "rgba"])) and columns[name].itemsize == 4 and columns[name].ndim == 1:
        packed = np.ascontiguousarray(columns.pop(name)).view(np.uint32)
        columns |= {colour: (packed >> shift).astype(np.uint8) for colour, shift in (("r", 16), ("g", 8), ("b", 0))}
    return to_cloud(take_points(columns), columns, space_in("\n".join(lines)))


def _parse_header(lines: list[str]) -> MetaData:
    """Older versions differ only in the lines that they may omit."""
    entries = {words[0]: words[1:] for words in map(str.split, lines) if words and not words[0].startswith("#")}
    entries["VERSION"] = ["0.7"]
    entries.setdefault("COUNT", ["1"] * len(entries["FIELDS"]))
    if "POINTS" not in entries:
        entries["POINTS"] = [str(int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0]))]
    entries.setdefault("WIDTH", entries["POINTS"])
    return MetaData.parse_header([" ".join([key, *words]) for key, words in entries.items()])


def _read_text(header: MetaData, body: bytes) -> list[np.ndarray]:
    claim, row = f"{header.points:,} points", header.build_dtype()
    check_holds(2 * header.points * sum(header.count) - 1, len(body), claim)
    table = np.loadtxt(io.BytesIO(body), ndmin=2)
    check_holds(header.points, len(table), claim)
    columns = []
    for name, values in zip(row.names or (), table.T, strict=True):
        # A packed colour is declared as a float, but PCL writes the integer with the same bits.
        if name in ("rgb", "rgba") and (values == np.rint(values)).all():
            columns.append(values.astype(np.int64).astype(np.uint32))
        else:
            columns.append(values if name.lower() in ("x", "y", "z") else values.astype(row[name]))
    return columns


def _read_binary(header: MetaData, body: bytes) -> list[np.ndarray]:
    claim, needed = f"{header.points:,} points", header.points * header.build_dtype().itemsize
    if header.data == Encoding.BINARY:
        check_holds(needed, len(body), claim)
    else:
        packed, unpacked = struct.unpack_from("<2I", body)
        check_holds(packed + 8, len(body), claim)
        check_holds(needed, unpacked, claim)
        check_holds(unpacked, packed * _LZF_RATIO, claim)
    rows = PointCloud.from_fileobj(io.BytesIO(header.compose_header().encode() + body)).pc_data  # pyright: ignore
    return [rows[name] for name in rows.dtype.names or ()]
