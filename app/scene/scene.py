"""Keeps a VTK renderer in step with a picture."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import dataclass, field

from vtkmodules.vtkRenderingCore import vtkRenderer

from ..document.picture import Dots, Picture
from ..document.placement import WorldPoints
from ..document.skin import Shell
from .camera import Camera, Clip, Size
from .caps import cap_of
from .discs import Discs
from .facets import Facets
from .relief import Relief
from .shaded import Lens

_DISC_SPACINGS, _SPECK_SPACINGS = 3.7, 2.7
"""A disc's diameter in point spacings: enough for randomly spread points to close their surface, and a speck's."""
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
        self._facets: dict[tuple[str, Shell], Facets] = {}
        self.share_drawn = 1.0
        self._seconds_per_point: deque[float] = deque(maxlen=8)

    @property
    def points_drawn(self) -> int:
        return sum(len(discs.placement) for discs in self._discs.values() if discs.actor.GetVisibility())

    @property
    def triangles_drawn(self) -> int:
        parts = (pair for facets in self._facets.values() for pair in zip(facets.parts, facets.counts, strict=True))
        return sum(count for part, count in parts if part.actor.GetVisibility())

    def time_thinned_frame(self, seconds: float) -> bool:
        """Learn how fast this machine draws. True while another frame is needed to tell."""
        self._seconds_per_point.append(seconds / self.points_drawn)
        # The first frame also uploads the points and compiles the shaders; the third draws what the second decided.
        return len(self._seconds_per_point) <= 2

    def show(self, picture: Picture, view: Viewpoint, size: Size, pixel_ratio: float) -> None:
        assert threading.current_thread() is threading.main_thread(), "OpenGL belongs to the GUI thread"
        top, depth = self._aim(picture, view.camera, size)
        self._relief.survey(picture, view.camera, view.clip, size, top, depth)
        scale = view.camera.pixels_per_unit(size) * pixel_ratio
        lens = Lens([side * pixel_ratio for side in size], pixel_ratio, scale, depth)
        self._show_discs({name: dots.discs for name, dots in picture.dots.items() if dots.discs}, view, lens)
        self._show_facets({name: dots for name, dots in picture.dots.items() if dots.surface}, view, lens)
        self._renderer.SetUseFXAA(bool(self._facets) and not view.moving)

    def _show_facets(self, surfaces: dict[str, Dots], view: Viewpoint, lens: Lens) -> None:
        wanted = set()
        for part in (part for facets in self._facets.values() for part in facets.parts):
            part.actor.VisibilityOff()
        for name, dots in surfaces.items():
            assert dots.surface
            skin = dots.surface.skin
            drawn = skin.coarse if view.moving else skin.fine
            cap = cap_of(drawn, view.clip)
            wanted |= {(name, skin.fine), (name, skin.coarse), (name, cap)}
            for shell in filter(None, (drawn, cap)):
                if (name, shell) not in self._facets:
                    self._facets[name, shell] = Facets(shell, self._relief)
                    for part in self._facets[name, shell].parts:
                        self._renderer.AddActor(part.actor)
                facets = self._facets[name, shell]
                facets.paint(dots)
                # A cap is unlit, which tells it from the surface around it.
                facets.show(view.camera, None if shell is cap else view.clip, lens, lit=view.shading and shell is drawn)
        for key in self._facets.keys() - wanted:
            for part in self._facets.pop(key).parts:
                self._renderer.RemoveActor(part.actor)

    def _show_discs(self, clouds: dict[str, Dots], view: Viewpoint, lens: Lens) -> None:
        wanted = {(name, each) for name, dots in clouds.items() for each in (dots.placement, dots.placement.preview)}
        for key in self._discs.keys() - wanted:
            self._renderer.RemoveActor(self._discs.pop(key).actor)
        for discs in self._discs.values():
            discs.actor.VisibilityOff()
        total = sum(len(dots.placement) for dots in clouds.values() if dots.size)
        timings = self._seconds_per_point
        affordable = len(timings) >= 2 and min(timings) * total < LONGEST_FRAME_SECONDS
        thin = view.moving or not (affordable or view.every_point)
        for name, dots in clouds.items():
            placement = dots.placement.preview if thin else dots.placement
            if not dots.size:
                continue
            if (name, placement) not in self._discs:
                self._discs[name, placement] = Discs(placement, self._relief)
                self._renderer.AddActor(self._discs[name, placement].actor)
            discs = self._discs[name, placement]
            discs.actor.VisibilityOn()
            discs.paint(dots.colours, None if placement is dots.placement else dots.placement.preview_rows)
            discs.pose(view.camera, view.clip)
            discs.light(lens, lit=view.shading, shaded=view.shading and dots.size >= 1)
            width = placement.spacing * (_DISC_SPACINGS if dots.size >= 1 else _SPECK_SPACINGS) * dots.size
            discs.shape(width * view.point_size, lens, skip_buried=view.moving and view.point_size >= 1)
        self.share_drawn = self.points_drawn / total if total else 1.0

    def _aim(self, picture: Picture, camera: Camera, size: Size) -> tuple[float, float]:
        """Point VTK's camera. Returns its near plane's height over the focus, and the depth from there to the far."""
        heights = [
            (dots.placement.origin - camera.focus) @ camera.axes[2]
            + side * (dots.placement.radius + 3 * dots.placement.spacing)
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
