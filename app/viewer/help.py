"""The Help menu's windows."""

from __future__ import annotations

import re
from importlib.metadata import version
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QAction, QKeySequence, QTextCursor
from PyQt6.QtWidgets import QDialog, QDialogButtonBox, QPlainTextEdit, QTextBrowser, QWidget

from ...resources import ROOT, SAMPLE
from ..widgets.parts import Table, column, label

MANUAL = ROOT.parent / "docs" / "viewer.md"
_MOUSE = (
    ("Rotate", "Drag, or the arrow keys"),
    ("Pan", "Shift+drag, or middle drag"),
    ("Zoom", "Scroll, or right drag"),
    ("Spin", "Ctrl+drag"),
    ("Turn about a point", "Double-click it"),
    ("Look from one side", "Click its letter in the corner"),
)


def show_manual(window: QWidget) -> None:
    page = QTextBrowser()
    page.setOpenLinks(False)
    # The pictures are wider than the dialog, and are of the window that is behind it.
    page.setMarkdown(re.sub(r"(?m)^!\[.*", "", MANUAL.read_text("utf-8")))
    page.setMinimumSize(760, 560)
    _show(window, "Manual", page)


def show_shortcuts(window: QWidget) -> None:
    keyed = [action for action in window.findChildren(QAction) if action.shortcuts()]
    native = QKeySequence.SequenceFormat.NativeText
    keys = [(action.toolTip().partition("  (")[0], action.shortcut().toString(native)) for action in keyed]
    table = Table(most_rows=26)
    table.fill(("Command", "Keys"), [*_MOUSE, *keys])
    _show(window, "Keys and mouse", table)


def show_log(window: QWidget, path: Path) -> None:
    text = _text(path.read_text("utf-8", "replace") if path.exists() else "")
    text.moveCursor(QTextCursor.MoveOperation.End)
    _show(window, "Log", label(str(path), "hint"), text)


def show_about(window: QWidget) -> None:
    words = (
        f"MedPoints {version('medpoints')} names, segments and completes anatomical point clouds with a state space "
        "model. It is for research, and is not a medical device.\n\n"
        "The code is under GPL-3.0 and the weights under CC BY-SA 4.0. The sample's credit and licence:"
    )
    _show(window, "About MedPoints", label(words), _text((SAMPLE.parent / "LICENSE").read_text("utf-8")))


def _text(words: str) -> QPlainTextEdit:
    widget = QPlainTextEdit(words)
    widget.setReadOnly(True)
    widget.setMinimumHeight(300)
    return widget


def _show(window: QWidget, title: str, *parts: QWidget) -> None:
    dialog = QDialog(window)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setMinimumWidth(560)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.close)
    column(dialog, *parts, buttons, margin=12)
    dialog.show()
