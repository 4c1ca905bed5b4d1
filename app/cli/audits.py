"""The commands that check label maps, and mend them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...core.analysis.findings import COLUMNS, cells_of
from ...core.formats.registry import named_suffix
from .files import open_input
from .journals import Recipe
from .options import (
    AsJson,
    ColourTable,
    Dask,
    Device,
    Files,
    Force,
    Frame,
    Jobs,
    MmPerUnit,
    Model,
    Resume,
    Split,
    TableOut,
)
from .outputs import Outputs, distinct
from .reporting import note, note_each, showing_progress
from .tables import Result, Table

if TYPE_CHECKING:
    from ...core.tasks.audit.auditing import Repair


def audit(
    context: typer.Context,
    files: Files,
    out: TableOut = None,
    as_json: AsJson = False,
    force: Force = False,
    jobs: Jobs = 1,
    dask: Dask = None,
    resume: Resume = False,
    model: Model = None,
    device: Device = None,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
) -> None:
    """Check label maps for wrong names, sides and levels, and for missing or stray parts. The worst come first."""
    table = Table("findings", ("need", *COLUMNS), files, out, as_json, force, resume, Recipe.of(context))

    def check(path: Path) -> Result:
        cloud = open_input(path, frame, mm_per_unit, None)
        from ...core.tasks.audit.auditing import audit

        with showing_progress() as progress:
            found = audit(cloud, model=model, device=device, progress=progress)
        note_each(path, found.notices)
        return {table.key: found.cells(), "need": found.need, "notices": [*cloud.notices, *found.notices]}

    results = table.gather(check, jobs, dask)
    table.finish(dict(sorted(results.items(), key=lambda item: -item[1].get("need", 0))))


def repair(
    context: typer.Context,
    files: Files,
    out: Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="A file for one input, a folder for many.")],
    split: Split = False,
    kind: Annotated[
        str | None, typer.Option("--format", metavar="SUFFIX", help="For files written into a folder, such as nrrd.")
    ] = None,
    colour_table: ColourTable = False,
    force: Force = False,
    jobs: Jobs = 1,
    dask: Dask = None,
    resume: Resume = False,
    model: Model = None,
    device: Device = None,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
) -> None:
    """Mend what an audit is sure of in label maps, and list the changes and what is left in a table beside them."""
    suffix = ".seg.nrrd" if all((named_suffix(path) or "").endswith(".nrrd") for path in files) else ".nii.gz"
    out, recipe = out if len(files) == 1 else f"{out}/", Recipe.of(context)
    outputs = Outputs(
        distinct(files), out, force, split=split, kind=kind, colour_table=colour_table, usual_suffix=suffix
    )
    table = Table("changes", ("mended", *COLUMNS), files, outputs.path_for("changes.csv"), False, force, resume, recipe)
    pending = set(outputs.pending(recipe, resume))

    def mend(path: Path) -> Result:
        @cache
        def repaired() -> "Repair":
            cloud = open_input(path, frame, mm_per_unit, None)
            from ...core.tasks.audit.auditing import repair

            with showing_progress() as progress:
                return repair(cloud, model=model, device=device, progress=progress)

        if path in pending:
            outputs.produce(lambda _: repaired().cloud, recipe, path)
        changes, left = repaired().changes, repaired().findings
        note_each(path, left.notices)
        ml = sum(change.ml for change in changes)
        note(f"{path}: {len(changes)} mended, of {ml:,.1f} ml in all, and {len(left)} left for review.")
        rows = cells_of([*changes, *left])
        return {table.key: [{"mended": row["problem"] and ("yes" if row["remedy"] else "no")} | row for row in rows]}

    table.finish(table.gather(mend, jobs, dask, again=pending))
