"""The commands that run a model. Each imports its task when it first has a cloud, so that a mistake is told at once."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...core import Cloud, Plane, Sphere
from ...core.data.image import Image
from ...core.formats.loading import load_cloud_or_ct
from ...core.tasks.complete.masking import scan_edge, structure_under
from .batches import run_or_exit
from .files import open_input
from .journals import Recipe
from .options import (
    AsJson,
    AsMesh,
    ColourTable,
    Dask,
    Device,
    File,
    Files,
    Force,
    Format,
    Frame,
    Grid,
    Jobs,
    MmPerUnit,
    Model,
    Resume,
    Split,
    TableOut,
    Threshold,
    positive,
)
from .outputs import Outputs, distinct
from .reporting import note, note_each, say, showing_progress
from .tables import Result, Table


def classify(
    context: typer.Context,
    files: Files,
    out: TableOut = None,
    as_json: AsJson = False,
    top: Annotated[int, typer.Option(min=1, help="How many predictions to give for each file.")] = 5,
    force: Force = False,
    jobs: Jobs = 1,
    dask: Dask = None,
    resume: Resume = False,
    model: Model = None,
    device: Device = None,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
    threshold: Threshold = None,
) -> None:
    """Name the structure that each file shows."""
    table = Table("predictions", ("name", "probability"), files, out, as_json, force, resume, Recipe.of(context))

    def name(path: Path) -> Result:
        cloud = open_input(path, frame, mm_per_unit, threshold)
        from ...core.tasks.classify.classification import classify

        _mention_unused_card(device)
        with showing_progress() as progress:
            ranking = classify(cloud, model=model, device=device, progress=progress)
        _note_new(path, cloud, ranking.notices)
        if not as_json:
            first, *rest = (f"{each.name} {each.probability:.1%}" for each in ranking[:top])
            say(f"{path}: " + ", ".join([first + f" ({ranking.detail})" * bool(ranking.detail), *rest]))
        predictions = [{"name": each.name, "probability": float(each.probability)} for each in ranking[:top]]
        notices = list(dict.fromkeys(cloud.notices + ranking.notices))
        return {table.key: predictions, "side": ranking.side, "levels": list(ranking.levels), "notices": notices}

    table.finish(table.gather(name, jobs, dask), print_rows=False)


def segment(
    context: typer.Context,
    files: Files,
    out: Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="A file for one input, a folder for many.")],
    by: Annotated[
        Literal["class", "structure"] | None,
        typer.Option(case_sensitive=False, help="class, as in rib, which is the default; or structure: rib_left_7."),
    ] = None,
    mesh: AsMesh = False,
    split: Split = False,
    kind: Format = None,
    grid: Grid = None,
    colour_table: ColourTable = False,
    force: Force = False,
    jobs: Jobs = 1,
    dask: Dask = None,
    resume: Resume = False,
    model: Model = None,
    device: Device = None,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
    threshold: Threshold = None,
) -> None:
    """Label every point with its structure, or name the bones of a CT."""
    # Counted before repeats go, so that what OUT means does not depend on them.
    out = out if len(files) == 1 else f"{out}/"
    outputs = Outputs(distinct(files), out, force, mesh, split, kind, colour_table, grid)

    def label(path: Path) -> Cloud:
        with showing_progress() as progress:
            cloud = load_cloud_or_ct(path, frame=frame, mm_per_unit=mm_per_unit, threshold=threshold, progress=progress)
        note_each(path, cloud.notices)
        from ...core.tasks.segment.segmentation import segment

        _mention_unused_card(device)
        with showing_progress() as progress:
            result = segment(cloud, by=by, model=model, device=device, progress=progress)
        _note_new(path, cloud, result.notices)
        return result

    outputs.run(label, Recipe.of(context), resume, jobs, dask)


def complete(
    file: File,
    out: Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="The kept and the generated points.")],
    centre: Annotated[
        tuple[float, float, float] | None,
        typer.Option("--center", "--centre", metavar="X Y Z", help="The mask's centre, in the file's coordinates."),
    ] = None,
    radius: Annotated[
        float | None, typer.Option(callback=positive, help="The mask's radius, in the file's units.")
    ] = None,
    fraction: Annotated[
        float | None, typer.Option(help="The share of the structure's points to mask, such as 0.2.")
    ] = None,
    normal: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="Of a plane through the centre, pointing to what is missing."),
    ] = None,
    structure: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one to complete. By default, the nearest to the centre.")
    ] = None,
    cut_off: Annotated[
        bool, typer.Option("--cut-off", help="Complete the structure beyond the edge of its image.")
    ] = False,
    force: Force = False,
    model: Model = None,
    device: Device = None,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
    threshold: Threshold = None,
) -> None:
    """Fill a masked sphere, what lies beyond a plane or a scan's edge or, with no mask, the hole that the shape has."""
    if sum(each is not None for each in (radius, fraction, normal)) != (centre is not None):
        raise typer.BadParameter(
            "A mask is --center with one of --radius, --fraction and --normal. Omit them all to find a hole."
        )
    if cut_off and (centre is not None or structure is None):
        raise typer.BadParameter("--cut-off takes a --structure, and no --center.")
    if fraction is not None and not 0 < fraction < 1:
        raise typer.BadParameter(f"--fraction lies between 0 and 1, and {fraction:g} does not.")
    outputs = Outputs([file], out, force)

    def fill(path: Path) -> None:
        outputs.check(path)
        cloud = open_input(path, frame, mm_per_unit, threshold)
        region, chosen = None, structure
        if cut_off and structure:
            chosen, region = scan_edge(cloud, structure)
        elif centre and fraction:
            region = Sphere.holding(cloud.points[structure_under(cloud, centre, structure)], centre, fraction)
        elif centre:
            region = Plane(centre, normal) if normal else Sphere(centre, radius or 0)
        from ...core.tasks.complete.completion import complete

        _mention_unused_card(device)
        with showing_progress() as progress:
            result = complete(cloud, region, structure=chosen, model=model, device=device, progress=progress)
        _note_new(path, cloud, result.notices)
        say(f"{path}: kept {len(result.kept):,}, removed {len(result.removed):,}, generated {len(result.generated):,}")
        if result.volumes_ml and cloud.mm_per_unit:
            say("{}: {:,.1f} ml before, {:,.1f} ml after".format(path, *result.volumes_ml))
        outputs.write(path, result.cloud)

    run_or_exit([file], fill)


@cache
def _mention_unused_card(device: str | None) -> None:
    """Once a run, and not to someone who asked for the CPU."""
    from ...core.runtime.devices import unused_card_notice

    if device != "cpu" and (notice := unused_card_notice()):
        note(notice)


def _note_new(path: Path, loaded: Cloud | Image, notices: tuple[str, ...]) -> None:
    note_each(path, (notice for notice in notices if notice not in loaded.notices))
