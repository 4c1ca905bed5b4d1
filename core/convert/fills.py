"""Generated points made part of a cloud's source."""

from typing import Any

import numpy as np

from ..data.cloud import Cloud
from ..data.following import followed
from ..data.label_map import LabelMap, Segment
from ..data.mesh import Mesh
from ..data.point_set import PointSet
from ..data.regions import Sphere
from ..geometry.booleans import from_manifold, to_manifold
from ..geometry.components import compacted
from ..geometry.masks import Mask
from ..geometry.neighbours import spacing_of
from ..geometry.sampling import sample_triangles, triangle_areas
from ..geometry.voxelising import on_grid, voxelised
from .solids import Solid, flags_near, solid_mesh, solids_of, through_points

_POINTS_OF_THE_REST = (4096, 100_000)


def filled(
    cloud: Cloud, is_removed: np.ndarray, generated: np.ndarray, labels: np.ndarray, regions: list[Sphere]
) -> Cloud:
    """The kept points and then the generated ones, whose surface takes the place of the source's in the `regions`."""
    result = cloud.without_source().subset(~is_removed).with_generated(generated, labels)
    if (source := cloud.source) is None or not len(generated):
        return result.replace(source=source, faces=None if cloud.faces is None else cloud.faces[~is_removed])
    solids = {solid.label: solid for solid in solids_of(cloud, np.unique(labels).tolist())}
    fills = [_Fill(solid, generated[labels == label], regions) for label, solid in solids.items()]
    if isinstance(source, LabelMap):
        for fill in fills:
            source = fill.in_voxels(source)
        return result.replace(source=source)
    solids |= {fill.measured.label: fill.as_solid() for fill in fills}
    mesh = solid_mesh(cloud, [solids.get(label) or _as_it_is(source, label) for label in source.triangles_by_label])
    mesh = mesh.replace(reconstructed=mesh.reconstructed or source.reconstructed, cropped=True)
    unjudged = PointSet(result.points, labelling=result.labelling, generated=result.generated)
    return result.replace(source=followed(mesh, unjudged, result))


def _as_it_is(mesh: Mesh, label: int) -> Solid:
    used, triangles = compacted(mesh.triangles()[mesh.triangles_by_label[label]])
    return Solid(label, mesh.vertices.points[used], triangles, generated=mesh.vertices.is_generated[used])


class _Fill:
    """One structure as it was measured, and as it is drawn through its generated points and the rest of it."""

    def __init__(self, measured: Solid, generated: np.ndarray, regions: list[Sphere]) -> None:
        self.measured, self._regions = measured, [each for each in regions if each.contains(generated).any()]
        area = triangle_areas(measured.vertices, measured.triangles).sum()
        count = int(np.clip(area / spacing_of(generated) ** 2, *_POINTS_OF_THE_REST))
        kept = sample_triangles(measured.vertices, measured.triangles, count, np.random.default_rng(0))[0]
        kept = kept[self._depths(kept) < 0]
        points = np.concatenate([kept, generated])
        self._drawn = through_points(measured.label, points, np.arange(len(points)) >= len(kept))
        self._is_masked = bool((self._depths(generated) >= 0).all())
        """Not where an open hole was filled."""

    def in_voxels(self, label_map: LabelMap) -> LabelMap:
        label, segments = self.measured.label, label_map.segments
        own = segments[label]
        added = voxelised(self._drawn.vertices, self._drawn.triangles, own.grid)
        if self._is_masked:
            own, added = own.without(own.mask.inside(self._depths)), added.inside(self._depths)
        others = [on_grid(each.mask, own.grid) for other, each in segments.items() if other != label]
        taken = Mask.union([Mask.empty(own.grid), *others]).without(segments[label].mask)
        fill = Segment.of(added.without(own.mask).without(taken), generated=True)
        return label_map.with_segments([*(segments | {label: own}).items(), (label, fill)])

    def as_solid(self) -> Solid:
        from manifold3d import Manifold

        def balls(scale: float) -> Any:
            each = (Manifold.sphere(scale * ball.radius, 96).translate(ball.centre) for ball in self._regions)
            return sum(each, Manifold())

        solid = self.measured
        own, drawn = (to_manifold(each.vertices, each.triangles) for each in (solid, self._drawn))
        if not self._is_masked or own.is_empty() or drawn.is_empty():
            return self._drawn
        # The parts overlap a little. Faces that coincided would leave slivers, which an STL's reader welds into holes.
        vertices, triangles = from_manifold((own - balls(1)) + (drawn ^ balls(1.01)))
        generated = self._depths(vertices, 1.0101) >= 0
        if solid.generated is not None:
            generated |= flags_near(vertices, solid.vertices, solid.generated)
        return Solid(solid.label, vertices, triangles, generated=generated)

    def _depths(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        depths = (scale * region.radius - region.distances(points) for region in self._regions)
        return np.max([np.full(len(points), -np.inf), *depths], axis=0)
