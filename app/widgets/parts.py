"""Small pieces that the panels are built from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtGui import QColor, QIcon, QPixmap
from PyQt6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QSlider,
    QTreeView,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from ...core.anatomy.colours import Colour

Handler = Callable[[], object]
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def label(text: str = "", kind: str = "", *, wrap: bool = True) -> QLabel:
    """Every label is made here: Qt would take a name such as "<b>liver" for markup."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setWordWrap(wrap)
    widget.setProperty("kind", kind)
    return widget


def menu_text(text: str) -> str:
    """The user's text for a menu or a button, where "&" would mark a shortcut."""
    return text.replace("&", "&&").replace("\t", " ")


def button(text: str, pressed: Handler, kind: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setProperty("kind", kind)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.clicked.connect(lambda: pressed())
    return widget


def check_box(text: str, toggled: Handler, *, checked: bool = False) -> QCheckBox:
    widget = QCheckBox(text)
    widget.setChecked(checked)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.clicked.connect(lambda: toggled())
    return widget


def slider(low: int, high: int, value: int, moved: Handler) -> QSlider:
    widget = QSlider(Qt.Orientation.Horizontal)
    widget.setRange(low, high)
    widget.setValue(value)
    widget.setPageStep(max((high - low) // 10, 1))
    widget.valueChanged.connect(lambda: moved())
    return widget


def number_box(
    low: float, high: float, value: float, suffix: str, changed: Handler, step: float = 1, decimals: int = 1
) -> QDoubleSpinBox:
    box = QDoubleSpinBox()
    box.setKeyboardTracking(False)
    box.setRange(low, high)
    box.setDecimals(decimals)
    box.setSingleStep(step)
    box.setSuffix(suffix)
    box.setValue(value)
    if not suffix:  # three to a row, in a panel that their range would otherwise widen
        box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        box.setMinimumWidth(box.fontMetrics().horizontalAdvance("-000.0"))
    box.valueChanged.connect(lambda: changed())
    return box


def set_quietly(widget: Any, value: float) -> None:
    with QSignalBlocker(widget):
        widget.setValue(value)


class Choice(QComboBox):
    """Picks one of some Python values. `chosen` is called only when the user picks."""

    def __init__(self, chosen: Handler, titles: dict[Any, str] | None = None) -> None:
        super().__init__()
        self._titles: dict[Any, str] = {}
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(8)
        self.setMaxVisibleItems(20)
        self.activated.connect(lambda: chosen())
        self.offer(titles or {}, None)

    @property
    def value(self) -> Any:
        return list(self._titles)[self.currentIndex()] if self._titles else None

    def offer(self, titles: dict[Any, str], value: Any) -> None:
        if list(titles.items()) != list(self._titles.items()):
            self._titles = titles
            self.clear()
            self.addItems(titles.values())
        self.select(value)

    def select(self, value: Any) -> None:
        self.setCurrentIndex(list(self._titles).index(value) if value in self._titles else 0)


class Table(QTreeWidget):
    """A few rows of figures, as tall as they are, or with a scroll bar past `most_rows`."""

    def __init__(self, most_rows: int = 14) -> None:
        super().__init__()
        self._most_rows = most_rows
        self.setRootIsDecorated(False)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.hide()

    def fill(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self.clear()
        self.setColumnCount(len(headings))
        self.setHeaderLabels(headings)
        for row in rows:
            item = QTreeWidgetItem(self, row)
            for column in range(1, len(row)):
                item.setTextAlignment(column, RIGHT)
        if heading := self.headerItem():
            for column in range(1, len(headings)):
                heading.setTextAlignment(column, RIGHT)
        header, count = stretch_first_column(self), self.topLevelItemCount()
        header.setMinimumSectionSize(self.fontMetrics().horizontalAdvance("00.0 mm") + 12)
        self.setFixedHeight(header.sizeHint().height() + self.sizeHintForRow(0) * min(count, self._most_rows) + 6)
        self.setVisible(count > 0)


def stretch_first_column(view: QTreeView) -> QHeaderView:
    header = view.header()
    assert header is not None
    header.setStretchLastSection(False)
    header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return header


@cache
def swatch(colour: Colour) -> QIcon:
    square = QPixmap(12, 12)
    square.fill(QColor(*colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon


def row(*parts: QWidget | QLayout) -> QHBoxLayout:
    layout = QHBoxLayout()
    _add(layout, parts)
    return layout


def column(owner: QWidget, *parts: QWidget | QLayout, margin: int = 9) -> QVBoxLayout:
    layout = QVBoxLayout(owner)
    layout.setContentsMargins(margin, margin // 2, margin, margin)
    _add(layout, parts)
    return layout


def form(rows: Mapping[str, QWidget | QLayout]) -> QFormLayout:
    layout = QFormLayout()
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for title, part in rows.items():
        layout.addRow(title, part)
    return layout


def _add(layout: QHBoxLayout | QVBoxLayout, parts: Iterable[QWidget | QLayout]) -> None:
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
