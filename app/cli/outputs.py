"""Where results are written, so that nothing is lost."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import typer

from ...core import Cloud, formats
from ...core.convert.columns import unused
from ...core.formats.folder import files_in
from ...core.formats.registry import named_suffix
from ...core.formats.saving import make_folder, writable_format
from ...core.formats.splitting import superseded_in
from .batches import run_or_exit
from .journals import Journal, Recipe, stamp_of
from .reporting import fail, note, note_each, or_fail, say, showing_progress

Identity = tuple[int, int] | str


def distinct(paths: list[Path]) -> list[Path]:
    """The paths without those that repeat an earlier one, as overlapping wildcards do."""
    firsts: dict[str, Path] = {}
    for path in paths:
        firsts.setdefault(os.path.realpath(path), path)
    return list(firsts.values())


@dataclass
class Outputs:
    """One output for each input: a file or, with `split`, a folder. `out` is text, as a last slash means a folder."""

    inputs: list[Path]
    out: str
    force: bool
    mesh: bool = False
    split: bool = False
    kind: str | None = None
    colour_table: bool = False
    grid: Path | None = None
    usual_suffix: str = ".ply"

    def __post_init__(self) -> None:
        out, many = Path(self.out), len(self.inputs) > 1
        names_file = named_suffix(out) in formats.READ_SUFFIXES and not out.is_dir()
        into_folder = many or self.split or out.is_dir() or self.out.endswith(("/", os.sep))
        self._suffix = f".{self.kind.lower().removeprefix('.')}" if self.kind else self.usual_suffix
        if self._suffix not in formats.WRITE_SUFFIXES:
            raise typer.BadParameter(f"--format is one of {', '.join(s[1:] for s in formats.WRITE_SUFFIXES)}.")
        if into_folder and (names_file or out.is_file()):
            fail(f"{out}: This names a file, and {'several inputs need' if many else 'this needs'} a folder.")
        if self.kind and not into_folder and named_suffix(out) != self._suffix:
            raise typer.BadParameter(f"--format {self.kind} disagrees with the name {out}. End a folder's name with /.")

        if many or (into_folder and not self.split):
            ending = "" if self.split else self._suffix
            self._targets = {path: out / f"{stem}{ending}" for path, stem in _distinct_stems(self.inputs).items()}
        else:
            self._targets = {self.inputs[0]: out}
        self._protected = identities_in(*self.inputs, *filter(None, [self.grid]))
        self._written: set[Identity] = set()
        self._stale: set[tuple[Path, str]] = set()
        self._resumed = False

    def run(self, make: Callable[[Path], Cloud], recipe: Recipe, resume: bool, jobs: int, dask: str | None) -> None:
        run_or_exit(self.pending(recipe, resume), partial(self.produce, make, recipe), jobs, dask)

    def pending(self, recipe: Recipe, resume: bool) -> list[Path]:
        self._resumed = resume
        with or_fail():
            return self._unfinished(recipe) if resume else self.inputs

    def produce(self, make: Callable[[Path], Cloud], recipe: Recipe, source: Path) -> None:
        """Write what `make` gives for this input, and journal it."""
        self.check(source)
        case, key = recipe.case_of(source), recipe.key_of(source)
        cloud = make(source)
        stamps = list(map(stamp_of, self._write_result(source, cloud)))
        journal = Journal.of(Path(self.out))
        for table in self._tables_of(self._targets[source]):
            journal.add(case=case, files=stamps, key=None)  # unfinished, but ours if the batch stops here
            stamps.append(stamp_of(self._write_table(cloud, table)))
        journal.add(case=case, files=stamps, key=key)

    def path_for(self, name: str) -> Path:
        """Of a file about all the results: among them, or beside the only one and named after it."""
        target = self._targets[self.inputs[0]]
        return self._beside(target, name) if target == Path(self.out) else target.with_name(name)

    def check(self, source: Path) -> None:
        """Refuse what is known to be unsafe before any work is done."""
        target = self._targets[source]
        writable_format(target / f"structure{self._suffix}" if self.split else target, self.mesh, self.grid)
        for path in [target] * (not self.split) + self._tables_of(target):
            self._check_free(path)

    def write(self, source: Path, cloud: Cloud) -> None:
        self._write_result(source, cloud)
        for table in self._tables_of(self._targets[source]):
            self._write_table(cloud, table)

    def _write_result(self, source: Path, cloud: Cloud) -> list[Path]:
        target = self._targets[source]
        self.check(source)
        if self.colour_table and not cloud.labelling:
            raise formats.FileError(f"{source}: It has no labels to make a colour table of.")
        written = [target]
        if self.split:
            paths = list(formats.structure_paths(cloud, target, self._suffix).values())
            for path in [*paths, *superseded_in(target, set(paths))]:
                self._check_free(path)
        make_folder(target.parent)
        if self.split:
            with showing_progress() as bar:
                written = formats.save_structures(
                    cloud, target, self._suffix, mesh=self.mesh, grid=self.grid, progress=bar
                )
            notices, summary = written.notices, f"{len(written)} files"
        else:
            notices = formats.save(cloud, target, mesh=self.mesh, grid=self.grid)
            holds = "mesh" if self.mesh else writable_format(target).writes[0]
            count = sum(label != 0 for label in cloud.labelling.used) or 1
            summary = f"{len(cloud):,} points" if holds == "points" else f"{count:,} structure{'s' * (count > 1)}"
        note_each(target, notices)
        say(f"{target}: {summary}")
        self._written |= identities_in(*written)
        return list(written)

    def _write_table(self, cloud: Cloud, path: Path) -> Path:
        formats.save_colour_table(cloud, path)
        self._written |= identities_in(path)
        return path

    def _unfinished(self, recipe: Recipe) -> list[Path]:
        """Also finds what an earlier run made of those inputs and nobody has changed, which may be made again."""
        left, journal = [], Journal.of(Path(self.out)).entries()
        for source, target in self._targets.items():
            files = [*(files_in(target) if target.is_dir() else [target]), *self._tables_of(target)]
            stamps = {stamp_of(path): path for path in files}
            entries = [entry for entry in journal if not stamps.keys().isdisjoint(entry["files"])]
            keys = {entry["key"] for entry in entries if stamps.keys() >= set(entry["files"])}
            if keys and recipe.key_of(source) in keys:
                continue
            left.append(source)
            own = {stamp for entry in entries if entry["case"] == recipe.case_of(source) for stamp in entry["files"]}
            self._stale |= {(path, stamp) for stamp, path in stamps.items() if stamp in own}
        note_finished(len(self.inputs) - len(left), len(self.inputs))
        return left

    def _tables_of(self, target: Path) -> list[Path]:
        return [self._beside(target, name) for name in ("colours.csv", "colours.ctbl")] * self.colour_table

    def _beside(self, target: Path, ending: str) -> Path:
        whole = target.resolve() if target.name in ("", "..") else target
        return whole.with_name(f"{whole.name if self.split else formats.stem_of(whole)}.{ending}")

    def _check_free(self, path: Path) -> None:
        check_is_no_input(path, self._protected)
        if _identities_of(path) & self._written:
            raise formats.FileError(f"{path}: Another input's result was just written there.")
        if path.exists() and not self.force and not (self._stale and (path, stamp_of(path)) in self._stale):
            raise formats.FileError(f"{path}: {already_exists(self._resumed)}")


def already_exists(resumed: bool) -> str:
    cause = ", and this command did not make it from this input, or it was changed since" * resumed
    return f"It already exists{cause}. Add --force to replace it."


def note_finished(finished: int, count: int) -> None:
    if finished:
        note(f"{finished:,} of the {count:,} inputs were finished already.")


def check_is_no_input(output: Path, inputs: set[Identity]) -> None:
    if _identities_of(output) & inputs:
        raise formats.FileError(f"{output}: This is an input, and is never overwritten. Choose another output.")


def identities_in(*sources: Path) -> set[Identity]:
    """Those of these files, and of the files that these folders open as."""
    found: set[Identity] = set()
    for source in sources:
        with suppress(OSError):
            found.update(*map(_identities_of, files_in(source) if source.is_dir() else [source]))
    return found


def _identities_of(path: Path) -> set[Identity]:
    """Its number finds a file through a link or in another case. Its real path finds it from a cluster's machines."""
    try:
        status = path.stat()
    except OSError:
        return set()
    return {(status.st_dev, status.st_ino), os.path.realpath(path)}


def _distinct_stems(inputs: list[Path]) -> dict[Path, str]:
    """Inputs that share a name are told apart by their folders, and failing that by a number."""
    stems = {path: formats.stem_of(path) for path in inputs}
    uses = Counter(stem.casefold() for stem in stems.values())
    taken = {stem for stem, count in uses.items() if count == 1}
    # Sorted, so that a rerun with the inputs in another order gives each the same output.
    for path in sorted(inputs, key=os.path.realpath):
        if uses[stems[path].casefold()] > 1:
            stems[path] = unused(f"{path.absolute().parent.resolve().name}_{stems[path]}", taken)
            taken.add(stems[path].casefold())
    return stems
