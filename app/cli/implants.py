"""The command that makes an implant."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ...core import Cloud, MedPointsError, Paint, Plane, Sphere, Wedge
from ...core.convert.alignment import beside
from ...core.formats.loading import load_cloud_or_ct
from ...core.formats.saving import writable_format
from ...core.tasks.implant import CLEARANCE_MM
from .batches import run_or_exit
from .files import open_input
from .options import File, Force, Frame, MmPerUnit, Threshold, positive
from .outputs import Outputs, check_is_no_input, identities_in
from .reporting import note_each, or_fail, say, showing_progress

_PLANE = {"centre", "normal"}
_MARKINGS = (set(), {"centre", "radius"}, _PLANE, _PLANE | {"length"}, _PLANE | {"second"}, {"paint", "radius"})


def implant(
    file: File,
    out: Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="The piece, such as piece.stl.")],
    centre: Annotated[
        tuple[float, float, float] | None,
        typer.Option("--center", "--centre", metavar="X Y Z", help="Of a sphere or a plane, in FILE's units."),
    ] = None,
    radius: Annotated[float | None, typer.Option(callback=positive, help="Of the sphere or the brush.")] = None,
    normal: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="Of a plane through the centre, pointing to the defect."),
    ] = None,
    length: Annotated[
        float | None, typer.Option(callback=positive, help="Mark only this far beyond the plane.")
    ] = None,
    second_plane: Annotated[
        tuple[float, float, float, float, float, float] | None,
        typer.Option(metavar="X Y Z NX NY NZ", help="A centre and a normal. Marks what lies between the two planes."),
    ] = None,
    paint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, help="Points on the cut faces. Each is a dab of the brush."),
    ] = None,
    guide: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, help="The other side, or any intact example, in any pose."),
    ] = None,
    repaired: Annotated[
        str | None, typer.Option(metavar="OUT", help="Also write the bone with the piece in it.")
    ] = None,
    clearance: Annotated[
        float, typer.Option(min=0, metavar="MM", help="The gap to leave around the piece.")
    ] = CLEARANCE_MM,
    least_thickness: Annotated[float, typer.Option(min=0, metavar="MM", help="Swell thinner plates to this.")] = 0.0,
    structure: Annotated[str | None, typer.Option(metavar="NAME", help="The bone, in a file of several.")] = None,
    resect: Annotated[bool, typer.Option("--resect", help="First cut what is marked out of the bone.")] = False,
    avoid: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", exists=True, help="A neighbour that the piece must not enter. May be repeated."),
    ] = None,
    direction: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="The way that the piece moves into place. By default it is found."),
    ] = None,
    undercuts: Annotated[bool, typer.Option("--undercuts", help="Keep them, though the piece may then jam.")] = False,
    defect: Annotated[int, typer.Option(min=1, metavar="N", help="Which of several, the largest being 1.")] = 1,
    ignore_ct: Annotated[bool, typer.Option("--ignore-ct", help="Go by the labels alone, not by a CT's bone.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Write nothing if the piece fails a check.")] = False,
    force: Force = False,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
    threshold: Threshold = None,
) -> None:
    """Make the solid that a bone lacks, from its surface or its CT. For research only: not cleared for a patient."""
    options = {
        "centre": centre,
        "radius": radius,
        "normal": normal,
        "length": length,
        "second": second_plane,
        "paint": paint,
    }
    given = {name for name, value in options.items() if value is not None}
    if given not in _MARKINGS or (resect and not given):
        raise typer.BadParameter(
            "Mark with --center and --radius, with --center and --normal, or with --paint and --radius. "
            "A plane may have --length or --second-plane. --resect needs a mark. Omit all to find a defect."
        )
    names = [out, *filter(None, [repaired])]
    if len({os.path.realpath(name).casefold() for name in names}) < len(names):
        raise typer.BadParameter("The piece and the repaired bone need different names.")
    with or_fail():
        for name in names:
            check_is_no_input(Path(name), identities_in(*filter(None, [guide, paint, *(avoid or ())])))

    def make(path: Path) -> None:
        outputs = [Outputs([path], name, force, mesh="mesh" in writable_format(Path(name)).writes) for name in names]
        for output in outputs:
            output.check(path)
        bone = _bones_in(path, frame, mm_per_unit, threshold)
        # A guide that says nothing of its unit most likely came from where the bone did.
        example = guide and open_input(guide, None, None, threshold)
        if example and example.mm_per_unit is None:
            example = example.replace(mm_per_unit=mm_per_unit)
        neighbours = [open_input(each, frame, mm_per_unit, threshold) for each in avoid or ()]
        region = centre and (Plane(centre, normal, length) if normal else Sphere(centre, radius or 0))
        if isinstance(region, Plane) and second_plane:
            region = Wedge(region, Plane(second_plane[:3], second_plane[3:]))
        if paint and radius:
            region = Paint(beside(open_input(paint, frame, mm_per_unit, None), bone).points, radius)
        from ...core.tasks.implant.implanting import implant

        with showing_progress() as progress:
            result = implant(
                bone,
                region,
                example,
                clearance=clearance,
                least_thickness=least_thickness,
                structure=structure,
                resect=resect,
                avoid=neighbours,
                direction=direction,
                undercuts=undercuts,
                defect=defect,
                use_ct=not ignore_ct,
                progress=progress,
            )
        if result.piece is None:
            raise MedPointsError(" ".join([*result.notices, "No file was written."]))
        note_each(path, result.notices)
        say(f"{path}: {result.summary}")
        for line in result.report:
            say(f"  {line}")
        for number, site in enumerate(result.defects if len(result.defects) > 1 else (), 1):
            say(f"  --defect {number}: {site}")
        if strict and not result.passed:
            raise MedPointsError("The piece fails a check. No file was written.")
        outputs[0].write(path, result.piece)
        if repaired:
            outputs[1].write(path, result.repaired)

    run_or_exit([file], make)


def _bones_in(path: Path, frame: str | None, mm_per_unit: float | None, threshold: float | None) -> Cloud:
    with showing_progress() as progress:
        bones = load_cloud_or_ct(path, frame=frame, mm_per_unit=mm_per_unit, threshold=threshold, progress=progress)
        if not isinstance(bones, Cloud):
            from ...core.tasks.segment.segmentation import segment

            bones = segment(bones, by="structure", progress=progress)
    note_each(path, bones.notices)
    return bones
