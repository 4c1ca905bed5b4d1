"""Carrying an edit that is given as points to their source, as a prediction, `replace` and `subset` are.

A voxel or a face follows the nearest of the points that were labelled as it was. So a structure whose points all go the
same way goes whole, and what a person corrected follows only the points that they corrected.
"""

from collections.abc import Iterator

import numpy as np

from ..geometry.components import rows_by_value
from ..geometry.masks import Mask
from ..geometry.neighbours import nearest_alike, tree_of
from ..geometry.voxelising import on_grid, split_by_points
from .label_map import LabelMap, Segment
from .labelling import Labelling
from .mesh import Mesh
from .point_set import PointSet
from .source import Source

_CORRECTED, _GENERATED, _FLAGS = 1, 2, 4
"""A point's state is its label times `_FLAGS`, plus these."""
_GONE = np.iinfo(np.int32).min
_CROP_NEIGHBOURS = 16
"""A gap among the kept points that could hold this many of them is a crop. Chance leaves none so wide."""


def followed(source: Source, before: PointSet, after: PointSet) -> Source:
    """For the same points with other labels, another reference, or other flags of what is generated."""
    result = _relabelled(source, before, after.labelling, after.generated)
    if not after.reference:
        return result if result.reference is None else result.with_reference(None)
    if after.reference is before.reference or (
        source.reference is not None and np.array_equal(after.reference.ids, before.reference.ids)
    ):
        return result
    return result.with_reference(_relabelled(source, before, after.reference, after.generated))  # pyright: ignore


def cropped(
    source: Source, cloud: PointSet, faces: np.ndarray | None, chosen: np.ndarray
) -> tuple[Source | None, np.ndarray | None]:
    """The part of the source that the `chosen` points stand for, and on a mesh their faces in that part."""
    kept = np.zeros(len(cloud), bool)
    kept[chosen] = True
    if not kept.any():
        return None, None
    if not (gone := _cropped_away(cloud, kept)).any():
        return source, None if faces is None else faces[chosen]

    def crop(label_map: LabelMap, points: PointSet) -> LabelMap:
        return _voxels_following(label_map, points, np.where(gone, _GONE, _states(points.labelling, points.generated)))

    if isinstance(source, LabelMap):
        reference = crop(source.swapped(), _bare(cloud).swapped()) if source.reference else None
        part = crop(source, cloud).replace(ignored={}).with_reference(reference)
        return part if part.segments else None, None
    assert faces is not None
    staying = ~gone[_owners(source, cloud, np.arange(len(source.face_sizes)))]
    staying[faces[kept]] |= not staying.any()
    part, places, adrift = source.part(staying), (np.cumsum(staying) - 1)[faces], kept & ~staying[faces]
    places[adrift] = part.faces_under(cloud.points[adrift], cloud.labelling.ids[adrift])
    return part, places[chosen]


def _bare(cloud: PointSet) -> PointSet:
    return PointSet(cloud.points, labelling=cloud.labelling, reference=cloud.reference, generated=cloud.generated)


def _states(labelling: Labelling, generated: np.ndarray | None) -> np.ndarray:
    states = labelling.ids * _FLAGS + labelling.by_person * _CORRECTED
    return states if generated is None else states + generated * _GENERATED


def _relabelled(source: Source, before: PointSet, labelling: Labelling, generated: np.ndarray | None) -> Source:
    if labelling is before.labelling and generated is before.generated:
        return source
    was, now = _states(before.labelling, before.generated), _states(labelling, generated)
    if np.array_equal(was, now):
        return source
    if isinstance(source, LabelMap):
        return _voxels_following(source, before, now)
    labels, corrected, edited = source.labels.copy(), source.by_person.copy(), before.labelling.ids[was != now]
    faces = np.flatnonzero(np.isin(labels, edited))
    owners = _owners(source, before, faces)
    labels[faces], corrected[faces] = labelling.ids[owners], labelling.by_person[owners]
    own = source.vertices
    ids, rows = own.labelling.ids.copy(), np.isin(own.labelling.ids, edited)
    owners = nearest_alike(before.points, before.labelling.ids, own.points[rows], ids[rows])
    ids[rows], made_up = labelling.ids[owners], own.generated
    if ((was ^ now) & _GENERATED).any():
        made_up = own.is_generated.copy()
        made_up[rows] = now[owners] & _GENERATED > 0
    mesh = source.with_vertices(labelling=own.labelling.replace(ids=ids), generated=made_up)
    return mesh.relabelled(labels, corrected, exact=source.by_person)


