"""What an image opens as: named structures, a bone surface, or a message."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data.cloud import Mesh
from ...data.volume import Voxels
from ...errors import MedPointsError
from ...geometry.thresholds import BONE_HOUNSFIELD, suggested_threshold, thresholded
from ...progress import Progress
from ..checks import IntensityImageError
from ..suffixes import stem_of
from .names import names_beside
from .voxels import Layer, Volume, structure_surfaces


def image_surfaces(path: Path, volume: Volume, threshold: float | None, progress: Progress) -> Mesh | None:
    """The surfaces of a label map with the names in its file, or the unlabelled one of a scan at `threshold`."""
    if volume.is_segmentation:
        return structure_surfaces(volume, progress)
    layers = [] if volume.is_ct and threshold is None else list(volume.layers)
    if threshold is None:
        suggestion = BONE_HOUNSFIELD if volume.is_ct else suggested_threshold(layers[0].voxels)
        if suggestion is None:
            return structure_surfaces(replace(volume, layers=layers), progress)
        kind, surface = ("a CT", "bone surface") if suggestion == BONE_HOUNSFIELD else ("an intensity", "surface")
        raise IntensityImageError(
            f"{path}: This is {kind} image, not a label map. Give a threshold, such as {suggestion:g}, "
            f"to open its {surface}.",
            suggestion,
        )
    if len(layers) > 1:
        raise MedPointsError(f"A threshold applies to one volume, and this file holds {len(layers)}.")
    progress(0.0, "Thresholding")
    layer = thresholded(Voxels(layers[0].voxels, layers[0].affine), threshold, volume.mm_per_unit or 1.0)
    layer = Layer(layer.values.view(np.uint8), layer.affine)
    mesh = structure_surfaces(replace(volume, layers=[layer], names={}, colours={}), progress)
    notice = f"This is the surface at {threshold:g}, without closed cavities, specks or the scanner's couch."
    return mesh and replace(mesh, vertices=mesh.vertices.replace(labels=None).with_notice(notice))


def with_names(path: Path, mesh: Mesh) -> Mesh:
    """Name a label map's structures from what the user keeps with it. Ids alone name nothing: data sets differ."""
    vertices = mesh.vertices
    if vertices.labels is None:
        return mesh
    used = np.unique(vertices.labels).tolist()
    names = vertices.label_names
    if not names:
        listed, stem = names_beside(path), stem_of(path)
        # A mask of one structure is 1 whatever it shows, so a list that knows its file's name does not apply to it.
        alone = len(used) == 1 and (not listed or stem in listed.values())
        names = {used[0]: stem} if alone else {label: listed[label] for label in used if label in listed}
    if unnamed := [label for label in used if label not in names]:
        vertices = vertices.with_notice(
            f"{len(unnamed)} of its {len(used)} labels have no name. "
            'A labels.json beside it, such as {"1": "spleen"}, names them.'
        )
    names = dict(sorted((names | {label: f"label {label}" for label in unnamed}).items()))
    return replace(mesh, vertices=vertices.replace(label_names=names))
