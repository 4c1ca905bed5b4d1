"""A cohort's cases, sorted by their need of review, and the findings of the chosen one."""

from __future__ import annotations

from PyQt6.QtCore import QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtWidgets import QListWidget, QTreeWidget, QTreeWidgetItem, QWidget

from ...core.analysis.findings import Finding, ml_text
from ...core.anatomy.names import natural
from ...core.formats import stem_of
from ..document.cases import Case
from .parts import RIGHT, button, column, label, row, stretch_first_column


class _Row(QTreeWidgetItem):
    def __init__(self, case: Case) -> None:
        super().__init__([stem_of(case.path), "…", ""])
        self.case = case
        for place in (1, 2):
            self.setTextAlignment(place, RIGHT)

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        assert isinstance(other, _Row)
        place = tree.sortColumn() if (tree := self.treeWidget()) else 0
        if place and self._figure(place) != other._figure(place):
            return self._figure(place) < other._figure(place)
        # Figures are sorted downwards, and their ties should then read upwards.
        ours, theirs = natural(self.text(0)), natural(other.text(0))
        return theirs < ours if place else ours < theirs

    def _figure(self, place: int) -> float:
        findings = self.case.findings
        return -1 if findings is None else len(findings) if place == 1 else findings.need


class CasesPanel(QWidget):
    chosen = pyqtSignal(Case)
    finding_chosen = pyqtSignal(int)
    recheck_asked = pyqtSignal()
    resume_asked = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[Case, _Row] = {}
        self.summary, self.note = label(kind="hint"), label(kind="hint")
        self.table, self.findings = QTreeWidget(), QListWidget()
        self.table.setHeaderLabels(("Case", "Findings", "Need"))
        self.table.setRootIsDecorated(False)
        self.table.setSortingEnabled(True)
        self.table.sortByColumn(2, Qt.SortOrder.DescendingOrder)
        stretch_first_column(self.table)
        self.table.itemClicked.connect(lambda item: self.chosen.emit(item.case))
        self.findings.setWordWrap(True)
        self.findings.setSpacing(3)
        self.findings.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.findings.itemClicked.connect(lambda item: self.finding_chosen.emit(self.findings.row(item)))
        for view in (self.table, self.findings):
            view.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or they would take the keys that turn the view
        self.recheck = button("Check this case again", self.recheck_asked.emit)
        self.resume = button("Check the rest", self.resume_asked.emit)
        layout = column(self, self.summary, self.table, self.note, self.findings, row(self.recheck, self.resume))
        layout.setStretchFactor(self.table, 2)
        layout.setStretchFactor(self.findings, 3)

    @property
    def cases(self) -> list[Case]:
        """As they are sorted."""
        return sorted(self._rows, key=lambda case: self.table.indexOfTopLevelItem(self._rows[case]))

    def list_cases(self, cases: list[Case]) -> None:
        self.table.clear()
        self._rows = {case: _Row(case) for case in cases}
        self.table.addTopLevelItems(self._rows.values())
        for part in (self.summary, self.table):
            part.setVisible(len(cases) > 1)
        for case in (each for each in cases if not each.waiting):
            self.show_result(case)

    def show_result(self, case: Case) -> None:
        item, findings = self._rows[case], case.findings
        item.setText(1, "failed" if findings is None else str(len(findings)))
        item.setText(2, "" if findings is None else f"{findings.need:,.0f}")

    def show_state(self, current: Case | None, *, checking: bool) -> None:
        waiting, flagged = sum(case.waiting for case in self._rows), sum(bool(case.findings) for case in self._rows)
        self.summary.setText(
            f"{len(self._rows) - waiting:,} of {len(self._rows):,} checked, {flagged:,} with findings."
        )
        self.resume.setVisible(waiting > 0 and not checking)
        self.recheck.setEnabled(current is not None and not current.waiting)
        with QSignalBlocker(self.table):
            self.table.setCurrentItem(self._rows[current] if current else None)
        self.note.setText(_note(current))

    def show_findings(self, verdicts: dict[Finding, str], chosen: Finding | None) -> None:
        lines = [f"{verdict.title()}: " * bool(verdict) + _line(finding) for finding, verdict in verdicts.items()]
        if lines != [item.text() for item in self.findings.findItems("", Qt.MatchFlag.MatchContains)]:
            self.findings.clear()
            self.findings.addItems(lines)
        self.findings.setCurrentRow(list(verdicts).index(chosen) if chosen in verdicts else -1)


def _line(finding: Finding) -> str:
    return finding.message + f" ({ml_text(finding.ml)})" * (" ml" not in finding.message)


def _note(case: Case | None) -> str:
    if case is None:
        return "Click a case to see it."
    if case.findings is None:
        return case.failure or "Not checked yet."
    return " ".join(("Click a finding to go to it." if case.findings else "Nothing was found.", *case.findings.notices))
