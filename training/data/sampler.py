"""Drawing scenes and single shapes from a data set's subjects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ...core.anatomy import CLASSES
from ...core.inputs.geometry import Placement
from .cuts import Cut, cut
from .prepared import Dataset, Structure, Subject
from .warps import deformed, roughened

T = TypeVar("T")
_BONES = {kind.name for kind in CLASSES if kind.bone}


def pick(items: Sequence[T], rng: np.random.Generator, weights: np.ndarray | None = None) -> T:
    return items[rng.choice(len(items), p=None if weights is None else weights / weights.sum())]


def merged(
    structures: list[Structure], count: int, rng: np.random.Generator, shift: float = 0, unevenness: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """`count` shuffled points, even by area, and their classes. Each structure moves by about `shift`."""
    shares = np.array([part.area for part in structures]) * np.exp(rng.normal(0, unevenness, len(structures)))
    counts = rng.multinomial(count, shares / shares.sum())
    pieces = []
    for part, wanted, place in zip(structures, counts, rng.random(len(counts)), strict=True):
        start = int(place * max(len(part.points) - wanted, 0))
        piece = part.points[start : start + wanted]
        pieces.append(piece if len(piece) == wanted else np.resize(piece, (wanted, 3)))
    shifts = rng.normal(0, shift, (len(counts), 3)).astype(np.float32)
    order = rng.permutation(count)
    points = np.concatenate(pieces) + np.repeat(shifts, counts, axis=0)
    return points.take(order, axis=0), np.repeat([part.kind for part in structures], counts)[order]


class Sampler:
    """Without `augment`, samples are the subjects as they are, which is how the paper trains."""

    def __init__(self, data: Dataset, augment: bool) -> None:
        self.subjects, self.augment = data.subjects, augment
        self.bones = {kind for kind, name in enumerate(data.class_names) if name in _BONES}
        self.owners: dict[int, list[Subject]] = defaultdict(list)
        self.donors: dict[str, list[Subject]] = defaultdict(list)
        for subject in self.subjects:
            for kind in sorted(subject.kinds):
                self.owners[kind].append(subject)
            for entry in subject.entries:
                self.donors[entry["name"]].append(subject)
        self.kinds = sorted(self.owners)
        counts = np.array([len(self.owners[kind]) for kind in self.kinds], float)
        # Rare classes are drawn more often than their share, and so are the subjects that have them.
        self.kind_weights = counts ** (0.4 if augment else 1)
        rarity = [sum(1 / len(self.owners[kind]) for kind in subject.kinds) for subject in self.subjects]
        self.subject_weights = np.array(rarity) ** (1.15 if augment else 0)

    def scene(self, count: int, rng: np.random.Generator, closed: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Points and classes of one subject: some of its structures, cut off somewhere, deformed."""
        structures = pick(self.subjects, rng, self.subject_weights).structures()
        if not self.augment:
            return merged(structures, count, rng)
        structures = self._subset(structures, rng)
        if closed and rng.random() < 0.35:
            structures = [self._grafted(part, rng) if rng.random() < 0.3 else part for part in structures]
        spacing = 0.5 * (sum(part.area for part in structures) / count) ** 0.5
        structures = _cropped(structures, closed and rng.random() < 0.85, min(spacing, 2.0) if closed else spacing, rng)
        shift, unevenness = pick((0, 0.7, 2), rng), 0.5 * (rng.random() < 0.12)
        points, kinds = merged(structures, count, rng, shift, unevenness)
        if {part.kind for part in structures} <= self.bones and rng.random() < 0.5:
            points[:, 0] *= -1  # only the skeleton is symmetric enough to mirror
        points = deformed(points, (450, 170, 70), rng, level=rng.random() < 0.3)
        return (roughened(points, rng.uniform(0, 0.8), rng) if rng.random() < 0.15 else points), kinds

    def shape(
        self, count: int, rng: np.random.Generator, whole_class: float, cut_off: float, mirror: bool = True
    ) -> tuple[np.ndarray, int]:
        """Points and class of one structure or, with the chance `whole_class`, of all a subject's of that class."""
        kind = pick(self.kinds, rng, self.kind_weights)
        structures = [part for part in pick(self.owners[kind], rng).structures() if part.kind == kind]
        if not self.augment:
            return merged(structures, count, rng)[0], kind
        if rng.random() >= whole_class:
            structures = [pick(structures, rng, np.array([part.area for part in structures]) ** 1.5)]
        if rng.random() < cut_off:
            low, high = min(part.low[2] for part in structures), max(part.high[2] for part in structures)
            side, share = pick((-1, 1), rng), rng.uniform(0.05, 0.8)
            plane = Cut(2, low + (high - low) * (share if side > 0 else 1 - share), side)
            spacing = 0.5 * (sum(part.area for part in structures) / count) ** 0.5
            structures = cut(structures, plane, True, spacing, rng) or structures
        points = merged(structures, count, rng)[0]
        size = Placement.by_spread(points).size
        points = deformed(points, (5 * size, 2 * size), rng, strain=0.13, level=rng.random() < 0.3)
        points[:, 0] *= pick((-1, 1), rng) if mirror else 1
        return points, kind

    def _subset(self, structures: list[Structure], rng: np.random.Generator) -> list[Structure]:
        kinds, chance = sorted({part.kind for part in structures}), rng.random()
        if chance < 0.09:
            chosen = self.bones
        elif chance < 0.12:
            chosen = set(kinds) - self.bones
        elif chance < 0.18:
            chosen = set(rng.choice(kinds, rng.integers(1, 6)))
        elif chance < 0.45:
            chosen = {kind for kind in kinds if rng.random() > 0.15}
        else:
            return structures
        left = [part for part in structures if part.kind in chosen] or structures
        return [part for part in left if rng.random() > (0.4 if 0.12 < chance < 0.15 else 0.02)] or left

    def _grafted(self, part: Structure, rng: np.random.Generator) -> Structure:
        """Another subject's structure in this one's place: organs labelled in many abdomens then serve whole bodies."""
        donor = next(other for other in pick(self.donors[part.name], rng).structures() if other.name == part.name)
        own, theirs = part.points[:400], donor.points[:400]
        stretch = own.std(0) / (theirs.std(0) + 1e-6)
        if part.kind in self.bones or np.abs(np.log(stretch + 1e-6)).max() > 0.3:  # one of the two is cut off
            return part
        shift = own.mean(0) - stretch * theirs.mean(0)
        points, low, high = (values * stretch + shift for values in (donor.points, donor.low, donor.high))
        return donor.replace(points=points, low=low, high=high, area=donor.area * float(stretch.prod()) ** (2 / 3))


def _cropped(structures: list[Structure], closed: bool, spacing: float, rng: np.random.Generator) -> list[Structure]:
    low, high = np.min([part.low for part in structures], axis=0), np.max([part.high for part in structures], axis=0)
    height, planes = high[2] - low[2], []
    if rng.random() < (0.85 if height > 450 else 0.5):
        length = min(rng.uniform(100, 260) if rng.random() < 0.25 else rng.uniform(260, 520), 0.9 * height)
        # A window may overhang the ends, or the neck and the thighs would hardly be seen.
        bottom = np.clip(low[2] + rng.uniform(-0.25, 1.25) * (height - length), low[2], high[2] - length)
        planes += [Cut(2, bottom, 1), Cut(2, bottom + length, -1)]
    if rng.random() < 0.12:
        axis, side = pick((0, 1), rng), pick((-1, 1), rng)
        planes.append(Cut(axis, (low + high)[axis] / 2 - side * rng.uniform(0, 0.4) * (high - low)[axis], side))
    for plane in planes:
        structures = cut(structures, plane, closed, spacing, rng) or structures
    return structures
