"""One finding of an audit at a time: before and after its remedy, to accept or to refuse."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from PyQt6.QtCore import pyqtSignal

from ....core.analysis.findings import Finding, can_mend
from ...document import edits, review
from ...document.cases import Case
from ...document.layer import Layer
from ...document.picture import Picture
from ...workers.worker import Job
from ..context import Context
from ..parts import button, label, row
from ..pointer import Pointer
from ..stage import Stage
from .tool import Tool

_JOB = "remedy"


class RepairTool(Tool):
    title = "Repair"
    hint = "Enter accepts a remedy, and Delete refuses it. Each then goes on to the next finding."
    entered = pyqtSignal()
    progressed = pyqtSignal()
    """Another finding is chosen, or one has been dealt with."""

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.case: Case | None = None
        self.finding: Finding | None = None
        self._key: int | None = None
        self._before: Layer | None = None
        self._after: Layer | None = None
        self._pictures: list[Picture] = []
        self.words = label()
        self.accept_button, self.refuse_button = button("Accept", self.accept, "main"), button("Refuse", self.refuse)
        self.all_button = button("Accept all", self.accept_all)
        self.lay_out(self.words, row(self.accept_button, self.refuse_button, self.all_button))

    @property
    def layer(self) -> Layer | None:
        layer = self.document.layer(self._key) if self.case else None
        return layer and edits.showing_file_labels(layer)

    @property
    def open_remedies(self) -> list[Finding]:
        findings = (self.case and self.case.findings) or ()
        return [finding for finding in findings if finding.moves and not self.verdict_on(finding)]

    def verdict_on(self, finding: Finding) -> str:
        """It is read from the voxels, so that undo takes it back."""
        if finding.moves and (layer := self.layer) and not can_mend(layer.as_listed, finding):
            return "mended"
        return "refused" if self.case and finding in self.case.refused else ""

    def review(self, case: Case | None, key: int | None) -> None:
        """The findings of this case, which is the layer with this key."""
        if case is not self.case or self.finding not in ((case and case.findings) or ()):
            self.leave()
        self.case, self._key = case, key
        self._show()

    def choose(self, finding: Finding | None) -> None:
        self.leave()
        self.finding = finding
        if finding and (layer := self.layer):
            self.document.activate(layer.key)
            rows = review.rows_of(layer, review.concerned(layer, finding))
            self.stage.look_at(layer, rows, np.array(finding.position), "")
            self.context.structure_chosen.emit(finding.structure)
        self.follow_document()
        self.stage.refresh()

    def go_on(self) -> None:
        """To the next finding with no verdict."""
        findings = list((self.case and self.case.findings) or ())
        rest = findings[findings.index(self.finding) + 1 :] if self.finding in findings else findings
        self.choose(next((finding for finding in rest if not self.verdict_on(finding)), None))

    def enter(self) -> None:
        self.entered.emit()

    def leave(self) -> None:
        self.context.editing.cancel(_JOB)
        self.finding, self._before, self._after, self._pictures = None, None, None, []

    def follow_document(self) -> None:
        layer, finding = self.layer, self.finding
        if layer and finding and not (self._before and self._before.cloud is layer.cloud):
            self._after = None
            if can_mend(layer.as_listed, finding):

                def work(_: object) -> Layer:
                    return review.mended_layer(layer, [finding]).with_own_skin()

                self.context.editing.submit(Job("", work, self._show_after, kind=_JOB))
        self._before = layer if finding else None
        self._show()

    def pictures(self) -> list[Picture]:
        return self._pictures or super().pictures()

    def describe(self, pointer: Pointer) -> str:
        is_after = self._after and pointer.picture is self._pictures[-1]
        layer = self._after if is_after else self._before
        return layer.describe(pointer.hit.row) if layer and pointer.hit else super().describe(pointer)

    def accept(self) -> None:
        if self.finding and (layer := self.layer) and can_mend(layer.as_listed, self.finding):
            mended = self._after or review.mended_layer(layer, [self.finding])
            self.document.edit("Accept the remedy", replace(mended, look=layer.look))
        self.go_on()

    def refuse(self) -> None:
        if self.case and self.finding and not self.verdict_on(self.finding):
            self.case.refused.add(self.finding)
        self.go_on()

    def accept_all(self) -> None:
        """But for those that were refused."""
        findings = self.open_remedies

        def done(now: Layer, result: Layer) -> None:
            self.document.edit("Accept all remedies", edits.showing_file_labels(edits.rebased(result, now)))
            ml = sum(finding.ml for finding in findings)
            self.context.tell(f"Mended {len(findings)} of the findings, with {ml:,.1f} ml in all.")
            self.choose(None)

        if findings:
            self.context.work_on("Mending", self.layer, lambda layer: review.mended_layer(layer, findings), done)

    def _show_after(self, after: Layer) -> None:
        self._after = after
        self._show()
        self.stage.refresh()

    def _show(self) -> None:
        finding, before, self._pictures = self.finding, self._before, []
        is_open = bool(finding and before and can_mend(before.as_listed, finding))
        if finding and before:
            self._pictures = [review.picture_of(before, finding, "Before" * is_open)]
            if is_open:
                self._pictures += [review.picture_of(self._after, finding, "After") if self._after else Picture()]
            unsure = "The audit is not sure how to mend it. Piece, Brush and Paint can."
            self.words.setText(f"{finding.message} {finding.remedy or unsure}")
        else:
            self.words.setText("Click a finding to see it." if self.case and self.case.findings else "")
        self.accept_button.setEnabled(is_open)
        self.refuse_button.setEnabled(bool(finding and not self.verdict_on(finding)))
        self.all_button.setEnabled(bool(self.open_remedies))
        self.progressed.emit()
