"""Doing one job for each of many inputs: here, in several processes, or on a Dask cluster."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import typer

from ...core import MedPointsError
from ...core.formats import FileError, IntensityImageError
from .processes import in_processes, on_cluster
from .reporting import complain, printable

Job = Callable[[Path], Any]
_ONE_AT_A_TIME = threading.Lock()
"""A Dask worker's threads share its folder and its streams."""


@dataclass
class Outcome:
    """`printed` is what a job in another process wrote to standard output and to standard error."""

    path: Path
    result: Any = None
    error: str | None = None
    printed: tuple[str, str] = ("", "")


def run_each(paths: list[Path], job: Job, jobs: int = 1, dask: str | None = None) -> Iterator[Outcome]:
    """The outcomes as they come. A job that fails is reported, and the others are still done."""
    failures = 0
    outcomes = (
        (_attempt(job, path) for path in paths) if jobs == 1 and not dask else _in_parallel(paths, job, jobs, dask)
    )
    for done, outcome in enumerate(outcomes, 1):
        for text, stream in zip(outcome.printed, (sys.stdout, sys.stderr), strict=True):
            print(text, end="", file=stream, flush=True)
        if outcome.error:
            complain(outcome.error)
            failures += 1
        yield outcome
        if len(paths) > 1:
            print(f"[{done}/{len(paths)}] {printable(outcome.path)}", file=sys.stderr)
    if failures and len(paths) > 1:
        complain(f"{failures} of {len(paths)} inputs failed.")


def run_or_exit(paths: list[Path], job: Job, jobs: int = 1, dask: str | None = None) -> None:
    if sum(outcome.error is not None for outcome in run_each(paths, job, jobs, dask)):
        raise typer.Exit(1)


def _in_parallel(paths: list[Path], job: Job, jobs: int, dask: str | None) -> Iterator[Outcome]:
    attempt = partial(_attempt_elsewhere, job, Path.cwd())
    for path, outcome in on_cluster(attempt, paths, dask) if dask else in_processes(attempt, paths, jobs):
        yield outcome or Outcome(path, error=f"{path}: Its process was killed, perhaps for lack of memory.")


def _attempt_elsewhere(job: Job, folder: Path, path: Path) -> Outcome:
    """In the command's own folder, since a worker's may hold another patient's file of the same name."""
    if not folder.is_dir():
        return Outcome(path, error=f"{path}: The worker has no folder {folder}. Run the command from a shared one.")
    with _ONE_AT_A_TIME, chdir(folder), redirect_stdout(StringIO()) as results, redirect_stderr(StringIO()) as notes:
        outcome = _attempt(job, path)
    outcome.printed = results.getvalue(), notes.getvalue()
    return outcome


def _attempt(job: Job, path: Path) -> Outcome:
    try:
        return Outcome(path, job(path))
    except IntensityImageError as error:
        return Outcome(path, error=f"{error} The option is --threshold {error.suggested_threshold:g}.")
    except FileError as error:
        return Outcome(path, error=str(error))
    except MedPointsError as error:
        return Outcome(path, error=f"{path}: {error}")
    except BrokenPipeError:
        raise
    # Running out of memory on one file, in NumPy or in torch, is no reason to abandon the others.
    except (MemoryError, OSError, RuntimeError) as error:
        return Outcome(path, error=f"{path}: {type(error).__name__}: {error}")
