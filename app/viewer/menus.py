"""Makes the actions, the menus and the toolbar from the commands, and keeps them up to date."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import qtawesome
from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QAction, QKeySequence
from PyQt6.QtWidgets import QMenu, QMenuBar, QToolBar

from ..widgets.parts import menu_text
from ..widgets.theme import Theme
from ..workers.models import TASKS
from .commands import MENUS, TOOLBAR, Command, commands_of
from .workbench import Workbench


class Menus:
    def __init__(self, window: Workbench) -> None:
        self._window = window
        self._commands = commands_of(window)
        self.actions = {name: self._action(command) for name, command in self._commands.items()}
        self.by_title: dict[str, QMenu] = {}
        bar = QMenuBar(window)
        window.setMenuBar(bar)
        for title, entries in MENUS.items():
            menu = self.by_title[title.replace("&", "")] = QMenu(title, window)
            self._add(menu, entries)
            bar.addMenu(menu)
        toolbar = QToolBar("Toolbar", window)
        toolbar.setObjectName("toolbar")
        toolbar.setMovable(False)
        toolbar.setIconSize(QSize(22, 22))
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self._add(toolbar, TOOLBAR)
        window.addToolBar(toolbar)

    def update(self) -> None:
        document = self._window.context.document
        for name, command in self._commands.items():
            self.actions[name].setEnabled(bool(command.enabled()))
            if command.checked:
                self.actions[name].setChecked(command.checked())
        for name, step in (("undo", document.undo_title), ("redo", document.redo_title)):
            self.actions[name].setText(self._commands[name].title + (f": {menu_text(step)}" if step else ""))

    def paint_icons(self, theme: Theme) -> None:
        for name, command in self._commands.items():
            if command.icon:
                self.actions[name].setIcon(
                    qtawesome.icon(f"mdi6.{command.icon}", color=theme.text, color_disabled=theme.line)
                )

    def _action(self, command: Command) -> QAction:
        action = QAction(command.title, self._window)
        bound = (
            QKeySequence.keyBindings(key) if isinstance(key, QKeySequence.StandardKey) else [QKeySequence(key)]
            for key in command.keys
        )
        # Without repeats: Qt ignores a key that is bound twice.
        action.setShortcuts(list({key.toString(): key for keys in bound for key in keys}.values()))
        key = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setIconText(command.short)
        action.setToolTip(command.title.removesuffix("…") + f"  ({key})" * bool(key))
        action.setIconVisibleInMenu(False)
        action.setCheckable(command.checked is not None)
        action.triggered.connect(lambda: self._run(command))
        return action

    def _run(self, command: Command) -> None:
        try:
            command.run()
        finally:
            self.update()

    def _add(self, owner: QMenu | QToolBar, entries: str) -> None:
        models = self._window.models
        submenus: dict[str, dict[str, Callable[[QMenu], None]]] = {
            "RECENT": {"Open recent": self._fill_recent},
            "PANELS": {
                "Panels": lambda menu: menu.addActions(
                    filter(None, (dock.toggleViewAction() for dock in (*self._window.docks, self._window.cases_dock)))
                )
            },
            "WEIGHTS": {f"{title} model": partial(models.fill_weights_menu, task) for task, title in TASKS.items()},
            "DEVICE": {"Device": models.fill_device_menu},
        }
        for entry in entries.split():
            if entry == "|":
                owner.addSeparator()
            elif entry in self.actions:
                owner.addAction(self.actions[entry])
            else:
                for title, fill in submenus[entry].items():
                    menu = self.by_title[title] = QMenu(title, owner)
                    menu.aboutToShow.connect(partial(fill, menu))
                    owner.addAction(menu.menuAction())

    def _fill_recent(self, menu: QMenu) -> None:
        files = self._window.files
        menu.clear()
        for path in files.recent:
            menu.addAction(menu_text(str(path)), partial(files.open, [path]))
        menu.addSeparator()
        menu.addAction("Clear this list", files.forget_recent)
