"""A cohort's cases, with what the audit found in each."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.analysis.findings import Finding, Findings, Problem


@dataclass(eq=False)
class Case:
    """With neither `findings` nor a `failure`, it has not been checked yet."""

    path: Path
    findings: Findings | None = None
    failure: str = ""
    refused: set[Finding] = field(default_factory=set)

    @property
    def waiting(self) -> bool:
        return self.findings is None and not self.failure

    @property
    def lacks_moves(self) -> bool:
        """A workspace keeps a finding's words and not its voxels."""
        return any(finding.remedy and not finding.moves for finding in self.findings or ())


@dataclass(frozen=True)
class CaseList:
    """Those that were `seen` are in that order. The one on screen is the cloud at the place `layer`."""

    cases: list[Case]
    seen: list[Case]
    current: Case | None = None
    layer: int = 0

    def to_json(self, folder: Path) -> dict[str, Any]:
        """The paths start from `folder`, so that a workspace can be moved along with its cases."""
        entries = [
            {
                "path": Path(
                    os.path.relpath(case.path, folder) if case.path.drive == folder.drive else case.path
                ).as_posix(),
                "findings": None if case.findings is None else [_stored(each) for each in case.findings],
                "refused": [_stored(each) for each in case.findings or () if each in case.refused],
                "notices": () if case.findings is None else case.findings.notices,
            }
            for case in self.cases
        ]
        current = self.current and self.cases.index(self.current)
        return {
            "cases": entries,
            "seen": list(map(self.cases.index, self.seen)),
            "current": current,
            "layer": self.layer,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], folder: Path) -> CaseList:
        """A case that failed is checked again."""

        def finding(problem: str, position: list[float], **rest: Any) -> Finding:
            return Finding(problem=Problem(problem), position=tuple(position), **rest)

        cases = [Case(Path(os.path.normpath(folder / entry["path"]))) for entry in stored["cases"]]
        for case, entry in zip(cases, stored["cases"], strict=True):
            if entry["findings"] is not None:
                case.findings = Findings((finding(**each) for each in entry["findings"]), tuple(entry["notices"]))
                case.refused = {finding(**each) for each in entry.get("refused", ())}
        current = None if stored["current"] is None else cases[stored["current"]]
        return cls(cases, [cases[place] for place in stored["seen"]], current, stored["layer"])


def _stored(finding: Finding) -> dict[str, Any]:
    return {name: value for name, value in vars(finding).items() if name != "moves"}
