"""What every part of one window shares."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from PyQt6.QtCore import QObject, QSettings, pyqtSignal

from ...core.errors import MedPointsError
from ...resources import WEIGHTS
from ..document.document import Document
from ..document.layer import Layer
from ..workers.models import TASKS, Engine
from ..workers.worker import Job, Worker

T = TypeVar("T")
log = logging.getLogger("medpoints.viewer")


class Context(QObject):
    changed = pyqtSignal()
    """The document has."""
    models_changed = pyqtSignal()
    told = pyqtSignal(str, bool)
    """A message for the user, and whether it is an error."""
    structure_chosen = pyqtSignal(str)

    def __init__(self, settings: QSettings, parent: QObject) -> None:
        super().__init__(parent)
        self.settings = settings
        self.document = Document()
        self.document.watch(self.changed.emit)
        # Apart, so that a slow model never holds up a save. The models must have one thread to themselves.
        self.reading, self.writing, self.inference, self.measuring, self.editing = self.workers = tuple(
            Worker(name, self) for name in ("reading", "writing", "inference", "measuring", "editing")
        )
        for worker in self.workers:
            worker.failed.connect(self.report)
        self.device: str | None = None
        self.segment_by = "structure"
        self.weights: dict[str, str] = {}
        """The task of each weights file that the user has opened."""
        self.chosen_weights: dict[str, str | None] = dict.fromkeys(TASKS)

    def engine(self, task: str) -> Engine:
        return Engine(self.chosen_weights[task], self.device, self.segment_by)

    def whole_cloud_models(self) -> dict[str | None, str]:
        """The title of each weights file whose model segments or classifies."""
        own = {path: weights_title(path) for path, task in self.weights.items() if task != "complete"}
        return {None: "Shipped segmenter", str(WEIGHTS / "classify.safetensors"): "Shipped classifier"} | own

    def choose_weights(self, task: str, path: str | None) -> None:
        self.chosen_weights[task] = path
        self.models_changed.emit()

    def open_weights(self, path: Path, then: Callable[[str, str], object]) -> None:
        """Learn what a weights file is for, and call `then` with that task and the path."""

        def opened(task: str) -> None:
            if task not in TASKS:
                raise MedPointsError(f"{path.name} holds a model for {task!r}, which the viewer does not run.")
            self.weights[str(path)] = task
            self.models_changed.emit()
            then(task, str(path))

        self.inference.submit(Job(f"Opening {path.name}", lambda _: Engine(str(path)).task(), opened))

    def unchanged(self, layer: Layer) -> Layer | None:
        """The layer as it is shown now, unless it has been edited or closed."""
        now = self.document.layer(layer.key)
        return now if now and now.cloud is layer.cloud else None

    def work_on(
        self, title: str, layer: Layer | None, work: Callable[[Layer], T], done: Callable[[Layer, T], object]
    ) -> None:
        """Prepare an edit off the GUI thread. If another edit gets there first, this one is prepared afresh."""
        if layer is None:
            return

        resets = self.document.resets

        def arrived(result: T) -> None:
            if now := self.unchanged(layer):
                done(now, result)
            elif (now := self.document.layer(layer.key)) and self.document.resets == resets:
                self.work_on(title, now, work, done)

        self.editing.submit(Job(title, lambda _: work(layer), arrived))

    def tell(self, *messages: str) -> None:
        for message in messages:
            log.info(message)
            self.told.emit(message, False)

    def report(self, error: BaseException) -> None:
        if isinstance(error, MedPointsError):
            log.warning("%s", error)
            message = str(error)
        else:
            log.error("Unexpected error", exc_info=error)
            message = f"Something went wrong: {type(error).__name__}: {error}\nHelp ▸ Show log has the details."
            if isinstance(error, MemoryError):
                message = "There is not enough memory for that."
            elif isinstance(error, OSError) and error.strerror:
                message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
        self.told.emit(message, True)


def weights_title(path: str | None) -> str:
    """With its folder, since every training run gives its weights the same name."""
    return "Shipped model" if path is None else f"{Path(path).parent.name}/{Path(path).stem}"
