"""Questions that wait for an answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import (
    QColorDialog,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QInputDialog,
    QLabel,
    QLayout,
    QMessageBox,
    QWidget,
)

from ...core.anatomy.colours import Colour
from .parts import column

WEIGHTS_SUFFIX = ".safetensors"
_FOLDER = "folder"


def ask(
    parent: QWidget, question: str, detail: str, yes: str, no: str | None = None, back: str = "Cancel"
) -> str | None:
    """The text of the button that was pressed: `yes` or `no`, or None for the way `back`."""
    box = QMessageBox(QMessageBox.Icon.Question, "MedPoints", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{detail}")
    roles = QMessageBox.ButtonRole
    buttons = {
        box.addButton(text, role): text for text, role in ((yes, roles.AcceptRole), (no, roles.DestructiveRole)) if text
    }
    box.setDefaultButton(next(iter(buttons)))
    box.setEscapeButton(box.addButton(back, roles.RejectRole))
    _answered(box)
    return next((text for button, text in buttons.items() if button is box.clickedButton()), None)


def ask_text(parent: QWidget, question: str, text: str) -> str | None:
    dialog = _input(parent, question)
    dialog.setTextValue(text)
    return dialog.textValue() if _answered(dialog) else None


def ask_number(parent: QWidget, question: str, value: float, low: float, high: float, decimals: int) -> float | None:
    dialog = _input(parent, question)
    dialog.setDoubleDecimals(decimals)
    dialog.setDoubleRange(low, high)
    dialog.setDoubleValue(value)
    return dialog.doubleValue() if _answered(dialog) else None


def ask_colour(parent: QWidget, colour: Colour) -> Colour | None:
    dialog = QColorDialog(QColor(*colour), parent)
    if not _answered(dialog):
        return None
    chosen = dialog.selectedColor()
    return chosen.red(), chosen.green(), chosen.blue()


def ask_form(parent: QWidget, title: str, fields: QLayout) -> bool:
    """The fields can be read until control returns to the event loop."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    column(dialog, fields, buttons, margin=12)
    return _answered(dialog)


def files_to_open(parent: QWidget, settings: QSettings, title: str, kinds: Mapping[str, Sequence[str]]) -> list[Path]:
    dialog = _file_dialog(parent, settings, title)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.setNameFilters([*(f"{kind} (*{' *'.join(suffixes)})" for kind, suffixes in kinds.items()), "All files (*)"])
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
    return _chosen(dialog, settings)


def weights_to_open(parent: QWidget, settings: QSettings) -> list[Path]:
    return files_to_open(parent, settings, "Open a weights file", {"Weights": [WEIGHTS_SUFFIX]})


def folder_to_use(parent: QWidget, settings: QSettings, title: str) -> Path | None:
    dialog = _file_dialog(parent, settings, title)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return next(iter(_chosen(dialog, settings)), None)


def file_to_save(parent: QWidget, settings: QSettings, title: str, stem: str, kinds: Mapping[str, str]) -> Path | None:
    """`kinds` describes each suffix. The dialog adds the suffix itself, so that it asks before replacing that file."""
    dialog = _file_dialog(parent, settings, title)
    suffixes = {f"{kind} (*{suffix})": suffix for suffix, kind in kinds.items()}
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(suffixes)
    dialog.setDefaultSuffix(next(iter(kinds)))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(suffixes[chosen]))
    dialog.selectFile(safe_name(stem) + next(iter(kinds)))
    return next(iter(_chosen(dialog, settings)), None)


def safe_name(stem: str) -> str:
    return "".join(letter if letter.isalnum() or letter in " -_" else "_" for letter in stem)


def _input(parent: QWidget, question: str) -> QInputDialog:
    dialog = QInputDialog(parent)
    dialog.setWindowTitle("MedPoints")
    dialog.setLabelText(question)
    for label in dialog.findChildren(QLabel):
        label.setTextFormat(Qt.TextFormat.PlainText)
        label.setWordWrap(True)
    return dialog


def _file_dialog(parent: QWidget, settings: QSettings, title: str) -> QFileDialog:
    return QFileDialog(parent, title, settings.value(_FOLDER, "", str))


def _chosen(dialog: QFileDialog, settings: QSettings) -> list[Path]:
    paths = [Path(name) for name in dialog.selectedFiles()] if _answered(dialog) else []
    if paths:
        settings.setValue(_FOLDER, str(paths[0].parent))
    return paths


def _answered(dialog: QDialog) -> bool:
    answer = dialog.exec()
    dialog.deleteLater()
    return answer == QDialog.DialogCode.Accepted
