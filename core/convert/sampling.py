"""A source as a cloud: an even sample of its surface."""

import numpy as np

from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..data.source import Source
from ..geometry.mask_sampling import sample_masks
from ..geometry.sampling import choose_by_area, scatter_in, triangle_areas

POINTS_FOR_MANY_STRUCTURES = 65_536
POINTS_FOR_ONE_STRUCTURE = 16_384


def sample_mesh(mesh: Mesh, count: int) -> Cloud:
    """An even sample that is the same on every run, with the values of each point's nearest corner.

    Every structure gets a point, however small it is. A mesh with no area gives its vertices.
    """
    rng = np.random.default_rng(0)
    vertices, triangles, labels = mesh.vertices, mesh.triangles(), mesh.triangle_labels
    if mesh.trace:
        points, chosen = sample_masks([mesh.masks[label] for label in labels.tolist()], count, rng)
        corners, weights = triangles[chosen], np.ones((count, 3))
    else:
        areas = triangle_areas(vertices.points, triangles)
        if not 0 < areas.sum() < np.inf:
            return vertices.with_notice("The faces enclose no area, so the vertices are used as points.")
        chosen = choose_by_area(areas, count, rng)
        _include_every_label(chosen, labels)
        corners = triangles[chosen]
        points, weights = scatter_in(vertices.points[corners], rng)
    sample = vertices.subset(corners[np.arange(count), weights.argmax(axis=1)])
    return sample.replace(
        points=points,
        labelling=sample.labelling.replace(ids=labels[chosen]),
        generated=None if vertices.generated is None else vertices.generated[corners].any(axis=1),
        source=Source(mesh, points, chosen, np.arange(count)),
    )


def _include_every_label(chosen: np.ndarray, labels: np.ndarray) -> None:
    """Move points of `chosen` that their own label can spare onto the labels that have none."""
    run_starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    present, first_run = np.unique(labels[run_starts], return_index=True)
    sampled, first_point = np.unique(labels[chosen], return_index=True)
    spare = np.setdiff1d(np.arange(len(chosen)), first_point)[::-1]
    missing = run_starts[first_run[~np.isin(present, sampled)]][: len(spare)]
    chosen[spare[: len(missing)]] = missing
