"""Where what the 3D view shows crosses a slice."""

import numpy as np

from ...core.anatomy.colours import GENERATED
from ..document.picture import Dots
from .camera import Camera, Size
from .caps import crossings


def outline_of(dots: Dots, camera: Camera, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2, 2) pixels and (n, 3) colours of the lines in the plane of the camera's focus. A bare point is one too."""
    shell = dots.surface and dots.surface.skin.fine
    placement, normal = shell.vertices if shell else dots.placement, camera.axes[2]
    heights = placement.offsets @ normal.astype(np.float32) + (placement.origin - camera.focus) @ normal
    if shell and dots.surface:
        crossing, ends = crossings(shell, heights, camera.axes[:2])
        corners = shell.triangles[crossing, 0]
        rows, world = dots.surface.rows[shell.near[corners, 0]], np.stack(ends, axis=1) @ camera.axes[:2]
        colours = np.where(shell.generated[corners, None], GENERATED, dots.colours[rows, :3])
    else:
        rows = np.flatnonzero(np.abs(heights) < placement.spacing)
        world, colours = placement.offsets[rows, None].repeat(2, axis=1), dots.colours[rows, :3]
    shown = (rows >= 0) & (dots.colours[rows, 3] > 0)
    pixels = camera.project((world[shown] + placement.origin).reshape(-1, 3), size)[:, :2]
    return pixels.reshape(-1, 2, 2), colours[shown]
