"""Checks made before VTK sees a file.

Its readers trust the sizes that a file states. A wrong one can abort the process, and numbers that are missing from a
text file become whatever was in memory.
"""

import base64
import math
import re

import numpy as np

from ...errors import MedPointsError
from ..checks import DEFLATE_RATIO, check_count, check_holds, check_voxels

_CELL_LISTS = ("VERTICES", "LINES", "POLYGONS", "TRIANGLE_STRIPS", "CELLS")
_PADDING_BYTES = 8
_COUNTED = re.compile(rf"\n(POINTS|POINT_DATA|CELL_DATA|DIMENSIONS|{'|'.join(_CELL_LISTS)})((?: +-?\d+)+)".encode())
_HEADING = re.compile(rb"\n[ \t]*(?!nan|inf)([A-Za-z_][^\n]*)", re.IGNORECASE)
_COMPONENTS = {"NORMALS": 3, "VECTORS": 3, "TENSORS": 9, "TENSORS6": 6, "GLOBAL_IDS": 1, "PEDIGREE_IDS": 1}
_NUMBER_TYPE = re.compile(r"(unsigned_|signed_)?(char|short|int|long)|float|double|vtkidtype|vtktypeu?int64", re.I)


def check_legacy(content: bytes) -> None:
    if not content.startswith(b"# vtk DataFile"):
        raise MedPointsError("This is not a legacy VTK file: it does not begin with '# vtk DataFile'.")
    body = content.split(b"\n", 2)[-1]
    is_image = b"STRUCTURED_POINTS" in body[:64].upper()
    for found in _COUNTED.finditer(body):
        counts = [int(word) for word in found[2].split()]
        what = "points" if found[1] == b"POINTS" else "values"
        if found[1] == b"DIMENSIONS":  # an image's values may be its cells', which are one fewer along each axis
            counts = [check_voxels([size - (size > 1) for size in counts])]
        for count in counts:
            if not is_image:
                check_count(count, what)
            check_holds(count * (6 if what == "points" else 1), len(body), f"{count:,} {what}")
    if re.search(rf"\n(POINTS|CELL_TYPES|{'|'.join(_CELL_LISTS)})[ \t]*\r?\n".encode(), body):
        raise ValueError("a section has no size")
    if body.lstrip()[:5].upper() == b"ASCII":
        _check_text_sections(body)


def _check_text_sections(body: bytes) -> None:
    """Each heading must be followed by the numbers that it promises."""
    parts = _HEADING.split(body)
    tuples, offsets, corners, scalars = 0, 0, 0, 0
    has_offsets = b"\nOFFSETS " in body
    for heading, numbers in zip(parts[1::2], parts[2::2], strict=True):
        keyword, *words = heading.decode(errors="replace").split()
        keyword, needed = keyword.upper(), 0
        if len(words) == 3 and words[0].isdecimal() and words[1].isdecimal():
            needed = int(words[0]) * int(words[1]) if _NUMBER_TYPE.fullmatch(words[2]) else 0
        elif keyword in ("POINT_DATA", "CELL_DATA") and words:
            tuples = int(words[0])
        elif keyword == "POINTS" and words:
            needed = 3 * int(words[0])
        elif keyword in _CELL_LISTS and words:
            offsets, corners = map(int, words)
            needed = 0 if has_offsets else corners
        elif keyword in ("OFFSETS", "CONNECTIVITY"):
            needed = offsets if keyword == "OFFSETS" else corners
        elif keyword == "SCALARS" and len(words) > 1:
            scalars = tuples * int((*words, 1)[2]) if _NUMBER_TYPE.fullmatch(words[1]) else 0
        elif keyword == "LOOKUP_TABLE":
            needed, scalars = 4 * int(words[1]) if len(words) > 1 else scalars, 0
        elif keyword in ("COLOR_SCALARS", "TEXTURE_COORDINATES") and len(words) > 1:
            needed = tuples * int(words[1])
        elif keyword == "CELL_TYPES" and words:
            needed = int(words[0])
        elif len(words) == 2 and _NUMBER_TYPE.fullmatch(words[1]):
            needed = tuples * _COMPONENTS.get(keyword, 0)
        check_holds(needed, len(numbers.split()) if needed else 0, f"{needed:,} values of {keyword}")


