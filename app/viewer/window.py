"""The main window: the workbench with its menus, and how it starts, remembers its settings and ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from PyQt6.QtCore import QByteArray, pyqtSignal
from PyQt6.QtGui import QCloseEvent

from ..widgets.theme import THEMES
from ..workers.worker import Job
from .folders import Folders
from .menus import Menus
from .workbench import Workbench

_LAYOUT_VERSION = 1


class Window(Workbench):
    ended = pyqtSignal()

    def __init__(self, folders: Folders) -> None:
        super().__init__(folders)
        self._may_close = False
        self.menus = Menus(self)
        self.conditions_changed.connect(self.menus.update)
        self.theme_changed.connect(self.menus.paint_icons)
        self.command_asked.connect(self.run)
        self.clouds.list.addActions([self.menus.actions[name] for name in ("export", "rename_cloud", "close_cloud")])
        self._restore_settings()
        self.use_tool("inspect")
        self.follow_document()

    def start(self, paths: Sequence[Path]) -> None:
        self.show()
        # A file that was asked for is opened in any case; the sample only if nothing else is.
        recovering = self.recovery.offer()
        if paths:
            self.files.open(paths)
        elif not recovering:
            self.files.open_sample()
        # Loading torch would hold up the points, and then the skins.
        self._when_shown(lambda: self._when_shown(self.models.start))

    def _when_shown(self, action: Callable[[], object]) -> None:
        """After a frame that shows what the files that are being read have given."""
        self.context.reading.submit(Job("", lambda _: None, lambda _: self.stage.after_next_frame(action)))

    def run(self, command: str) -> None:
        self.menus.actions[command].trigger()

    def join(self, seconds: float | None = None) -> bool:
        """After closing: wait for every save, and up to `seconds` for each other worker. False if one is still busy."""
        self.context.writing.join()
        return all([worker.join(seconds) for worker in self.context.workers if worker is not self.context.writing])  # noqa: C419

    def shut_down(self) -> None:
        """Close, whatever is unsaved."""
        if not self._may_close:
            self._may_close = True
            self._save_settings()
            self.stage.tool.leave()
            self.recovery.close()
            for worker in self.context.workers:
                worker.close()
            self.hide()
            self.stage.release_graphics()
            self.ended.emit()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        assert a0 is not None
        if not self._may_close and any(job.title for job in self.context.writing.jobs):
            # Whether anything is unsaved depends on how the saves under way end.
            self.context.writing.submit(Job("", lambda _: None, lambda _: self.close()))
        elif not self._may_close:
            self.files.unless_work_is_lost(self.shut_down)
        a0.setAccepted(self._may_close)

    def _restore_settings(self) -> None:
        settings = self.context.settings
        theme = settings.value("theme", "dark", str)
        self.set_theme(theme if theme in THEMES else "dark")
        self.resize(1360, 860)
        self.reset_layout()
        self.restoreGeometry(settings.value("geometry", QByteArray(), QByteArray))
        self.restoreState(settings.value("layout", QByteArray(), QByteArray), _LAYOUT_VERSION)
        self.cases_dock.hide()
        self.context.segment_by = "class" if settings.value("segment_by", "", str) == "class" else "structure"
        self.stage.set_view(shading=settings.value("shading", True, bool))
        self.clouds.point_size.setValue(settings.value("point_size", 100, int))

    def _save_settings(self) -> None:
        values = {
            "theme": self.theme,
            "segment_by": self.context.segment_by,
            "geometry": self.saveGeometry(),
            "layout": self.saveState(_LAYOUT_VERSION),
            "shading": self.stage.view.shading,
            "point_size": self.clouds.point_size.value(),
        }
        for name, value in values.items():
            self.context.settings.setValue(name, value)
        self.context.settings.sync()
