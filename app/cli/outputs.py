"""Where results are written, so that nothing is lost."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import typer

from ...core import Cloud, formats
from ...core.formats.export_columns import unused
from ...core.formats.folder import files_in
from ...core.formats.saving import make_folder, writable_suffix
from .reporting import fail, say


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

    def __post_init__(self) -> None:
        out, many = Path(self.out), len(self.inputs) > 1
        names_file = out.suffix.lower() in (*formats.WRITE_SUFFIXES, *formats.READ_SUFFIXES) and not out.is_dir()
        into_folder = many or self.split or out.is_dir() or self.out.endswith(("/", os.sep))
        self._suffix = f".{self.kind.lower().removeprefix('.')}" if self.kind else ".ply"
        if self._suffix not in formats.WRITE_SUFFIXES:
            raise typer.BadParameter(f"--format is one of {', '.join(s[1:] for s in formats.WRITE_SUFFIXES)}.")
        if self.mesh and self.split:
            raise typer.BadParameter("--split writes points, and cannot be used with --mesh.")
        if into_folder and (names_file or out.is_file()):
            fail(f"{out}: This names a file, and {'several inputs need' if many else 'this needs'} a folder.")
        if self.kind and not into_folder and out.suffix.lower() != self._suffix:
            raise typer.BadParameter(f"--format {self.kind} disagrees with the name {out}. End a folder's name with /.")

        if many or (into_folder and not self.split):
            ending = "" if self.split else self._suffix
            self._targets = {path: out / f"{stem}{ending}" for path, stem in _distinct_stems(self.inputs).items()}
        else:
            self._targets = {self.inputs[0]: out}
        self._protected = {identity for path in self.inputs for identity in _identities(path)}
        self._written: set[tuple[int, int] | None] = set()

    def check(self, source: Path) -> None:
        """Refuse what is known to be unsafe before any work is done."""
        target = self._targets[source]
        if not self.split:
            writable_suffix(target, self.mesh)
            self._check_free(target)
        if self.colour_table:
            self._check_free(self._table_of(target))

    def write(self, source: Path, cloud: Cloud) -> None:
        target = self._targets[source]
        self.check(source)
        if self.colour_table and cloud.labels is None:
            raise formats.FileError(f"{source}: It has no labels to make a colour table of.")
        if self.split:
            for path in formats.structure_paths(cloud, target, self._suffix).values():
                self._check_free(path)
            written = formats.save_structures(cloud, target, self._suffix)
            say(f"{target}: {len(written)} files, {len(cloud):,} points")
        else:
            make_folder(target.parent)
            formats.save(cloud, target, mesh=self.mesh)
            written = [target]
            surface = cloud.mesh if self.mesh else None
            say(f"{target}: " + (f"{len(surface.vertices):,} vertices" if surface else f"{len(cloud):,} points"))
        if self.colour_table:
            written.append(self._table_of(target))
            formats.save_colour_table(cloud, written[-1])
        self._written |= set(map(_identity, written))

    def _table_of(self, target: Path) -> Path:
        whole = target.resolve() if target.name in ("", "..") else target
        return whole.with_name(f"{whole.name if self.split else whole.stem}.colours.csv")

    def _check_free(self, path: Path) -> None:
        identity = _identity(path)
        if identity is None:
            return
        if identity in self._protected:
            raise formats.FileError(f"{path}: This is an input, and is never overwritten. Choose another output.")
        if identity in self._written:
            raise formats.FileError(f"{path}: Another input's result was just written there.")
        if not self.force:
            raise formats.FileError(f"{path}: It already exists. Add --force to replace it.")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file: through a link, or in another case where case is ignored."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _identities(source: Path) -> set[tuple[int, int] | None]:
    try:
        return set(map(_identity, files_in(source) if source.is_dir() else [source]))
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