def check_xml(content: bytes) -> None:
    if b"<VTKFile" not in content[:1024]:
        raise MedPointsError("This is not a VTP file: it has no VTKFile element.")
    if b"</VTKFile>" not in content[-1024:]:
        raise MedPointsError("The file is truncated: its VTKFile element has no end.")
    end = content.find(b"<AppendedData")
    markup = content if end < 0 else content[:end]
    root = markup[:1024]
    compressed = b"compressor=" in root
    capacity = len(content) * (DEFLATE_RATIO if compressed else 1)
    for kind, digits in re.findall(rb"NumberOf(\w+)\s*=\s*[\"']\s*(-?\d+)", markup):
        count, what = int(digits), kind.decode().lower()
        check_count(count, what)
        check_holds(count * (3 if what == "points" else 1), capacity, f"{count:,} {what}")

    wide = re.search(rb"header_type=.UInt64", root)
    word = np.dtype((">" if b"BigEndian" in root else "<") + ("u8" if wide else "u4"))
    for found in re.finditer(rb"format=.binary.[^>/]*>\s*(?=[\w+/])", markup):
        _stored_size(content, found.end(), word, True, compressed)
    if end >= 0:
        start = content.index(b"_", end) + 1
        offsets = sorted({int(offset) for offset in re.findall(rb"\soffset=.\s*(\d+)", markup)})
        sizes = [_stored_size(content, start + at, word, b"base64" in content[end:start], compressed) for at in offsets]
        if (np.abs(np.diff(offsets) - sizes[:-1]) > _PADDING_BYTES).any():
            raise ValueError("its arrays are not where its header puts them")
        if not compressed and b"base64" not in content[end:start]:
            _check_last_offsets(content, markup, start, word)


def _check_last_offsets(content: bytes, markup: bytes, start: int, word: np.dtype) -> None:
    """VTK allocates as many corners as a cell list's last offset says, and raw data has no checksum to protect it."""
    for tag in re.findall(rb"<DataArray[^>]*Name=.offsets.[^>]*>", markup):
        if (place := re.search(rb"\soffset=.\s*(\d+)", tag)) and (bits := re.search(rb"Int(32|64)", tag)):
            at, offset = start + int(place[1]), np.dtype(f"{word.byteorder}u{int(bits[1]) // 8}")
            size = _stored_size(content, at, word, False, False)
            if size > word.itemsize:
                corners = int(np.frombuffer(content, offset, 1, at + size - offset.itemsize)[0])
                check_holds(corners, len(content), f"{corners:,} corners")


def _stored_size(content: bytes, at: int, word: np.dtype, encoded: bool, compressed: bool) -> int:
    """The bytes that the array which begins `at` takes, according to the words at its start."""

    def stored(size: int) -> int:
        return 4 * math.ceil(size / 3) if encoded else size

    def words(count: int) -> list[int]:
        check_holds(count * word.itemsize, len(content) - at, "an array")
        data = content[at : at + stored(count * word.itemsize)]
        return np.frombuffer(base64.b64decode(data) if encoded else data, word, count).tolist()

    header, size = words(1), words(1)[0]
    if compressed:
        header = words(3 + header[0])
        blocks, block_size, last_size, *sizes = header
        size, unpacked = sum(sizes), (blocks - 1) * block_size + (last_size or block_size)
        check_holds(unpacked, len(content) * DEFLATE_RATIO, f"{unpacked:,} bytes of data")
    check_holds(size, len(content) - at, f"{size:,} bytes of data")
    return stored(len(header) * word.itemsize) + stored(size)
