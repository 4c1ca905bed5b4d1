"""A cloud's structures as voxels of an image's grid, ready to be written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from ..anatomy.colours import GENERATED, Colour
from ..data.cloud import Cloud
from ..data.label_map import LabelMap, Segment
from ..data.labelling import Origin
from ..errors import MedPointsError
from ..geometry.frames import change_of_frame, transformed
from ..geometry.masks import Mask
from ..geometry.voxelising import on_grid, split_by_points, voxelised
from ..geometry.voxels import Grid
from .solids import Solid, solids_of

_GENERATED = " (generated)"
_RECONSTRUCTED = "There were only points, so the voxels are those of a reconstructed surface."


@dataclass(frozen=True, eq=False)
class NamedMask:
    """What a model generated is a segment of its own, since a voxel has no other place for that flag."""

    label: int
    name: str
    colour: Colour
    mask: Mask
    origin: Origin
    generated: bool = False


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What a label map's file holds."""

    grid: Grid
    segments: list[NamedMask]
    notices: tuple[str, ...] = ()

    def painted(self, segments: list[NamedMask]) -> tuple[np.ndarray, int]:
        """The segments' labels in one array, and how many voxels several claim. Those go to the smallest."""
        labels = [segment.label for segment in segments]
        dtype = np.result_type(*map(np.min_scalar_type, (0, *labels)))
        voxels = np.zeros(self.grid.shape, dtype, order="F")
        for segment in sorted(segments, key=lambda segment: -segment.mask.count):
            for box, inside in segment.mask.boxes():
                np.copyto(voxels[box], segment.label, where=inside.values)
        return voxels, sum(segment.mask.count for segment in segments) - int(np.count_nonzero(voxels))


def segmentation_of(cloud: Cloud, image: Grid | None) -> Segmentation:
    """On the grid of `image`, or else on the one that the cloud came from. A cloud with no labels is one mask."""
    labelling, source = cloud.labelling, cloud.label_map
    grid = _own_grid(source) if image is None else _placed(image, cloud)
    labels = [label for label in labelling.used if label] if labelling else [0]
    if source:
        whole = {k: s.on(grid.holding(s.mask.corners())) for k, s in source.segments.items() if k in labels}
    else:
        whole = {solid.label: _voxels_of(solid, grid) for solid in solids_of(cloud, labels)}
    notices, cut = [_RECONSTRUCTED] * (cloud.source is None), []
    listed = source.listed_names if source else {}
    masks, spare = [], count(max([1, *labelling.names, *labels, *listed, *cloud.reference.palette]) + 1)
    for label in labels:
        name, origin = labelling.name_of(label or 1), labelling.origin_of(label)
        if label not in whole or not (segment := whole[label].on(grid)):
            notices.append(f"{name} holds no voxel of the grid, and was left out.")
            continue
        if segment.mask.count < whole[label].mask.count:
            cut.append(f"{name} from {_ml(whole[label], cloud)} to {_ml(segment, cloud)} ml")
        if measured := segment.mask.without(segment.generated):
            colour = labelling.palette.get(label or 1, labelling.palette[0])
            masks.append(NamedMask(label or 1, name, colour, measured, origin))
        if segment.generated:
            number, name = next(spare) if measured else label or 1, name.removesuffix(_GENERATED) + _GENERATED
            masks.append(NamedMask(number, name, GENERATED, segment.generated, origin, generated=True))
    if not masks:
        raise MedPointsError("No labelled structure holds a voxel of the grid. Check the cloud's frame and unit.")
    if cut:
        notices.append(f"The grid is too small to hold it all, and cuts {', '.join(cut)}.")
    if source and labelling and 0 in source.segments:
        notices.append(f"{_ml(source.segments[0], cloud)} ml have no label, and were left out.")
    for label, ignored in source.ignored.items() if source else ():
        mask = on_grid(ignored, grid).without(Mask.union([each.mask for each in masks]))
        masks.append(NamedMask(label, labelling.name_of(label), labelling.palette[0], mask, Origin.FILE))
    return Segmentation(grid, sorted(masks, key=lambda each: each.label), tuple(notices))


def _ml(segment: Segment, cloud: Cloud) -> str:
    ml = segment.mask.volume * cloud.space.ml
    return f"{ml:,.0f}" if ml >= 100 else f"{ml:.3g}"


def _own_grid(label_map: LabelMap | None) -> Grid:
    if label_map is None or label_map.contour_points is not None:
        raise MedPointsError("It did not come from an image, so name the image whose grid the label map should lie on.")
    if (grid := label_map.grid) is None:
        raise MedPointsError(
            "Its masks lie on different grids, so name the image whose grid the label map should have."
        )
    return grid


def _voxels_of(solid: Solid, grid: Grid) -> Segment:
    """Also those that lie beyond the grid."""
    whole = voxelised(solid.vertices, solid.triangles, grid.holding(solid.vertices))
    if solid.generated is None:
        return Segment.of(whole)
    none = Mask.empty(whole.grid)
    return Segment(whole, none, split_by_points(whole, solid.vertices, solid.generated.astype(np.int64)).get(1, none))


def _placed(image: Grid, cloud: Cloud) -> Grid:
    """The image's grid in the cloud's coordinates. An untagged cloud is in the usual frame that fits the image."""
    if image.frame is None:
        return image
    scale = (image.mm_per_unit or 1) / cloud.space.mm
    frames = (
        [cloud.frame]
        if cloud.frame and cloud.space.declared_frame
        else dict.fromkeys((cloud.frame or "LPS", "LPS", "RAS"))
    )
    grids = [replace(image, affine=change_of_frame(image.frame, frame, scale) @ image.affine) for frame in frames]
    shares = [_share_inside(cloud.points[:: len(cloud) // 4096 + 1], grid) for grid in grids]
    fitting = [grid for grid, share in zip(grids, shares, strict=True) if share >= max(shares) - 0.02]
    if len(fitting) > 1 and cloud.frame is None and max(shares) > 0:
        raise MedPointsError("It declares no frame, and fits the image both as LPS and as RAS. Give its frame.")
    return fitting[0]


def _share_inside(points: np.ndarray, grid: Grid) -> float:
    indices = transformed(points, np.linalg.inv(grid.affine))
    return float(((indices > -1) & (indices < grid.shape)).all(axis=1).mean())
