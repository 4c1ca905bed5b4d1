"""STL, whose triangles each repeat their corners: equal ones are merged, in order of first use."""

import re
from pathlib import Path

import numpy as np

from ...data.cloud import Cloud, Mesh
from ...errors import MedPointsError
from ..checks import check_count, check_holds, head_of
from ..columns import as_labels, to_geometry
from ..description import VERSION, check_version, slicer_space, space_in

_HEADER_BYTES = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_OUR_HEADER = re.compile(r"MedPoints (\d+) generated")


def read(path: Path) -> Cloud | Mesh:
    head, size = head_of(path), path.stat().st_size
    count = int.from_bytes(head[80:_HEADER_BYTES], "little")
    needed = _HEADER_BYTES + count * _TRIANGLE.itemsize
    solids, names = None, {}
    # Many binary files begin with "solid" too, but they have the right size, or a zero byte in their count.
    if size != needed and b"\0" not in head and b"solid" in head[:16].lower():
        title = head.splitlines()[0].decode(errors="replace")
        corners, solids, names = _read_text(path.read_text("utf-8-sig", "replace"))
    elif head.isascii() and b"\0" not in head and size != needed and size >= _HEADER_BYTES:
        raise MedPointsError("This is text, but not an STL file: it does not begin with 'solid'.")
    else:
        check_holds(needed, size, f"{count:,} triangles" if size >= _HEADER_BYTES else "to be STL")
        check_count(count, "triangles")
        title = head[:80].decode(errors="replace")
        corners = np.fromfile(path, _TRIANGLE, count, offset=_HEADER_BYTES)["corners"].reshape(-1, 3)
    if not len(corners):
        raise MedPointsError("The file holds no triangles.")

    vertices, indices = _merged(corners)
    description, columns = space_in(title) | {"label_names": names}, {}
    if ours := _OUR_HEADER.search(title):
        check_version(ours[1])
        description["mm_per_unit"] = None
        columns["generated"] = np.ones(len(vertices), bool)
    return to_geometry(vertices, columns, indices, np.full(len(indices) // 3, 3), description, solids)


def write_generated(corners: np.ndarray, path: Path, frame: str | None) -> None:
    """Write (T, 3, 3) corners: in binary, unless its single precision would bend the triangles."""
    title = f"MedPoints {VERSION} generated surface, not measured." + (f" SPACE={frame}" if slicer_space(frame) else "")
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    triangles = np.zeros(len(corners), _TRIANGLE)
    triangles["normal"], triangles["corners"] = normals, corners
    if np.abs(triangles["corners"] - corners).max() <= 1e-4 * np.ptp(corners, axis=(0, 1)).max():
        path.write_bytes(title.encode().ljust(80) + len(corners).to_bytes(4, "little") + triangles.tobytes())
        return
    facet = "facet normal {} {} {}\nouter loop\n" + "vertex {} {} {}\n" * 3 + "endloop\nendfacet\n"
    facets = (facet.format(*row) for row in np.hstack([normals, corners.reshape(-1, 9)]).tolist())
    path.write_text(f"solid {title}\n{''.join(facets)}endsolid\n", "ascii")


def _read_text(text: str) -> tuple[np.ndarray, np.ndarray | None, dict[int, str]]:
    """The corners and, if there are several named solids, each triangle's label and the names."""
    _, *parts = re.split(r"(?im)^[ \t]*solid\b(.*)$", text)
    if not parts or not re.search(r"(?i)end ?solid", parts[-1]):
        raise MedPointsError("The file is truncated: it does not end with 'endsolid'.")
    solids = [re.findall(r"(?im)^[ \t]*vertex\s+(\S+)\s+(\S+)\s+(\S+)", body) for body in parts[1::2]]
    if any(len(corners) % 3 for corners in solids):
        raise MedPointsError("The file is damaged: one of its facets does not have three corners.")
    corners = np.array([corner for solid in solids for corner in solid], float).reshape(-1, 3)
    labels, names = as_labels(np.array([name.strip() for name in parts[::2]])) or (np.empty(0), {})
    if len(names) < 2:
        return corners, None, {}
    return corners, np.repeat(labels, [len(solid) // 3 for solid in solids]), names


def _merged(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort(corners.T)
    ordered = corners[order]
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    first_use = order[is_new]
    indices = np.empty(len(corners), np.int64)
    indices[order] = first_use.argsort().argsort()[np.cumsum(is_new) - 1]
    return corners[np.sort(first_use)].astype(np.float64), indices
