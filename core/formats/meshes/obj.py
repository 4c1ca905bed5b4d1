"""Wavefront OBJ. Mesh libraries split and reorder its vertices by normal and material, so it is parsed here."""

from array import array
from pathlib import Path

import numpy as np

from ...convert.description import read_summary, summary_of
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ..columns import Columns, as_labels, to_geometry


def read(path: Path) -> Cloud | Mesh:
    points, colours, normals = array("d"), array("d"), array("d")
    corners, face_sizes = array("q"), array("q")
    # For objects and for groups: each name, and how many vertices and faces came before it.
    starts: dict[str, list[tuple[str, int, int]]] = {"o": [("", 0, 0)], "g": [("", 0, 0)]}
    comments, normals_follow_vertices = [], True

    text = path.read_text("utf-8-sig", "replace").replace("\\\n", " ")
    for number, line in enumerate(text.split("\n"), 1):
        keyword, *words = line.partition("#")[0].split() or ["#"]
        try:
            if keyword == "v":
                points.extend((float(words[0]), float(words[1]), float(words[2])))
                if len(words) >= 6:
                    colours.extend(map(float, words[3:6]))
            elif keyword == "f":
                if len(words) < 3:
                    raise IndexError
                face_sizes.append(len(words))
                for word in words:
                    vertex, _, rest = word.partition("/")
                    index = int(vertex)
                    corners.append(index - 1 if index >= 0 else len(points) // 3 + index)
                    normals_follow_vertices &= rest.partition("/")[2] in ("", vertex)
            elif keyword == "vn":
                normals.extend((float(words[0]), float(words[1]), float(words[2])))
            elif keyword in starts:
                starts[keyword].append((line.strip()[1:].strip(), len(points) // 3, len(face_sizes)))
            elif keyword == "#":
                comments.append(line)
        except (IndexError, ValueError, OverflowError) as error:
            raise MedPointsError(f"Line {number:,} is damaged or truncated: {line[:60]!r}.") from error
    if not points:
        raise MedPointsError("The file holds no vertices, or is not an OBJ file.")

    columns: Columns = {}
    if len(colours) == len(points):
        columns |= dict(zip(("red", "green", "blue"), np.reshape(colours, (-1, 3)).T, strict=True))
    if len(normals) == len(points) and normals_follow_vertices:
        columns |= dict(zip(("nx", "ny", "nz"), np.reshape(normals, (-1, 3)).T, strict=True))
    labels, names = _parts(starts, len(points) // 3, len(face_sizes))
    if labels is not None and not face_sizes:
        columns["label"], labels = labels, None
    description = read_summary("\n".join(comments)) | {"label_names": names}
    if description.get("generated"):  # an OBJ has no way to say which part is
        columns["generated"] = np.ones(len(points) // 3, bool)
    vertices = np.reshape(points, (-1, 3))
    return to_geometry(vertices, columns, np.asarray(corners), np.asarray(face_sizes), description, labels)


def write(mesh: Mesh, path: Path) -> None:
    """Each structure is an object."""
    cloud = mesh.vertices
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write(f"# {summary_of(mesh)}\n")
        file.write("v %r %r %r\n" * len(cloud) % tuple(cloud.points.ravel().tolist()))
        for label, chosen in mesh.triangles_by_label.items():
            if cloud.labelling:
                # A backslash at the end of a line would join the next one to it.
                file.write(f"o {' '.join(cloud.labelling.name_of(label).split())}\n".replace("\\", "/"))
            file.write("f %d %d %d\n" * len(chosen) % tuple((mesh.triangles()[chosen] + 1).ravel().tolist()))


def _parts(
    starts: dict[str, list[tuple[str, int, int]]], vertices: int, faces: int
) -> tuple[np.ndarray | None, dict[int, str]]:
    """Labels for the faces, or the vertices if there are none: by object if there are several, and else by group."""
    for entries in starts.values():
        titles, vertex_starts, face_starts = zip(*entries, strict=True)
        sizes = np.diff([*face_starts, faces] if faces else [*vertex_starts, vertices])
        found = as_labels(np.array(titles)[sizes > 0])
        if found and len(set(found[0].tolist())) > 1:
            return np.repeat(found[0], sizes[sizes > 0]), found[1]
    return None, {}
