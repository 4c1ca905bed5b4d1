"""Keeps unsaved work in a workspace file of its own, and offers it back after a crash.

Each window locks its file. A file whose lock can be taken belongs to a process that has died.
"""

from __future__ import annotations

from datetime import datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

from PyQt6.QtCore import QLockFile, QTimer
from PyQt6.QtWidgets import QWidget

from ..document.workspace import SUFFIX, Workspace, load_workspace, save_workspace
from ..widgets import dialogs
from ..widgets.context import Context
from ..workers.worker import Job
from .files import Files

_LEAST_DELAY_MS = 2000
_POINTS_PER_MS = 200
"""Large clouds are written less often, so that the disk is mostly idle."""


class Recovery:
    def __init__(self, context: Context, files: Files, parent: QWidget, folder: Path) -> None:
        self._context, self._files, self._parent, self._folder = context, files, parent, folder
        self.path = folder / f"{uuid4().hex}{SUFFIX}"
        self._lock = _lock_of(self.path)
        self._kept: list[object] = []
        self._timer = QTimer(parent)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._keep)
        self._context.changed.connect(self._schedule)

    def offer(self) -> bool:
        """Ask about the latest work that a crash left behind. True if it is being opened."""
        for path in sorted(self._folder.glob(f"[!.]*{SUFFIX}"), key=lambda each: -each.stat().st_mtime):
            lock = _lock_of(path)
            if not lock.tryLock(0):
                continue
            detail = f"It had unsaved work from {datetime.fromtimestamp(path.stat().st_mtime):%d %B, %H:%M}."
            answer = dialogs.ask(
                self._parent, "MedPoints did not close properly.", detail, "Recover", "Discard", "Later"
            )
            if answer == "Recover":
                self._context.reading.submit(
                    Job("Recovering", partial(load_workspace, path), partial(self._adopt, path, lock))
                )
                return True
            if answer == "Discard":
                path.unlink()
            lock.unlock()
        return False

    def close(self) -> None:
        """The user has saved the work or given it up."""
        self._timer.stop()
        self._context.writing.cancel("recovery")
        self._context.writing.submit(Job("", lambda _: self._remove(), cancellable=False))

    def _adopt(self, path: Path, lock: QLockFile, workspace: Workspace) -> None:
        def show() -> None:
            self._files.show_workspace(workspace, None)
            self._lock.tryLock(0)
            path.replace(self.path)
            lock.unlock()

        self._files.unless_work_is_lost(show)

    def _schedule(self) -> None:
        # Not restarted by each edit, or steady work would never be written.
        if not self._timer.isActive():
            points = sum(len(layer.cloud) for layer in self._context.document.layers)
            self._timer.start(_LEAST_DELAY_MS + points // _POINTS_PER_MS)

    def _keep(self) -> None:
        document = self._context.document
        clouds: list[object] = [layer.cloud for layer in document.layers] if document.unsaved else []
        if clouds != self._kept:
            self._kept = clouds
            work = partial(self._write, self._files.workspace()) if clouds else self._remove
            self._context.writing.submit(Job("", lambda _: work(), kind="recovery"))

    def _write(self, workspace: Workspace) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        save_workspace(workspace, self.path)

    def _remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self._lock.unlock()


def _lock_of(path: Path) -> QLockFile:
    lock = QLockFile(str(path.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # a lock is stale when its process has gone, never because it is old
    return lock