def _owners(mesh: Mesh, cloud: PointSet, faces: np.ndarray) -> np.ndarray:
    """The point that each of these faces follows."""
    own, theirs = cloud.labelling, mesh.labels[faces]
    centres, kinds, wanted = mesh.centres()[faces], 2 * own.ids + own.by_person, 2 * theirs + mesh.by_person[faces]
    if mesh.reference:
        apart = np.ptp(np.r_[kinds, wanted]) + 1
        kinds, wanted = kinds + apart * cloud.reference.ids, wanted + apart * mesh.reference.labels[faces]
    owners, matched = np.empty(len(faces), np.int64), np.isin(wanted, kinds)
    owners[matched] = nearest_alike(cloud.points, kinds, centres[matched], wanted[matched])
    owners[~matched] = nearest_alike(cloud.points, own.ids, centres[~matched], theirs[~matched])
    return owners


def _voxels_following(label_map: LabelMap, before: PointSet, now: np.ndarray) -> LabelMap:
    was, rows_of, parts = _states(before.labelling, before.generated), rows_by_value(before.labelling.ids), []
    for label, segment in label_map.segments.items():
        rows = rows_of.get(label, np.empty(0, np.int64))
        labels = np.unique(now[rows] // _FLAGS).tolist() or [label]
        if labels == [_GONE // _FLAGS]:
            continue
        if len(labels) == 1 and not ((was[rows] ^ now[rows]) % _FLAGS).any():
            parts.append((labels[0], segment))
            continue
        for flags, alike in _by_flags(segment):
            own = rows[was[rows] % _FLAGS == flags]
            for mask, voters in _by_reference(alike, own if len(own) else rows, before, now, label_map.reference):
                for state, share in split_by_points(mask, before.points[voters], now[voters]).items():
                    new = state if len(own) else flags
                    marked = Segment.of(share, corrected=bool(new & _CORRECTED), generated=bool(new & _GENERATED))
                    parts += [(state // _FLAGS, marked)] * (state != _GONE)
    return label_map.with_segments(parts)


def _by_flags(segment: Segment) -> Iterator[tuple[int, Mask]]:
    for made_up, mask in ((0, segment.mask.without(segment.generated)), (_GENERATED, segment.generated)):
        for flags, part in ((0, mask.without(segment.corrected)), (_CORRECTED, mask.intersection(segment.corrected))):
            if part:
                yield made_up + flags, part


def _by_reference(
    mask: Mask, rows: np.ndarray, cloud: PointSet, now: np.ndarray, reference: dict[int, Segment] | None
) -> Iterator[tuple[Mask, np.ndarray]]:
    """Structures that one prediction merged part again along their own borders in the next."""
    if reference and np.ptp(now[rows]):
        for label, own in rows_by_value(cloud.reference.ids[rows]).items():
            if label in reference and (shared := mask.intersection(on_grid(reference[label].mask, mask.grid))):
                mask = mask.without(shared)
                yield shared, rows[own]
    if mask:
        yield mask, rows


def _cropped_away(cloud: PointSet, kept: np.ndarray) -> np.ndarray:
    """The points that were left out as a region or a structure, and not in thinning."""
    kinds = 2 * (cloud.labelling.places * np.int64(len(cloud.reference.used)) + cloud.reference.places)
    gone, whole = ~kept, np.isin(cloud.labelling.ids, cloud.labelling.ids[kept], invert=True)
    for rows in rows_by_value(kinds + cloud.is_generated).values():
        staying, leaving = rows[kept[rows]], rows[~kept[rows]]
        if len(staying) and len(leaving):
            tree, missing = tree_of(cloud.points[staying]), cloud.points[leaving]
            reach = np.median(tree.query(tree.data[:512], [min(_CROP_NEIGHBOURS + 1, len(staying))])[0])
            if (far := tree.query(missing)[0] > reach).any():
                far = tree_of(missing[far]).query(missing, distance_upper_bound=1.5 * reach)[0] < np.inf
            gone[leaving] = far
        elif len(leaving) < _CROP_NEIGHBOURS:  # so few may all be missed in thinning
            gone[leaving] = whole[leaving]
    return gone
