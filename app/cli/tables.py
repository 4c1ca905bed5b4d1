"""A batch whose results are rows of figures: printed, as JSON, or as one CSV table."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from ...core import MedPointsError, formats
from ...core.formats.fingerprints import digest_of
from ...core.formats.saving import failing_as, make_folder
from .batches import run_each
from .journals import Journal, Recipe, stamp_of
from .outputs import already_exists, check_is_no_input, distinct, identities_in, note_finished
from .reporting import or_fail, printable, say

Result = dict[str, Any]
"""For one input, as `--json` prints it: its rows under the table's key, and its `notices`; or an `error`."""


@dataclass
class Table:
    """Each input's rows are journalled as they come, beside `out`, so that `resume` can go on with the table."""

    key: str
    columns: Sequence[str]
    files: list[Path]
    out: Path | None
    as_json: bool
    force: bool
    resume: bool
    recipe: Recipe

    def __post_init__(self) -> None:
        self.files = distinct(self.files)
        self._keys: dict[Path, str] = {}
        self._entries: list[dict[str, Any]] = []
        self._written: dict[str, Any] = {}
        if self.resume and self.out is None:
            raise typer.BadParameter("--resume needs the table to go on with: name it with -o.")
        if self.out is None:
            return
        if self.out.suffix.lower() != ".csv":
            raise typer.BadParameter("The table is written as CSV, so its name must end in .csv.")
        self._journal = Journal.of(self.out)
        with or_fail(), failing_as(self.out):
            check_is_no_input(self.out, identities_in(*self.files))
            if self.resume:
                self._keys = {path: self.recipe.key_of(path) for path in self.files}
                self._entries, stamp = self._journal.entries(), stamp_of(self.out)
                self._written = next((entry for entry in self._entries[::-1] if entry.get("table") == stamp), {})
            if self.out.exists() and not self.force:
                self._check_nothing_is_lost()
            make_folder(self.out.parent)
            # The first version of the journal does not say which options made its rows.
            self.out.with_name(f".{self.out.name}.journal-1").unlink(missing_ok=True)
            if not self.resume:
                self._journal.path.unlink(missing_ok=True)

    def gather(
        self, job: Callable[[Path], Result], jobs: int, dask: str | None, again: Collection[Path] | None = None
    ) -> dict[Path, Result]:
        """A command that writes files too says which inputs it must do `again`, even if their rows are there."""
        done = {entry["key"]: entry["result"] for entry in self._entries if "key" in entry}
        results = {path: done[key] for path, key in self._keys.items() if key in done and path not in (again or ())}
        if again is None:
            note_finished(len(results), len(self.files))
        left, recipe = [path for path in self.files if path not in results], self.recipe if self.out else None
        for outcome in run_each(left, lambda path: (recipe and recipe.key_of(path), job(path)), jobs, dask):
            if outcome.error:
                results[outcome.path] = {"error": outcome.error}
                continue
            self._keys[outcome.path], results[outcome.path] = key, result = outcome.result
            if key:
                with or_fail():
                    self._journal.add(key=key, result=result)
        return {path: results[path] for path in self.files}

    def finish(self, results: dict[Path, Result], print_rows: bool = True) -> None:
        rows = [[str(path), *row.values()] for path, result in results.items() for row in result.get(self.key, ())]
        done = [path for path, result in results.items() if "error" not in result]
        if self.out and done:
            inputs = [[self.recipe.case_of(path), self._keys[path]] for path in done]
            if (self._written.get("inputs"), self._written.get("rows")) != (inputs, digest_of(rows)):
                with or_fail():
                    formats.save_table(("file", *self.columns), rows, self.out)
                    self._journal.add(table=stamp_of(self.out), inputs=inputs, rows=digest_of(rows))
        if self.as_json:
            print(json.dumps([{"file": str(path), **result} for path, result in results.items()], indent=2))
        elif self.out and done:
            say(f"{self.out}: {len(rows):,} row{'s' * (len(rows) != 1)}")
        elif rows and print_rows:
            _print_aligned([["file", *self.columns], *rows], skip=len(results) == 1)
        raise typer.Exit(int(len(done) < len(results)))

    def _check_nothing_is_lost(self) -> None:
        """A table may be written again only if it is as we left it, and all its cases will be in it again."""
        if not self._written:
            raise MedPointsError(already_exists(self.resume))
        known = {*self._keys.values(), *(self.recipe.case_of(path) for path in self.files if path.exists())}
        if any(known.isdisjoint(names) for names in self._written["inputs"]):
            raise MedPointsError("It has rows from other inputs, or from another command. Add --force to replace it.")


def _print_aligned(rows: list[list[Any]], skip: int) -> None:
    cells = [
        ["" if cell is None else f"{cell:.5g}" if isinstance(cell, float) else printable(cell) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row[skip:], widths[skip:])).rstrip())
