"""The searchable list of a cloud's structures, which is also the legend."""

from __future__ import annotations

from typing import Any

import numpy as np
from PyQt6.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, Qt, pyqtSignal
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QLineEdit, QTreeView, QWidget

from ...core.analysis.measurements import Measurement, measure
from ...core.anatomy.names import natural
from ...core.data.results import Rows
from ..document import edits
from ..document.layer import Layer
from ..document.placement import figure
from ..document.structures import ListedStructure, structures_in
from ..workers.worker import Job
from . import dialogs
from .context import Context
from .parts import RIGHT, button, column, label, row, stretch_first_column, swatch
from .stage import Stage

_Role = Qt.ItemDataRole
_HEADINGS = ("Structure", "Points", "Dice", "ml")
_ROOT = QModelIndex()


class _Rows(QAbstractTableModel):
    toggled = pyqtSignal(int)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.structures: list[ListedStructure] = []
        self.hidden: frozenset[int] = frozenset()
        self.dice: dict[int, float] = {}
        self.measurements: dict[int, Measurement] = {}

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.structures)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return len(_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        return {_Role.DisplayRole: _HEADINGS[section], _Role.TextAlignmentRole: RIGHT if section else None}.get(
            _Role(role)
        )

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsUserCheckable

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        structure = self.structures[index.row()]
        if role == _Role.DisplayRole:
            dice, measured = self.dice.get(structure.label), self.measurements.get(structure.label)
            figures = "" if dice is None else f"{dice:.2f}", _volume_text(measured) if measured else ""
            return (structure.name, f"{structure.count:,}", *figures)[index.column()]
        if index.column():
            return RIGHT if role == _Role.TextAlignmentRole else None
        if role == _Role.CheckStateRole:
            return Qt.CheckState.Unchecked if structure.label in self.hidden else Qt.CheckState.Checked
        return swatch(structure.colour) if role == _Role.DecorationRole else None

    def setData(self, index: QModelIndex, value: Any, role: int = _Role.EditRole) -> bool:
        self.toggled.emit(self.structures[index.row()].label)
        return True


class StructuresPanel(QWidget):
    asked = pyqtSignal(str)
    """The name of a command."""

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self._context, self._document, self._stage = context, context.document, stage
        self.summary = label(kind="hint")
        self.search = QLineEdit()
        self.search.setPlaceholderText("Search")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self._follow_document)
        self.rows = _Rows(self)
        self.rows.toggled.connect(lambda label: self._hide(self.rows.hidden ^ {label}))
        self.view = QTreeView()
        self.view.setModel(self.rows)
        self.view.setRootIsDecorated(False)
        self.view.setUniformRowHeights(True)
        self.view.setSelectionMode(QTreeView.SelectionMode.ExtendedSelection)
        self.view.clicked.connect(self._announce)
        self.view.doubleClicked.connect(lambda index: index in self.view.selectedIndexes() and self.isolate())
        self._header = stretch_first_column(self.view)
        self._header.setSectionsClickable(True)
        self._header.setSortIndicatorShown(True)
        self._header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self._header.sortIndicatorChanged.connect(self._follow_document)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        for title, handler in (
            ("Isolate", self.isolate),
            ("Hide", self.hide_chosen),
            ("Zoom to", self.zoom),
            ("Rename or merge…", self.rename),
            ("Copy to a new cloud", self.extract),
        ):
            action = QAction(title, self)
            action.triggered.connect(handler)
            self.view.addAction(action)
        self.isolate_button = button("Isolate", self.isolate)
        self.show_all_button = button("Show all", self.show_all)
        self._list = QWidget()
        buttons = row(self.isolate_button, button("Hide", self.hide_chosen), self.show_all_button)
        self.export_button = button("Export each structure…", lambda: self.asked.emit("export_structures"))
        self.figures, self.measure_button = label(kind="hint"), button("Estimate the volumes", self.measure)
        self._measured: tuple[object, ...] = ()
        if selection := self.view.selectionModel():
            selection.selectionChanged.connect(self._show_figures)
        column(
            self._list, self.search, self.view, self.figures, buttons, self.measure_button, self.export_button, margin=0
        )
        layout = column(self, self.summary, self._list)
        layout.setStretchFactor(self._list, 1)
        layout.addStretch()
        context.changed.connect(self._follow_document)
        context.structure_chosen.connect(self._select)
        self._follow_document()

    @property
    def chosen(self) -> set[int]:
        """The selected structures, or failing that all that a search has found."""
        found = {structure.label for structure in self.rows.structures} if self.search.text() else set()
        return self._selected or found

    def isolate(self) -> None:
        layer = self._document.active
        if layer and layer.labelling and self._has_chosen():
            self._hide(frozenset(layer.labelling.used) - self.chosen)

    def hide_chosen(self) -> None:
        if self._has_chosen():
            self._hide(self.rows.hidden | self.chosen)

    def show_all(self) -> None:
        self._hide(frozenset())

    def zoom(self) -> None:
        layer = self._document.active
        if layer and layer.labelling and self._has_chosen():
            self._stage.fit([(layer.placement, np.isin(layer.labelling.ids, list(self.chosen)))])

    def extract(self) -> None:
        if (layer := self._document.active) and self._has_chosen():
            part = edits.extracted(layer, self.chosen)
            self._document.restyle(layer.with_look(visible=False))
            self._document.add("Copy to a new cloud", [part], saved=False)

    def measure(self) -> None:
        def arrived(rows: Rows[Measurement]) -> None:
            self.rows.measurements = {row.label: row for row in rows}
            self._follow_document()

        if layer := self._document.active:
            cloud, title = layer.as_listed, "" if layer.cloud.source else "Reconstructing the surfaces"
            self._context.measuring.submit(
                Job(title, lambda bar: measure(cloud, progress=bar), arrived, kind="measure")
            )

    def rename(self) -> None:
        layer = self._document.active
        if not (layer and layer.labelling and self._has_chosen()):
            return
        labels = sorted(self.chosen)
        question = "New name. The name of another structure merges them."
        name = dialogs.ask_text(self, question, layer.labelling.name_of(labels[0]))
        if name is not None and (now := self._document.layer(layer.key)) and now.cloud is layer.cloud:
            for each in labels:
                now = edits.renamed(now, each, name)
            self._document.edit("Rename", now)

    @property
    def _selected(self) -> set[int]:
        return {self.rows.structures[index.row()].label for index in self.view.selectedIndexes()}

    def _has_chosen(self) -> bool:
        if not self.chosen:
            self._context.tell("Choose a structure first, in the list or in the view.")
        return bool(self.chosen)

    def _hide(self, labels: frozenset[int]) -> None:
        if layer := self._document.active:
            self._document.restyle(layer.with_hidden(labels))

    def _announce(self, index: QModelIndex) -> None:
        # A click on a tick box selects nothing, and must not change what the brush paints.
        if index in self.view.selectedIndexes():
            self._context.structure_chosen.emit(self.rows.structures[index.row()].name)

    def _select(self, name: str) -> None:
        for place, structure in enumerate(self.rows.structures):
            if structure.name == name and structure.label not in self._selected and not self.view.hasFocus():
                self.view.setCurrentIndex(self.rows.index(place, 0))

    def _follow_document(self) -> None:
        layer = self._document.active
        labelling = layer and layer.labelling
        self._list.setVisible(labelling is not None)
        self.summary.setText(_summary(layer))
        rows = self.rows
        rows.hidden = layer.hidden if layer else frozenset()
        rows.dice = layer.agreement.dice_by_label if layer and layer.lists_prediction and layer.agreement else {}
        self._keep_measuring(layer)
        words = self.search.text().casefold().replace("_", " ").split()
        listed = [s for s in structures_in(labelling) if all(w in s.name.casefold() for w in words)]
        volumes = {label: np.nan_to_num(each.volume_ml) for label, each in rows.measurements.items()}
        keys = (
            *(lambda s: natural(s.name), lambda s: s.count),
            *(lambda s: rows.dice.get(s.label, 2), lambda s: volumes.get(s.label, 0)),
        )
        descending = self._header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        listed.sort(key=keys[self._header.sortIndicatorSection()], reverse=descending)
        if listed != rows.structures:
            self._relist(listed)
        elif listed:
            rows.dataChanged.emit(rows.index(0, 0), rows.index(len(listed) - 1, len(_HEADINGS) - 1))
        self.view.setColumnHidden(2, not rows.dice)
        self.view.setColumnHidden(1, bool(rows.measurements))
        self.view.setColumnHidden(3, not rows.measurements)
        self.measure_button.setVisible(bool(layer and not layer.cloud.source and not rows.measurements))
        self.show_all_button.setEnabled(bool(rows.hidden))
        self._show_figures()

    def _keep_measuring(self, layer: Layer | None) -> None:
        """A source is measured after every edit. Bare points take seconds to reconstruct, so they wait to be asked."""
        now = (layer.labelling, layer.cloud.mm_per_unit, layer.cloud.frame) if layer and layer.labelling else ()
        if now != self._measured:
            self._measured, self.rows.measurements = now, {}
            self._context.measuring.cancel("measure")
            if layer and now and layer.cloud.source:
                self.measure()

    def _show_figures(self) -> None:
        chosen = [self.rows.measurements[label] for label in self._selected if label in self.rows.measurements]
        self.figures.setVisible(len(chosen) == 1 and bool(chosen[0].pieces))
        if len(chosen) == 1:
            one = chosen[0]
            self.figures.setText(
                f"{_volume_text(one)} ml, {figure(one.area_mm2)} mm², {' × '.join(map(figure, one.extent_mm))} mm, "
                f"{one.pieces} piece{'s' * (one.pieces > 1)}" + ", partly generated" * one.generated
            )

    def _relist(self, listed: list[ListedStructure]) -> None:
        selected = {structure.name for structure in self.rows.structures if structure.label in self._selected}
        self.rows.beginResetModel()
        self.rows.structures = listed
        self.rows.endResetModel()
        selection, flags = self.view.selectionModel(), QItemSelectionModel.SelectionFlag
        for place, structure in enumerate(listed):
            if selection and structure.name in selected:
                selection.select(self.rows.index(place, 0), flags.Select | flags.Rows)


def _volume_text(measured: Measurement) -> str:
    return "≈ " * (measured.basis == "reconstructed") + figure(measured.volume_ml) if measured.pieces else ""


def _summary(layer: Layer | None) -> str:
    if layer is None:
        return ""
    if layer.labelling is None:
        return "Press S to segment this cloud." + " Its own labels are under Colour by." * bool(layer.file_labelling)
    count = sum(label != 0 for label in layer.labelling.used)
    if not layer.lists_prediction:
        return f"{count:,} in the file."
    judged = layer.agreement
    if judged is None or judged.mean_dice is None:
        return f"{count:,} predicted."
    return (
        f"{count:,} predicted. Against the file's labels: mean Dice {judged.mean_dice:.2f}, {judged.share:.0%} agree."
    )
