"""What an image opens as: named structures, a surface at a threshold, or the scan itself."""

from pathlib import Path

from ...anatomy.names import name_of
from ...convert.sampling import sample_label_map
from ...data.cloud import Cloud
from ...data.image import Image
from ...data.label_map import LabelMap, Segment
from ...data.labelling import Origin
from ...errors import MedPointsError
from ...geometry.mask_values import has_blended_labels, mask_level
from ...geometry.masks import Mask
from ...geometry.thresholds import BONE_HOUNSFIELD, suggested_threshold, thresholded
from ...geometry.voxels import Voxels
from ..checks import IntensityImageError
from ..registry import stem_of
from .names import table_beside
from .voxels import Volume, VoxelLayer


def threshold_for(volume: Volume) -> float | None:
    """One to open a scan at, which is `BONE_HOUNSFIELD` for a CT. None for a label map.

    A mask that was scaled or interpolated is a label map, and is made a plain one again.
    """
    if volume.is_segmentation:
        return None
    if volume.is_ct:
        return BONE_HOUNSFIELD
    volume.layers = list(volume.layers)
    first = volume.layers[0]
    if first.labels is None and (level := mask_level(first.voxels)) is not None:
        first.voxels = (first.voxels > level if level > 0 else first.voxels < level).view("u1")
        volume.notices += (f"This is one mask, scaled to {2 * level:g}. Its voxels are those beyond half of that.",)
        return None
    if (threshold := suggested_threshold(first.voxels)) is None and has_blended_labels(first.voxels):
        raise MedPointsError(
            "Its labels were interpolated, so most of them are only the edges of others. "
            "Resample the original label map with nearest-neighbour interpolation."
        )
    return threshold


def not_a_label_map(path: Path, threshold: float) -> IntensityImageError:
    kind, surface = ("a CT", "bone surface") if threshold == BONE_HOUNSFIELD else ("an intensity", "surface")
    advice = f"Give a threshold, such as {threshold:g}, to open its {surface}."
    return IntensityImageError(f"{path}: This is {kind} image, not a label map. {advice}", threshold)


def only_image(path: Path, volume: Volume) -> Image:
    layer, *others = volume.layers
    if others:
        raise MedPointsError(f"A threshold applies to one volume, and this file holds {len(others) + 1}.")
    return Image(layer.voxels, volume.grid_of(layer), volume.space, stem_of(path), volume.notices)


def at_threshold(image: Image, threshold: float, count: int) -> Cloud | None:
    """`count` points on the unlabelled surface of the voxels that reach it."""
    inside = thresholded(Voxels(image.values, image.grid.affine), threshold, image.space.mm)
    if (mask := Mask.each_in(image.grid, inside.values).get(1)) is None:
        return None
    notice = f"This is the surface at {threshold:g}, without closed cavities, specks or the scanner's couch."
    label_map = LabelMap({0: Segment.of(mask)})
    return sample_label_map(label_map, count, {}, space=image.space, notices=(*image.notices, notice))


def structures_in(volume: Volume, count: int) -> Cloud | None:
    """`count` points on a label map's structures, with the names in its file. None if it is empty."""
    masks = {label: mask for layer in volume.layers for label, mask in _masks(volume, layer).items()}
    segments = {
        label: Segment.of(
            masks[label], corrected=volume.origins.get(label) is Origin.PERSON, generated=label in volume.generated
        )
        for label in sorted(masks)
        if label > 0
    }
    if not segments:
        return None
    names = {label: name for label, name in volume.names.items() if label in segments or volume.is_segmentation}
    colours = {label: rgb for label, rgb in volume.colours.items() if label in segments or volume.is_segmentation}
    notices, ignored = list(volume.notices), {label: mask for label, mask in masks.items() if label < 0}
    if empty := [name for label, name in names.items() if label not in segments]:
        notices.append(f"These structures enclose nothing, and have no points: {', '.join(empty)}.")
    if total := sum(mask.count for mask in ignored.values()):
        notices.append(f"{total:,} voxels have a negative label, and were taken for no structure.")
    label_map = LabelMap(segments, ignored=ignored, listed_names=volume.names, contour_points=volume.contour_points)
    cloud = sample_label_map(label_map, count, volume.origins, space=volume.space, notices=tuple(notices))
    return cloud.replace(labelling=cloud.labelling.replace(names=names, colours=colours))


def with_names(path: Path, cloud: Cloud) -> Cloud:
    """Name a label map's structures from what the user keeps with it. Ids alone name nothing: data sets differ."""
    labelling, label_map, used = cloud.labelling, cloud.label_map, cloud.labelling.used
    assert label_map
    if not labelling.names:
        (listed, colours), stem = table_beside(path), stem_of(path)
        # A mask of one structure is 1 whatever it shows, so a list that knows its file's name does not apply to it.
        if len(used) == 1 and (not listed or stem in listed.values()):
            labelling = labelling.replace(names={used[0]: stem}, private_names=frozenset([stem]))
        else:
            names, colours = ({label: table[label] for label in used if label in table} for table in (listed, colours))
            labelling = labelling.replace(names=names, colours=colours)
            label_map = label_map.replace(listed_names=listed)
    if unnamed := [label for label in used if label not in labelling.names]:
        advice = 'A labels.json beside it, such as {"1": "spleen"}, names them.'
        cloud = cloud.with_notice(f"{len(unnamed)} of its {len(used)} labels have no name. {advice}")
    names = {label: name_of(label, labelling.names) for label in sorted({*used, *labelling.names})}
    return cloud.replace(labelling=labelling.replace(names=names), source=label_map)


def _masks(volume: Volume, layer: VoxelLayer) -> dict[int, Mask]:
    box = Voxels(layer.voxels, layer.affine).occupied_box()
    masks = Mask.each_in(volume.grid_of(layer), layer.voxels[box], (side.start for side in box)) if box else {}
    if layer.labels is None:
        return masks
    return {layer.labels[value]: mask for value, mask in masks.items() if value in layer.labels}
