"""The searchable tree of a cloud's structures, which is also the legend."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from PyQt6.QtCore import QItemSelectionModel, QModelIndex, Qt, pyqtSignal
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QLineEdit, QTreeView, QWidget

from ...core.analysis.measurements import Measurement, measured
from ...core.analysis.overlap import left_as_in_the_file
from ..document import edits
from ..document.layer import Layer
from ..document.placement import figure
from ..document.structures import Volume, structures_in, volume_text, volumes_in
from ..workers.worker import Job
from .context import Context
from .corrections import Corrections
from .parts import button, column, form, label, row, set_quietly, slider, stretch_first_column
from .stage import Stage
from .structure_rows import CUT_OFF, HEADINGS, Branch, StructureRows

_Flag = QItemSelectionModel.SelectionFlag
_FEW = 24
"""No more structures than this are listed with every class open."""


class StructuresPanel(QWidget):
    asked = pyqtSignal(str)
    """The name of a command."""

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self._context, self._document, self._stage = context, context.document, stage
        self.corrections = Corrections(context, stage)
        self.summary = label(kind="hint")
        self.search = QLineEdit()
        self.search.setPlaceholderText("Search")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self._follow_document)
        self.rows = StructureRows(self)
        self.rows.toggled.connect(self._toggle)
        self.view = QTreeView()
        self.view.setModel(self.rows)
        self.view.setIndentation(12)
        self.view.setExpandsOnDoubleClick(False)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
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
            ("Swap the two names", self.swap_names),
            ("Swap with the other side", lambda: self._with_chosen(self.corrections.swap_sides)),
            ("Colour…", self.recolour),
            ("Copy to a new cloud", self.extract),
        ):
            action = QAction(title, self)
            action.triggered.connect(lambda _, handler=handler: handler())
            self.view.addAction(action)
        self.isolate_button = button("Isolate", self.isolate)
        self.show_all_button = button("Show all", self.show_all)
        self._list = QWidget()
        buttons = row(self.isolate_button, button("Hide", self.hide_chosen), self.show_all_button)
        self.export_button = button("Export…", lambda: self.asked.emit("export"))
        self.figures, self.measure_button = label(kind="hint"), button("Estimate the volumes", self.measure)
        self.opacity, self._appearance = slider(5, 100, 100, self._set_opacity), QWidget()
        self.colour_button = button("Colour…", self.recolour)
        column(self._appearance, form({"Opacity": row(self.opacity, self.colour_button)}), margin=0)
        self._measured: tuple[object, ...] = ()
        self._described: int | None = None
        if selection := self.view.selectionModel():
            selection.selectionChanged.connect(self._show_figures)
        below = self.figures, self._appearance, buttons, self.measure_button, self.export_button
        column(self._list, self.search, self.view, *below, margin=0)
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
        def made(layer: Layer, part: Layer) -> None:
            self._document.restyle(layer.with_look(visible=False))
            self._document.add("Copy to a new cloud", [part], saved=False)

        if self._has_chosen():
            self._context.work_on("Copying", self._document.active, partial(edits.extracted, labels=self.chosen), made)

    def measure(self) -> None:
        def arrived(volumes: dict[int, Volume]) -> None:
            self.rows.volumes = volumes
            self._follow_document()

        if layer := self._document.active:
            title = "" if layer.cloud.source else "Reconstructing the surfaces"
            self._context.measuring.submit(Job(title, partial(volumes_in, layer.as_listed), arrived, kind="measure"))

    def rename(self) -> None:
        self._with_chosen(self.corrections.rename)

    def recolour(self) -> None:
        self._with_chosen(self.corrections.recolour)

    def swap_names(self) -> None:
        self.corrections.swap_names(self.chosen)

    @property
    def _selected(self) -> set[int]:
        return {label for index in self.view.selectedIndexes() for label in self.rows.branch(index).labels}

    @property
    def _chosen_names(self) -> set[str]:
        chosen = self.chosen
        return {each.name for each in self.rows.structures if each.label in chosen}

    def _with_chosen(self, action: Callable[[set[int]], None]) -> None:
        if self._has_chosen():
            action(self.chosen)

    def _toggle(self, labels: frozenset[int]) -> None:
        self._hide(self.rows.hidden - labels if self.rows.hidden & labels else self.rows.hidden | labels)

    def _set_opacity(self) -> None:
        if layer := self._document.active:
            self._stage.keep_moving()
            self._document.restyle(layer.with_opacity(self._chosen_names, self.opacity.value() / 100))

    def _has_chosen(self) -> bool:
        if not self.chosen:
            self._context.tell("Choose a structure first, in the list or in the view.")
        return bool(self.chosen)

    def _hide(self, labels: frozenset[int]) -> None:
        if layer := self._document.active:
            self._document.restyle(layer.with_hidden(labels))

    def _announce(self, index: QModelIndex) -> None:
        # A click on a tick box selects nothing, and must not change what the brush paints.
        if index in self.view.selectedIndexes() and not self.rows.branch(index).children:
            self._context.structure_chosen.emit(self.rows.branch(index).name)

    def _select(self, name: str) -> None:
        for index in self.rows.indexes() if not self.view.hasFocus() else ():
            branch = self.rows.branch(index)
            if branch.name == name and not branch.children and branch.labels != self._selected:
                # Without the flags, the Ctrl of a Ctrl+click in the view would add to the selection.
                if selection := self.view.selectionModel():
                    selection.setCurrentIndex(index, _Flag.ClearAndSelect | _Flag.Rows)
                self.view.scrollTo(index)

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
        descending = self._header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        branches = rows.arranged(listed, self._header.sortIndicatorSection(), descending)
        if branches != rows.branches:
            self._relist(branches)
        elif branches:
            rows.dataChanged.emit(rows.index(0, 0), rows.index(len(branches) - 1, len(HEADINGS) - 1))
        self.view.setColumnHidden(2, not rows.dice)
        self.view.setColumnHidden(1, bool(rows.volumes))
        self.view.setColumnHidden(3, not rows.volumes)
        self.measure_button.setVisible(bool(layer and not layer.cloud.source and not rows.volumes))
        self.show_all_button.setEnabled(bool(rows.hidden))
        self._show_figures()

    def _keep_measuring(self, layer: Layer | None) -> None:
        """A source is measured after every edit. Bare points take seconds to reconstruct, so they wait to be asked."""
        now = (layer.labelling, layer.cloud.space, layer.cloud.image) if layer and layer.labelling else ()
        if now != self._measured:
            self._measured, self.rows.volumes, self._described = now, {}, None
            self._context.measuring.cancel("measure")
            if layer and now and layer.cloud.label_map:
                self.rows.volumes = volumes_in(layer.as_listed)
            elif layer and now and layer.cloud.source:
                self.measure()

    def _show_figures(self) -> None:
        layer, names = self._document.active, self._chosen_names
        self._appearance.setEnabled(bool(names))
        self.opacity.setEnabled(bool(layer and layer.surface and not layer.look.as_points))
        opacities = dict(layer.look.opacities) if layer else {}
        set_quietly(self.opacity, round(100 * max((opacities.get(name, 1) for name in names), default=1)))
        chosen = self._selected & self.rows.volumes.keys()
        if (one := min(chosen) if len(chosen) == 1 else None) != self._described or one is None:
            self._described = one
            self.figures.hide()
            self._context.measuring.cancel("describe")
            if layer and one is not None:
                cloud = layer.as_listed
                self._context.measuring.submit(Job("", lambda _: measured(cloud, one), self._describe, kind="describe"))

    def _describe(self, one: Measurement) -> None:
        self.figures.setText(
            f"{volume_text([self.rows.volumes[one.label]])} ml, {figure(one.area_mm2)} mm², "
            f"{' × '.join(map(figure, one.extent_mm))} mm, {one.pieces} piece{'s' * (one.pieces > 1)}"
            + ", partly generated" * one.generated
            + f". {CUT_OFF}" * one.cut_off
        )
        self.figures.show()

    def _relist(self, branches: list[Branch]) -> None:
        rows, view, selection = self.rows, self.view, self.view.selectionModel()
        selected = {(branch.name, bool(branch.children)) for branch in map(rows.branch, view.selectedIndexes())}
        was_open = {rows.branch(i).name: view.isExpanded(i) for i in rows.indexes() if rows.hasChildren(i)}
        rows.beginResetModel()
        rows.branches = branches
        rows.endResetModel()
        few = len(rows.structures) <= _FEW
        for index in rows.indexes():
            branch = rows.branch(index)
            if branch.children:
                view.setExpanded(index, bool(self.search.text()) or was_open.get(branch.name, few))
            if selection and (branch.name, bool(branch.children)) in selected:
                selection.select(index, _Flag.Select | _Flag.Rows)


def _summary(layer: Layer | None) -> str:
    if layer is None:
        return ""
    if layer.labelling is None:
        return "Press S to segment this cloud." + " Its own labels are under Colour by." * bool(layer.file_labelling)
    count = sum(label != 0 for label in layer.labelling.used)
    if not layer.lists_prediction:
        return f"{count:,} in the file."
    judged, left = layer.agreement, len(left_as_in_the_file(layer.labelling))
    words = f"{count - left:,} predicted" + f", and {left:,} left as in the file" * bool(left)
    if judged is None or judged.mean_dice is None:
        return f"{words}."
    return f"{words}. The predicted, against the file: mean Dice {judged.mean_dice:.2f}, {judged.share:.0%} agree."
