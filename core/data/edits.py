"""Edits that are made on a cloud's source, exact to the voxel or the face. Its points follow."""

from collections.abc import Collection, Mapping

import numpy as np

from ..anatomy.identity import standard_name
from ..errors import MedPointsError
from ..geometry.mask_sampling import sample_at_spacing, sample_masks
from ..geometry.masks import Depths, Mask
from ..geometry.neighbours import nearest_alike, spacing_of
from ..geometry.voxelising import on_grid, shared
from .cloud import Cloud
from .label_map import LabelMap, Segment
from .labelling import Labelling, Origin
from .mesh import Mesh

Selection = dict[int, Mask] | np.ndarray
"""Some of a cloud: of a label map, the voxels of each label; of a mesh, faces; and else points. Both are indices."""
_SURFACE_REACH = 4
"""In voxels. One that is further away does not move a surface."""


def selected(cloud: Cloud, depths: Depths, labels: Collection[int]) -> Selection:
    """The voxels or faces of these structures whose centres lie in a region, or else the points that do."""
    if isinstance(source := cloud.source, LabelMap):
        masks = {label: each.mask.inside(depths) for label, each in source.segments.items() if label in labels}
        return {label: mask for label, mask in masks.items() if mask}
    rows = np.flatnonzero(np.isin(source.labels if source else cloud.labelling.ids, list(labels)))
    inside = rows[depths((source.centres() if source else cloud.points)[rows]) >= 0]
    if len(inside) or cloud.faces is None:
        return inside
    return np.intersect1d(rows, cloud.faces[depths(cloud.points) >= 0])  # a region may lie within one large face


def nearest_to(cloud: Cloud, selection: Selection, chosen: np.ndarray) -> Selection:
    """The part of a selection whose nearest point, of its own structure, is among the `chosen`."""

    def is_chosen(positions: np.ndarray, labels: np.ndarray | int) -> np.ndarray:
        wanted = np.broadcast_to(labels, len(positions))
        return chosen[nearest_alike(cloud.points, cloud.labelling.ids, positions, wanted)]

    if isinstance(selection, dict):
        masks = {k: mask.where(lambda positions, k=k: is_chosen(positions, k)) for k, mask in selection.items()}
        return {label: mask for label, mask in masks.items() if mask}
    if isinstance(mesh := cloud.source, Mesh):
        return selection[is_chosen(mesh.centres()[selection], mesh.labels[selection])]
    return selection[chosen[selection]]


def number_for(cloud: Cloud, name: str) -> int:
    """The label of the structure with this name: in the cloud, its reference or its file's list, or an unused one."""
    own = cloud.labelling
    known = {label: own.name_of(label) for label in (0, *own.names, *own.used)}
    listed = cloud.label_map.listed_names if cloud.label_map else {}
    known |= {label: other for label, other in (listed | cloud.reference.names).items() if label not in known}
    exact = [label for label, other in known.items() if other == name]
    alike = [label for label, other in known.items() if standard_name(other) == standard_name(name)]
    return next(iter(sorted(exact + alike, key=lambda label: label not in own.palette)), max(known) + 1)


def relabelled(cloud: Cloud, moves: Mapping[int, Selection], *, by_person: bool = True) -> Cloud:
    """With each selection given to its label, as a correction. A voxel that is given to 0 is erased."""
    if isinstance(source := cloud.source, LabelMap):
        rest, added = dict(source.segments), []
        for heir, selection in moves.items():
            assert isinstance(selection, dict)
            for label, mask in selection.items():
                taken, rest[label] = rest[label].within(mask), rest[label].without(mask)
                if heir:
                    added.append((heir, Segment(taken.mask, taken.mask, taken.generated) if by_person else taken))
        return with_voxels(cloud, source.with_segments([*rest.items(), *added]))
    labels, touched = (source.labels if source else cloud.labelling.ids).copy(), [np.empty(0, np.int64)]
    for heir, selection in moves.items():
        assert not isinstance(selection, dict)
        labels[selection] = heir
        touched.append(selection)
    if source is None:
        return cloud.replace(labelling=cloud.labelling.corrected(labels, cloud.label_names, np.concatenate(touched)))
    exact = np.isin(np.arange(len(labels)), np.concatenate(touched))
    return _with_faces(cloud, source.relabelled(labels, source.by_person | exact, exact))


def painted(cloud: Cloud, stroke: Mask, label: int, spared: Collection[int] = ()) -> Cloud:
    """With the stroke's voxels given to `label`, whatever they were, but for those of the `spared` structures."""
    assert cloud.label_map
    segments = cloud.label_map.segments
    for other in (segments[each] for each in spared if each in segments and each != label):
        stroke = stroke.without(shared(stroke, other.mask))
    if (grid := cloud.label_map.grid) and stroke:
        stroke = on_grid(stroke, grid.holding(stroke.corners()))
    # A voxel that a model made up stays flagged until it is erased, whichever label it is given.
    made_up = Mask.union(
        [Mask.empty(stroke.grid), *(shared(stroke, s.generated) for s in segments.values() if s.generated)]
    )
    rest = [(other, each if other == label != 0 else each.without(stroke)) for other, each in segments.items()]
    added = Segment(stroke, stroke, made_up)
    return with_voxels(cloud, cloud.label_map.with_segments(rest + [(label, added)] * (label != 0)))


