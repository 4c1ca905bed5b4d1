"""A batch whose results are rows of figures: printed, as JSON, or as one CSV table."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from ...core import formats
from ...core.formats.saving import make_folder
from .batches import run_each
from .outputs import distinct, identities_in, identity_of
from .reporting import fail, note, printable, say

Result = dict[str, Any]
"""For one input, as `--json` prints it: its rows under the table's key, and its `notices`; or an `error`."""


@dataclass
class Table:
    """Each input's rows are journalled as they come, beside `out`, so that `resume` can go on after a kill."""

    key: str
    columns: Sequence[str]
    files: list[Path]
    out: Path | None
    as_json: bool
    force: bool
    resume: bool

    def __post_init__(self) -> None:
        self.files = distinct(self.files)
        if self.resume and self.out is None:
            raise typer.BadParameter("--resume needs the table to go on with: name it with -o.")
        if self.out is None:
            return
        if self.out.suffix.lower() != ".csv":
            raise typer.BadParameter("The table is written as CSV, so its name must end in .csv.")
        if any(identity_of(self.out) in identities_in(path) - {None} for path in self.files):
            fail(f"{self.out}: This is an input, and is never overwritten. Choose another output.")
        if self.out.exists() and not self.force and not (self.resume and self._journal.exists()):
            if self.resume:
                note(f"{self.out}: It is finished already. Add --force to make it again.")
                raise typer.Exit
            fail(f"{self.out}: It already exists. Add --force to replace it.")

    def gather(self, job: Callable[[Path], Result], jobs: int, dask: str | None) -> dict[Path, Result]:
        done = self._read_journal()
        results = {path: done[key] for path in self.files if (key := _key_of(path)) in done}
        for outcome in run_each([path for path in self.files if path not in results], job, jobs, dask):
            results[outcome.path] = {"error": outcome.error} if outcome.error else outcome.result
            if self.out and not outcome.error:
                with self._journal.open("a", encoding="ascii") as journal:
                    journal.write(f"\n{json.dumps([_key_of(outcome.path), outcome.result])}")
        return {path: results[path] for path in self.files}

    def finish(self, results: dict[Path, Result], print_rows: bool = True) -> None:
        rows = [[str(path), *row.values()] for path, result in results.items() for row in result.get(self.key, ())]
        failed = [path for path, result in results.items() if "error" in result]
        if self.out and len(failed) < len(results):
            try:
                formats.save_table(("file", *self.columns), rows, self.out)
            except formats.FileError as error:
                fail(str(error))
            if not failed:
                self._journal.unlink(missing_ok=True)
        if self.as_json:
            print(json.dumps([{"file": str(path), **result} for path, result in results.items()], indent=2))
        elif self.out and self.out.exists():
            say(f"{self.out}: {len(rows):,} row{'s' * (len(rows) != 1)}")
        elif rows and print_rows:
            _print_aligned([["file", *self.columns], *rows], skip=len(results) == 1)
        raise typer.Exit(int(bool(failed)))

    @property
    def _journal(self) -> Path:
        assert self.out
        return self.out.with_name(f".{self.out.name}.journal-1")

    def _read_journal(self) -> dict[str, Result]:
        if self.out is None:
            return {}
        try:
            make_folder(self.out.parent)
        except formats.FileError as error:
            fail(str(error))
        if not self.resume:
            self._journal.unlink(missing_ok=True)
        entries = {}
        for line in self._journal.read_text("ascii").splitlines() if self._journal.exists() else ():
            try:
                entries.update([json.loads(line)])
            except ValueError:  # the line that the kill cut short
                continue
        return entries


def _key_of(path: Path) -> str:
    """An input that has changed since is done again."""
    return f"{path.resolve()} {path.stat().st_mtime_ns if path.exists() else 0}"


def _print_aligned(rows: list[list[Any]], skip: int) -> None:
    cells = [
        ["" if cell is None else f"{cell:.5g}" if isinstance(cell, float) else printable(cell) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row[skip:], widths[skip:])).rstrip())
