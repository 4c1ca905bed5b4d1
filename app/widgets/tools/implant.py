"""Mark a defect or have it found, preview the solid that fills it, and export that."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDoubleSpinBox

from ....core import formats
from ....core.data.cloud import Cloud
from ....core.data.regions import Sphere
from ....core.errors import MedPointsError
from ....core.implants import MOST_CLEARANCE_MM, MOST_THICKNESS_MM
from ....core.progress import Progress
from ...document.implant import Preview
from ...document.layer import Layer
from ...document.picture import Mark, Picture
from ...workers.worker import Job
from .. import dialogs
from ..context import Context
from ..parts import Choice, Handler, button, check_box, form, label, row, set_quietly
from ..pointer import Pointer
from ..stage import Stage
from .fill import ball_of
from .tool import Tool
from .unit_prompt import UnitPrompt

_JOB = "implant"
_KINDS = {".stl": "STL solid", ".ply": "PLY mesh, with its doubt", ".vtp": "VTP mesh, with its doubt"}


class ImplantTool(Tool):
    title = "Implant"
    hint = "Click a cut face, or type a centre; [ and ] resize the sphere. Ctrl+click moves it into a gap."
    cursor_shape = Qt.CursorShape.CrossCursor

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.preview: Preview | None = None
        self._layer: Layer | None = None
        """The bone, from when a piece is asked for until that is discarded."""
        self._clouds: list[Cloud] = []
        self._marked, self._words = False, ""
        self.centre = [_number(-1e7, 1e7, 0, "", self._mark) for _ in "xyz"]
        self.radius = _number(1, 500, 45, " mm", self._resize)
        self.clearance = _number(0, MOST_CLEARANCE_MM, 0, " mm", self._send, step=0.1)
        self.thickness = _number(0, MOST_THICKNESS_MM, 0, " mm", self._send, step=0.5)
        self.bone, self.guide = Choice(self._send), Choice(self._send)
        self.resect = check_box("First cut the sphere out of the bone", self._send)
        self.avoid = check_box("Keep out of the other visible clouds", self._send, checked=True)
        self.find_button = button("Find the defect", self.find_defect)
        self.overlay_button = button("Mirror and register", self.lay_guide)
        self.overlay_button.setToolTip("Lay the guide on the bone, and colour it by its distance.")
        self.outcome, self.heat_map = label(), check_box("Colour the piece by its doubt", stage.refresh)
        self.accept_button = button("Keep  (Enter)", self.accept, "main")
        self.discard_button = button("Discard", self.discard)
        self.piece_button = button("The piece…", lambda: self._export(repaired=False))
        self.repaired_button = button("The repaired bone…", lambda: self._export(repaired=True))
        settings = form({"Centre": row(*self.centre), "Radius": self.radius, "Bone": self.bone, "Guide": self.guide})
        settings.addRow("Clearance", self.clearance)
        settings.addRow("Least thickness", self.thickness)
        self.lay_out(
            UnitPrompt(context),
            settings,
            *(self.resect, self.avoid, row(self.find_button, self.overlay_button), self.outcome, self.heat_map),
            *(row(self.accept_button, self.discard_button), label("Export", "heading")),
            row(self.piece_button, self.repaired_button),
            label("For research only. Nothing made here is cleared for a patient.", "hint"),
        )
        context.inference.interrupted.connect(lambda job: self.discard() if job.kind == _JOB else None)

    @property
    def sphere(self) -> Sphere | None:
        if not self._marked or self._layer is None:
            return None
        return Sphere([box.value() for box in self.centre], self._radius_in(self._layer))

    @property
    def holds_cloud(self) -> bool:
        return self._layer is not None

    def leave(self) -> None:
        self._layer, self.preview, self._marked, self._words = None, None, False, ""
        self._clouds = []
        self.context.inference.cancel(_JOB)

    def follow_document(self) -> None:
        layer, asked = self.document.active, self._layer
        others = {each.key: each.cloud.name for each in self.document.layers if each is not layer}
        self.guide.offer({None: "automatic", **others}, self.guide.value)
        names = [layer.editable.name_of(each) for each in layer.editable.used if each] if layer else []
        self.bone.offer({None: "automatic", **{name: name for name in names}}, self.bone.value)
        for box in self.centre:
            box.setDecimals(4 if layer and (layer.cloud.mm_per_unit or 1) > 1 else 1)
        if asked and (layer is None or layer.key != asked.key or layer.cloud.points is not asked.cloud.points):
            self.leave()
        elif asked and layer and self._clouds != self._open_clouds():
            self._layer = layer
            self._send()
        self._show_outcome()

    def pictures(self) -> list[Picture]:
        picture, layer = self.document.picture(), self.document.active
        if self.preview and layer and layer.look.visible:
            picture = self.preview.picture(picture, layer, self.heat_map.isChecked())
        return [picture]

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        marks: list[Mark] = []
        if self._layer and self.sphere:
            marks.append(ball_of(self.sphere, self._layer, placed=True))
        if (layer := self.layer_under(pointer)) and pointer and pointer.hit:
            hovering = Sphere(layer.cloud.points[pointer.hit.row], self._radius_in(layer))
            marks.append(ball_of(hovering, layer, placed=False))
        return marks

    def click(self, pointer: Pointer) -> None:
        if pointer.control and self._layer and self.sphere:
            placement, picker = self._layer.placement, pointer.picker
            anchor = placement.to_world(np.array(self.sphere.centre))
            centre = placement.to_own(picker.camera.unproject(pointer.x, pointer.y, picker.size, anchor))
        elif (layer := self.layer_under(pointer)) and pointer.hit:
            self.document.activate(layer.key)
            centre = layer.cloud.points[pointer.hit.row]
        else:
            return
        for box, value in zip(self.centre, centre, strict=True):
            set_quietly(box, float(value))
        self._mark()

    def find_defect(self) -> None:
        self._layer, self._marked = self.document.active, False
        self.resect.setChecked(False)
        self._send()

    def lay_guide(self) -> None:
        if layer := self.document.active:
            self._layer, self._marked = layer, False
            guide, structure = self.document.layer(self.guide.value), self.bone.value
            self._submit("Registering", lambda _: Preview.of_overlay(layer, guide, structure))

    def scale_by(self, factor: float) -> None:
        self.radius.setValue(self.radius.value() * factor)

    def accept(self) -> None:
        """The piece becomes a cloud of its own, so that the bone stays as it was measured."""
        if self.preview:
            title, layer = "Implant" if self.preview.implant else "Mirror and register", self.preview.accepted()
            self.leave()
            self.document.add(title, [layer], saved=False)

    def discard(self) -> None:
        self.leave()
        self._show(None)

    def _open_clouds(self) -> list[Cloud]:
        """A change to any of them may be one to the bone, its guide or its neighbours."""
        return [layer.cloud for layer in self.document.layers]

    def _radius_in(self, layer: Layer) -> float:
        return self.radius.value() / (layer.cloud.mm_per_unit or 1.0)

    def _mark(self) -> None:
        self._layer, self._marked = self.document.active, True
        self._send()

    def _resize(self) -> None:
        self.stage.refresh_cursor()
        if self._marked:
            self._send()

    def _send(self) -> None:
        if (layer := self._layer) is None:
            return
        sphere, guide, resect = self.sphere, self.document.layer(self.guide.value), self.resect.isChecked()
        options = {"clearance": self.clearance.value(), "least_thickness": self.thickness.value()}
        structure = self.bone.value
        others = [each for each in self.document.layers if each.look.visible and each.key != layer.key]
        avoided = [each.cloud for each in others if each is not guide and self.avoid.isChecked()]

        def work(progress: Progress) -> Preview:
            from ....core.tasks.implanting import implant

            example = guide and guide.as_listed
            made = implant(
                layer.as_listed,
                sphere,
                example,
                structure=structure,
                resect=resect,
                avoid=avoided,
                progress=progress,
                **options,
            )
            if made.piece is None:
                raise MedPointsError(" ".join(made.notices))
            return Preview.of_implant(layer, made, sphere if resect else None)

        self._submit("Making the implant", work)

    def _submit(self, title: str, work: Callable[[Progress], Preview]) -> None:
        self._clouds = self._open_clouds()
        self.context.inference.submit(Job(title, work, self._show, self._fail, kind=_JOB))
        # The last piece goes at once, or it could be exported under settings that it was not made with.
        self._show(None, f"{title}…")

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, MedPointsError):
            self.context.report(error)
        self._show(None, str(error) if isinstance(error, MedPointsError) else "")

    def _show(self, preview: Preview | None, words: str = "") -> None:
        self.preview, self._words = preview, words
        self._show_outcome()
        self.stage.refresh()
        self.stage.refresh_cursor()

    def _show_outcome(self) -> None:
        self.outcome.setText(self.preview.summary if self.preview else self._words)
        for widget in (self.heat_map, self.piece_button, self.repaired_button):
            widget.setEnabled(bool(self.preview and self.preview.implant))
        self.accept_button.setEnabled(self.preview is not None)
        self.discard_button.setEnabled(self._layer is not None)

    def _export(self, repaired: bool) -> None:
        if not (self._layer and (preview := self.preview) and (implant := preview.implant)):
            return
        title, ending = ("the repaired bone", "repaired") if repaired else ("the piece", "generated_implant")
        stem, kinds = f"{self._layer.cloud.name}_{ending}", {".stl": _KINDS[".stl"]} if repaired else _KINDS
        if path := dialogs.file_to_save(self, self.context.settings, f"Export {title}", stem, kinds):

            def write(_: Progress) -> tuple[str, ...]:
                return formats.save(implant.repaired if repaired else preview.cloud, path, mesh=True)

            def written(notices: tuple[str, ...]) -> None:
                self.context.tell(f"Saved {path}", *notices)

            self.context.writing.submit(Job(f"Saving {path.name}", write, written, cancellable=False))


def _number(low: float, high: float, value: float, suffix: str, changed: Handler, step: float = 1) -> QDoubleSpinBox:
    box = QDoubleSpinBox()
    box.setKeyboardTracking(False)
    box.setRange(low, high)
    box.setDecimals(1)
    box.setSingleStep(step)
    box.setSuffix(suffix)
    box.setValue(value)
    if not suffix:  # three to a row, in a panel that their range would otherwise widen
        box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        box.setMinimumWidth(box.fontMetrics().horizontalAdvance("-000.0"))
    box.valueChanged.connect(lambda: changed())
    return box
