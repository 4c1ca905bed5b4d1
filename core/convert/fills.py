"""A fill made part of a cloud's source, whether it is given as a solid or as points."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..data.cloud import Cloud
from ..data.following import followed
from ..data.label_map import LabelMap, Segment
from ..data.mesh import Mesh
from ..data.point_set import PointSet
from ..data.regions import Plane, Sphere
from ..data.results import Completion
from ..geometry.booleans import from_manifold, to_manifold, without_slivers
from ..geometry.closing import signed_volumes
from ..geometry.components import compacted
from ..geometry.isosurfaces import Surface
from ..geometry.mask_sampling import sample_at_spacing
from ..geometry.masks import Mask
from ..geometry.neighbours import spacing_of
from ..geometry.sampling import sample_triangles, triangle_areas
from ..geometry.seams import meeting
from ..geometry.voxelising import on_grid, shared, voxelised
from .solids import Solid, closed_solid, flags_near, solid_mesh, solids_of, through_points

Regions = Sequence[Sphere | Plane]

_POINTS_OF_THE_REST = (4096, 100_000)
_FEWEST_GENERATED = 256
_OVERLAP = 0.002
"""Of the fill's size. Faces that coincided would leave slivers, which an STL's reader welds into holes."""
_HAIR = 1e-3
"""Of a voxel. A plane through the centres of a slice leaves that slice as it is."""


def filled_with(
    cloud: Cloud, label: int, is_removed: np.ndarray, drawn: Surface, region: Sphere | Plane, yielding: Collection[int]
) -> Completion:
    """With the `drawn` solid in place of a structure inside a region, and with points on it as dense as the rest.

    It keeps out of every other structure but the `yielding` ones, such as a label for the rest of the body.
    """
    if not (area := triangle_areas(*_part_in(region, drawn)).sum()):
        return Completion.of(cloud, cloud, np.zeros(len(cloud), bool))
    source, spacing = cloud.source, min(spacing_of(cloud.points), (area / _FEWEST_GENERATED) ** 0.5)
    if isinstance(source, LabelMap):
        label_map = _in_voxels(source, label, drawn, [region], yielding)
        before, after = source.segments[label], label_map.segments[label]
        step = np.linalg.norm(after.grid.affine[:3, :3], axis=0).max()
        around = after.mask.inside(lambda at: region.depths(at) + 3 * step)  # its own cut lies outside the region
        points = (
            sample_at_spacing(around, max(spacing, step / 8), np.random.default_rng(0)) if around else np.empty((0, 3))
        )
        points = points[region.depths(points) >= 0]
        points = points[after.is_generated(points)] if after is not before else points[:0]
        result = _with_generated(cloud, is_removed, points, np.full(len(points), label)).replace(source=label_map)
        return Completion.of(cloud, result, is_removed, (before.mask.volume, after.mask.volume))
    assert source is not None
    measured = closed_solid(source, label)
    solid = _in_solid(cloud, measured, drawn, [region], yielding)
    points = _points_on(_part_in(region, (solid.vertices, solid.triangles) if solid else drawn), spacing)
    labels = np.full(len(points), label)
    if solid is None:  # the mesh is too broken to cut
        return Completion.of(cloud, filled(cloud, is_removed, points, labels, [region], yielding), is_removed)
    result = _on_solids(cloud, _with_generated(cloud, is_removed, points, labels), [solid])
    before, after = (float(signed_volumes(each.vertices, each.triangles).sum()) for each in (measured, solid))
    return Completion.of(cloud, result, is_removed, (before, after))


def filled(
    cloud: Cloud,
    is_removed: np.ndarray,
    generated: np.ndarray,
    labels: np.ndarray,
    regions: Regions,
    yielding: Collection[int] = (),
) -> Cloud:
    """The kept points and then the generated ones, whose surface takes the place of the source's in the `regions`."""
    result = _with_generated(cloud, is_removed, generated, labels)
    if (source := cloud.source) is None or not len(generated):
        return result.replace(source=source, faces=None if cloud.faces is None else cloud.faces[~is_removed])
    solids = []
    for measured in solids_of(cloud, np.unique(labels).tolist()):
        points = generated[labels == measured.label]
        own = [each for each in regions if (each.depths(points) >= 0).any()]
        drawn = _through(measured, points, own)
        surface = drawn.vertices, drawn.triangles
        own = own if (_depths(own, points) >= 0).all() else []  # not where an open hole was filled
        if isinstance(source, LabelMap):
            source = _in_voxels(source, measured.label, surface, own, yielding)
        else:
            solids.append((_in_solid(cloud, measured, surface, own, yielding) if own else None) or drawn)
    return _on_solids(cloud, result, solids) if solids else result.replace(source=source)


