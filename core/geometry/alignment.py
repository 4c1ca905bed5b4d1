"""Lining up clouds that come in different frames and units."""

from dataclasses import replace

import numpy as np

from ..data.cloud import Cloud
from ..data.frames import checked_frame, to_ras

_NORMALS = (("nx", "ny", "nz"), ("Nx", "Ny", "Nz"), ("normal_x", "normal_y", "normal_z"))


def to_frame(cloud: Cloud, frame: str, mm_per_unit: float | None = None) -> Cloud:
    """The same anatomy, with its mesh and normals, in another frame and unit. What is unknown is left as it is."""
    frame = checked_frame(frame)
    if cloud.frame is None:
        cloud = cloud.with_notice(f"It declares no frame, so it was not turned to {frame}, and may not line up.")
    turn = np.eye(3) if cloud.frame is None else to_ras(frame).T @ to_ras(cloud.frame)
    unit = mm_per_unit if cloud.mm_per_unit and mm_per_unit else cloud.mm_per_unit
    scale = cloud.mm_per_unit / unit if cloud.mm_per_unit and unit else 1.0
    if cloud.frame in (None, frame) and scale == 1:
        return cloud

    def moved(part: Cloud) -> Cloud:
        fields = dict(part.fields)
        for names in _NORMALS:
            if all(name in fields for name in names):
                normals = np.stack([fields[name] for name in names])
                fields |= dict(zip(names, (turn @ normals).astype(normals.dtype), strict=True))
        points = part.points @ (scale * turn.T)
        return part.replace(points=points, fields=fields, frame=cloud.frame and frame, mm_per_unit=unit)

    if (mesh := cloud.mesh) is None:
        return moved(cloud)
    corners = mesh.corners
    if np.linalg.det(turn) < 0:
        # A mirror turns faces inside out unless their corners are reversed.
        ends = np.cumsum(mesh.face_sizes)
        corners = corners[np.repeat(2 * ends - mesh.face_sizes - 1, mesh.face_sizes) - np.arange(len(corners))]
    return moved(cloud).replace(mesh=replace(mesh, vertices=moved(mesh.vertices), corners=corners))
