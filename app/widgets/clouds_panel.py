"""The open clouds, and how the chosen one is coloured, turned and measured."""

from __future__ import annotations

from html import escape

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from ...core.data.cloud import Cloud
from ...core.geometry.frames import FRAMES
from ..document import edits
from ..document.colouring import colourings
from ..document.placement import figure
from . import dialogs
from .context import Context
from .parts import Choice, check_box, column, form, label, set_quietly, slider
from .stage import Stage

_INFERRED, _OTHER = "inferred", "other"
_USUAL_FRAMES = {"RAS": "RAS (NIfTI)", "LPS": "LPS (DICOM, Slicer)", "LSA": "LSA (Y up)"}
_UNITS = {1.0: "millimetres", 10.0: "centimetres", 1000.0: "metres", 0.001: "micrometres", 25.4: "inches"}


class CloudsPanel(QWidget):
    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__()
        self._document, self._stage = context.document, stage
        self.list = QListWidget()
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.list.currentRowChanged.connect(lambda place: self._document.activate(self._document.layers[place].key))
        self.list.itemChanged.connect(self._show_or_hide)
        self.summary = label(kind="hint")
        self.colouring = Choice(self._colour)
        self.frame, self.unit = Choice(self._declare_frame), Choice(self._declare_unit)
        self.frame.setToolTip("Where the file's +x, +y and +z point in the patient. The coordinates are not changed.")
        self.unit.setToolTip("What one unit of the file's coordinates is. The coordinates are not changed.")
        self.point_size = slider(15, 160, 100, lambda: stage.keep_moving(point_size=self.point_size.value() / 100))
        self.only_doubtful = check_box("", self._filter)
        self.doubt = slider(5, 100, 70, self._slide_filter)
        self._details = QWidget()
        rows = {"Colour by": self.colouring, "Frame": self.frame, "Unit": self.unit, "Point size": self.point_size}
        column(self._details, self.summary, form(rows), self.only_doubtful, self.doubt, margin=0)
        column(self, self.list, self._details).addStretch()
        context.changed.connect(self._follow_document)
        self._follow_document()

    @property
    def shows_points(self) -> bool:
        return all(layer.look.as_points for layer in self._document.layers if layer.surface)

    def toggle_points(self) -> None:
        as_points = not self.shows_points
        for layer in self._document.layers:
            self._document.restyle(layer.with_look(as_points=as_points))

    def _follow_document(self) -> None:
        layers, active = self._document.layers, self._document.active
        with QSignalBlocker(self.list):
            # Items are reused, because this may run inside the handler of a click on one of them.
            while self.list.count() > len(layers):
                self.list.takeItem(len(layers))
            for place, layer in enumerate(layers):
                item = self.list.item(place) or QListWidgetItem(self.list)
                item.setText(layer.cloud.name + " •" * (layer in self._document.unsaved))
                item.setToolTip(f"<p>{escape(layer.file)}</p>")
                item.setCheckState(Qt.CheckState.Checked if layer.look.visible else Qt.CheckState.Unchecked)
                if layer is active:
                    self.list.setCurrentRow(place)
        self.list.setFixedHeight(max(self.list.sizeHintForRow(0), 18) * min(max(len(layers), 2), 6) + 6)
        self._details.setVisible(active is not None)
        if active is None:
            return
        cloud = active.cloud
        generated = 0 if cloud.generated is None else int(cloud.generated.sum())
        self.summary.setText(f"{len(cloud):,} points" + f", {generated:,} of them generated" * bool(generated))
        self.colouring.offer(colourings(cloud), active.colouring)
        self._offer_frames(cloud)
        self._offer_units(cloud)
        if active.look.doubt_below is not None:
            set_quietly(self.doubt, round(100 * active.look.doubt_below))
        self.only_doubtful.setChecked(active.look.doubt_below is not None)
        self.only_doubtful.setText(f"Only doubtful points (under {self.doubt.value()}%)")
        self.only_doubtful.setVisible(cloud.confidence is not None)
        self.doubt.setVisible(cloud.confidence is not None and self.only_doubtful.isChecked())

    def _offer_frames(self, cloud: Cloud) -> None:
        inferred = {_INFERRED: f"{cloud.frame} (inferred)"} if "frame" in cloud.inferred else {}
        others = {frame: frame for frame in FRAMES if frame not in _USUAL_FRAMES}
        self.frame.offer(inferred | {None: "Unknown"} | _USUAL_FRAMES | others, _INFERRED if inferred else cloud.frame)

    def _offer_units(self, cloud: Cloud) -> None:
        unit, titles = cloud.mm_per_unit, {None: "Unknown", **_UNITS}
        if unit is not None:
            title = _UNITS.get(unit, f"{figure(unit)} mm")
            if "mm_per_unit" in cloud.inferred:
                unit, titles = _INFERRED, {_INFERRED: f"{title} (inferred)", **titles}
            else:
                titles[unit] = title
        self.unit.offer(titles | {_OTHER: "Other…"}, unit)

    def _show_or_hide(self, item: QListWidgetItem) -> None:
        layer = self._document.layers[self.list.row(item)]
        self._document.restyle(layer.with_look(visible=item.checkState() == Qt.CheckState.Checked))

    def _colour(self) -> None:
        if layer := self._document.active:
            self._document.restyle(layer.with_look(colouring=self.colouring.value))

    def _slide_filter(self) -> None:
        self._stage.keep_moving()
        self._filter()

    def _filter(self) -> None:
        if layer := self._document.active:
            below = self.doubt.value() / 100 if self.only_doubtful.isChecked() else None
            self._document.restyle(layer.with_look(doubt_below=below))

    def _declare_frame(self) -> None:
        layer, frame = self._document.active, self.frame.value
        if layer and frame != _INFERRED and (frame != layer.cloud.frame or "frame" in layer.cloud.inferred):
            self._document.edit("Set the frame", edits.declared(layer, "frame", frame))
            self._stage.face("A")
            self._stage.fit()

    def _declare_unit(self) -> None:
        unit = self.unit.value
        if unit == _OTHER:
            question = "How many millimetres is one unit of the file?"
            unit = dialogs.ask_number(self, question, 1, 1e-6, 1e6, 6) or _INFERRED
        layer = self._document.active
        if layer and unit != _INFERRED and (unit != layer.cloud.mm_per_unit or "mm_per_unit" in layer.cloud.inferred):
            self._document.edit("Set the unit", edits.declared(layer, "mm_per_unit", unit))
        else:
            self._follow_document()
