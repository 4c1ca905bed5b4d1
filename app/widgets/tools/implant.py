"""Mark a defect or have it found, preview the solid that fills it, and export that."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PyQt6.QtCore import Qt

from ....core import formats
from ....core.data.cloud import Cloud
from ....core.data.regions import Plane, Region, Sphere
from ....core.errors import MedPointsError
from ....core.progress import Progress
from ....core.tasks.implant import CLEARANCE_MM, MOST_CLEARANCE_MM, MOST_THICKNESS_MM
from ...document.implant import MAPS, Preview
from ...document.layer import Layer
from ...document.picture import Mark, Picture
from ...workers.worker import Job
from .. import dialogs
from ..context import Context
from ..parts import Choice, button, check_box, label, number_box, row, set_quietly
from ..pointer import Pointer
from ..stage import Stage
from .defect_marker import DefectMarker
from .implant_fit import Insertion
from .tool import Tool
from .unit_prompt import UnitPrompt

if TYPE_CHECKING:
    from ....core.tasks.implant.implanting import Workshop

_JOB = "implant"
_KINDS = {".stl": "STL solid", ".ply": "PLY mesh, with its maps", ".vtp": "VTP mesh, with its maps"}


class ImplantTool(Tool):
    title = "Implant"
    hint = "Mark a defect or have it found, and get the solid that fills it."
    cursor_shape = Qt.CursorShape.CrossCursor

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.preview: Preview | None = None
        self._layer: Layer | None = None
        """The bone, from when a piece is asked for until that is discarded."""
        self._clouds: list[Cloud] = []
        self._words = ""
        self._workshop = lru_cache(1)(_workshop_for)
        # A widget may outlast Python, and manifold3d prints a page about any solid that is alive by then.
        atexit.register(self._workshop.cache_clear)
        self.marker = DefectMarker()
        self.marker.changed.connect(self._mark)
        self.clearance = number_box(0, MOST_CLEARANCE_MM, CLEARANCE_MM, " mm", self._send, step=0.1)
        self.thickness = number_box(0, MOST_THICKNESS_MM, 0, " mm", self._send, step=0.5)
        self.bone, self.guide, self.defect = Choice(self._search), Choice(self._send), Choice(self._send)
        self.insertion = Insertion(self._send)
        self.use_ct = check_box("Keep out of the bone that the CT shows", self._search, checked=True)
        self.resect = check_box("First cut what is marked out of the bone", self._search)
        self.avoid = check_box("Keep out of the other visible clouds", self._send, checked=True)
        self.find_button = button("Find the defect", self.find_defect)
        self.overlay_button = button("Mirror and register", self.lay_guide)
        self.overlay_button.setToolTip("Lay the guide on the bone, and colour it by its distance.")
        self.outcome, self.checks, self.heat_map = label(), label(), Choice(stage.refresh, MAPS)
        self.accept_button = button("Keep  (Enter)", self.accept, "main")
        self.discard_button = button("Discard", self.discard)
        self.piece_button = button("The piece…", lambda: self._export(repaired=False))
        self.repaired_button = button("The repaired bone…", lambda: self._export(repaired=True))
        self.marker.add_rows({"Bone": self.bone, "Guide": self.guide})
        self.marker.add_rows({"Clearance": self.clearance, "Least thickness": self.thickness})
        self.marker.add_rows(self.insertion.rows | {"Colour by": self.heat_map})
        self.lay_out(
            UnitPrompt(context),
            self.marker,
            *(self.resect, self.avoid, self.use_ct, row(self.find_button, self.overlay_button)),
            *(self.defect, self.outcome, self.checks),
            *(row(self.accept_button, self.discard_button), label("Export", "heading")),
            row(self.piece_button, self.repaired_button),
            label("For research only. Nothing made here is cleared for a patient.", "hint"),
        )
        context.inference.interrupted.connect(lambda job: self.discard() if job.kind == _JOB else None)

    @property
    def region(self) -> Region | None:
        return self._layer and self.marker.region(self._layer)

    @property
    def drags(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.marker.drags

    @property
    def holds_cloud(self) -> bool:
        return self._layer is not None

    def leave(self) -> None:
        self._layer, self.preview, self._words, self._clouds = None, None, "", []
        self.marker.clear()
        self.defect.offer({}, None)
        self.insertion.automatic.setChecked(True)
        self.context.inference.cancel(_JOB)
        self._workshop.cache_clear()

    def follow_document(self) -> None:
        layer, asked = self.document.active, self._layer
        others = {each.key: each.cloud.name for each in self.document.layers if each is not layer}
        self.guide.offer({None: "automatic", **others}, self.guide.value)
        names = [layer.editable.name_of(each) for each in layer.editable.used if each] if layer else []
        self.bone.offer({None: "automatic", **{name: name for name in names}}, self.bone.value)
        self.use_ct.setVisible(bool(layer and layer.cloud.image))
        if layer:
            self.marker.follow(layer)
        if asked and (layer is None or layer.key != asked.key):
            self.leave()
        elif asked and layer and self._clouds != self._open_clouds():
            self._layer = layer
            self._search()
        self._show_outcome()

    def pictures(self) -> list[Picture]:
        picture, layer = self.document.picture(), self.document.active
        if self.preview and layer and layer.look.visible:
            picture = self.preview.picture(picture, layer, self.heat_map.value)
        return [picture]

    def cursor_marks(self, pointer: Pointer | None) -> list[Mark]:
        marks = self.marker.marks(self.document.active) if self.document.active else []
        marks += self.preview.arrows() if self.preview else []
        if (layer := self.layer_under(pointer)) and pointer and pointer.hit:
            marks += self.marker.marks_under_pointer(layer, layer.cloud.points[pointer.hit.row])
        return marks

    def click(self, pointer: Pointer) -> None:
        if pointer.control and self._layer and isinstance(region := self.region, Sphere | Plane):
            placement, picker = self._layer.placement, pointer.picker
            anchor = placement.to_world(np.array(region.centre))
            self.marker.move_to(placement.to_own(picker.camera.unproject(pointer.x, pointer.y, picker.size, anchor)))
        elif (layer := self.layer_under(pointer)) and pointer.hit and not self.drags:
            self.document.activate(layer.key)
            self.marker.move_to(layer.cloud.points[pointer.hit.row])

    def begin_drag(self, pointer: Pointer) -> bool:
        if not self.drags or self.document.active is None:
            return False
        if layer := self.layer_under(pointer):
            self.document.activate(layer.key)
        self.drag(pointer)
        return True

    def drag(self, pointer: Pointer) -> None:
        if layer := self.document.active:
            self.marker.drag(pointer, layer)
            self.stage.refresh_cursor()

    def end_drag(self) -> None:
        if layer := self.document.active:
            self.marker.end_drag(layer)
            self.stage.refresh_cursor()

    def find_defect(self) -> None:
        self._layer = self.document.active
        self.marker.clear()
        self.resect.setChecked(False)
        self._search()

    def lay_guide(self) -> None:
        if layer := self.document.active:
            self._layer = layer
            self.marker.clear()
            guide, structure = self.document.layer(self.guide.value), self.bone.value
            self._submit("Registering", lambda _: Preview.of_overlay(layer, guide, structure), self._show)

    def scale_by(self, factor: float) -> None:
        self.marker.scale_by(factor)
        self.stage.refresh_cursor()

    def accept(self) -> None:
        """The piece becomes a cloud of its own, so that the bone stays as it was measured."""
        if self.preview and not self.preview.is_draft:
            title, layer = "Implant" if self.preview.implant else "Mirror and register", self.preview.accepted()
            self.leave()
            self.document.add(title, [layer], saved=False)

    def discard(self) -> None:
        self.leave()
        self._show(None)

    def to_json(self, keys: list[int]) -> Any:
        return {
            "mark": self.marker.to_json(),
            "asked": self._layer is not None and not (self.preview and self.preview.is_overlay),
            "bone": self.bone.value,
            "guide": keys.index(self.guide.value) if self.guide.value in keys else None,
            "clearance": self.clearance.value(),
            "thickness": self.thickness.value(),
            "resect": self.resect.isChecked(),
            "avoid": self.avoid.isChecked(),
            "use_ct": self.use_ct.isChecked(),
            "defect": self.defect.value or 1,
            **self.insertion.to_json(),
        }

    def restore(self, stored: Any) -> None:
        """The piece is made again, if one had been asked for."""
        self.leave()
        if stored:
            self.follow_document()
            self.marker.restore(stored["mark"])
            self.bone.select(stored["bone"])
            self.guide.select(stored["guide"])
            set_quietly(self.clearance, stored["clearance"])
            set_quietly(self.thickness, stored["thickness"])
            self.resect.setChecked(stored["resect"])
            self.avoid.setChecked(stored["avoid"])
            self.use_ct.setChecked(stored.get("use_ct", True))
            self.insertion.restore(stored)
            self.defect.offer({stored.get("defect", 1): ""}, None)
            self._layer = self.document.active if stored["asked"] else None
            self._send()

    def _open_clouds(self) -> list[Cloud]:
        """A change to any of them may be one to the bone, its guide or its neighbours."""
        return [layer.cloud for layer in self.document.layers]

    def _mark(self) -> None:
        self._layer = self.document.active
        self._search() if self.region else self.discard()

    def _search(self) -> None:
        """After a change that may show other defects than those listed."""
        self.defect.offer({}, None)
        self._send()

    def _send(self) -> None:
        if (layer := self._layer) is None:
            return
        guide = self.document.layer(self.guide.value)
        settings = self.region, self.clearance.value(), self.thickness.value(), self.bone.value, self.resect.isChecked()
        settings += self.insertion.direction, self.insertion.undercuts.isChecked(), self.defect.value or 1
        others = [each for each in self.document.layers if each.look.visible and each.key != layer.key]
        avoided = tuple(each.cloud for each in others if each is not guide and self.avoid.isChecked())
        clouds = layer.as_listed, guide and guide.as_listed, avoided, self.use_ct.isChecked()

        def make(draft: bool, progress: Progress) -> Preview | None:
            from ....core.tasks.implant.results import Request

            workshop, request = self._workshop(*clouds), Request(*settings)
            if draft:
                return (rough := workshop.draft(request, progress)) and Preview.of_draft(rough)
            if (made := workshop.implant(request, progress)).piece is None:
                raise MedPointsError(" ".join(made.notices))
            return Preview.of_implant(made)

        def finish(draft: Preview | None) -> None:
            self._submit("Making the implant", partial(make, False), self._show, draft)

        self._submit("Making the implant", partial(make, True), finish)

    def _submit(
        self,
        title: str,
        work: Callable[[Progress], Preview | None],
        done: Callable[[Preview | None], None],
        meanwhile: Preview | None = None,
    ) -> None:
        self._clouds = self._open_clouds()
        self.context.inference.submit(Job(title, work, done, self._fail, kind=_JOB))
        # The last piece goes at once, or it could be exported under settings that it was not made with.
        self._show(meanwhile, f"{title}…")

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, MedPointsError):
            self.context.report(error)
        self._show(None, str(error) if isinstance(error, MedPointsError) else "")

    def _show(self, preview: Preview | None, words: str = "") -> None:
        self.preview, self._words = preview, words
        if implant := preview and preview.implant:
            self.insertion.show(implant)
            sites = {number: f"Defect {number}: {site}" for number, site in enumerate(implant.defects, 1)}
            self.defect.offer(sites, self.defect.value)
        self._show_outcome()
        self.stage.refresh()
        self.stage.refresh_cursor()

    def _show_outcome(self) -> None:
        self.outcome.setText(self.preview.summary if self.preview else self._words)
        implant = self.preview and self.preview.implant
        self.checks.setText("\n".join(map(str, implant.checks)) if implant else "")
        self.checks.setStyleSheet("" if implant and implant.passed else "color: #e5484d;")
        self.checks.setVisible(bool(implant))
        self.defect.setVisible(self.defect.count() > 1)
        for widget in (self.heat_map, self.piece_button, self.repaired_button):
            widget.setEnabled(bool(implant))
        self.accept_button.setEnabled(bool(self.preview and not self.preview.is_draft))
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
                self.context.tell(f"Saved {path}", *notices, *(str(each) for each in implant.checks if not each.passed))

            self.context.writing.submit(Job(f"Saving {path.name}", write, written, cancellable=False))


def _workshop_for(bone: Cloud, guide: Cloud | None, avoided: tuple[Cloud, ...], use_ct: bool) -> Workshop:
    from ....core.tasks.implant.implanting import Workshop

    return Workshop(bone, guide, avoided, use_ct)
