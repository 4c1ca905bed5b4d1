"""Ambient occlusion from a coarse depth map: what lies below its surroundings is drawn darker, as hollows are."""

from __future__ import annotations

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkRenderingOpenGL2 import vtkOpenGLTexture

from ..document.picture import Picture
from .camera import Camera, Clip, Size

_MOST_POINTS = 70_000
_MOST_CELLS = 200
_BLURS = (1.3, 4.0)
"""In cells: one for a rib on a lung, and one for the gap between two organs."""


class Relief:
    """A small texture over the pane, of depths as in the depth buffer.

    Red and green are the nearest surface at two blurs. Blue is its deepest part nearby, below which nothing shows.
    """

    def __init__(self) -> None:
        self.texture = vtkOpenGLTexture()
        self.texture.InterpolateOn()
        self.texture.SetWrap(vtkOpenGLTexture.ClampToEdge)
        self.texture.SetColorModeToDirectScalars()
        self.cell = 1.0
        """The width of a cell in the world."""

    def survey(self, picture: Picture, camera: Camera, clip: Clip | None, size: Size, top: float, depth: float) -> None:
        """`top` is how far the near plane lies in front of the focus, and `depth` how far behind it the far one is."""
        scale, spacing = camera.pixels_per_unit(size), 0.0
        found: list[np.ndarray] = [np.empty((3, 0))]
        # Small dots hide nothing, so they cast no shade.
        for dots in (each for each in picture.dots.values() if each.size >= 1):
            placement, stride = dots.placement.preview, len(dots.placement.preview) // _MOST_POINTS + 1
            shown = dots.colours[dots.placement.preview_rows[::stride], 3] > (254 if dots.surface else 0)
            if clip:
                shown &= clip.keeps(placement)[::stride]
            pixels = camera.to_pixels(size) @ placement.offsets[::stride][shown].T
            found.append(pixels + camera.project(placement.origin, size)[:, None])
            spacing = max(spacing, placement.spacing * stride**0.5)
        cell = max(1.3 * spacing * scale, max(size) / _MOST_CELLS)
        self.cell = cell / scale
        columns, rows = (max(round(side / cell), 2) for side in size)
        across, down, near = np.concatenate(found, axis=1)
        column, row = np.floor(across * columns / size[0]), np.floor((size[1] - down) * rows / size[1])
        inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        nearest = np.ones(rows * columns)
        np.minimum.at(nearest, (row * columns + column)[inside].astype(int), (top - near[inside] / scale) / depth)
        self._upload(_channels(nearest.reshape(rows, columns), self.cell / depth))

    def _upload(self, depths: np.ndarray) -> None:
        image = vtkImageData()
        image.SetDimensions(depths.shape[1], depths.shape[0], 1)
        # VTK would round a texture of fewer than three channels to bytes.
        image.GetPointData().SetScalars(numpy_to_vtk(depths.reshape(-1, 3).astype(np.float32), deep=True))
        self.texture.SetInputData(image)


def _channels(nearest: np.ndarray, cell: float) -> np.ndarray:
    """The (rows, columns, 3) channels, leaving the empty cells out of each average."""
    # A cell that happens to hold no point of the front surface would otherwise read as a deep pit.
    nearest = np.minimum(nearest, np.sort(_beside(nearest), axis=0)[2] + cell)
    filled, layers = nearest < 1, []
    for blur in _BLURS:
        down, across = (
            np.exp(-0.5 * (np.subtract.outer(*[np.arange(n)] * 2) / blur).clip(-9, 9) ** 2) for n in nearest.shape
        )
        layers.append((down @ (nearest * filled) @ across + 1e-6) / (down @ filled @ across + 1e-6))
    return np.stack([*layers, np.max([nearest, *_beside(nearest)], axis=0)], axis=-1)


def _beside(grid: np.ndarray) -> list[np.ndarray]:
    padded = np.pad(grid, 1, constant_values=1)
    return [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
