"""A cloud's structures as voxels of an image's grid."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.colours import GENERATED, Colour
from ..data.cloud import Cloud
from ..data.labelling import Origin
from ..errors import MedPointsError
from ..geometry.frames import change_of_frame, transformed
from ..geometry.masks import Mask
from ..geometry.voxelising import carried_masks, split_by_points, voxelised
from ..geometry.voxels import Grid
from .solids import Solid, solids_of

_GENERATED = " (generated)"


@dataclass(frozen=True, eq=False)
class Segment:
    """What a model generated is a segment of its own, since a voxel has no other place for that flag."""

    label: int
    name: str
    colour: Colour
    mask: Mask
    origin: Origin
    generated: bool = False


@dataclass(frozen=True, eq=False)
class LabelMap:
    grid: Grid
    segments: list[Segment]
    notices: tuple[str, ...] = ()

    def painted(self, segments: list[Segment]) -> tuple[np.ndarray, int]:
        """The segments' labels in one array, and how many voxels several claim. Those go to the smallest."""
        labels = [segment.label for segment in segments]
        dtype = np.result_type(*map(np.min_scalar_type, (0, *labels)))
        voxels = np.zeros(self.grid.shape, dtype, order="F")
        for segment in sorted(segments, key=lambda segment: -segment.mask.count):
            for box, inside in segment.mask.boxes():
                np.copyto(voxels[box], segment.label, where=inside.values)
        return voxels, sum(segment.mask.count for segment in segments) - int(np.count_nonzero(voxels))


def label_map_of(cloud: Cloud, image: Grid | None) -> LabelMap:
    """On the grid of `image`, or else on the one that the cloud came from. A cloud with no labels is one mask."""
    labelling, own = cloud.labelling, cloud.source.outline.masks if cloud.source else {}
    grid = _own_grid(own) if image is None else _placed(image, cloud)
    labels = [label for label in labelling.used if label] if labelling else [0]
    filled = (
        set(labelling.ids[cloud.is_generated].tolist()) if cloud.source and (cloud.source.rows < 0).any() else set()
    )
    masks: dict[int, Mask] = {}
    if cloud.source and own and all(mask.grid.matches(grid) for mask in own.values()):
        carried = carried_masks(cloud.source, labelling.places)
        masks = {labelling.used[code]: Mask.union([mask for _, mask in parts]) for code, parts in carried.items()}
        masks = {label: mask for label, mask in masks.items() if label in labels and label not in filled}
        # A voxel may be marked as ignored, and has no surface, but comes back.
        masks |= {label: mask for label, mask in own.items() if label < 0 and cloud.source.is_whole}
    made_up = {label: masks.pop(label) for label in list(masks) if _is_all_generated(cloud, label)}
    notices: list[str] = []
    for solid in solids_of(cloud, [label for label in labels if label not in masks and label not in made_up]):
        masks[solid.label], made_up[solid.label] = _voxels_of(solid, grid)
        notices += ["There were only points, so the voxels are those of a reconstructed surface."] * solid.reconstructed

    segments, spare = [], max([1, *labelling.names, *labels]) + 1
    for label in sorted({*masks, *made_up}):
        name, origin = labelling.name_of(label or 1), labelling.origin_of(label)
        if label in masks and masks[label].count:
            colour = labelling.palette.get(label or 1, labelling.palette[0])
            segments.append(Segment(label or 1, name, colour, masks[label], origin))
        if label in made_up and made_up[label].count:
            number, spare = (spare, spare + 1) if label in masks and masks[label].count else (label or 1, spare)
            name = name.removesuffix(_GENERATED) + _GENERATED
            segments.append(Segment(number, name, GENERATED, made_up[label], origin, generated=True))
        elif label not in masks or not masks[label].count:
            notices.append(f"{name} holds no voxel of the grid, and was left out.")
    if not segments:
        raise MedPointsError("No labelled structure holds a voxel of the grid. Check the cloud's frame and unit.")
    return LabelMap(grid, segments, tuple(dict.fromkeys(notices)))


def _is_all_generated(cloud: Cloud, label: int) -> bool:
    flags = cloud.is_generated[cloud.labelling.ids == label]
    return bool(len(flags) and flags.all())


def _voxels_of(solid: Solid, grid: Grid) -> tuple[Mask, Mask]:
    """The measured voxels, and the generated ones."""
    whole, none = voxelised(solid.vertices, solid.triangles, grid), Mask(grid, *np.empty((2, 0), np.int64))
    if solid.generated is None:
        return whole, none
    if solid.generated.all():
        return none, whole
    if len(solid.masks) == 1 and solid.masks[0].grid.matches(grid):
        return solid.masks[0], whole.without(solid.masks[0])
    parts = split_by_points(whole, solid.vertices, solid.generated.astype(np.int64))
    return parts.get(0, none), parts.get(1, none)


def _own_grid(masks: dict[int, Mask]) -> Grid:
    grids = [mask.grid for mask in masks.values() if mask.grid.header is not None]
    if not grids:
        raise MedPointsError("It did not come from an image, so name the image whose grid the label map should lie on.")
    if not all(grid.matches(grids[0]) for grid in grids):
        raise MedPointsError(
            "Its masks lie on different grids, so name the image whose grid the label map should have."
        )
    return grids[0]


def _placed(image: Grid, cloud: Cloud) -> Grid:
    """The image's grid in the cloud's coordinates. An untagged cloud is in the usual frame that fits the image."""
    if image.frame is None:
        return image
    scale = (image.mm_per_unit or 1) / (cloud.mm_per_unit or 1)
    frames = [cloud.declared_frame] if cloud.declared_frame else dict.fromkeys((cloud.frame or "LPS", "LPS", "RAS"))
    grids = [replace(image, affine=change_of_frame(image.frame, frame, scale) @ image.affine) for frame in frames]
    shares = [_share_inside(cloud.points[:: len(cloud) // 4096 + 1], grid) for grid in grids]
    fitting = [grid for grid, share in zip(grids, shares, strict=True) if share >= max(shares) - 0.02]
    if len(fitting) > 1 and cloud.frame is None and max(shares) > 0:
        raise MedPointsError("It declares no frame, and fits the image both as LPS and as RAS. Give its frame.")
    return fitting[0]


def _share_inside(points: np.ndarray, grid: Grid) -> float:
    indices = transformed(points, np.linalg.inv(grid.affine))
    return float(((indices > -1) & (indices < grid.shape)).all(axis=1).mean())
