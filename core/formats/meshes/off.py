"""OFF. trimesh drops its colours and cuts its polygons, so NumPy reads it."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from ...convert.description import space_in
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ..checks import check_count, check_holds, head_of
from ..columns import to_geometry


def read(path: Path) -> Cloud | Mesh:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = filter(None, (line.partition("#")[0].strip() for line in file))
        # ModelNet's files run the counts on from the keyword, as in "OFF490 518 0".
        header = re.fullmatch(r"(?:ST)?(C?)(N?)OFF\s*([\d\s]*)", next(lines, ""))
        if header is None:
            raise MedPointsError("This is not a text OFF file: it does not begin with 'OFF'.")
        count, face_count = map(int, (header[3] or next(lines, "0 0")).split()[:2])
        check_count(count)
        check_count(face_count, "faces")
        if not count:
            raise MedPointsError("The file holds no points.")
        claim = f"{count:,} points and {face_count:,} faces"
        check_holds(6 * count + 2 * face_count, path.stat().st_size, claim)
        table = np.loadtxt(islice(lines, count), ndmin=2)  # pyright: ignore
        faces = [line.split() for line in islice(lines, face_count)]
    check_holds(count + face_count, len(table) + len(faces), claim)
    sizes = [int(face[0]) for face in faces]
    if table.shape[1] < 3 or any(not 0 <= size < len(face) for size, face in zip(sizes, faces, strict=True)):
        raise MedPointsError("The file is damaged or truncated: a vertex or a face is incomplete.")
    corners = [int(word) for size, face in zip(sizes, faces, strict=True) for word in face[1 : size + 1]]
    names = ("nx", "ny", "nz") * bool(header[2]) + ("red", "green", "blue", "alpha") * bool(header[1])
    columns = dict(zip(names, table[:, 3:].T, strict=False))
    description = space_in(head_of(path).decode(errors="replace"))
    return to_geometry(table[:, :3], columns, np.array(corners), np.array(sizes), description)
