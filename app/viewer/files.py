"""Opening files, and the workspace."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from PyQt6.QtCore import QObject, pyqtSignal

from ...core import formats
from ...core.convert.alignment import over_image
from ...core.data.image import Image
from ...core.errors import MedPointsError
from ...core.formats.folder import files_in
from ...core.formats.loading import load_cloud_or_ct, load_image
from ...core.formats.registry import TABLE, format_name
from ...core.geometry.thresholds import BONE_HOUNSFIELD
from ...core.progress import Progress
from ...resources import SAMPLE_LABEL_MAP
from ..document.layer import Layer, Look
from ..document.workspace import SUFFIX, Workspace, load_workspace, save_workspace
from ..widgets import dialogs
from ..widgets.context import Context
from ..widgets.stage import Stage
from ..widgets.threshold import ask_threshold, middle_sections
from ..workers.worker import Job
from .models import Models

_RECENT, _MOST_RECENT = "recent", 10
_MANY = 5
_SAMPLE_SOURCE = "The sample that comes with MedPoints"


class Session(Protocol):
    """All that a workspace keeps beside its clouds."""

    def use_tool(self, name: str) -> None: ...
    def kept_in(self, workspace: Workspace) -> Workspace: ...
    def restore(self, workspace: Workspace) -> None: ...


class Files(QObject):
    cases_found = pyqtSignal(list)
    """Paths to be reviewed one at a time."""

    def __init__(self, context: Context, stage: Stage, session: Session, models: Models) -> None:
        super().__init__(context)
        self._context, self._document = context, context.document
        self._stage, self._session, self._models = stage, session, models
        self.workspace_path: Path | None = None
        self._as_last_seen: tuple[int, ...] | None = None

    @property
    def recent(self) -> list[Path]:
        # As JSON, because QSettings reads a list of one name back as a list of its letters.
        return [Path(name) for name in json.loads(self._context.settings.value(_RECENT, "[]", str))]

    def forget_recent(self) -> None:
        self._context.settings.remove(_RECENT)

    def choose_files(self) -> None:
        kinds = {"Clouds, meshes, label maps and workspaces": (*formats.READ_SUFFIXES, SUFFIX, "DICOMDIR")}
        self.open(dialogs.files_to_open(self._stage, self._context.settings, "Open", kinds))

    def choose_folder(self) -> None:
        if folder := dialogs.folder_to_use(self._stage, self._context.settings, "Open a folder of masks or meshes"):
            self.open([folder])

    def choose_cases(self) -> None:
        if folder := dialogs.folder_to_use(self._stage, self._context.settings, "Review a folder of cases"):
            if not (cases := _cases_in(folder)):
                raise MedPointsError(f"{folder.name} holds no label map, mesh or folder.")
            self.cases_found.emit(cases)

    def choose_image(self) -> None:
        """To be opened at a threshold. One slice of a DICOM series stands for its folder."""
        kinds = {"Images": formats.READ_SUFFIXES}
        for path in dialogs.files_to_open(self._stage, self._context.settings, "Open an image at a threshold", kinds):
            self._ask_threshold(path.parent if path.suffix.lower() == ".dcm" else path, BONE_HOUNSFIELD)

    def open(self, paths: Iterable[Path]) -> None:
        paths = [path.absolute() for path in paths]
        if len(paths) >= _MANY:
            detail = "As cases they are checked for faults, and shown one at a time."
            answer = dialogs.ask(self._stage, f"Review these {len(paths)} as cases?", detail, "As cases", "Together")
            if answer == "As cases":
                self.cases_found.emit(paths)
            if answer != "Together":
                return
        for path in paths:
            if path.suffix.lower() == SUFFIX:
                self._open_workspace(path)
            elif path.suffix.lower() == dialogs.WEIGHTS_SUFFIX:
                self._models.open_weights(path)
            else:
                self._open_cloud(path)

    def open_sample(self) -> None:
        def work(progress: Progress) -> Layer:
            return Layer.at_first(formats.load(SAMPLE_LABEL_MAP, progress=progress), _SAMPLE_SOURCE, Look())

        self._context.reading.submit(Job("Opening the sample", work, self._add))

    def close_cloud(self) -> None:
        if layer := self._document.active:
            self.unless_work_is_lost(lambda: self._document.remove(layer.key), [layer])

    def workspace(self) -> Workspace:
        layers, active = self._document.layers, self._document.active
        return self._session.kept_in(Workspace(layers, layers.index(active) if active else 0))

    def show_workspace(self, workspace: Workspace, path: Path | None, *, saved: bool = False) -> None:
        """With no `path`, the work is in no workspace of the user's, and unsaved unless it is said to be."""
        self.workspace_path = path
        self._session.use_tool("inspect")
        self._document.reset(workspace.layers, workspace.active, saved=saved or path is not None)
        self._session.restore(workspace)

    def save_workspace(self, *, rename: bool = False, then: Callable[[], object] = lambda: None) -> None:
        path = None if rename else self.workspace_path
        if (
            path
            and not any(job.title == f"Saving {path.name}" for job in self._context.writing.jobs)
            and _state_of(path) not in (self._as_last_seen, None)
        ):
            detail = "Another window or program has saved it since you opened it. Replacing it loses that work."
            answer = dialogs.ask(self._stage, f"{path.name} has changed.", detail, "Save as…", "Replace it")
            if answer is None:
                return
            path = path if answer == "Replace it" else None
        stem = self.workspace_path.stem if self.workspace_path else self._document.layers[0].cloud.name
        kinds = {SUFFIX: "MedPoints workspace"}
        path = path or dialogs.file_to_save(self._stage, self._context.settings, "Save the workspace", stem, kinds)
        if path is None:
            return
        workspace = self.workspace()

        def write(_: Progress) -> tuple[int, ...] | None:
            save_workspace(workspace, path)
            return _state_of(path)

        def saved(state: tuple[int, ...] | None) -> None:
            self.workspace_path, self._as_last_seen = path, state
            self._remember(path)
            self._document.mark_saved(layer.cloud for layer in workspace.layers)
            self._context.tell(f"Saved {path.name}.")
            then()

        self._context.writing.submit(Job(f"Saving {path.name}", write, saved, cancellable=False))

    def unless_work_is_lost(self, then: Callable[[], object], layers: list[Layer] | None = None) -> None:
        """Call `then` once any unsaved work in these layers, or in any, is saved or given up."""
        at_risk = [layer.cloud.name for layer in self._document.unsaved if layers is None or layer in layers]
        if not at_risk:
            then()
            return
        detail = f"The changes to {', '.join(at_risk)} have not been saved."
        answer = dialogs.ask(self._stage, "Save your work first?", detail, "Save workspace", "Discard")
        if answer == "Discard":
            then()
        elif answer:
            self.save_workspace(then=then)

    def _open_workspace(self, path: Path) -> None:
        state = _state_of(path)

        def loaded(workspace: Workspace) -> None:
            self._remember(path)
            before = self._document.unsaved

            def show() -> None:
                # Saving first has made this very file newer than what was just read from it.
                if not (path == self.workspace_path and before and not self._document.unsaved):
                    self._as_last_seen = state
                    self.show_workspace(workspace, path)

            self.unless_work_is_lost(show)

        self._context.reading.submit(Job(f"Opening {path.name}", partial(load_workspace, path), loaded))

    def _open_cloud(self, path: Path, threshold: float | None = None) -> None:
        def work(progress: Progress) -> Layer | Image:
            found = load_cloud_or_ct(path, threshold=threshold, progress=progress)
            return found if isinstance(found, Image) else Layer.at_first(found, str(path))

        def loaded(found: Layer | Image) -> None:
            self._remember(path)
            if isinstance(found, Image):  # behind any label map that was opened with it
                self._context.reading.submit(Job(title, lambda _: found, partial(self._open_ct, path)))
            else:
                self._add(found)

        def failed(error: Exception) -> None:
            if isinstance(error, formats.IntensityImageError) and threshold is None:
                self._ask_threshold(path, error.suggested_threshold)
            elif isinstance(error, MedPointsError) and path.is_dir() and _may_be_cohort(cases := _cases_in(path)):
                if dialogs.ask(self._stage, f"Review {path.name} as {len(cases)} cases?", str(error), "As cases"):
                    self.cases_found.emit(cases)
            else:
                self._context.report(error)

        title = f"Opening {path.name}"
        self._context.reading.submit(Job(title, work, loaded, failed))

    def _ask_threshold(self, path: Path, suggested: float) -> None:
        def ask(sections: list[np.ndarray]) -> None:
            if (chosen := ask_threshold(self._stage, path.name, sections, suggested)) is not None:
                self._open_cloud(path, chosen)

        self._context.reading.submit(Job(f"Reading {path.name}", lambda _: middle_sections(load_image(path)), ask))

    def _open_ct(self, path: Path, image: Image) -> None:
        """Under the label maps that lie on its voxels or, if none is open, as its bones."""
        document, unsaved = self._document, self._document.unsaved
        over = [(each, over_image(each.cloud, image)) for each in document.layers if each.cloud.image is None]
        if own := [(layer, cloud) for layer, cloud in over if cloud]:
            for layer, cloud in own:
                document.edit(f"Open {path.name}", layer.with_cloud(cloud))
                document.mark_saved([] if layer in unsaved else [cloud])
            self._context.tell(f"{path.name} is shown under {own[0][1].name}. Open it again to find its bones.")
            return
        engine = self._context.engine("segment")

        def work(progress: Progress) -> Layer:
            return Layer.of(engine.segment(image, progress), str(path))

        self._context.inference.submit(Job(f"Finding the bones of {path.name}", work, partial(self._add, saved=False)))

    def _add(self, layer: Layer, *, saved: bool = True) -> None:
        images = filter(None, (each.cloud.image for each in self._document.layers if layer.cloud.image is None))
        if over := next(filter(None, (over_image(layer.cloud, image) for image in images)), None):
            layer = layer.with_cloud(over)
        document, stage = self._document, self._stage
        # The sample is somebody else, and gives way to the user's own anatomy.
        held = stage.tool.holds_cloud
        samples = [each for each in document.layers if each.file == _SAMPLE_SOURCE and not held]
        alone = len(samples) == len(document.layers)
        if alone and not (document.undo_title or document.unsaved or self.workspace_path):
            document.reset([layer], saved=saved)
        else:
            for sample in samples:
                document.restyle(sample.with_look(visible=False))
            document.add(f"Open {layer.cloud.name}", [layer], saved=saved, choose=not held)
        if alone:
            stage.face("A")
        stage.fit()
        self._context.tell(*(f"{layer.cloud.name}: {notice}" for notice in layer.cloud.notices))
        frames = {each.cloud.frame is None for each in document.layers if each.look.visible}
        if len(frames) > 1:
            self._context.tell("Not every cloud says what its frame is. If they do not line up, set Frame and Unit.")

    def _remember(self, path: Path) -> None:
        paths = [path, *(other for other in self.recent if other != path)]
        self._context.settings.setValue(_RECENT, json.dumps([str(each) for each in paths[:_MOST_RECENT]]))


def _cases_in(folder: Path) -> list[Path]:
    """Each file that is not a table, and each folder, is one."""
    folders = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
    return [*(path for path in files_in(folder) if format_name(path) != TABLE.name and path.parent == folder), *folders]


def _may_be_cohort(cases: list[Path]) -> bool:
    """The slices of a DICOM series that cannot be read are not."""
    return sum(path.suffix.lower() != ".dcm" for path in cases) > 1


def _state_of(path: Path) -> tuple[int, ...] | None:
    """Differs after any save of the file, each of which makes a new one. None if there is no such file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
