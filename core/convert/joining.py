"""Labelled parts made into one cloud or mesh."""

from typing import Any

import numpy as np

from ..data.cloud import Cloud
from ..data.label_map import LabelMap
from ..data.labelling import Labelling
from ..data.mesh import Mesh
from ..data.point_set import PointSet
from ..data.space import Basis, Space
from ..geometry.frames import change_of_frame
from .sampling import POINTS_FOR_ONE_STRUCTURE, sample_mesh


def join(parts: list[Cloud] | list[Mesh] | list[Cloud | Mesh], notices: list[str]) -> Cloud | Mesh:
    """One mesh if all the parts are meshes, else one cloud, in the frame and unit of the first part that has them.

    If all are clouds of label maps, the whole has their voxels.
    """
    if not all(isinstance(part, Mesh) for part in parts):
        parts = [sample_mesh(part, POINTS_FOR_ONE_STRUCTURE) if isinstance(part, Mesh) else part for part in parts]
    clouds = [_vertices(part) for part in parts]
    frame = next((cloud.frame for cloud in clouds if cloud.frame), None)
    unit = next((cloud.mm_per_unit for cloud in clouds if cloud.mm_per_unit), None)
    if frame and (untagged := sum(cloud.frame is None for cloud in clouds)):
        notices = [*notices, f"{untagged} of the files declare no frame, and were taken to be {frame} like the others."]
    declared = ([cloud.space.declared_frame for cloud in clouds], [cloud.space.declared_unit for cloud in clouds])
    space = Space(frame, unit, *(Basis.TAGGED if all(each) else Basis.INFERRED for each in declared))
    parts = [_moved(part, frame or "RAS", unit or 1.0) for part in parts]
    clouds = [_vertices(part) for part in parts]

    field_names = dict.fromkeys(name for cloud in clouds for name in cloud.fields)
    fields = {name: _stacked([cloud.fields.get(name) for cloud in clouds], clouds) for name in field_names}
    left_out = [f"Left out {name!r}, whose type differs between files." for name, v in fields.items() if v is None]
    numbers = _distinct_numbers([cloud.labelling for cloud in clouds])
    same = [{label: label for label in cloud.reference.used} for cloud in clouds]
    whole = Cloud(
        np.concatenate([cloud.points for cloud in clouds]),
        labelling=_joined([cloud.labelling for cloud in clouds], numbers, clouds),
        reference=_joined([cloud.reference for cloud in clouds], same, clouds),
        generated=_stacked([cloud.generated for cloud in clouds], clouds),
        colours=_stacked([cloud.colours for cloud in clouds], clouds),
        fields={name: column for name, column in fields.items() if column is not None},
        space=space,
        notices=tuple(dict.fromkeys([*notices, *left_out, *(notice for cloud in clouds for notice in cloud.notices)])),
    )
    meshes = [part for part in parts if isinstance(part, Mesh)]
    label_maps = [part.label_map for part in parts if isinstance(part, Cloud) and part.label_map]
    if len(label_maps) == len(parts) and not whole.reference:
        pairs = zip(label_maps, numbers, strict=True)
        segments = ((new[label], each) for own, new in pairs for label, each in own.segments.items())
        return whole.replace(source=LabelMap({}).with_segments(segments))
    if not meshes:
        return whole
    starts = np.cumsum([0, *map(len, clouds[:-1])]).tolist()
    corners = np.concatenate([mesh.corners + start for mesh, start in zip(meshes, starts, strict=True)])
    return Mesh(
        whole,
        corners,
        np.concatenate([mesh.face_sizes for mesh in meshes]),
        reconstructed=any(mesh.reconstructed for mesh in meshes),
    )


def _vertices(part: Cloud | Mesh) -> PointSet:
    return part.vertices if isinstance(part, Mesh) else part


def _moved(part: Cloud | Mesh, frame: str, unit: float) -> Cloud | Mesh:
    own = _vertices(part)
    affine = change_of_frame(own.frame or frame, frame, (own.mm_per_unit or unit) / unit)
    return part if np.array_equal(affine, np.eye(4)) else part.moved(affine)


def _stacked(columns: list[np.ndarray | None], clouds: list[PointSet]) -> np.ndarray | None:
    """Blank where a part lacks the column."""
    present = [column for column in columns if column is not None]
    if len({(column.shape[1:], column.dtype.kind in "biuf") for column in present}) != 1:
        return None
    blank = np.zeros(present[0].shape[1:], present[0].dtype)
    blank = blank + np.nan if blank.dtype.kind == "f" else blank
    pairs = zip(columns, clouds, strict=True)
    return np.concatenate([np.broadcast_to(blank, (len(c), *blank.shape)) if v is None else v for v, c in pairs])


def _distinct_numbers(labellings: list[Labelling]) -> list[dict[int, int]]:
    """Each part's new number for each of its labels: its own if no two parts share one, and else counted from 1."""
    used = [[label for label in labelling.used if label] for labelling in labellings]
    distinct = len({label for labels in used for label in labels}) == sum(map(len, used))
    starts = np.cumsum([1, *map(len, used)]).tolist()
    return [
        {0: 0} | {label: label if distinct else number for number, label in enumerate(labels, start)}
        for labels, start in zip(used, starts, strict=False)
    ]


def _joined(labellings: list[Labelling], numbers: list[dict[int, int]], clouds: list[PointSet]) -> Labelling:
    pairs = list(zip(labellings, numbers, strict=True))

    def merged(table: str) -> dict[int, Any]:
        return {new[k]: value for own, new in pairs for k, value in getattr(own, table).items() if k in new}

    return Labelling(
        np.concatenate([np.array([new[label] for label in own.used], np.int64)[own.places] for own, new in pairs]),
        np.concatenate([own.origins for own in labellings]),
        merged("names"),
        merged("colours"),
        _stacked([own.confidence for own in labellings], clouds),
        any(labellings),
    )
