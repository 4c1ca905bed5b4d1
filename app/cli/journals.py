"""What a batch has made, and from what, so that `--resume` keeps only what is still right and replaces only its own."""

import json
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import typer

from ...core.formats.checks import FileError, reading
from ...core.formats.fingerprints import digest_of, digest_of_file, fingerprint
from ...core.formats.saving import failing_as

_VERSION = 2
# They say what to work on, where and how fast, and leave an input's result as it is.
_NOT_IN_THE_RESULT = {"files", "out", "as_json", "force", "jobs", "dask", "resume", "device"}
_FILE_OPTIONS = {"model", "grid"}


@dataclass(frozen=True)
class Recipe:
    """A command with its options. A journal holds only digests of it and of paths, which often name a patient."""

    command: str
    options: str

    @classmethod
    def of(cls, context: typer.Context) -> "Recipe":
        options = {name: value for name, value in context.params.items() if name not in _NOT_IN_THE_RESULT}
        options |= {name: _content_of(Path(options[name])) for name in _FILE_OPTIONS if options.get(name)}
        return cls(str(context.info_name), digest_of(version("medpoints"), sorted(options.items())))

    def case_of(self, source: Path) -> str:
        """The same whenever this command is given this path, whatever the file holds by then."""
        return digest_of(self.command, os.path.realpath(source))

    def key_of(self, source: Path) -> str:
        """The same whenever the result would be, wherever the input has moved."""
        return digest_of(self.command, self.options, _content_of(source))


@dataclass(frozen=True)
class Journal:
    """One JSON object a line. Lines are only added, each in one write, so that several processes can share it."""

    path: Path

    @classmethod
    def of(cls, out: Path) -> "Journal":
        """Beside the output, so that a folder holds only results. Inside one that is the user's own or a drive."""
        inside = out.is_dir() and (out.name in ("", "..") or not os.access(out.parent, os.W_OK))
        return cls(out / ".medpoints.journal" if inside else out.with_name(f".{out.name}.journal"))

    def add(self, **entry: Any) -> None:
        with failing_as(self.path), self.path.open("ab") as file:
            file.write(f"\n{json.dumps({'version': _VERSION, **entry})}".encode())

    def entries(self) -> list[dict[str, Any]]:
        entries = []
        with reading(self.path, "journal"):
            for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
                with suppress(ValueError):  # a line that a kill cut short
                    entries.append(json.loads(line))
        return [entry for entry in entries if isinstance(entry, dict) and entry.get("version") == _VERSION]


def stamp_of(output: Path) -> str:
    """Changes if anyone edits the file or puts another in its place. Empty if there is none."""
    with reading(output, "readable"):
        return digest_of(output.name, digest_of_file(output)) if output.is_file() else ""


def _content_of(path: Path) -> str:
    """What cannot be read matches nothing. Its reader will name the cause."""
    try:
        with reading(path, "readable"):
            return fingerprint(path)
    except FileError:
        return uuid.uuid4().hex
