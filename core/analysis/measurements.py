"""The volume, area, extent and number of pieces of each structure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..convert.solids import Solid, solids_of
from ..data.cloud import Cloud
from ..data.results import Rows
from ..formats.objects import as_cloud
from ..geometry.closing import piece_of_each_vertex, signed_volumes
from ..geometry.frames import to_ras
from ..geometry.isosurfaces import mask_surface
from ..geometry.masks import Mask
from ..geometry.sampling import triangle_areas
from ..progress import Progress, silent
from ..threads import threaded

COLUMNS = (
    *("structure", "label", "volume_ml", "area_mm2", "pieces"),
    *("extent_x_mm", "extent_y_mm", "extent_z_mm", "basis", "generated", "cut_off"),
)
_NO_UNIT = "The unit is unknown, so it was taken for the millimetre."
_RECONSTRUCTED = "There are only points, so the figures are estimates from a surface that was reconstructed from them."
_GENERATED = "The figures include what a model generated."
_CUT_OFF = "A structure that is marked as cut off reaches the edge of the image, so its volume is too small."


@dataclass(frozen=True)
class Measurement:
    """`extent_mm` is left to right, back to front and bottom to top or, with no frame, along the file's x, y and z.

    `basis` says what the volume was taken from: "voxels", "mesh", "capped mesh" or "reconstructed". The figures of a
    structure with too few points for a surface are NaN. One that is `cut_off` reaches the edge of its image, so its
    volume is too small.
    """

    structure: str
    label: int
    volume_ml: float
    area_mm2: float
    pieces: int
    extent_mm: tuple[float, float, float]
    basis: str
    generated: bool
    cut_off: bool

    def cells(self) -> dict[str, Any]:
        """By `COLUMNS`, rounded to what the figures can claim, and with None for NaN."""
        figures = (self.volume_ml, self.area_mm2, *self.extent_mm)
        volume, area, *extent = (None if np.isnan(value) else float(f"{value:.6g}") for value in figures)
        flags = int(self.generated), int(self.cut_off)
        cells = self.structure, self.label, volume, area, self.pieces, *extent, self.basis, *flags
        return dict(zip(COLUMNS, cells, strict=True))


def measure(cloud: Any, *, progress: Progress = silent) -> Rows[Measurement]:
    """A row for each structure, or one for all of a cloud that has no labels."""
    cloud = as_cloud(cloud)
    labels = [label for label in cloud.labelling.used if label] or [0]
    rows = []
    for row in (threaded if cloud.label_map else map)(partial(_measured, cloud), labels):
        progress(len(rows) / len(labels), "Measuring")
        rows.append(row)
    notices = {
        _NO_UNIT: cloud.mm_per_unit is None,
        _RECONSTRUCTED: any(row.basis == "reconstructed" for row in rows),
        _GENERATED: any(row.generated for row in rows),
        _CUT_OFF: any(row.cut_off for row in rows),
    }
    return Rows(rows, tuple(notice for notice, holds in notices.items() if holds))


class _Figures(NamedTuple):
    """In the cloud's own unit, and along its own axes."""

    volume: float
    area: float
    pieces: int
    extent: np.ndarray
    basis: str


_of_masks: WeakKeyDictionary[Mask, _Figures] = WeakKeyDictionary()
"""An edit leaves most masks as they were, and those need not be traced again."""


def _measured(cloud: Cloud, label: int) -> Measurement:
    if (label_map := cloud.label_map) and (segment := label_map.segments.get(label)):
        if segment.mask not in _of_masks:
            _of_masks[segment.mask] = _figures(Solid(label, *mask_surface(segment.mask), segment.mask))
        figures, flags = _of_masks[segment.mask], (bool(segment.generated), label_map.is_cut_off(label))
    else:
        solid = next(solids_of(cloud, [label]))
        figures, flags = _figures(solid), (solid.generated is not None, False)
    name, unit = cloud.labelling.name_of(label) if cloud.labelling else cloud.name, cloud.space.mm
    x, y, z = (np.abs(to_ras(cloud.frame or "RAS")) @ figures.extent * unit).tolist()
    sizes = figures.volume * unit**3 / 1000, figures.area * unit**2, figures.pieces, (x, y, z)
    return Measurement(name, label, *sizes, figures.basis, *flags)


def _figures(solid: Solid) -> _Figures:
    vertices, triangles = solid.vertices, solid.triangles
    if not len(triangles):
        return _Figures(np.nan, np.nan, 0, np.full(3, np.nan), solid.basis)
    if solid.mask:
        volume, pieces = solid.mask.volume, len(solid.mask.pieces()[1])
    else:
        piece_of = piece_of_each_vertex(len(vertices), triangles)[triangles[:, 0]]
        shells = np.bincount(piece_of, signed_volumes(vertices, triangles))
        volume, pieces = float(shells.sum()), max(int((shells > 0).sum()), 1)  # a cavity's shell is no piece
    extent = np.array([np.ptp(column) for column in vertices.T])
    return _Figures(volume, float(triangle_areas(vertices, triangles).sum()), pieces, extent, solid.basis)
