"""A plane through a layer's voxels, with its image and its labels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.anatomy.colours import GENERATED, Colour
from ...core.data.cloud import Cloud
from ...core.data.image import Image
from ...core.geometry.masks import Mask
from ...core.geometry.voxels import Grid
from .layer import Layer

NO_LABEL = -1
_TINT = 0.25


@dataclass(frozen=True)
class Contrast:
    """Window and level, in Hounsfield units."""

    window: float
    level: float


CONTRASTS = {Contrast(1800, 400): "Bone", Contrast(400, 40): "Soft tissue", Contrast(1500, -600): "Lung"}


def grid_of(cloud: Cloud) -> Grid | None:
    """The one that is sliced: its image's, or else its label map's."""
    return cloud.image.grid if cloud.image else cloud.label_map and cloud.label_map.grid


def intensities(image: Image, points: np.ndarray, order: int = 1) -> np.ndarray:
    """At (n, 3) positions in the cloud's coordinates, by a spline of this order. NaN outside the image."""
    from scipy.ndimage import map_coordinates

    indices = image.grid.indices(points).T
    inside = [(each >= -0.5) & (each < size - 0.5) for each, size in zip(indices, image.grid.shape, strict=True)]
    return np.where(np.all(inside, 0), map_coordinates(image.values, indices, np.float32, order, "nearest"), np.nan)


class Slice:
    """What lies at the (rows, columns, 3) positions of a view's pixels."""

    def __init__(self, points: np.ndarray, image: Image | None) -> None:
        self._shape, self._points = points.shape[:2], points.reshape(-1, 3)
        self._values = intensities(image, self._points) if image else np.full(len(self._points), np.nan)
        self._cells: dict[bytes, np.ndarray] = {}
        self._covered: dict[Mask, np.ndarray] = {}

    def covered_by(self, mask: Mask) -> np.ndarray:
        """The flat indices of the pixels that show its voxels."""
        if (key := mask.grid.affine.tobytes()) not in self._cells:
            self._cells[key] = np.rint(mask.grid.indices(self._points)).astype(np.int32, order="F")
        return np.flatnonzero(mask.run_at(self._cells[key]) >= 0)

    def labels(self, layer: Layer) -> np.ndarray:
        """Each pixel's colour as one number, or `NO_LABEL`. As in a NIfTI, the smaller of two structures wins."""
        cloud, colours = layer.as_listed, np.full(len(self._points), NO_LABEL)
        assert cloud.label_map
        shown = [(k, each) for k, each in cloud.label_map.segments.items() if k not in layer.hidden]
        earlier, self._covered = self._covered, {}
        for label, segment in sorted(shown, key=lambda pair: -pair[1].mask.count):
            for mask, colour in ((segment.mask, cloud.labelling.palette[label]), (segment.generated, GENERATED)):
                if mask and (label or not cloud.labelling):
                    self._covered[mask] = earlier[mask] if mask in earlier else self.covered_by(mask)
                    colours[self._covered[mask]] = code_of(colour, label)
        return colours

    def colours(self, labels: np.ndarray | None, contrast: Contrast) -> np.ndarray:
        """(rows, columns, 3): the image in grey, with each structure tinted and outlined."""
        grey = np.nan_to_num(((self._values - contrast.level) / contrast.window + 0.5).clip(0, 1)) * 255
        colours = np.repeat(grey.round().astype(np.uint8)[:, None], 3, axis=1)
        if labels is not None:
            codes = labels.reshape(self._shape)
            around, own = np.pad(codes, 1, "edge"), np.flatnonzero(labels != NO_LABEL)
            beside = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
            shares = np.where(np.any([other != codes for other in beside], axis=0).ravel()[own], 1, _TINT)[:, None]
            tints = labels[own, None] >> np.array([0, 8, 16]) & 255
            colours[own] = np.rint(colours[own] * (1 - shares) + tints * shares)
        return colours.reshape(*self._shape, 3)


def code_of(colour: Colour, label: int) -> int:
    """The label is in it so that two structures of one colour have a border."""
    return int.from_bytes(bytes(colour), "little") | abs(label) % (1 << 32) << 24
