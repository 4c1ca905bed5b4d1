"""What the commands say. Results go to standard output, and everything else to standard error."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer

from ...core import MedPointsError
from ...core.progress import Progress, silent


def printable(text: object) -> str:
    """Text from a file, with the control characters that a terminal would obey spelt out."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


def say(text: object) -> None:
    print(printable(text))


def note(text: str) -> None:
    print(f"Note: {printable(text)}", file=sys.stderr)


def note_each(path: Path, notices: Iterable[str]) -> None:
    for notice in dict.fromkeys(notices):
        note(f"{path}: {notice}")


def complain(message: str) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)


def fail(message: str) -> NoReturn:
    complain(message)
    raise typer.Exit(1)


@contextmanager
def or_fail() -> Iterator[None]:
    """For a step outside any one input's job, without which the batch cannot go on."""
    try:
        yield
    except MedPointsError as error:
        fail(str(error))


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar that vanishes when the block ends, if a person is watching."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield silent
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, step: bar.update(task, completed=done, description=printable(step))
