"""The estimate that the solid model draws."""

from itertools import product

import numpy as np
import torch
from scipy import ndimage

from ...geometry.gaussian_process import Spline
from ...geometry.voxels import Grid
from ...inputs.defects import SEAT_REACH, Lattice
from ...networks.models import load_model
from .defects import Defect
from .fields import depth_in, grid_around, interpolated, step_of, values_at

_VIEWS = [np.flatnonzero(flips).tolist() for flips in product((0, 1), repeat=3) if sum(flips) % 2 == 0]
"""For each, the axes along which it is flipped."""
_BONE_VOXELS = 250_000
_TRIM_MM = 2.5
_OVERCONFIDENCE = 1.5
_AT_THE_RIM = ((0.7, 6.0),)


class Drawing:
    """The mean of what the model draws in several views, bent to meet the rim."""

    basis = "the solid model"
    cautions: tuple[str, ...] = ("No guide or shape model fits this bone, and a guide would do better.",)

    def __init__(self, defect: Defect) -> None:
        seat = defect.seat[:20_000]
        self._lattice = lattice = Lattice.about(seat.points, seat.normals)
        places, cell, vertices = lattice.positions, lattice.cell_mm, defect.surface[0]
        grid = grid_around(vertices.clip(places.min(axis=0), places.max(axis=0)), 2 * cell, _BONE_VOXELS, 0.7 * cell)
        self._left = values_at(depth_in(defect.surface, grid), grid, places)
        left, to_seat = self._left, seat.distances(places, SEAT_REACH * cell + _TRIM_MM)
        if not defect.sharp:  # the model has seen only clean cuts, and would take a rounded one for a taper
            left, to_seat = np.minimum(left, to_seat - _TRIM_MM), np.hypot(left.clip(None, 0), to_seat - _TRIM_MM)
        voxels = torch.from_numpy(lattice.features(left, to_seat))
        # It is too small for a card to be of use.
        network = load_model("solid", None, torch.device("cpu")).network
        with torch.inference_mode():
            outputs = network(torch.stack([voxels.flip(axes) for axes in _VIEWS]))
            unflipped = [view.flip(axes) for view, axes in zip(outputs, _VIEWS, strict=True)]
            depths, errors = torch.stack(unflipped).unbind(-1)
        self._depth = cell * depths.mean(0).numpy()
        # The model's error is that of a Laplace distribution, whose variance is twice its square.
        self._doubt = _OVERCONFIDENCE * cell * (2 * (2 * errors).exp().mean(0) + depths.var(0)).sqrt().numpy()
        rim = defect.around_the_rim(400, reach=3.0).points
        self._step = Spline(rim, self._at(self._depth, rim), _AT_THE_RIM, 0.25, mean=0.0)

    def extent(self, defect: Defect) -> np.ndarray:
        points = self._lattice.positions[(self._depth.ravel() > -0.2) & (self._left < -0.5 * self._lattice.cell_mm)]
        near = defect.seat[:1500].distances(points) < 1.2 * defect.intact[:20_000].distances(points)
        return np.concatenate([points[near], defect.seat[:10].points])

    def depth(self, grid: Grid) -> np.ndarray:
        step = max(0.6 * self._lattice.cell_mm, 2 * step_of(grid))
        drawn = interpolated(lambda points: self._at(self._depth, points), grid, step)
        return drawn - interpolated(self._step, grid, max(3.0, step))

    def doubt(self, points: np.ndarray) -> np.ndarray:
        return self._at(self._doubt, points)

    def _at(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(values, self._lattice.indices(points), order=2, mode="nearest")
