"""The file's count of the spine and the ribs, against the model's."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ...analysis.findings import Problem
from ...anatomy.classes import VERTEBRAL_LEVELS
from ...anatomy.identity import Identity
from ...geometry.neighbours import distances_to
from .survey import Survey
from .verdicts import Renaming

NO_PLACE = -99
_RIBS = tuple(map(str, range(1, 14)))
_SEATED_MM = 12
_IN_STEP = 0.35


class Levels:
    """A *place* counts down the spine, or down the rib cage. `seen` has each point's, as the file counts.

    The model's count can be off by one, so that of the file holds unless there is other evidence against it.
    """

    def __init__(self, survey: Survey) -> None:
        self._survey, lumbar = survey, VERTEBRAL_LEVELS.index("L1")
        extra = ["T13"] * any(own.level == "T13" for own in survey.claims.values())
        self.order = {"rib": _RIBS, "vertebrae": (*VERTEBRAL_LEVELS[:lumbar], *extra, *VERTEBRAL_LEVELS[lumbar:], "L6")}
        model = {"rib": _RIBS, "vertebrae": (*VERTEBRAL_LEVELS, "L6")}
        self._places = np.array([model[s.kind].index(s.level) if s and s.level else NO_PLACE for s in survey.seen])
        self._kinds = np.array([seen.kind if seen else "" for seen in survey.seen])
        self._votes = {kind: self._shifts(kind) for kind in self.order}
        self.shifts = {kind: max(votes, key=votes.__getitem__, default=0) for kind, votes in self._votes.items()}
        # Where half of each rib has its neighbour's number, the vertebrae say which half is right.
        if self._votes["rib"][self.shifts["vertebrae"]] > self._votes["rib"].total() / 4 and self._votes["vertebrae"]:
            self.shifts["rib"] = self.shifts["vertebrae"]

    def labels_of(self, kind: str) -> list[int]:
        survey = self._survey
        return [k for k, own in survey.actual.items() if own.kind == kind and own.level and survey.pieces[k]]

    def place_of(self, identity: Identity) -> int:
        return self.order[identity.kind].index(identity.level)

    def at(self, identity: Identity, place: int) -> Identity | None:
        levels = self.order[identity.kind]
        return replace(identity, level=levels[place]) if 0 <= place < len(levels) else None

    def seen(self, kind: str, rows: np.ndarray) -> np.ndarray:
        """No place at all if the model's count and the file's have little in common."""
        is_in_step = max(self._votes[kind].values(), default=0) > _IN_STEP * self._votes[kind].total()
        return np.where((self._kinds[rows] == kind) & is_in_step, self._places[rows] - self.shifts[kind], NO_PLACE)

    def recount(self) -> Renaming | None:
        """If the model counts otherwise, and has a landmark to count from."""
        survey, wrong = self._survey, [kind for kind, shift in self.shifts.items() if shift]
        if not wrong or survey.is_guessed or any(own.level in ("T13", "L6") for own in survey.claims.values()):
            return None
        labels = [label for kind in wrong for label in self.labels_of(kind)]
        moved = {k: self.at(own := survey.actual[k], self.place_of(own) + self.shifts[own.kind]) for k in labels}
        first = max(labels, key=survey.total_ml)
        if (new := moved[first]) is None:
            return None
        agreed = all(self._votes[kind][self.shifts[kind]] > 0.8 * self._votes[kind].total() for kind in wrong)
        is_sure = agreed and all(moved.values()) and self._is_contradicted(wrong)
        for kind in wrong if is_sure else ():
            self.shifts[kind] = 0
        verb = "is" if is_sure else "may be"
        message = f"{survey.name_of(first)} looks like {survey.name_for(new)}: the whole count {verb} off."
        return Renaming(Problem.WRONG_LEVEL, message, {k: each for k, each in moved.items() if each}, is_sure)

    def _is_contradicted(self, wrong: list[str]) -> bool:
        """By the file itself: its ribs against its vertebrae, the vertebra on its sacrum, or a whole cage of ribs."""
        survey, ribs = self._survey, self._places[self._kinds == "rib"]
        if any(len(self.labels_of(kind)) >= 6 for kind in self.order if kind not in wrong):
            return True
        if len(ribs) and (np.bincount(ribs, minlength=12)[:12] > len(ribs) / 200).all():
            return True
        sacrum = np.isin(survey.labels, [label for label, own in survey.claims.items() if own.kind == "sacrum"])
        if "vertebrae" not in wrong or not sacrum.any():
            return False
        last = max(self.labels_of("vertebrae"), key=lambda label: self.place_of(survey.actual[label]))
        gap = distances_to(survey.points[sacrum], survey.points[survey.rows_of(last)]).min() * survey.mm
        return gap < _SEATED_MM and self.at(
            survey.actual[last], self.place_of(survey.actual[last]) + self.shifts["vertebrae"]
        ) == Identity("vertebrae", level="L5")

    def _shifts(self, kind: str) -> Counter[int]:
        """For each difference of the model's place from the file's, how many structures' worth of points have it."""
        votes: Counter[int] = Counter()
        for label in self.labels_of(kind):
            rows = self._survey.rows_of(label)
            shifts = self._places[rows[self._kinds[rows] == kind]] - self.place_of(self._survey.actual[label])
            votes.update({shift: count / (len(rows) + 50) for shift, count in Counter(shifts.tolist()).items()})  # pyright: ignore
        return votes
