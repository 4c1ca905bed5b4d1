"""What an image opens as: named structures, a bone surface, or a message."""

from pathlib import Path

from ...anatomy.names import name_of
from ...convert.tracing import traced
from ...data.image import Image
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ...geometry.masks import Mask
from ...geometry.thresholds import BONE_HOUNSFIELD, suggested_threshold, thresholded
from ...geometry.voxels import Voxels
from ...progress import Progress
from ..checks import IntensityImageError, reading
from ..registry import stem_of
from .names import table_beside
from .voxels import Volume, VoxelLayer


def image_surfaces(path: Path, volume: Volume, threshold: float | None, progress: Progress) -> Mesh | None:
    """The surfaces of a label map with the names in its file, or the unlabelled one of an image at `threshold`."""
    if volume.is_segmentation:
        return structure_surfaces(volume, progress)
    if threshold is not None:
        progress(0.0, "Thresholding")
        image = only_image(path, volume)
        inside = thresholded(Voxels(image.values, image.grid.affine), threshold, volume.mm_per_unit or 1.0)
        mask = Mask.each_in(image.grid, inside.values).get(1)
        notice = f"This is the surface at {threshold:g}, without closed cavities, specks or the scanner's couch."
        return mask and traced({0: mask}).in_full.with_vertices(notices=(*volume.notices, notice))
    if not volume.is_ct:
        volume.layers = list(volume.layers)
    suggestion = BONE_HOUNSFIELD if volume.is_ct else suggested_threshold(next(iter(volume.layers)).voxels)
    if suggestion is None:
        return structure_surfaces(volume, progress)

    def read_ct() -> Image:
        with reading(path, "CT"):
            return only_image(path, volume)

    is_ct = suggestion == BONE_HOUNSFIELD
    kind, surface = ("a CT", "bone surface") if is_ct else ("an intensity", "surface")
    raise IntensityImageError(
        f"{path}: This is {kind} image, not a label map. Give a threshold, such as {suggestion:g}, "
        f"to open its {surface}.",
        suggestion,
        read_ct if is_ct else None,
    )


def only_image(path: Path, volume: Volume) -> Image:
    layer, *others = volume.layers
    if others:
        raise MedPointsError(f"A threshold applies to one volume, and this file holds {len(others) + 1}.")
    return Image(layer.voxels, volume.grid_of(layer), stem_of(path), volume.notices)


def structure_surfaces(volume: Volume, progress: Progress) -> Mesh | None:
    """Each structure's closed surface, in one labelled mesh that keeps their voxels. None if the volume is empty."""
    masks = {label: mask for layer in volume.layers for label, mask in _masks(volume, layer).items()}
    labels = {label for label in masks if label > 0}
    if not labels:
        return None
    mesh = traced(masks, volume.origins, volume.generated, progress)
    if len(labels) == 1:  # it may be a whole skeleton, whose separate bones only its triangles tell
        mesh = mesh.in_full
    names = {label: name for label, name in volume.names.items() if label in labels or volume.is_segmentation}
    colours = {label: rgb for label, rgb in volume.colours.items() if label in labels or volume.is_segmentation}
    notices = list(volume.notices)
    if empty := [name for label, name in names.items() if label not in labels]:
        notices.append(f"These structures enclose nothing, and have no points: {', '.join(empty)}.")
    if ignored := sum(mask.count for label, mask in masks.items() if label < 0):
        notices.append(f"{ignored:,} voxels have a negative label, and were taken for no structure.")
    labelling = mesh.vertices.labelling.replace(names=names, colours=colours)
    mesh = mesh.with_vertices(labelling=labelling, notices=tuple(notices))
    return mesh.replace(contour_points=volume.contour_points, listed_names=volume.names)


def with_names(path: Path, mesh: Mesh) -> Mesh:
    """Name a label map's structures from what the user keeps with it. Ids alone name nothing: data sets differ."""
    labelling, used = mesh.vertices.labelling, [label for label in mesh.masks if label > 0]
    if not labelling:
        return mesh
    if not labelling.names:
        (listed, colours), stem = table_beside(path), stem_of(path)
        # A mask of one structure is 1 whatever it shows, so a list that knows its file's name does not apply to it.
        if len(used) == 1 and (not listed or stem in listed.values()):
            labelling = labelling.replace(names={used[0]: stem}, private_names=frozenset([stem]))
        else:
            names, colours = ({label: table[label] for label in used if label in table} for table in (listed, colours))
            labelling, mesh = labelling.replace(names=names, colours=colours), mesh.replace(listed_names=listed)
    notices = mesh.vertices.notices
    if unnamed := [label for label in used if label not in labelling.names]:
        advice = 'A labels.json beside it, such as {"1": "spleen"}, names them.'
        notices += (f"{len(unnamed)} of its {len(used)} labels have no name. {advice}",)
    names = {label: name_of(label, labelling.names) for label in sorted({*used, *labelling.names})}
    return mesh.with_vertices(labelling=labelling.replace(names=names), notices=notices)


def _masks(volume: Volume, layer: VoxelLayer) -> dict[int, Mask]:
    box = Voxels(layer.voxels, layer.affine).occupied_box()
    masks = Mask.each_in(volume.grid_of(layer), layer.voxels[box], (side.start for side in box)) if box else {}
    if layer.labels is None:
        return masks
    return {layer.labels[value]: mask for value, mask in masks.items() if value in layer.labels}
