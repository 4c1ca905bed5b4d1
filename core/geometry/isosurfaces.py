"""The closed surface of a mask."""

import numpy as np

from ..data.volume import Voxels


def isosurface(mask: Voxels, smoothing: float = 0.6) -> tuple[np.ndarray, np.ndarray]:
    from scipy import ndimage
    from skimage.measure import marching_cubes

    padded = np.pad(mask.values, 3).astype(np.float32, order="C")
    field = ndimage.gaussian_filter(padded, smoothing)
    voxels, triangles, *_ = marching_cubes(field if field.max() > 0.5 else padded, 0.5)
    return mask.positions(voxels.astype(np.float64) - 3), triangles[:, ::-1] if np.linalg.det(
        mask.affine
    ) > 0 else triangles
