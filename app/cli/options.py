"""The arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

from ...core import MedPointsError
from ...core.data.frames import checked_frame


def _frame(value: str | None) -> str | None:
    try:
        return value if value is None else checked_frame(value)
    except MedPointsError as error:
        raise typer.BadParameter(str(error)) from error


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("It must be a positive number.")
    return value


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
Threshold = Annotated[
    float | None, typer.Option(help="Open a scan as its surface at this value: about 300 for the bones in a CT.")
]
Model = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A weights file to use in place of the built-in model.")
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default, the fastest there is.")]
Force = Annotated[bool, typer.Option("--force", help="Replace existing files. An input is never replaced.")]
AsMesh = Annotated[bool, typer.Option("--mesh", help="Write the input's own mesh, labelled, in place of its sample.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Split = Annotated[bool, typer.Option("--split", help="Write a folder with one file for each structure.")]
Format = Annotated[
    str | None,
    typer.Option(
        "--format", metavar="ply|vtp|csv|npz", help="The format of files written into a folder; ply if unset."
    ),
]
ColourTable = Annotated[
    bool,
    typer.Option("--colour-table", "--color-table", help="Also write NAME.colours.csv, a colour table for 3D Slicer."),
]