def _with_generated(cloud: Cloud, is_removed: np.ndarray, points: np.ndarray, labels: np.ndarray) -> Cloud:
    return cloud.without_source().subset(~is_removed).with_generated(points, labels)


def _part_in(region: Sphere | Plane, surface: Surface) -> Surface:
    vertices, triangles = surface
    return vertices, triangles[(region.depths(vertices) > 0)[triangles].all(axis=1)]


def _points_on(surface: Surface, spacing: float) -> np.ndarray:
    count = round(triangle_areas(*surface).sum() / spacing**2)
    return sample_triangles(*surface, count, np.random.default_rng(0))[0] if count else np.empty((0, 3))


def _depths(regions: Regions, points: np.ndarray) -> np.ndarray:
    return np.max([np.full(len(points), -np.inf), *(region.depths(points) for region in regions)], axis=0)


def _through(measured: Solid, generated: np.ndarray, regions: Regions) -> Solid:
    """A structure as it is drawn through its generated points and the rest of it."""
    area = triangle_areas(measured.vertices, measured.triangles).sum()
    count = int(np.clip(area / spacing_of(generated) ** 2, *_POINTS_OF_THE_REST))
    kept = sample_triangles(measured.vertices, measured.triangles, count, np.random.default_rng(0))[0]
    kept = kept[_depths(regions, kept) < 0]
    points = np.concatenate([kept, generated])
    return through_points(measured.label, points, np.arange(len(points)) >= len(kept))


def _in_voxels(
    label_map: LabelMap, label: int, drawn: Surface, regions: Regions, yielding: Collection[int]
) -> LabelMap:
    """With no `regions`, voxels are only added. The `yielding` labels, such as the rest of the body, give theirs up."""
    segments = dict(label_map.segments)
    measured, hair = segments[label], _HAIR * segments[label].grid.voxel_volume ** (1 / 3)
    # The grid grows only through a side that cuts the structure off. A segmenter may leave the last slice empty.
    ahead = [region.normal for region in regions if isinstance(region, Plane)]
    sides = [(side.plane(0.5), side.gap) for side in label_map.sides_of(label)]
    walls = [wall for wall, gap in sides if gap > any(np.dot(wall.normal, normal) > 0.5 for normal in ahead)]
    added = voxelised(*drawn, measured.grid.holding(drawn[0])).inside(lambda at: -_depths(walls, at))
    own = measured
    if regions:
        added, masked = (each.inside(lambda at: _depths(regions, at) - hair) for each in (added, measured.mask))
        own = measured.without(masked)
    # Where two structures overlap already, they may go on doing so.
    new = added.without(on_grid(measured.mask, added.grid))
    for other in segments.keys() - {label, *yielding}:
        added = added.without(shared(new, segments[other].mask))
    kept = on_grid(own.mask, added.grid)
    if not (added := _joined_to(added.without(kept), kept)):
        return label_map
    if (grid := measured.grid.holding(added.corners())) is not measured.grid:
        # With a voxel to spare, or the structure would reach the edge of its grid again, and pass for cut off.
        beyond = np.rint(measured.grid.indices(added.corners()))
        beyond += np.sign(beyond - beyond.clip(0, np.subtract(measured.grid.shape, 1)))
        grid = measured.grid.holding(measured.grid.positions(beyond))
    segments |= {other: segments[other].without(added) for other in yielding if other != label and other in segments}
    segments[label] = own.on(grid)
    return label_map.with_segments([*segments.items(), (label, Segment.of(on_grid(added, grid), generated=True))])


