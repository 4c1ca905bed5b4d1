"""The arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

from ...core import MedPointsError
from ...core.formats import WRITE_SUFFIXES
from ...core.geometry.frames import checked_frame


def _frame(value: str | None) -> str | None:
    try:
        return value if value is None else checked_frame(value)
    except MedPointsError as error:
        raise typer.BadParameter(str(error)) from error


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("It must be a positive number.")
    return value


_SUFFIXES = ", ".join(suffix[1:] for suffix in WRITE_SUFFIXES)
_INPUT = "A point file, a mesh, a label map, or a folder of masks or meshes."

# Not checked for being readable here, since one bad file must not stop a batch.
File = Annotated[Path, typer.Argument(metavar="FILE", help=_INPUT, readable=False)]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help=_INPUT, readable=False)]
Frame = Annotated[
    str | None,
    typer.Option(callback=_frame, metavar="AXES", help="Where the input's +x, +y and +z point, such as RAS or LPS."),
]
MmPerUnit = Annotated[
    float | None, typer.Option(callback=positive, help="Millimetres in one unit of the input: 1000 for metres.")
]
Threshold = Annotated[float | None, typer.Option(help="Open an image as its surface at this value.")]
Model = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A weights file to use in place of the built-in model.")
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default, the fastest there is.")]
Force = Annotated[bool, typer.Option("--force", help="Replace existing files. An input is never replaced.")]
AsMesh = Annotated[bool, typer.Option("--mesh", help="Write the surface, labelled, in place of its points.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Split = Annotated[bool, typer.Option("--split", help="Write a folder with one file for each structure.")]
Format = Annotated[
    str | None,
    typer.Option("--format", metavar="SUFFIX", help=f"For files written into a folder: {_SUFFIXES}. By default, ply."),
]
ColourTable = Annotated[
    bool,
    typer.Option("--colour-table", "--color-table", help="Also write NAME.colours.ctbl and .csv, for 3D Slicer."),
]
Grid = Annotated[
    Path | None,
    typer.Option(exists=True, metavar="IMAGE", help="Write a label map on this image's grid, not the input's."),
]
TableOut = Annotated[Path | None, typer.Option("-o", "--output", metavar="TABLE.csv", help="Write one table of all.")]
Jobs = Annotated[int, typer.Option("-j", "--jobs", min=1, help="How many inputs to do at once.")]
Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Do the inputs on the Dask cluster with this scheduler.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Skip what an earlier run made with these options.")]
