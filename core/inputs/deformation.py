"""Random deformations, which make many bodies of a few."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from .geometry import Placement, mean


def deformed(
    points: np.ndarray,
    wavelengths: tuple[float, ...],
    rng: np.random.Generator,
    strain: float = 0.1,
    level: bool = False,
) -> np.ndarray:
    """Centred, stretched, tilted and rippled by waves of about these lengths, each with about this `strain`.

    If `level`, horizontal planes stay flat and horizontal, as the caps at a scan's ends are.
    """
    lengths = np.repeat(wavelengths, 4) * rng.uniform(0.7, 1.4, 4 * len(wavelengths))
    directions = rng.normal(size=(3, len(lengths)))
    waves = directions / np.linalg.norm(directions, axis=0) * 2 * np.pi / lengths
    heights = rng.normal(size=(len(lengths), 3)) * (strain * rng.uniform(0.3, 1.3) * lengths / (2 * np.pi))[:, None]
    tilt = rng.normal(size=3) * (0.15 if rng.random() < 0.15 else 0.06)
    if level:
        heights[:, 2] = tilt[:2] = 0
    linear = Rotation.from_rotvec(tilt).as_matrix() * np.exp(rng.normal(0, 0.07, 3) + rng.normal(0, 0.07))
    phases = rng.uniform(0, 2 * np.pi, (len(lengths), 1))
    # In torch, since NumPy's matrix products wake threads that would spin all through the training step.
    centred = torch.from_numpy(Placement(mean(points), 1).apply(points))
    waves, heights, phases = (torch.tensor(values, dtype=torch.float32) for values in (waves, heights, phases))
    rippled = centred.addmm_(torch.addmm(phases, waves.T, centred.T).sin_().T, heights)
    return Placement(np.zeros(3), 1, linear).apply(rippled.numpy())
