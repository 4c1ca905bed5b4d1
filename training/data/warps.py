"""Random changes to how a shape was sampled, and to its pose."""

import numpy as np
from scipy.spatial.transform import Rotation


def roughened(points: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    return points + np.float32(noise) * rng.standard_normal(points.shape, np.float32)


def sliced(points: np.ndarray, axis: int, step: float) -> np.ndarray:
    """On parallel planes, as contours and scan lines are."""
    points = points.copy()
    points[:, axis] = np.rint(points[:, axis] / step) * step
    return points


def terraced(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drawn towards horizontal planes, as a surface is that was traced through thick slices."""
    points, rate = points.copy(), np.float32(2 * np.pi / rng.uniform(2, 5))
    points[:, 2] -= np.float32(rng.uniform(0.3, 0.9)) / rate * np.sin(rate * points[:, 2])
    return points


def voxelised(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At the centres of a CT's voxels, as the border of a mask is. Some points then coincide."""
    pixel = rng.uniform(0.6, 1.6)
    steps = np.array([pixel, pixel, max(pixel, rng.uniform(0.5, 5))], np.float32)
    return np.rint(points / steps) * steps


def turned(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return points @ Rotation.from_quat(rng.normal(size=4)).as_matrix().astype(np.float32)
