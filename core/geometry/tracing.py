"""Masks made into one labelled mesh that keeps them."""

import os
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..data.cloud import Cloud
from ..data.labelling import Labelling, Origin
from ..data.mesh import Mesh
from ..data.volume import Mask
from ..progress import Progress, silent
from .isosurfaces import joined, mask_surface

_MOST_THREADS = 4
"""Each holds a few copies of a structure's box."""


def traced(
    masks: dict[int, Mask],
    origins: Mapping[int, Origin] | None = None,
    generated: Collection[int] = (),
    progress: Progress = silent,
) -> Mesh:
    """In the frame of the masks' grid. A negative label gets no surface, and the label 0 alone gives no labels."""
    labels, surfaces = sorted(label for label in masks if label >= 0), []
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        for surface in pool.map(mask_surface, (masks[label] for label in labels)):
            surfaces.append(surface)
            progress(len(surfaces) / len(labels), "Tracing surfaces")
    finally:
        pool.shutdown(cancel_futures=True)
    sizes, (vertices, triangles) = [len(part) for part, _ in surfaces], joined(surfaces)
    own_origins = np.array([(origins or {}).get(label, Origin.FILE) for label in labels], np.uint8)
    labelling = Labelling(np.repeat(labels, sizes), np.repeat(own_origins, sizes), assigned=labels != [0])
    flags, grid = np.repeat(np.isin(labels, list(generated)), sizes) if generated else None, masks[labels[0]].grid
    cloud = Cloud(vertices, labelling=labelling, generated=flags, frame=grid.frame, mm_per_unit=grid.mm_per_unit)
    return Mesh.of_triangles(cloud, triangles, masks=masks)
