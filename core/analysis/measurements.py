"""The volume, area, extent and number of pieces of each structure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..convert.solids import solids_of
from ..data.cloud import Cloud
from ..data.results import Rows
from ..formats.objects import as_cloud
from ..geometry.closing import piece_of_each_vertex, signed_volumes
from ..geometry.frames import to_ras
from ..geometry.sampling import triangle_areas
from ..progress import Progress, silent
from ..threads import threaded

COLUMNS = (
    *("structure", "label", "volume_ml", "area_mm2", "pieces"),
    *("extent_x_mm", "extent_y_mm", "extent_z_mm", "basis", "generated", "cut_off"),
)
WHOLE_COLUMNS = ("whole_ml", "whole_low_ml", "whole_high_ml")
_NO_UNIT = "The unit is unknown, so it was taken for the millimetre."
_RECONSTRUCTED = "There are only points, so the figures are estimates from a surface that was reconstructed from them."
_GENERATED = "The figures include what a model generated."
_CUT_OFF = "A structure that is marked as cut off reaches the edge of the image, so its volume is too small."


@dataclass(frozen=True)
class Measurement:
    """`extent_mm` is left to right, back to front and bottom to top or, with no frame, along the file's x, y and z.

    `basis` says what the volume was taken from: "voxels", "mesh", "capped mesh" or "reconstructed". The figures of a
    structure with too few points for a surface are NaN. One that is `cut_off` reaches the edge of its image, so its
    volume is too small. Its `whole_ml`, if that was asked for, is a model's estimate, with the ends of an interval.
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
    whole_ml: float | None = None
    whole_low_ml: float | None = None
    whole_high_ml: float | None = None

    def cells(self) -> dict[str, Any]:
        """By `COLUMNS`, rounded to what the figures can claim, and with None for NaN."""
        figures = (self.volume_ml, self.area_mm2, *self.extent_mm)
        volume, area, *extent = (None if np.isnan(value) else float(f"{value:.6g}") for value in figures)
        flags = int(self.generated), int(self.cut_off)
        cells = self.structure, self.label, volume, area, self.pieces, *extent, self.basis, *flags
        return dict(zip(COLUMNS, cells, strict=True))

    def whole_cells(self) -> dict[str, float | None]:
        """By `WHOLE_COLUMNS`."""
        return {name: (value := getattr(self, name)) and float(f"{value:.4g}") for name in WHOLE_COLUMNS}


def measure(cloud: Any, *, progress: Progress = silent) -> Rows[Measurement]:
    """A row for each structure, or one for all of a cloud that has no labels."""
    cloud = as_cloud(cloud)
    labels = [label for label in cloud.labelling.used if label] or [0]
    rows = []
    for row in (threaded if cloud.label_map else map)(partial(measured, cloud), labels):
        progress(len(rows) / len(labels), "Measuring")
        rows.append(row)
    notices = {
        _NO_UNIT: cloud.mm_per_unit is None,
        _RECONSTRUCTED: any(row.basis == "reconstructed" for row in rows),
        _GENERATED: any(row.generated for row in rows),
        _CUT_OFF: any(row.cut_off for row in rows),
    }
    return Rows(rows, tuple(notice for notice, holds in notices.items() if holds))


def measured(cloud: Cloud, label: int) -> Measurement:
    solid, unit = next(solids_of(cloud, [label])), cloud.space.mm
    vertices, triangles = solid.vertices, solid.triangles
    volume, area, pieces, extent = np.nan, np.nan, 0, np.full(3, np.nan)
    if len(triangles):
        area = triangle_areas(vertices, triangles).sum()
        extent = np.abs(to_ras(cloud.frame or "RAS")) @ [np.ptp(column) for column in vertices.T]
        if solid.mask:
            volume, pieces = solid.mask.volume, len(solid.mask.pieces()[1])
        else:
            piece_of = piece_of_each_vertex(len(vertices), triangles)[triangles[:, 0]]
            shells = np.bincount(piece_of, signed_volumes(vertices, triangles))
            volume, pieces = shells.sum(), max(int((shells > 0).sum()), 1)  # a cavity's shell is no piece
    name = cloud.labelling.name_of(label) if cloud.labelling else cloud.name
    x, y, z = (extent * unit).tolist()
    figures = float(volume) * unit**3 / 1000, float(area) * unit**2, pieces, (x, y, z)
    cut_off = bool(solid.mask and cloud.label_map and cloud.label_map.is_cut_off(label))
    return Measurement(name, label, *figures, solid.basis, solid.generated is not None, cut_off)
