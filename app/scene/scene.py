"""Keeps a VTK renderer in step with a picture."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import dataclass, field

from vtkmodules.vtkRenderingCore import vtkRenderer

from ..document.picture import Picture
from ..document.placement import WorldPoints
from .camera import Camera, Clip, Size
from .discs import Discs, Lens
from .relief import Relief

_DISC_SPACINGS = 2.7
"""A disc's diameter in point spacings: enough for randomly spread points to close their surface."""
LONGEST_FRAME_SECONDS = 1.0
"""Where a frame of every point would hold the window up for longer, as without a graphics card, clouds stay thinned."""


@dataclass(frozen=True)
class Viewpoint:
    """All that the panes share. While `moving`, large clouds are thinned, and buried points are left out."""

    camera: Camera = field(default_factory=Camera)
    clip: Clip | None = None
    point_size: float = 1.0
    shading: bool = True
    moving: bool = False
    every_point: bool = False
    """At rest, however long that takes."""


class Scene:
    def __init__(self, renderer: vtkRenderer) -> None:
        self._renderer = renderer
        self._relief = Relief()
        self._discs: dict[tuple[str, WorldPoints], Discs] = {}
        self.share_drawn = 1.0
        self._seconds_per_point: deque[float] = deque(maxlen=8)

    @property
    def points_drawn(self) -> int:
        return sum(len(discs.placement) for discs in self._discs.values() if discs.actor.GetVisibility())

    def time_thinned_frame(self, seconds: float) -> bool:
        """Learn how fast this machine draws. True while another frame is needed to tell."""
        self._seconds_per_point.append(seconds / self.points_drawn)
        # The first frame also uploads the points and compiles the shaders; the third draws what the second decided.
        return len(self._seconds_per_point) <= 2

    def show(self, picture: Picture, view: Viewpoint, size: Size, pixel_ratio: float) -> None:
        assert threading.current_thread() is threading.main_thread(), "OpenGL belongs to the GUI thread"
        wanted = {
            (name, each) for name, dots in picture.dots.items() for each in (dots.placement, dots.placement.preview)
        }
        for key in self._discs.keys() - wanted:
            self._renderer.RemoveActor(self._discs.pop(key).actor)
        for discs in self._discs.values():
            discs.actor.VisibilityOff()
        camera = view.camera
        top, depth = self._aim(picture, camera, size)
        self._relief.survey(picture, camera, view.clip, size, top, depth)
        scale = camera.pixels_per_unit(size) * pixel_ratio
        lens = Lens([side * pixel_ratio for side in size], pixel_ratio, scale, depth)
        total = sum(len(dots.placement) for dots in picture.dots.values() if dots.size)
        timings = self._seconds_per_point
        affordable = len(timings) >= 2 and min(timings) * total < LONGEST_FRAME_SECONDS
        thin = view.moving or not (affordable or view.every_point)
        for name, dots in picture.dots.items():
            placement = dots.placement.preview if thin else dots.placement
            if not dots.size:
                continue
            if (name, placement) not in self._discs:
                self._discs[name, placement] = Discs(placement, self._relief)
                self._renderer.AddActor(self._discs[name, placement].actor)
            discs = self._discs[name, placement]
            discs.actor.VisibilityOn()
            discs.paint(dots.colours, None if placement is dots.placement else dots.placement.preview_rows)
            discs.pose(camera, view.clip)
            discs.shape(
                placement.spacing * _DISC_SPACINGS * dots.size * view.point_size,
                lens,
                lit=view.shading,
                shaded=view.shading and dots.size >= 1,
                skip_buried=view.moving and view.point_size >= 1,
            )
        self.share_drawn = self.points_drawn / total if total else 1.0

    def _aim(self, picture: Picture, camera: Camera, size: Size) -> tuple[float, float]:
        """Point VTK's camera. Returns its near plane's height over the focus, and the depth from there to the far."""
        heights = [
            (dots.placement.origin - camera.focus) @ camera.axes[2]
            + side * (dots.placement.radius + dots.placement.spacing)
            for dots in picture.dots.values()
            for side in (-1.05, 1.05)
        ]
        top, bottom = max(heights, default=1) / camera.reach, min(heights, default=-1) / camera.reach
        depth = top - bottom
        eye = self._renderer.GetActiveCamera()
        eye.ParallelProjectionOn()
        eye.SetPosition(*camera.axes[2] * (top + depth))
        eye.SetFocalPoint(*camera.axes[2] * bottom)
        eye.SetViewUp(*camera.axes[1])
        eye.SetClippingRange(depth, 2 * depth)
        eye.SetParallelScale(size[1] / max(min(size), 1) or 1)
        return top * camera.reach, depth * camera.reach
