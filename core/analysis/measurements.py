"""The volume, area, extent and number of pieces of each structure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..convert.solids import Solid, solids_of
from ..data.cloud import Cloud
from ..data.results import Rows
from ..formats.objects import as_cloud
from ..geometry.closing import piece_of_each_vertex, signed_volumes
from ..geometry.frames import to_ras
from ..geometry.sampling import triangle_areas
from ..progress import Progress, silent

COLUMNS = (
    *("structure", "label", "volume_ml", "area_mm2", "pieces"),
    *("extent_x_mm", "extent_y_mm", "extent_z_mm", "basis", "generated"),
)
_NO_UNIT = "The unit is unknown, so it was taken for the millimetre."
_RECONSTRUCTED = "There are only points, so the figures are estimates from a surface that was reconstructed from them."
_GENERATED = "The figures include what a model generated."


@dataclass(frozen=True)
class Measurement:
    """`extent_mm` is left to right, back to front and bottom to top or, with no frame, along the file's x, y and z.

    `basis` says what the volume was taken from: "voxels", "mesh", "capped mesh" or "reconstructed". The figures of a
    structure with too few points for a surface are NaN.
    """

    structure: str
    label: int
    volume_ml: float
    area_mm2: float
    pieces: int
    extent_mm: tuple[float, float, float]
    basis: str
    generated: bool

    def cells(self) -> dict[str, Any]:
        """By `COLUMNS`, rounded to what the figures can claim, and with None for NaN."""
        figures = (self.volume_ml, self.area_mm2, *self.extent_mm)
        volume, area, *extent = (None if np.isnan(value) else float(f"{value:.6g}") for value in figures)
        cells = self.structure, self.label, volume, area, self.pieces, *extent, self.basis, int(self.generated)
        return dict(zip(COLUMNS, cells, strict=True))


def measure(cloud: Any, *, progress: Progress = silent) -> Rows[Measurement]:
    """A row for each structure, or one for all of a cloud that has no labels."""
    cloud = as_cloud(cloud)
    labels = [label for label in cloud.labelling.used if label] or [0]
    rows = []
    for solid in solids_of(cloud, labels):
        progress(len(rows) / len(labels), "Measuring")
        rows.append(measured(cloud, solid))
    notices = {
        _NO_UNIT: cloud.mm_per_unit is None,
        _RECONSTRUCTED: any(row.basis == "reconstructed" for row in rows),
        _GENERATED: any(row.generated for row in rows),
    }
    return Rows(rows, tuple(notice for notice, holds in notices.items() if holds))


def measured(cloud: Cloud, solid: Solid) -> Measurement:
    unit, vertices, triangles = cloud.mm_per_unit or 1.0, solid.vertices, solid.triangles
    volume, area, pieces, extent = np.nan, np.nan, 0, np.full(3, np.nan)
    if len(triangles):
        area = triangle_areas(vertices, triangles).sum()
        extent = np.abs(to_ras(cloud.frame or "RAS")) @ [np.ptp(column) for column in vertices.T]
        if solid.basis == "voxels":
            volume = sum(mask.count * mask.grid.voxel_volume for mask in solid.masks)
            pieces = sum(len(mask.pieces()[1]) for mask in solid.masks)
        else:
            piece_of = piece_of_each_vertex(len(vertices), triangles)[triangles[:, 0]]
            shells = np.bincount(piece_of, signed_volumes(vertices, triangles))
            volume, pieces = shells.sum(), max(int((shells > 0).sum()), 1)  # a cavity's shell is no piece
    name = cloud.labelling.name_of(solid.label) if cloud.labelling else cloud.name
    x, y, z = (extent * unit).tolist()
    figures = float(volume) * unit**3 / 1000, float(area) * unit**2, pieces, (x, y, z)
    return Measurement(name, solid.label, *figures, solid.basis, solid.generated is not None)
