"""Reviewing many cases: all are audited in turn, one is shown, and the next is read ahead."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal

from ...core import formats
from ...core.analysis.findings import Findings
from ...core.errors import MedPointsError
from ...core.progress import Progress
from ..document import edits
from ..document.cases import Case, CaseList
from ..document.layer import Layer
from ..document.workspace import Workspace
from ..widgets.cases_panel import CasesPanel
from ..widgets.context import Context
from ..widgets.stage import Stage
from ..widgets.tools.repair import RepairTool
from ..workers.worker import Job
from .files import Files

_AUDIT, _SHOW, _AHEAD = "audit", "show a case", "read ahead"


class Cohort(QObject):
    listed = pyqtSignal()
    review_asked = pyqtSignal()

    def __init__(self, context: Context, stage: Stage, files: Files, tool: RepairTool) -> None:
        super().__init__(context)
        self._context, self._document, self._stage, self._files = context, context.document, stage, files
        self.panel, self._tool = CasesPanel(), tool
        self.current: Case | None = None
        self._key, self._resets = 0, 0
        """Of the current case's layer, and of the document when it was shown."""
        self._seen: list[Case] = []
        self._wanted: Case | None = None
        self._ahead: tuple[Path, Layer] | None = None
        self.panel.chosen.connect(self.show)
        self.panel.finding_chosen.connect(self._go_to)
        self.panel.recheck_asked.connect(self._recheck)
        self.panel.resume_asked.connect(self._audit_next)
        tool.entered.connect(self._review)
        tool.progressed.connect(self._show_findings)
        files.cases_found.connect(self.open)
        context.inference.interrupted.connect(self._show_state)
        context.changed.connect(self._follow_document)

    def open(self, paths: Sequence[Path]) -> None:
        self._list([Case(path) for path in paths])
        self.show(self.panel.cases[0])
        self._audit_next()

    def close(self) -> None:
        """The list goes, and the case on screen stays."""
        self.restore(None)

    def case_list(self, keys: list[int]) -> CaseList | None:
        """For a workspace whose layers have these keys."""
        layer, cases = self._layer, [replace(case) for case in self.panel.cases]
        copies = dict(zip(self.panel.cases, cases, strict=True))
        current = copies[self.current] if self.current and layer else None
        place = keys.index(layer.key) if layer else 0
        return CaseList(cases, [copies[case] for case in self._seen], current, place) if len(cases) > 1 else None

    def restore(self, stored: CaseList | None) -> None:
        if stored or self.panel.cases:
            self._list(stored.cases if stored else [])
        if stored:
            self._seen = stored.seen
            if stored.current:
                layer = self._document.layers[stored.layer]
                self._document.restyle(replace(layer, file=str(stored.current.path)))
                self._take_up(stored.current, layer.key)
        self._audit_next()

    def step(self, by: int) -> None:
        if case := self._beside(by):
            self.show(case)

    def show(self, case: Case) -> None:
        def work(progress: Progress) -> Layer:
            # The reading ahead of this very case ends before this job starts, since they share a thread.
            ahead, self._ahead = self._ahead, None
            return ahead[1] if ahead and ahead[0] == case.path else _read(case.path, progress)

        def loaded(layer: Layer) -> None:
            self._files.unless_work_is_lost(partial(self._display, case, layer))
            self._show_state()

        def failed(error: Exception) -> None:
            self._context.report(error)
            self._files.unless_work_is_lost(partial(self._display, case, None))

        self._context.reading.cancel(_SHOW)
        if case is not self.current:
            if case is not self._wanted:
                self._context.reading.cancel(_AHEAD)
            self._wanted = None
            self._context.reading.submit(Job(f"Opening {case.path.name}", work, loaded, failed, kind=_SHOW))

    @property
    def _layer(self) -> Layer | None:
        return self._document.layer(self._key) if self.current and self._resets == self._document.resets else None

    def _take_up(self, case: Case, key: int) -> None:
        self.current, self._key, self._resets = case, key, self._document.resets
        self._seen += [case] * (case not in self._seen)
        if case.lacks_moves:
            self._recheck()

    def _review(self) -> None:
        """A cloud that is in no list is checked as a list of its own."""
        layer = self._document.active
        if layer and len(self.panel.cases) < 2 and not (self._layer and self._key == layer.key):
            self._list([case := Case(Path(layer.cloud.name))])
            self._take_up(case, layer.key)
            self._recheck()
        self._show_state()
        self._tool.go_on()

    def _list(self, cases: list[Case]) -> None:
        self.current, self._seen, self._wanted, self._ahead = None, [], None, None
        self._context.inference.cancel(_AUDIT)
        for kind in (_SHOW, _AHEAD):
            self._context.reading.cancel(kind)
        self.panel.list_cases(cases)
        self.listed.emit()

    def _beside(self, by: int) -> Case | None:
        """Along the cases that have been seen, and then on to the first that has not: checking reorders the list."""
        cases = [*self._seen, *(case for case in self.panel.cases if case not in self._seen)]
        place = cases.index(self.current) + by if self.current else len(self._seen) + min(by, 0)
        return cases[place] if 0 <= place < len(cases) else None

    def _display(self, case: Case, layer: Layer | None) -> None:
        self._files.show_workspace(Workspace((layer,) if layer else ()), None, saved=True)
        self._take_up(case, 0)
        self._stage.face("A")
        self._stage.fit()
        self._show_state()
        self._prepare_next()

    def _prepare_next(self) -> None:
        following = self._beside(1) if self.current else None
        if following and following is not self._wanted and not self._context.reading.is_running(_SHOW):
            self._wanted = following
            self._context.reading.submit(Job("", partial(self._read_ahead, following.path), kind=_AHEAD))

    def _read_ahead(self, path: Path, progress: Progress) -> None:
        self._ahead = None
        with suppress(MedPointsError):  # it is told when the user comes to that case
            self._ahead = path, _read(path, progress)

    def _audit_next(self) -> None:
        """One job a case, so that the user's own jobs get their turn in between."""
        if case := next((each for each in (self.current, *self.panel.cases) if each and each.waiting), None):
            self._audit(case, self._layer if case is self.current else None)
        self._show_state()

    def _recheck(self) -> None:
        if self.current:
            self._audit(self.current, self._layer)

    def _audit(self, case: Case, layer: Layer | None) -> None:
        engine, shown = self._context.engine("segment"), layer and edits.showing_file_labels(layer)

        def work(progress: Progress) -> Findings:
            def quietly(done: float, _: str) -> None:
                progress(done, "")

            return engine.audit(shown.as_listed if shown else formats.load(case.path, progress=quietly), quietly)

        def ended(findings: Findings | None, failure: str = "") -> None:
            case.findings, case.failure = findings, failure
            self.panel.show_result(case)
            self._prepare_next()
            self._audit_next()
            if case is self.current and self._stage.tool is self._tool and not self._tool.finding:
                self._tool.go_on()

        def failed(error: Exception) -> None:
            if not isinstance(error, MedPointsError):
                self._context.report(error)
            ended(None, str(error) or type(error).__name__)

        self._context.inference.submit(Job(f"Checking {case.path.name}", work, ended, failed, kind=_AUDIT))

    def _go_to(self, place: int) -> None:
        if self.current and self.current.findings:
            self.review_asked.emit()
            self._tool.choose(self.current.findings[place])

    def _follow_document(self) -> None:
        if self.current and not self._layer:
            self.current = None
            if len(self.panel.cases) < 2:
                self._list([])
            self._show_state()
        self._show_findings()

    def _show_state(self) -> None:
        self.panel.show_state(self.current, checking=self._context.inference.is_running(_AUDIT))
        self._tool.review(self.current, self._key if self._layer else None)

    def _show_findings(self) -> None:
        findings = (self.current and self.current.findings) or ()
        self.panel.show_findings({each: self._tool.verdict_on(each) for each in findings}, self._tool.finding)


def _read(path: Path, progress: Progress) -> Layer:
    return Layer.of(formats.load(path, progress=progress), str(path))
