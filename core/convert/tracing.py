"""Masks made into one labelled mesh that keeps them."""

from collections.abc import Collection, Mapping

import numpy as np

from ..data.cloud import Cloud
from ..data.labelling import Labelling, Origin
from ..data.mesh import Mesh
from ..geometry.isosurfaces import joined, mask_surface
from ..geometry.masks import Mask
from ..progress import Progress, silent
from ..threads import threaded

_FEW_RUNS = 100_000


def traced(
    masks: dict[int, Mask],
    origins: Mapping[int, Origin] | None = None,
    generated: Collection[int] = (),
    progress: Progress = silent,
) -> Mesh:
    """In the frame of the masks' grid. A negative label gets no surface, and the label 0 alone gives no labels.

    Large masks give only an outline, since many tasks never look at their millions of triangles.
    """
    labels = sorted(label for label in masks if label >= 0)
    own_origins = np.array([(origins or {}).get(label, Origin.FILE) for label in labels], np.uint8)
    labelling, grid = Labelling(np.array(labels), own_origins, assigned=labels != [0]), masks[labels[0]].grid
    flags, places = np.isin(labels, list(generated)) if generated else None, np.zeros((len(labels), 3))
    cloud = Cloud(places, labelling=labelling, generated=flags, frame=grid.frame, mm_per_unit=grid.mm_per_unit)
    outline = Mesh.of_triangles(cloud, np.arange(len(labels)).repeat(3).reshape(-1, 3), masks=masks, trace=_in_full)
    return outline if sum(len(mask.starts) for mask in masks.values()) > _FEW_RUNS else _in_full(outline, progress)


def _in_full(outline: Mesh, progress: Progress = silent) -> Mesh:
    masks, surfaces = [outline.masks[label] for label in outline.triangle_labels.tolist()], []
    for surface in threaded(mask_surface, masks):
        surfaces.append(surface)
        progress(len(surfaces) / len(masks), "Tracing surfaces")
    own, (vertices, triangles) = outline.vertices, joined(surfaces)
    parts = np.repeat(np.arange(len(masks)), [len(part) for part, _ in surfaces])
    flags = None if own.generated is None else own.generated[parts]
    cloud = own.replace(points=vertices, labelling=own.labelling.subset(parts), reference=None, generated=flags)
    whole = Mesh.of_triangles(cloud, triangles)
    return outline.replace(vertices=cloud, corners=whole.corners, face_sizes=whole.face_sizes, trace=None)
