"""Where results are written, so that nothing is lost."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import typer

from ...core import Cloud, formats
from ...core.convert.columns import unused
from ...core.formats.folder import files_in
from ...core.formats.registry import named_suffix
from ...core.formats.saving import make_folder, writable_format
from ...core.formats.splitting import is_finished
from .reporting import fail, note, note_each, say, showing_progress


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

    def __post_init__(self) -> None:
        out, many = Path(self.out), len(self.inputs) > 1
        names_file = named_suffix(out) in formats.READ_SUFFIXES and not out.is_dir()
        into_folder = many or self.split or out.is_dir() or self.out.endswith(("/", os.sep))
        self._suffix = f".{self.kind.lower().removeprefix('.')}" if self.kind else ".ply"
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
        self._protected = {
            identity for path in (*self.inputs, *filter(None, [self.grid])) for identity in identities_in(path)
        }
        self._written: set[tuple[int, int] | None] = set()

    def unfinished(self) -> list[Path]:
        """The inputs that lack an output. Each is written whole or not at all, so one that exists is finished."""
        left = [path for path in self.inputs if not self._is_finished(self._targets[path])]
        if skipped := len(self.inputs) - len(left):
            note(f"{skipped:,} of the {len(self.inputs):,} outputs were finished already.")
        self.force = True  # for what a kill left of the others, such as a colour table
        return left

    def check(self, source: Path) -> None:
        """Refuse what is known to be unsafe before any work is done."""
        target = self._targets[source]
        writable_format(target / f"structure{self._suffix}" if self.split else target, self.mesh, self.grid)
        for path in [target] * (not self.split) + self._tables_of(target):
            self._check_free(path)

    def write(self, source: Path, cloud: Cloud) -> None:
        target = self._targets[source]
        self.check(source)
        if self.colour_table and not cloud.labelling:
            raise formats.FileError(f"{source}: It has no labels to make a colour table of.")
        written = list(formats.structure_paths(cloud, target, self._suffix).values()) if self.split else [target]
        for path in written:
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
        for table in self._tables_of(target):
            formats.save_colour_table(cloud, table)
        note_each(target, notices)
        say(f"{target}: {summary}")
        self._written |= set(map(identity_of, [*written, *self._tables_of(target)]))

    def _is_finished(self, target: Path) -> bool:
        whole = is_finished(target) if self.split else target.is_file()
        return whole and all(table.is_file() for table in self._tables_of(target))

    def _tables_of(self, target: Path) -> list[Path]:
        whole = target.resolve() if target.name in ("", "..") else target
        stem = whole.name if self.split else formats.stem_of(whole)
        return [whole.with_name(f"{stem}.colours{suffix}") for suffix in (".csv", ".ctbl")] * self.colour_table

    def _check_free(self, path: Path) -> None:
        identity = identity_of(path)
        if identity is None:
            return
        if identity in self._protected:
            raise formats.FileError(f"{path}: This is an input, and is never overwritten. Choose another output.")
        if identity in self._written:
            raise formats.FileError(f"{path}: Another input's result was just written there.")
        if not self.force:
            raise formats.FileError(f"{path}: It already exists. Add --force to replace it.")


def identity_of(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file: through a link, or in another case where case is ignored."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def identities_in(source: Path) -> set[tuple[int, int] | None]:
    try:
        return set(map(identity_of, files_in(source) if source.is_dir() else [source]))
    except OSError:
        return set()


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
