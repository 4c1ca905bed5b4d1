"""Labelled parts made into one cloud or mesh."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.cloud import PER_POINT_TYPES, Cloud, Mesh
from .alignment import to_frame
from .sampling import POINTS_FOR_ONE_STRUCTURE, sample_mesh


def join(parts: list[Cloud] | list[Mesh] | list[Cloud | Mesh], notices: list[str]) -> Cloud | Mesh:
    """One mesh if all the parts are meshes, else one cloud, in the frame and unit of the first part that has them."""
    clouds = [part.vertices.replace(mesh=part) for part in parts if isinstance(part, Mesh)]
    if len(clouds) < len(parts):
        samples = [sample_mesh(part, POINTS_FOR_ONE_STRUCTURE) if isinstance(part, Mesh) else part for part in parts]
        clouds = [sample.replace(mesh=None) for sample in samples]
    frame = next((cloud.frame for cloud in clouds if cloud.frame), None)
    unit = next((cloud.mm_per_unit for cloud in clouds if cloud.mm_per_unit), None)
    inferred = {name for cloud in clouds for name in cloud.inferred}
    if frame and (untagged := sum(cloud.frame is None for cloud in clouds)):
        notices = [*notices, f"{untagged} of the files declare no frame, and were taken to be {frame} like the others."]
        inferred.add("frame")
    if unit and any(cloud.mm_per_unit is None for cloud in clouds):
        inferred.add("mm_per_unit")
    if frame or unit:
        clouds = [
            to_frame(cloud.replace(frame=cloud.frame or frame or "RAS"), frame or "RAS", unit) for cloud in clouds
        ]
    clouds = _with_distinct_labels(clouds)

    def merged(name: str) -> dict[int, Any]:
        return {label: value for cloud in clouds for label, value in getattr(cloud, name).items()}

    def stacked(columns: list[np.ndarray | None]) -> np.ndarray | None:
        """Blank where a part lacks the column."""
        present = [column for column in columns if column is not None]
        if len({(column.shape[1:], column.dtype.kind in "biuf") for column in present}) != 1:
            return None
        blank = np.zeros(present[0].shape[1:], present[0].dtype)
        blank = blank + np.nan if blank.dtype.kind == "f" else blank
        pairs = zip(columns, clouds, strict=True)
        return np.concatenate([np.broadcast_to(blank, (len(c), *blank.shape)) if v is None else v for v, c in pairs])

    values: dict[str, Any] = {name: stacked([getattr(cloud, name) for cloud in clouds]) for name in PER_POINT_TYPES}
    values |= {name: merged(name) for name in ("label_names", "label_colours", "reference_names")}
    field_names = dict.fromkeys(name for cloud in clouds for name in cloud.fields)
    fields = {name: stacked([cloud.fields.get(name) for cloud in clouds]) for name in field_names}
    notices = notices + [
        f"Left out {name!r}, whose type differs between files." for name, v in fields.items() if v is None
    ]
    whole = Cloud(
        np.concatenate([cloud.points for cloud in clouds]),
        fields={name: column for name, column in fields.items() if column is not None},
        frame=frame,
        mm_per_unit=unit,
        inferred=frozenset(inferred),
        notices=tuple(dict.fromkeys([*notices, *(notice for cloud in clouds for notice in cloud.notices)])),
        **values,
    )
    meshes = [cloud.mesh for cloud in clouds if cloud.mesh is not None]
    if len(meshes) < len(clouds):
        return whole
    starts = np.cumsum([0, *map(len, clouds[:-1])])
    corners = np.concatenate([mesh.corners + start for mesh, start in zip(meshes, starts, strict=True)])
    return Mesh(whole, corners, np.concatenate([mesh.face_sizes for mesh in meshes]))


def _with_distinct_labels(clouds: list[Cloud]) -> list[Cloud]:
    """Labels keep their numbers if no two parts share one, and are counted from 1 otherwise."""
    used = [[] if cloud.labels is None else np.unique(cloud.labels).tolist() for cloud in clouds]
    used = [[label for label in labels if label] for labels in used]
    distinct = len({label for labels in used for label in labels}) == sum(map(len, used))
    renumbered, count = [], 0
    for cloud, labels in zip(clouds, used, strict=True):
        new = {label: label if distinct else count + rank for rank, label in enumerate(labels, 1)}
        count += len(labels)
        table = dict(sorted((new | {0: 0}).items()))
        old = np.zeros(len(cloud), np.int64) if cloud.labels is None else cloud.labels
        renumbered.append(
            replace(
                cloud,
                labels=np.array(list(table.values()))[np.searchsorted(list(table), old)],
                label_names={new[label]: name for label, name in cloud.label_names.items() if label in new},
                label_colours={new[label]: colour for label, colour in cloud.label_colours.items() if label in new},
            )
        )
    return renumbered
