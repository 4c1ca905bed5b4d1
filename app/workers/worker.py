"""A thread that runs jobs one at a time, and hands their results to the GUI thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from ...core.progress import Cancelled, Progress


@dataclass(eq=False)
class Job:
    """`work` runs on the worker's thread, and touches no widget; `done` and `failed` run on the GUI thread.

    A new job supersedes any of the same `kind`. One without a `title` is not shown to the user.
    """

    title: str
    work: Callable[[Progress], Any]
    done: Callable[[Any], object] = lambda result: None
    failed: Callable[[Exception], object] | None = None
    kind: str | None = None
    cancellable: bool = True
    share: float = 0.0
    step: str = ""
    cancelled: threading.Event = field(default_factory=threading.Event)


class Worker(QObject):
    changed = pyqtSignal()
    interrupted = pyqtSignal(Job)
    failed = pyqtSignal(Exception)
    """For a job that has no `failed` of its own."""
    _progressed = pyqtSignal()
    _ended = pyqtSignal(Job, object, object)

    def __init__(self, name: str, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.jobs: list[Job] = []
        """Those whose result is still wanted, oldest first."""
        self._pool = ThreadPoolExecutor(1, f"medpoints-{name}")
        self._last: Future[None] | None = None
        self._closed = False
        self._progressed.connect(self.changed, Qt.ConnectionType.QueuedConnection)  # pyright: ignore[reportCallIssue]
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)  # pyright: ignore[reportCallIssue]

    def submit(self, job: Job) -> None:
        if self._closed:
            return
        if job.kind:
            self.cancel(job.kind)
        self.jobs.append(job)
        self._last = self._pool.submit(self._run, job)
        self.changed.emit()

    def cancel(self, kind: str) -> None:
        """Drop the jobs of one kind. A running job stops at its next report of progress."""
        self._drop([job for job in self.jobs if job.kind == kind])

    def interrupt(self) -> None:
        """The user's Cancel, which drops every job that is shown and can be stopped."""
        jobs = [job for job in self.jobs if job.title and job.cancellable]
        self._drop(jobs)
        for job in jobs:
            self.interrupted.emit(job)

    def is_running(self, kind: str) -> bool:
        return any(job.kind == kind for job in self.jobs)

    def close(self) -> None:
        """Take no more jobs and deliver no more results. Jobs that cannot be cancelled still run."""
        self._closed = True
        for job in self.jobs:
            if job.cancellable:
                job.cancelled.set()
        self.jobs = []

    def join(self, seconds: float | None = None) -> bool:
        """After `close`, wait for the thread to end. False if it is still busy."""
        if self._last and wait([self._last], seconds).not_done:
            return False
        self._pool.shutdown()
        return True

    def _drop(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.cancelled.set()
            self.jobs.remove(job)
        self.changed.emit()

    def _run(self, job: Job) -> None:
        def report(share: float, step: str) -> None:
            if job.cancelled.is_set():
                raise Cancelled
            news = step != job.step or share - job.share >= 0.01
            if news:
                job.share, job.step = share, step
                self._progressed.emit()

        try:
            report(0.0, "")
            self._ended.emit(job, job.work(report), None)
        except Cancelled:
            self._ended.emit(job, None, Cancelled())
        except Exception as error:
            self._ended.emit(job, None, error)

    def _deliver(self, job: Job, result: Any, error: BaseException | None) -> None:
        if job not in self.jobs:
            return
        self.jobs.remove(job)
        if error is None:
            done = job.done
        else:
            done, result = job.failed or self.failed.emit, error
        try:
            if not isinstance(error, Cancelled):
                done(result)
        finally:
            self.changed.emit()