def with_voxels(cloud: Cloud, label_map: LabelMap) -> Cloud:
    """The cloud of an edited label map. Its points are drawn afresh where voxels have changed, and stay elsewhere."""
    assert cloud.label_map
    old, new, ids = cloud.label_map.segments, label_map.segments, cloud.labelling.ids
    if not new:
        raise MedPointsError("That would erase every voxel.")
    edited = [label for label in sorted({*old, *new}) if old.get(label) is not new.get(label)]
    if not edited:
        return cloud
    stale, fresh = np.zeros(len(cloud), bool), {}
    spacing, rng = spacing_of(cloud.points), np.random.default_rng(0)
    for label in edited:
        rows = np.flatnonzero(ids == label)
        if label not in new:
            stale[rows] = True
        elif changed := _changed(old.get(label), new[label]):
            stale[rows] = changed.touches(cloud.points[rows])
            fresh[label] = _points_at(changed, new[label], spacing, rng, is_bare=bool(stale[rows].all()))
    # Where a prediction is erased, the file's own structure is still there, and keeps its points.
    erased = stale & (cloud.reference.ids != 0)
    for segment in (new[label] for label in edited if label in new):
        erased[erased] = ~segment.mask.touches(cloud.points[erased])
    emptied = cloud.without_source().replace(labelling=cloud.labelling.corrected(ids * ~erased, cloud.label_names))
    points = np.concatenate([np.empty((0, 3)), *fresh.values()])
    labels = np.repeat(np.array(list(fresh), np.int64), [len(each) for each in fresh.values()])
    grown = _extended(emptied, np.flatnonzero(~stale | erased), points, labels)
    return marked_as_in(grown, label_map, len(grown) - len(points))


def marked_as_in(cloud: Cloud, label_map: LabelMap, first: int = 0) -> Cloud:
    """The cloud on this label map. Its points from the `first` on are new, and take their flags from the voxels."""
    points, own = cloud.points[first:], cloud.labelling
    corrected, generated, reference = own.by_person, cloud.is_generated.copy(), cloud.reference.ids.copy()
    for label in np.unique(own.ids[first:]).tolist():
        rows, segment = first + np.flatnonzero(own.ids[first:] == label), label_map.segments[label]
        corrected[rows] = segment.corrected.touches(cloud.points[rows])
        generated[rows] = segment.is_generated(cloud.points[rows])
    if label_map.reference:
        reference[first:] = 0
        for label, segment in label_map.reference.items():
            # Between two structures, a point belongs to the one that it is still labelled as.
            claimed = (reference[first:] == 0) | (own.ids[first:] == label)
            reference[first:][claimed & segment.mask.touches(points)] = label
    return cloud.replace(
        labelling=_owned(own, corrected),
        reference=cloud.reference.replace(ids=reference),
        generated=generated if generated.any() else None,
        source=label_map,
    )


def _changed(before: Segment | None, after: Segment) -> Mask:
    if before is None:
        return after.mask
    pairs = zip(before.on(after.grid), after, strict=True)
    return Mask.union([each for old, new in pairs for each in (old.without(new), new.without(old))])


def _points_at(changed: Mask, segment: Segment, spacing: float, rng: np.random.Generator, is_bare: bool) -> np.ndarray:
    """On the segment's surface beside the changed voxels. However few a person gave it, they have a point."""
    low, high = changed.bounds
    near = segment.mask.intersection(Mask.of_box(segment.grid, low - _SURFACE_REACH, high + _SURFACE_REACH))
    points = sample_at_spacing(near, spacing, rng) if near else np.empty((0, 3))
    points = points[changed.touches(points)]
    if not len(points) and (needy := changed.intersection(segment.mask) or (is_bare and segment.mask)):
        return sample_masks([needy], 1, rng)[0]
    return points


def _with_faces(cloud: Cloud, mesh: Mesh) -> Cloud:
    assert cloud.faces is not None
    present, firsts = np.unique(mesh.labels, return_index=True)
    bare = firsts[~np.isin(present, mesh.labels[cloud.faces])]
    if len(bare):
        grown = _extended(cloud.without_source(), np.arange(len(cloud)), mesh.centres()[bare], mesh.labels[bare])
    else:
        grown = cloud
    faces = np.r_[cloud.faces, bare]
    labelling = _owned(grown.labelling.replace(ids=mesh.labels[faces], assigned=True), mesh.by_person[faces])
    return grown.replace(labelling=labelling, source=mesh, faces=faces)


def _extended(cloud: Cloud, kept: np.ndarray, points: np.ndarray, labels: np.ndarray) -> Cloud:
    """The `kept` points and then these, which have the values of the nearest one of their structure."""
    grown = cloud.subset(np.r_[kept, nearest_alike(cloud.points, cloud.labelling.ids, points, labels)])
    labelling = grown.labelling.replace(ids=np.r_[cloud.labelling.ids[kept], labels])
    return grown.replace(points=np.concatenate([cloud.points[kept], points]), labelling=labelling)


def _owned(labelling: Labelling, corrected: np.ndarray) -> Labelling:
    """With exactly these points as a person's, who is sure of them."""
    others = np.minimum(labelling.origins, np.uint8(Origin.MODEL if labelling.predicted else Origin.FILE))
    confidence = None if labelling.confidence is None else np.where(corrected, np.float32(1), labelling.confidence)
    return labelling.replace(origins=np.where(corrected, np.uint8(Origin.PERSON), others), confidence=confidence)
