"""The commands that need no model."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ...core import Cloud, formats
from ...core.analysis import measurements
from ...core.tasks import measuring
from .batches import run_or_exit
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
    Resume,
    Split,
    TableOut,
    Threshold,
)
from .outputs import Outputs
from .reporting import note, note_each, say, showing_progress
from .tables import Result, Table


def open_input(path: Path, frame: str | None, mm_per_unit: float | None, threshold: float | None) -> Cloud:
    with showing_progress() as progress:
        cloud = formats.load(path, frame=frame, mm_per_unit=mm_per_unit, threshold=threshold, progress=progress)
    note_each(path, cloud.notices)
    return cloud


def info(
    file: File, as_json: AsJson = False, frame: Frame = None, mm_per_unit: MmPerUnit = None, threshold: Threshold = None
) -> None:
    """Describe a file: its points, labels, frame and extent."""

    def describe(path: Path) -> None:
        facts = _facts(path, open_input(path, frame, mm_per_unit, threshold))
        if as_json:
            print(json.dumps(facts, indent=2))
        else:
            for line in _lines(facts):
                say(line)

    run_or_exit([file], describe)


def convert(
    file: File,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A file, whose suffix is its format, or a folder.")],
    mesh: AsMesh = False,
    split: Split = False,
    kind: Format = None,
    grid: Grid = None,
    colour_table: ColourTable = False,
    force: Force = False,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
    threshold: Threshold = None,
) -> None:
    """Save a file in another format, with its labels, names, fields and frame."""
    outputs = Outputs([file], out, force, mesh, split, kind, colour_table, grid)

    def write(path: Path) -> None:
        outputs.check(path)
        cloud = open_input(path, frame, mm_per_unit, threshold)
        outputs.write(path, cloud)
        if cloud.source and not mesh and not split and Path(out).suffix.lower() in (".ply", ".vtp", ".csv"):
            note(f"{path}: These points are an even sample of its surface. --mesh writes the surface itself.")

    run_or_exit([file], write)


def measure(
    context: typer.Context,
    files: Files,
    out: TableOut = None,
    as_json: AsJson = False,
    force: Force = False,
    jobs: Jobs = 1,
    dask: Dask = None,
    resume: Resume = False,
    frame: Frame = None,
    mm_per_unit: MmPerUnit = None,
    threshold: Threshold = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Add the whole volume of a liver, a spleen or a kidney that is cut off.")
    ] = False,
    device: Device = None,
) -> None:
    """Give the volume, area, extent and number of pieces of each structure."""
    columns = measurements.COLUMNS + measurements.WHOLE_COLUMNS * estimate
    table = Table("structures", columns, files, out, as_json, force, resume, Recipe.of(context))

    def rows_of(path: Path) -> Result:
        cloud = open_input(path, frame, mm_per_unit, threshold)
        with showing_progress() as progress:
            rows = measuring.measure(cloud, estimate=estimate, device=device, progress=progress)
        note_each(path, rows.notices)
        cells = [row.cells() | (row.whole_cells() if estimate else {}) for row in rows]
        return {table.key: cells, "notices": [*cloud.notices, *rows.notices]}

    table.finish(table.gather(rows_of, jobs, dask))


def _facts(path: Path, cloud: Cloud) -> dict[str, Any]:
    mesh = cloud.mesh
    whole = cloud if mesh is None else mesh.vertices
    low, high = whole.points.min(axis=0), whole.points.max(axis=0)
    sizes = cloud.labelling.counts
    labels = sorted({*sizes, *cloud.label_names} - {0})
    return {
        "file": str(path),
        "points": len(cloud),
        "vertices": (cloud.label_map and cloud.label_map.contour_points) or len(whole),
        "faces": 0 if mesh is None else len(mesh.face_sizes),
        "labels": {label: cloud.labelling.name_of(label) for label in labels},
        "label_points": {label: sizes.get(label, 0) for label in labels},
        "generated": int(cloud.is_generated.sum()),
        "fields": list(cloud.fields),
        "frame": cloud.frame,
        "mm_per_unit": cloud.mm_per_unit,
        "inferred": sorted(cloud.inferred),
        "bounds": [low.tolist(), high.tolist()],
        "extent": (high - low).tolist(),
        "notices": list(cloud.notices),
    }


def _lines(facts: dict[str, Any]) -> list[str]:
    def marked(name: str, text: str) -> str:
        return f"{text} (inferred)" if name in facts["inferred"] else text

    unit = facts["mm_per_unit"]
    extent = " × ".join(f"{length * (unit or 1):.5g}" for length in facts["extent"])
    rows = {
        "file": facts["file"],
        "points": f"{facts['points']:,}",
        "surface": facts["faces"] and f"{facts['vertices']:,} vertices, {facts['faces']:,} faces",
        "generated": facts["generated"] and f"{facts['generated']:,} of the points",
        "frame": marked("frame", facts["frame"] or "unknown"),
        "extent": marked("mm_per_unit", f"{extent} mm") if unit else f"{extent}, in unknown units",
        "fields": ", ".join(facts["fields"]),
        "labels": len(facts["labels"]) or "none",
    }
    lines = [f"{name:<10} {value}" for name, value in rows.items() if value]
    return lines + [f"{label:>10} {name} ({facts['label_points'][label]:,})" for label, name in facts["labels"].items()]