def _joined_to(added: Mask, kept: Mask) -> Mask:
    """Without the pieces that float free of the structure."""
    if not added:
        return added
    piece_of = added.pieces()[0]
    return added.runs(np.bincount(piece_of, added.contacts(kept))[piece_of] > 0)


def _in_solid(
    cloud: Cloud, measured: Solid, drawn: Surface, regions: Regions, yielding: Collection[int]
) -> Solid | None:
    """None unless both surfaces are sound enough to be cut."""
    surface = measured.vertices, measured.triangles
    own, fill = to_manifold(*surface), to_manifold(*meeting(drawn, surface, partial(_depths, regions)))
    if own.is_empty() or fill.is_empty():
        return None
    overlap = _OVERLAP * float(np.ptp(drawn[0], axis=0).max())
    within = partial(_region_solid, regions, np.concatenate([measured.vertices, drawn[0]]))
    fill, rest = fill ^ within(overlap), own - within(0)
    for other in _solids_beside(cloud, {0, measured.label, *yielding}, drawn[0]):
        fill -= other - own
    whole = rest + fill
    # A piece that lies wholly in the region floats free of the structure. A cavity's volume is negative, and it stays.
    for piece in whole.decompose():
        if piece.volume() > 0 and (_depths(regions, from_manifold(piece)[0]) > 0).all():
            whole -= piece
    vertices, triangles = from_manifold(without_slivers(whole, overlap / 50))
    generated = _depths(regions, vertices) > -1.01 * overlap
    if measured.generated is not None:
        generated |= flags_near(vertices, measured.vertices, measured.generated)
    return Solid(measured.label, vertices, triangles, generated=generated)


def _region_solid(regions: Regions, around: np.ndarray, margin: float) -> Any:
    """The regions, grown by a margin, as far as these points go."""
    from manifold3d import Manifold

    total, (low, high) = Manifold(), (around.min(axis=0), around.max(axis=0))
    for region in regions:
        if isinstance(region, Sphere):
            total += Manifold.sphere(region.radius + margin, 96).translate(region.centre)
            continue
        normal, height = np.array(region.normal), float(np.dot(region.normal, region.centre))
        part = Manifold.cube(2 * (high - low), center=True).translate((low + high) / 2)
        part = part.trim_by_plane(normal, height - margin)
        total += part.trim_by_plane(-normal, -height - region.thickness - margin) if region.thickness else part
    return total


def _solids_beside(cloud: Cloud, but: set[int], vertices: np.ndarray) -> list[Any]:
    mesh = cloud.source
    assert isinstance(mesh, Mesh)
    low, high, found = vertices.min(axis=0), vertices.max(axis=0), []
    for other in sorted(mesh.triangles_by_label.keys() - but):
        corners = mesh.vertices.points[mesh.triangles()[mesh.triangles_by_label[other]].ravel()]
        if (corners.min(axis=0) < high).all() and (corners.max(axis=0) > low).all():
            solid = closed_solid(mesh, other)
            found.append(to_manifold(solid.vertices, solid.triangles))
    return found


def _on_solids(cloud: Cloud, result: Cloud, solids: list[Solid]) -> Cloud:
    """The `result`'s points on the cloud's mesh, in which these solids take the place of their structures."""
    source = cloud.source
    assert isinstance(source, Mesh)
    new = {solid.label: solid for solid in solids}
    mesh = solid_mesh(cloud, [new.get(label) or _as_it_is(source, label) for label in source.triangles_by_label])
    mesh = mesh.replace(reconstructed=mesh.reconstructed or source.reconstructed, cropped=True)
    unjudged = PointSet(result.points, labelling=result.labelling, generated=result.generated)
    return result.replace(source=followed(mesh, unjudged, result))


def _as_it_is(mesh: Mesh, label: int) -> Solid:
    used, triangles = compacted(mesh.triangles()[mesh.triangles_by_label[label]])
    return Solid(label, mesh.vertices.points[used], triangles, generated=mesh.vertices.is_generated[used])
