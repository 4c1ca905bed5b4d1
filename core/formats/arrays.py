"""A whole cloud as arrays that need no pickling, which is how an NPZ export and a workspace hold it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ..convert.description import check_version, stored_labelling, table_of
from ..convert.fills import filled
from ..data.cloud import Cloud
from ..data.image import Image
from ..data.label_map import LabelMap, Segment
from ..data.labelling import Labelling
from ..data.mesh import Mesh
from ..data.point_set import PointSet
from ..data.regions import Sphere
from ..data.space import Basis, Space
from ..errors import MedPointsError
from ..geometry.masks import Mask
from ..geometry.neighbours import nearest_alike
from ..geometry.voxels import Grid
from .checks import check_voxels

VERSION = 3
DESCRIPTION = "medpoints"
"""The array that holds the JSON."""
_PER_POINT = ("labels", "reference_labels", "confidence", "generated", "colours")
_DAMAGED = "The mesh is damaged: its faces do not match its {}."

Arrays = Mapping[str, np.ndarray]


def to_arrays(cloud: Cloud, *, with_image: bool = False) -> dict[str, np.ndarray]:
    """Those of its source begin with `mesh_` or `source_`."""
    arrays, details = {}, {}
    if label_map := cloud.label_map:
        ignored = {label: Segment.of(mask) for label, mask in label_map.ignored.items()}
        for kind, segments in {"runs": label_map.segments, "before": label_map.reference, "ignored": ignored}.items():
            for label, segment in (segments or {}).items():
                details.setdefault(f"{kind}_grids", {})[label] = asdict(segment.grid)
                for suffix, mask in zip(("", "_corrected", "_generated"), segment, strict=True):
                    if mask:
                        arrays[f"source_{kind}_{label}{suffix}"] = np.stack([mask.starts, mask.ends])
        details |= {"listed_names": label_map.listed_names, "contour_points": label_map.contour_points}
        if with_image and label_map.image:
            arrays["source_image"], details["image_grid"] = label_map.image.values, asdict(label_map.image.grid)
    elif (mesh := cloud.mesh) and cloud.faces is not None:
        arrays = mesh_arrays(mesh) | {"source_faces": cloud.faces}
        arrays |= {"source_corrected": mesh.corrected} if mesh.corrected is not None else {}
        arrays |= {"source_before": mesh.reference.labels} if mesh.reference else {}
        details = {"reconstructed": mesh.reconstructed, "cropped": mesh.cropped}
    return _point_arrays(cloud, details) | arrays


def mesh_arrays(mesh: Mesh) -> dict[str, np.ndarray]:
    faces = {"corners": mesh.corners, "face_sizes": mesh.face_sizes, "face_labels": mesh.face_labels}
    return {f"mesh_{name}": own for name, own in (_point_arrays(mesh.vertices, {}) | faces).items() if own is not None}


def from_arrays(arrays: Arrays) -> Cloud:
    """The cloud that `to_arrays` was given, in this release or an earlier one."""
    cloud, details = _points(arrays)
    if "runs_grids" in details:
        return cloud.replace(source=_label_map(arrays, details, cloud.space))
    surface = {name.removeprefix("mesh_"): arrays[name] for name in arrays if name.startswith("mesh_")}
    if not surface:
        return cloud
    vertices, corners, sizes = _points(surface)[0], surface["corners"], surface["face_sizes"]
    if sizes.sum() != len(corners) or ((corners < 0) | (corners >= len(vertices))).any():
        raise MedPointsError(_DAMAGED.format("vertices"))
    flags = {name: details.get(name, False) for name in ("reconstructed", "cropped")}
    mesh = Mesh(vertices, corners, sizes, surface.get("face_labels"), arrays.get("source_corrected"), **flags)
    if details["version"] < 3:
        return _with_edits_made(cloud, mesh, arrays, details)
    if len(faces := arrays["source_faces"]) != len(cloud) or ((faces < 0) | (faces >= len(sizes))).any():
        raise MedPointsError(_DAMAGED.format("points"))
    if "source_before" in arrays:
        before = Mesh(vertices.swapped(), corners, sizes, arrays["source_before"], np.zeros(len(sizes), bool), **flags)
        mesh = mesh.with_reference(before)
    return cloud.replace(source=mesh, faces=faces)


def _point_arrays(points: PointSet, details: dict[str, Any]) -> dict[str, np.ndarray]:
    description = {
        "version": VERSION,
        "name": points.name,
        "frame": points.frame,
        "mm_per_unit": points.mm_per_unit,
        "inferred": sorted(points.inferred),
        "tagged": sorted(points.space.names_with(Basis.TAGGED)),
        "notices": points.notices,
        "fields": list(points.fields),
    }
    arrays = {"points": points.points} | {key: getattr(points, key) for key in _PER_POINT}
    for prefix, labelling in (("label", points.labelling), ("reference", points.reference)):
        description |= table_of(labelling, prefix) | {
            f"{prefix}_private": sorted(labelling.private_names & {*labelling.names.values()})
        }
        arrays[f"{prefix}_origins"] = labelling.origins if labelling.origins.any() else None
    for index, values in enumerate(map(np.asarray, points.fields.values())):
        arrays[f"field_{index}"] = values.astype(str) if values.dtype.hasobject else values
    arrays[DESCRIPTION] = np.array(json.dumps(description | details, default=lambda value: value.tolist()))
    return {name: values for name, values in arrays.items() if values is not None}


def _points(arrays: Arrays) -> tuple[Cloud, dict[str, Any]]:
    details = json.loads(str(arrays[DESCRIPTION]))
    check_version(details["version"], VERSION)
    table = details | {"version": min(details["version"], 2)}  # labels are stored as in the other formats

    def basis(name: str) -> Basis:
        return next((each for each in Basis if name in details.get(each.name.lower(), ())), Basis.GIVEN)

    points = arrays["points"]
    own = (arrays.get(name) for name in ("labels", "confidence", "label_origins"))
    earlier = arrays.get("reference_labels"), None, arrays.get("reference_origins")
    cloud = Cloud(
        points,
        labelling=stored_labelling(table, "label", len(points), *own),
        reference=stored_labelling(table, "reference", len(points), *earlier),
        generated=arrays.get("generated"),
        colours=arrays.get("colours"),
        fields={name: arrays[f"field_{index}"] for index, name in enumerate(details["fields"])},
        space=Space(details["frame"], details["mm_per_unit"], basis("frame"), basis("mm_per_unit")),
        name=details["name"],
        notices=tuple(details["notices"]),
    )
    return cloud, details


def _label_map(arrays: Arrays, details: dict[str, Any], space: Space) -> LabelMap:
    def segments(kind: str) -> dict[int, Segment]:
        found = {}
        for label, stored in details.get(f"{kind}_grids", {}).items():
            grid, name = _grid(**stored), f"source_{kind}_{label}"
            flags = (arrays.get(name + suffix, np.empty((2, 0), np.int64)) for suffix in ("_corrected", "_generated"))
            found[int(label)] = Segment(*(Mask(grid, *runs) for runs in (arrays[name], *flags)))
        return found

    return LabelMap(
        segments("runs"),
        segments("before") or None,
        Image(arrays["source_image"], _grid(**details["image_grid"]), space) if "image_grid" in details else None,
        {label: segment.mask for label, segment in segments("ignored").items()},
        {int(label): name for label, name in details["listed_names"].items()},
        details["contour_points"],
    )


def _grid(shape: list[int], affine: list[Any], header: list[Any] | None, **space: Any) -> Grid:
    check_voxels(shape)
    return Grid(tuple(shape), np.array(affine, float), None if header is None else np.array(header, float), **space)


def _with_edits_made(cloud: Cloud, mesh: Mesh, arrays: Arrays, details: dict[str, Any]) -> Cloud:
    """Versions 1 and 2 kept the source as it was opened, and its edits only in the points.

    Version 2 has the source's whole sample, each point's triangle, the place of each of the cloud's points in that
    sample or -1 if it was generated, and the spheres that were filled.
    """
    rows = arrays.get("source_rows", np.where(cloud.is_generated, -1, np.cumsum(~cloud.is_generated) - 1))
    sample, is_drawn = arrays.get("source_sample", cloud.points[rows >= 0]), rows >= 0
    if not is_drawn.any():
        return cloud
    if (triangles := arrays.get("source_faces")) is None:
        faces = mesh.replace(face_labels=0 * mesh.labels).faces_under(sample, np.zeros(len(sample), int))
    elif rows.max() >= len(sample) or len(triangles) != len(sample) or triangles.max() >= len(mesh.triangles()):
        raise MedPointsError(_DAMAGED.format("points"))
    else:
        faces = mesh.per_triangle(np.arange(len(mesh.face_sizes)))[triangles]
    source, parts, made_up = (
        mesh,
        mesh.labels[faces],
        mesh.vertices.is_generated[mesh.corners[mesh.first_corners[faces]]],
    )
    if details.get("grids"):
        source = _label_map(arrays, details | {"runs_grids": details["grids"]}, cloud.space)
        flagged = set(parts[made_up].tolist())
        segments = {k: Segment.of(each.mask, generated=k in flagged) for k, each in source.segments.items()}
        ignored = {label: segments.pop(label).mask for label in list(segments) if label < 0}
        source = source.replace(segments=segments, ignored=ignored)
    whole = Cloud(sample, labelling=Labelling.of(parts), generated=made_up, source=source, faces=faces)
    regions, drawn = [Sphere(**each) for each in details.get("fills", ())], cloud.subset(is_drawn)
    masked = np.any([np.zeros(len(sample), bool), *(each.contains(sample) for each in regions)], axis=0)
    masked[rows[is_drawn]] = False
    whole = whole.subset(np.r_[rows[is_drawn], np.flatnonzero(masked)])
    owners = nearest_alike(whole.points[: len(drawn)], parts[rows[is_drawn]], sample[masked], parts[masked])
    edited = drawn.subset(np.r_[np.arange(len(drawn)), owners])
    whole = whole.replace(labelling=edited.labelling, reference=edited.reference, generated=edited.generated)
    is_removed = np.arange(len(whole)) >= len(drawn)
    whole = filled(whole, is_removed, cloud.points[~is_drawn], cloud.labelling.ids[~is_drawn], regions)
    places = np.argsort(np.argsort(~is_drawn, kind="stable"))
    return cloud.replace(source=whole.source, faces=None if whole.faces is None else whole.faces[places])
