"""Finding points by where they are on screen. Every point takes part, however few were drawn."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ...core.geometry.masks import Depths
from ..document.picture import Dots, Picture
from ..document.placement import WorldPoints
from ..document.skin import Shell
from .camera import Camera, Clip, Size
from .caps import cap_of

_LEAST_TOLERANCE = 6
"""Pixels by which a click may miss."""


@dataclass(frozen=True, eq=False)
class Hit:
    """On a surface, `world` is the very place under the cursor, and `row` the point that stands for it."""

    layer: int
    row: int
    world: np.ndarray


class Picker:
    """For one camera, pane size and clipping plane."""

    def __init__(self, camera: Camera, size: Size, clip: Clip | None) -> None:
        self.camera, self.size, self.clip = camera, size, clip
        self._projections: dict[WorldPoints, np.ndarray] = {}
        self._corners: WeakKeyDictionary[Shell, np.ndarray] = WeakKeyDictionary()

    def pick(self, picture: Picture, x: float, y: float) -> Hit | None:
        """What is in front under the cursor. A backdrop or a see-through surface gives way to anything behind it."""
        self._forget_all_but(picture)
        pickable = [dots for dots in picture.dots.values() if dots.layer is not None]
        found = [each for dots in pickable if dots.surface for each in self._on_surface(dots, x, y)]
        if point := self._point([dots.discs for dots in pickable if dots.discs], x, y):
            found.append(point)
        return max(found, key=lambda each: (each[0], each[1].world @ self.camera.axes[2]))[1] if found else None

    def _on_surface(self, dots: Dots, x: float, y: float) -> list[tuple[int, Hit]]:
        """Each place where the ray through a pixel meets a shown triangle, after its precedence."""
        assert dots.surface
        assert dots.layer is not None
        fine, found = dots.surface.skin.fine, []
        for shell in filter(None, (fine, cap_of(fine, self.clip))):
            triangles, weights = self._pierced(shell, x, y)
            rows = dots.surface.rows[shell.near[triangles[np.arange(len(triangles)), weights.argmax(axis=1)], 0]]
            places = shell.vertices.to_world(np.einsum("nk,nkd->nd", weights, shell.vertices.points[triangles]))
            for row, world in zip(rows.tolist(), places, strict=True):
                clipped = shell is fine and self.clip and world @ self.clip.normal > self.clip.offset
                if row >= 0 and (alpha := dots.colours[row, 3]) and not clipped:
                    found.append((2 if alpha == 255 else 1, Hit(dots.layer, row, world)))
        return found

    def _pierced(self, shell: Shell, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
        """The triangles that cover a pixel, and its barycentric weights in each."""
        turn = self.camera.to_pixels(self.size)[:2].astype(np.float32)
        if shell not in self._corners:
            self._corners[shell] = (turn @ shell.vertices.offsets.T)[:, shell.triangles[:, 0]].copy()
        pixel = (x, y) - self.camera.project(shell.vertices.origin, self.size)[:2]
        (across, down), reach = self._corners[shell], shell.longest_edge * self.camera.pixels_per_unit(self.size)
        near = np.flatnonzero(np.abs(across - np.float32(pixel[0])) <= reach)
        triangles = shell.triangles[near[np.abs(down[near] - pixel[1]) <= reach]]
        around = shell.vertices.offsets[triangles] @ turn.T - pixel
        after, before = around[:, [1, 2, 0]], around[:, [2, 0, 1]]
        areas = after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]
        inside = ((areas >= 0).all(axis=1) | (areas <= 0).all(axis=1)) & (areas.sum(axis=1) != 0)
        return triangles[inside], areas[inside] / areas[inside].sum(axis=1, keepdims=True)

    def _point(self, clouds: list[Dots], x: float, y: float) -> tuple[int, Hit] | None:
        """The point nearest the cursor on the sheet nearest the viewer, after its precedence."""
        found = [(dots, *self._near(dots, x, y)) for dots in clouds]
        found = [each for each in found if len(each[1])]
        found = [each for each in found if not each[0].backdrop] or found
        if not found:
            return None
        front = max(offsets[2].max() for _, _, offsets in found)
        choices = []
        for dots, rows, offsets in found:
            # The gaps in a sheet of points show the sheet behind, which is not what was aimed at.
            on_front = offsets[2] >= front - 2 * self._spacing(dots.placement)
            misses = np.where(on_front, np.hypot(offsets[0], offsets[1]), np.inf)
            choices.append((misses.min(), dots, int(rows[misses.argmin()])))
        _, dots, row = min(choices, key=lambda choice: choice[0])
        assert dots.layer is not None
        world = dots.placement.to_world(dots.placement.points[row])
        return 0 if dots.backdrop else 2, Hit(dots.layer, row if dots.rows is None else int(dots.rows[row]), world)

    def in_ball(self, dots: Dots, centre: np.ndarray, radius: float) -> np.ndarray:
        """The rows of the shown points within `radius` pixels of a world position, in depth too."""
        x, y, depth = self.camera.project(centre, self.size)
        rows, offsets = self._within(dots, x, y, radius)
        return rows[offsets[0] ** 2 + offsets[1] ** 2 + (offsets[2] - depth) ** 2 <= radius**2]

    def within_outline(self, outline: np.ndarray) -> Depths:
        """All of the world, at any depth, that is seen inside a polygon of (n, 2) pixels."""
        from PIL import Image, ImageDraw
        from scipy.ndimage import distance_transform_edt

        stencil = Image.new("1", self.size)
        ImageDraw.Draw(stencil).polygon(outline.ravel().tolist(), fill=1)
        inside = np.pad(np.asarray(stencil), 1).T
        # In pixels, and never more than the way to the polygon's edge, which lies between two of them.
        within, without = (np.asarray(distance_transform_edt(each)) - 1.5 for each in (inside, ~inside))
        gaps = np.where(inside, within.clip(0), -without.clip(1e-9)) / self.camera.pixels_per_unit(self.size)

        def depths(world: np.ndarray) -> np.ndarray:
            pixels = np.floor(self.camera.project(world, self.size)[:, :2] + 1).clip(0, np.add(self.size, 1))
            return gaps[*pixels.astype(np.int64).T]

        return self.unclipped(depths)

    def unclipped(self, depths: Depths) -> Depths:
        """A region of the world, less what the clipping plane hides."""
        clip = self.clip
        return (lambda world: np.minimum(depths(world), clip.offset - world @ clip.normal)) if clip else depths

    def _spacing(self, placement: WorldPoints) -> float:
        return placement.spacing * self.camera.pixels_per_unit(self.size)

    def _near(self, dots: Dots, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
        tolerance = max(1.2 * self._spacing(dots.placement), 2)
        rows, offsets = self._within(dots, x, y, tolerance)
        return (rows, offsets) if len(rows) else self._within(dots, x, y, max(tolerance, _LEAST_TOLERANCE))

    def _within(self, dots: Dots, x: float, y: float, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """The shown rows within `radius` of a pixel, and their (3, n) projections, counted from that pixel."""
        projection = self._projection(dots.placement)
        left, right = np.float32(x - radius), np.float32(x + radius)
        rows = np.flatnonzero((projection[0] >= left) & (projection[0] <= right))
        offsets = projection[:, rows] - np.array([[x], [y], [0]])
        near = (np.hypot(offsets[0], offsets[1]) <= radius) & (dots.colours[rows, 3] > 0)
        return rows[near], offsets[:, near]

    def _projection(self, placement: WorldPoints) -> np.ndarray:
        """(3, N) pixels. Clipped points are not a number across, and so are near nothing."""
        if placement not in self._projections:
            projection = self.camera.to_pixels(self.size).astype(np.float32) @ placement.offsets.T
            projection += self.camera.project(placement.origin, self.size).astype(np.float32)[:, None]
            if self.clip:
                projection[0, ~self.clip.keeps(placement)] = np.nan
            self._projections[placement] = projection
        return self._projections[placement]

    def _forget_all_but(self, picture: Picture) -> None:
        current = {each.placement for dots in picture.dots.values() for each in (dots, dots.discs) if each}
        self._projections = {placement: kept for placement, kept in self._projections.items() if placement in current}
