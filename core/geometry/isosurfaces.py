"""The closed surface of a mask, which has every piece of it and encloses its volume."""

import numpy as np

from .masks import Mask
from .voxels import Voxels

Surface = tuple[np.ndarray, np.ndarray]
"""(V, 3) vertices, and (T, 3) triangles that face outwards."""

_MARGIN = 2
# The blur's weights, 1 4 1 along each axis, sum to 216. No voxel has the value of the level, so no triangle is flat.
LEVEL, _LEAST_INSIDE, _MOST_OUTSIDE = 108.5, 130, 100
_MOST_TO_SWELL = 200_000
"""In a structure of more voxels than this, the blur takes too little volume to matter."""


def mask_surface(mask: Mask) -> Surface:
    return joined([isosurface(voxels) for _, voxels in mask.boxes()])


def isosurface(mask: Voxels) -> Surface:
    """Traced through a blur of about 0.6 voxel, which may round a voxel off but never move it to the other side."""
    mask = _in_world_order(mask)
    inside = np.zeros(np.add(mask.values.shape, 2 * _MARGIN), np.uint8, order="F")
    inside[(slice(_MARGIN, -_MARGIN),) * 3] = mask.values
    flat = inside.ravel("F")
    # The margin keeps the end of a row from the beginning of the next.
    vertices, triangles = contour(blurred(flat, inside.strides).reshape(inside.shape, order="F"), LEVEL)
    if (count := int(np.count_nonzero(flat))) < _MOST_TO_SWELL:
        vertices = _swollen(vertices, triangles, count)
    return mask.positions(vertices - _MARGIN), triangles[:, ::-1] if np.linalg.det(mask.affine) < 0 else triangles


def blurred(flat: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    """Of zeros and ones in uint8: the field whose `LEVEL` is the surface."""
    field = flat
    for stride in strides:
        wider = field * np.uint8(4)
        wider[stride:] += field[:-stride]
        wider[:-stride] += field[stride:]
        field = wider
    np.maximum(field, flat * np.uint8(_LEAST_INSIDE), out=field)  # many times as fast as `clip` with arrays
    return np.minimum(field, flat * np.uint8(255 - _MOST_OUTSIDE) + _MOST_OUTSIDE, out=field)


def contour(field: np.ndarray, level: float) -> Surface:
    """Around the values above `level`, in indices."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

    image, tracer = vtkImageData(), vtkFlyingEdges3D()
    image.SetDimensions(*field.shape)
    image.GetPointData().SetScalars(numpy_to_vtk(field.ravel("F")))
    tracer.SetInputData(image)
    tracer.SetValue(0, level)
    tracer.ComputeNormalsOff()
    tracer.ComputeScalarsOff()
    tracer.Update()
    traced = tracer.GetOutput()
    if not traced.GetNumberOfPoints():
        return joined([])
    triangles = vtk_to_numpy(traced.GetPolys().GetConnectivityArray()).astype(np.int32).reshape(-1, 3)
    return vtk_to_numpy(traced.GetPoints().GetData()).astype(np.float64), triangles


def zero_level(depths: Voxels) -> Surface:
    """The surface of what has a positive depth. It is closed, even where that runs off the grid."""
    # A value at the level would put several vertices in one place, which an STL file cannot tell apart.
    values, step = depths.values, float(depths.steps.min())
    apart = np.where(values > 0, values.clip(0.02 * step), values.clip(None, -0.02 * step))
    vertices, triangles = contour(np.pad(apart, 1, constant_values=-step).astype(np.float32), 0.0)
    return depths.positions(vertices - 1), triangles[:, ::-1] if np.linalg.det(depths.affine) < 0 else triangles


def joined(surfaces: list[Surface]) -> Surface:
    if len(surfaces) == 1:
        return surfaces[0]
    starts = np.cumsum([0, *(len(vertices) for vertices, _ in surfaces)]).tolist()
    triangles = (part + start for (_, part), start in zip(surfaces, starts, strict=False))
    vertices = np.concatenate([np.empty((0, 3)), *(part for part, _ in surfaces)])
    return vertices, np.concatenate([np.empty((0, 3), np.int32), *triangles])


def volume_gradient(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(V, 3): how fast the enclosed volume grows as each vertex moves. It points along the vertex's normal."""
    a, b, c = (vertices.take(corners, axis=0) for corners in triangles.T)
    normals, corners = np.cross(b - a, c - a) / 6, triangles.T.ravel()
    return np.stack([np.bincount(corners, np.tile(column, 3), len(vertices)) for column in normals.T], axis=1)


def _swollen(vertices: np.ndarray, triangles: np.ndarray, volume: float) -> np.ndarray:
    """Moved outwards until they enclose `volume`. The blur takes a tenth of a rib, and most of a single voxel."""
    for _ in range(4):
        gradient = volume_gradient(vertices, triangles)
        lacking, areas = volume - np.einsum("nd,nd->", gradient, vertices) / 3, np.linalg.norm(gradient, axis=1)
        vertices = vertices + gradient * (np.clip(lacking / areas.sum(), -0.25, 0.25) / (areas + 1e-12))[:, None]
        if abs(lacking) < 0.15 * volume:  # what this step leaves is of the second order
            break
    return vertices


def _in_world_order(mask: Voxels) -> Voxels:
    """The same mask with its axes along +x, +y and +z, so that the order of storage cannot change its surface."""
    directions = mask.affine[:3, :3] / mask.steps
    order = np.abs(directions).argmax(axis=1)
    if len(set(order.tolist())) < 3:
        return mask
    values, affine = mask.values.transpose(order), mask.affine[:, [*order, 3]].astype(float)
    for axis in np.flatnonzero(affine.diagonal()[:3] < 0).tolist():
        affine[:, 3] += affine[:, axis] * (values.shape[axis] - 1)
        values, affine[:, axis] = np.flip(values, axis), -affine[:, axis]
    return Voxels(values, affine)
