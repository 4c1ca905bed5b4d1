"""Mask part of a shape, preview what the model puts there, and accept or discard it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QWidget

from ....core.data.regions import Plane, Sphere
from ....core.errors import MedPointsError
from ....core.progress import Progress
from ....core.tasks.complete.masking import scan_edge
from ...document.fill import Fill, HeatMap, cut_off_structures
from ...document.layer import Layer
from ...document.picture import Ball, Mark, Picture
from ...document.placement import length_text
from ...scene.picking import Hit
from ...workers.worker import Job
from ..context import Context
from ..parts import Choice, Table, button, check_box, column, form, label, row
from ..pointer import Pointer
from ..stage import Stage
from .mask_size import MaskSize
from .tool import Tool
from .unit_prompt import UnitPrompt

MASK_COLOUR = (70, 170, 255)
_JOB = "fill"


@dataclass(frozen=True, eq=False)
class _Request:
    """With no `centre` and no `edge`, the model looks for holes itself. `row` is a point of the structure to fill."""

    layer: Layer
    centre: np.ndarray | None = None
    row: int = 0
    edge: Plane | None = None


class FillTool(Tool):
    title = "Mask and fill"
    hint = "Click to place the mask; [ and ] resize it. Ctrl+click moves it off the surface, as into a gap."
    cursor_shape = Qt.CursorShape.CrossCursor
    asked = pyqtSignal(str)
    """The name of a command."""
    previewed = pyqtSignal()

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.fill: Fill | None = None
        self.sphere: Sphere | None = None
        self._request: _Request | None = None
        self._accept_on_arrival, self._refusal = False, ""
        self.size_control = MaskSize()
        self.size_control.changed.connect(self._send)
        self.unit_prompt = UnitPrompt(context)
        self.find_button = button("Find and fill holes", self.find_holes)
        self.cut_off = Choice(self.reach_past_edge)
        self.edge_button = button("Complete", self.reach_past_edge)
        self._cut_off_row = QWidget()
        column(self._cut_off_row, label("Cut off by the scan's edge"), row(self.cut_off, self.edge_button), margin=0)
        self.outcome, self.volumes, self.errors = label(), Table(), Table()
        self.errors.setToolTip(
            "From each generated point to the nearest removed one, and the other way.\n"
            "Where the mask covers damage, the first is how far the fill stands from the broken surface."
        )
        self.truth = Choice(self._send)
        self._truth_row = QWidget()
        column(self._truth_row, form({"Measure against": self.truth}), margin=0)
        self._chosen_heat_map: HeatMap | None = None
        self.heat_map = Choice(self._recolour)
        self._heat_map_row = QWidget()
        column(self._heat_map_row, form({"Colour by": self.heat_map}), margin=0)
        self.show_removed = check_box("Show the removed points", stage.refresh)
        self.fade = check_box("Fade the other structures", stage.refresh, checked=True)
        self.accept_button = button("Accept  (Enter)", self.accept, "main")
        self.discard_button = button("Discard", self.discard)
        self._exports = QWidget()
        exports = row(
            button("As points…", lambda: self.asked.emit("export_patch")),
            button("As a surface…", lambda: self.asked.emit("export_patch_surface")),
        )
        column(self._exports, label("Export the patch", "heading"), exports, margin=0)
        self.lay_out(
            *(self.unit_prompt, self.size_control, self.find_button, self._cut_off_row, self.outcome, self.volumes),
            *(self._truth_row, self.errors, self._heat_map_row, self.show_removed, self.fade),
            *(row(self.accept_button, self.discard_button), self._exports),
        )
        context.inference.interrupted.connect(self._forget_request)
        context.models_changed.connect(self._send)

    @property
    def has_preview(self) -> bool:
        return self.fill is not None and self.fill.patch is not None

    @property
    def holds_cloud(self) -> bool:
        return self._request is not None

    def leave(self) -> None:
        self._request = self.fill = self.sphere = None
        self._accept_on_arrival, self._refusal = False, ""
        self.context.inference.cancel(_JOB)
        self.previewed.emit()

    def follow_document(self) -> None:
        layer, request = self.document.active, self._request
        if layer:
            self.size_control.follow(layer)
        others = {each.key: each.cloud.name for each in self.document.layers if each is not layer}
        self.truth.offer({None: "the removed points", **others}, self.truth.value)
        self.cut_off.offer(cut_off_structures(layer.cloud) if layer else {}, self.cut_off.value)
        if request and (
            layer is None or layer.key != request.layer.key or layer.cloud.points is not request.layer.cloud.points
        ):
            self.leave()
        elif request and layer and layer.cloud is not request.layer.cloud:
            # Accepting the old preview would undo the change to the cloud's labels, frame or unit.
            self._request, self.fill = replace(request, layer=layer), None
            self._send()
        self._show_outcome()

    def pictures(self) -> list[Picture]:
        picture, layer = self.document.picture(), self.document.active
        if layer is None or not layer.look.visible:
            return [picture]
        if self.fill:
            options = self._chosen_heat_map, self.show_removed.isChecked(), self.fade.isChecked()
            picture = self.fill.picture(picture, layer, *options)
        return [picture]

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        marks: list[Mark] = []
        if self.sphere and self._request:
            marks.append(ball_of(self.sphere, self._request.layer, placed=True))
        layer = self.layer_under(pointer)
        if layer and pointer and pointer.hit:
            hovering = self.size_control.sphere(layer, layer.cloud.points[pointer.hit.row], pointer.hit.row)
            if hovering != self.sphere:
                marks.append(ball_of(hovering, layer, placed=False))
        return marks

    def click(self, pointer: Pointer) -> None:
        request = self._request
        if pointer.control and request and request.centre is not None:
            placement, picker = request.layer.placement, pointer.picker
            moved = picker.camera.unproject(pointer.x, pointer.y, picker.size, placement.to_world(request.centre))
            self._ask(replace(request, centre=placement.to_own(moved)))
        elif pointer.hit:
            self.place(pointer.hit)

    def place(self, hit: Hit) -> None:
        self.document.activate(hit.layer)
        if layer := self.document.layer(hit.layer):
            self._ask(_Request(layer, layer.cloud.points[hit.row], hit.row))

    def find_holes(self) -> None:
        if layer := self.document.active:
            self.fill = None
            self._ask(_Request(layer))
            self.stage.refresh()

    def reach_past_edge(self) -> None:
        layer, structure = self.document.active, self.cut_off.value
        if layer and structure is not None:
            edge = scan_edge(layer.cloud, structure)[1]
            self._ask(_Request(layer, row=int(np.argmax(layer.cloud.labelling.ids == structure)), edge=edge))

    def scale_by(self, factor: float) -> None:
        self.size_control.scale_by(factor)

    def accept(self) -> None:
        if self.context.inference.is_running(_JOB):
            # What is on screen belongs to an earlier mask.
            self._accept_on_arrival = True
        else:
            self.accept_shown()

    def accept_shown(self) -> None:
        if self.fill and self.has_preview and (layer := self.document.active):
            filled = self.fill.accepted(layer)
            self.leave()
            self.document.edit("Fill", filled)

    def discard(self) -> None:
        self.leave()
        self._show_outcome()
        self.stage.refresh()

    def _ask(self, request: _Request) -> None:
        self._request = request
        self._send()

    def _send(self) -> None:
        self.stage.refresh_cursor()
        if (request := self._request) is None:
            return
        layer, sphere = request.layer, None
        if request.centre is not None:
            sphere = self.size_control.sphere(layer, request.centre, request.row)
            self.size_control.match(layer, sphere, request.row)
        self.sphere, self._accept_on_arrival, self._refusal = sphere, False, ""
        engine, truth = self.context.engine("complete"), self.document.layer(self.truth.value)
        region = sphere or request.edge
        structure = None if region is None else int(layer.cloud.labelling.ids[request.row])

        def work(progress: Progress) -> Fill:
            return Fill.measured(layer, region, engine.complete(layer.cloud, region, progress, structure), truth)

        self.context.inference.submit(Job("Filling", work, self._arrive, self._fail, kind=_JOB))
        self._show_outcome()

    def _arrive(self, fill: Fill) -> None:
        self.fill = fill
        if self._accept_on_arrival and self.has_preview:
            self.context.tell(*fill.completion.notices)
            self.accept()
            return
        if isinstance(fill.region, Plane) and fill.patch and (layer := self.document.active):
            self.stage.fit([(layer.placement, layer.shown), (fill.patch, np.ones(len(fill.patch), bool))])
        self._show_outcome()
        self.stage.refresh()
        self.previewed.emit()

    def _fail(self, error: Exception) -> None:
        # The mask stays, so that one that was too small or too large can be resized.
        self.fill = None
        if isinstance(error, MedPointsError):
            self._refusal = str(error)
        else:
            self.context.report(error)
        self._show_outcome()
        self.stage.refresh()
        self.previewed.emit()

    def _recolour(self) -> None:
        self._chosen_heat_map = self.heat_map.value
        self.stage.refresh()

    def _forget_request(self, job: Job) -> None:
        if job.kind == _JOB:
            self.discard()

    def _show_outcome(self) -> None:
        fill, layer, busy = self.fill, self.document.active, self.context.inference.is_running(_JOB)
        lines, rows = [], []
        if fill:
            lines = [*[fill.summary()] * self.has_preview, *fill.completion.notices]
            for title, distances in (("Fill to surface", fill.error), ("Surface to fill", fill.gaps)):
                if distances:
                    rows.append(
                        (title, *(length_text(x, fill.before) for x in (distances.mean, distances.percentile_95)))
                    )
        self.outcome.setText("\n".join(lines) or ("Filling…" if busy else self._refusal))
        self.errors.fill(("Error" if fill and fill.against_another else "Distance", "Mean", "95%"), rows)
        self._truth_row.setVisible(len(self.document.layers) > 1)
        self.volumes.fill(("Volume", ""), fill.volumes() if fill else ())
        self._cut_off_row.setVisible(self.cut_off.count() > 0)
        self.heat_map.offer({each: each.value for each in (fill.heat_maps if fill else ())}, self._chosen_heat_map)
        self._heat_map_row.setVisible(self.heat_map.count() > 1)
        self.show_removed.setVisible(bool(fill and fill.removed))
        self.fade.setVisible(bool(fill and fill.label is not None))
        self.accept_button.setEnabled(self.has_preview)
        self.discard_button.setEnabled(self._request is not None)
        has_fills = layer is not None and layer.cloud.generated is not None and bool(layer.cloud.generated.any())
        self._exports.setVisible(self.has_preview or has_fills)


def ball_of(sphere: Sphere, layer: Layer, *, placed: bool) -> Ball:
    placement = layer.placement
    return Ball(placement.to_world(np.array(sphere.centre)), sphere.radius * placement.scale, MASK_COLOUR, placed)
