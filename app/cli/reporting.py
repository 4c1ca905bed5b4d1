"""What the commands say. Results go to standard output, and everything else to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer

from ...core import MedPointsError
from ...core.formats import FileError, IntensityImageError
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


def run_each(paths: list[Path], job: Callable[[Path], None]) -> dict[Path, str]:
    """Do the job for every path, reporting those that fail. Returns their messages."""
    failures = {}
    for path in paths:
        try:
            job(path)
        except IntensityImageError as error:
            failures[path] = f"{error} The option is --threshold {error.suggested_threshold:g}."
        except FileError as error:
            failures[path] = str(error)
        except MedPointsError as error:
            failures[path] = f"{path}: {error}"
        except BrokenPipeError:
            raise
        # Running out of memory on one file, in NumPy or in torch, is no reason to abandon the others.
        except (MemoryError, OSError, RuntimeError) as error:
            failures[path] = f"{path}: {type(error).__name__}: {error}"
        if path in failures:
            complain(failures[path])
    if failures and len(paths) > 1:
        complain(f"{len(failures)} of {len(paths)} inputs failed.")
    return failures


def run_or_exit(paths: list[Path], job: Callable[[Path], None]) -> None:
    if run_each(paths, job):
        raise typer.Exit(1)
