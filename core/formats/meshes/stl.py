"""STL, whose triangles each repeat their corners: equal ones are merged, in order of first use."""

import re
from pathlib import Path

import numpy as np

from ...convert.description import read_summary, summary_of
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ...geometry.welding import welded
from ..checks import check_count, check_holds, head_of
from ..columns import as_labels, to_geometry

_HEADER_BYTES = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_MAGENTA = 0xFC1F
"""In a triangle's attribute, as VisCAM and MeshLab read a colour from it. It marks a generated one."""


def read(path: Path) -> Cloud | Mesh:
    head, size = head_of(path), path.stat().st_size
    count = int.from_bytes(head[80:_HEADER_BYTES], "little")
    needed = _HEADER_BYTES + count * _TRIANGLE.itemsize
    solids, names, flags = None, {}, np.zeros(0)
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
        triangles = np.fromfile(path, _TRIANGLE, count, offset=_HEADER_BYTES)
        corners, flags = triangles["corners"].reshape(-1, 3), triangles["attribute"]
    if not len(corners):
        raise MedPointsError("The file holds no triangles.")

    vertices, indices = welded(corners)
    description, columns = read_summary(title) | {"label_names": names}, {}
    if description.get("generated"):
        columns["generated"] = np.full(len(vertices), not (description["partly"] and flags.any()))
        columns["generated"][indices[np.repeat(flags > 0, 3).nonzero()]] = True
    return to_geometry(vertices, columns, indices, np.full(len(indices) // 3, 3), description, solids)


def write(mesh: Mesh, path: Path) -> None:
    """In binary, unless its single precision would bend the triangles."""
    title, points, faces = summary_of(mesh), mesh.vertices.points, mesh.triangles()
    single = points.astype(np.float32)
    precise = np.abs(single - points).max() <= 1e-4 * max(np.ptp(column) for column in points.T)
    corners = (single if precise else points).take(faces, axis=0)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.sqrt(np.einsum("nd,nd->n", normals, normals)).clip(1e-30)[:, None]
    if precise:
        triangles = np.zeros(len(corners), _TRIANGLE)
        triangles["normal"], triangles["corners"] = normals, corners
        if "partly" in title:
            triangles["attribute"] = _MAGENTA * mesh.vertices.is_generated[faces].all(axis=1)
        with path.open("wb") as file:
            file.writelines([title.encode()[:80].ljust(80), len(corners).to_bytes(4, "little"), triangles.data])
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
