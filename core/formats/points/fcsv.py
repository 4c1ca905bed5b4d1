"""3D Slicer's point lists. Each point is a structure of its own, with the name that it was given."""

import csv
from pathlib import Path

import numpy as np

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ..columns import to_cloud

_FRAMES = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label"


def read(path: Path) -> Cloud:
    lines = [line for line in path.read_text("utf-8-sig", "replace").splitlines() if line.strip()]
    notes = [line[1:].partition("=") for line in lines if line.startswith("#")]
    header = {key.strip().lower(): value.strip() for key, _, value in notes}
    if (frame := _FRAMES.get(header.get("coordinatesystem", "RAS").upper())) is None:
        raise MedPointsError("Its points are voxel indices, which mean nothing without their image.")
    titles = header.get("columns", _COLUMNS).split(",")
    rows = list(csv.DictReader((line for line in lines if not line.startswith("#")), titles))
    points = np.array([[row[axis] for axis in "xyz"] for row in rows], float).reshape(-1, 3)
    names = np.array([row.get("label") or "" for row in rows], str)
    return to_cloud(points, {"label": names}, {"frame": frame, "mm_per_unit": 1.0})
