"""Surfaces: made from masks, sampled into clouds, and labelled from their samples."""

from dataclasses import replace

import numpy as np

from ..data.cloud import Cloud, Mesh

POINTS_FOR_MANY_STRUCTURES = 65_536
POINTS_FOR_ONE_STRUCTURE = 16_384

_SMOOTHING_VOXELS = 0.6
_PADDING_VOXELS = 3
_TRIANGLES_AT_ONCE = 1 << 16


def triangle_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(T,) areas of (T, 3) vertex indices."""
    areas = np.empty(len(triangles))
    for start in range(0, len(triangles), _TRIANGLES_AT_ONCE):
        a, b, c = vertices[triangles[start : start + _TRIANGLES_AT_ONCE].T]
        areas[start : start + len(a)] = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    return areas


def sample_triangles(
    vertices: np.ndarray, triangles: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` independent points, even by area and in no order, and the index of each one's triangle."""
    chosen = _choose(triangle_areas(vertices, triangles), count, rng)
    return _scatter(vertices[triangles[chosen]], rng)[0], chosen


def triangle_labels(mesh: Mesh) -> np.ndarray | None:
    """The label of each of `mesh.triangles()`: its face's, or else the one that most of its corners have."""
    if mesh.face_labels is not None:
        return np.repeat(mesh.face_labels, np.maximum(mesh.face_sizes - 2, 0))
    if mesh.vertices.labels is None:
        return None
    a, b, c = mesh.vertices.labels[mesh.triangles().T]
    return np.where(b == c, b, a)


def sample_mesh(mesh: Mesh, count: int) -> Cloud:
    """An even sample that is the same on every run, with the values of each point's nearest corner.

    Every structure gets a point, however small it is. A mesh with no area gives its vertices.
    """
    rng = np.random.default_rng(0)
    vertices, triangles, labels = mesh.vertices, mesh.triangles(), triangle_labels(mesh)
    areas = triangle_areas(vertices.points, triangles)
    if not 0 < areas.sum() < np.inf:
        return vertices.with_notice("The faces enclose no area, so the vertices are used as points.")
    chosen = _choose(areas, count, rng)
    if labels is not None:
        _include_every_label(chosen, labels)
    corners = triangles[chosen]
    points, weights = _scatter(vertices.points[corners], rng)
    sample = vertices.subset(corners[np.arange(count), weights.argmax(axis=1)]).replace(points=points, mesh=mesh)
    if labels is not None and mesh.face_labels is not None:
        sample = sample.replace(labels=labels[chosen])
    if vertices.generated is not None:
        sample = sample.replace(generated=vertices.generated[corners].any(axis=1))
    return sample


def labelled_mesh(cloud: Cloud, mesh: Mesh) -> Mesh:
    """`mesh` with the labels and confidence that its sample, `cloud`, has now.

    A vertex takes the values of the nearest point, but keeps its own, exact ones where the sample's are as loaded.
    """
    from scipy.spatial import KDTree

    own, loaded = mesh.vertices, sample_mesh(mesh, len(cloud))
    unmoved = len(loaded) == len(cloud) and np.allclose(loaded.points, cloud.points)

    def as_loaded(now: np.ndarray | None, then: np.ndarray | None) -> bool:
        return now is then or (unmoved and now is not None and then is not None and np.array_equal(now, then, True))

    vertices = cloud.replace(
        points=own.points,
        colours=own.colours,
        fields=own.fields,
        generated=own.generated,
        labels=own.labels,
        reference_labels=own.reference_labels,
        confidence=own.confidence,
        mesh=None,
    )
    values = ("labels", "reference_labels", "confidence")
    changed = [name for name in values if not as_loaded(getattr(cloud, name), getattr(loaded, name))]
    if not changed:
        return replace(mesh, vertices=vertices)

    nearest = KDTree(cloud.points).query(own.points)[1]
    carried = {name: None if (now := getattr(cloud, name)) is None else now[nearest] for name in changed}
    edited = carried.get("labels")
    if "reference_labels" in changed:
        if as_loaded(cloud.reference_labels, loaded.labels):
            carried["reference_labels"] = own.labels
    elif unmoved and edited is not None and loaded.labels is not None and own.labels is not None:
        carried["labels"] = np.where(edited == loaded.labels[nearest], own.labels, edited)
    return replace(mesh, vertices=vertices.replace(**carried), face_labels=None)


def isosurface(mask: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The closed, smoothed surface of a mask that is not empty: (V, 3) world positions and outward (T, 3) triangles."""
    from scipy import ndimage
    from skimage.measure import marching_cubes

    mask, affine = _in_world_order(mask, affine)
    padded = np.pad(mask, _PADDING_VOXELS).astype(np.float32, order="C")
    field = ndimage.gaussian_filter(padded, _SMOOTHING_VOXELS)
    # Smoothing erases a structure that is one voxel thin.
    voxels, triangles, *_ = marching_cubes(field if field.max() > 0.5 else padded, 0.5)
    if np.linalg.det(affine[:3, :3]) > 0:
        triangles = triangles[:, ::-1]
    return (voxels.astype(np.float64) - _PADDING_VOXELS) @ affine[:3, :3].T + affine[:3, 3], triangles


def _in_world_order(mask: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same mask with its axes along +x, +y and +z, so that the order of storage cannot change its surface."""
    from nibabel import orientations

    orientation = orientations.io_orientation(affine)
    turned = orientations.apply_orientation(mask, orientation)
    return turned, affine @ orientations.inv_ornt_aff(orientation, mask.shape)


def _choose(areas: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(areas), count, p=areas / areas.sum())


def _scatter(corners: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One point in each of (n, 3, 3) triangles, and its barycentric weights."""
    weights = rng.dirichlet(np.ones(3), len(corners))
    # Offsets from one corner keep a flat face exactly flat, and a distant one precise.
    return corners[:, 0] + np.einsum("nk,nkd->nd", weights, corners - corners[:, :1]), weights


def _include_every_label(chosen: np.ndarray, labels: np.ndarray) -> None:
    """Move points of `chosen` that their own label can spare onto the labels that have none."""
    run_starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    present, first_run = np.unique(labels[run_starts], return_index=True)
    sampled, first_point = np.unique(labels[chosen], return_index=True)
    spare = np.setdiff1d(np.arange(len(chosen)), first_point)[::-1]
    missing = run_starts[first_run[~np.isin(present, sampled)]][: len(spare)]
    chosen[spare[: len(missing)]] = missing
