"""Drawing scenes and single shapes from a data set's subjects."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ...core.anatomy.classes import BONES
from ...core.anatomy.identity import Identity, class_of, identity_of
from ...core.inputs.deformation import deformed
from ...core.inputs.geometry import Placement
from .cuts import Cut, cut
from .prepared import NO_CLASS, SKIN, Dataset, Structure, Subject
from .warps import roughened

T = TypeVar("T")
# Mostly none: real surfaces touch but never cross, which is much of how a point between two is placed.
_SHIFTS_MM = (0, 0, 0, 0, 0.3, 0.7, 2)
_LEG_BONES = ("femur", "patella", "tibia", "fibula", "talus", "calcaneus")


class Shape(NamedTuple):
    """`identity` is that of the structure as it now lies, mirrored or not, if the points are of only one."""

    points: np.ndarray
    kind: int
    identity: Identity | None = None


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
        # Structures of one class are drawn and dropped together, even where each has a label of its own.
        self.class_of = {kind: class_of(name) or name for kind, name in enumerate(data.class_names)} | {NO_CLASS: ""}
        self.bones = {kind for kind, name in self.class_of.items() if name in BONES}
        self.mirror_of = _mirror_images(data.class_names)
        self.owners: dict[int, list[Subject]] = defaultdict(list)
        self.donors: dict[str, list[Subject]] = defaultdict(list)
        for subject in self.subjects:
            for kind in sorted(subject.kinds):
                self.owners[kind].append(subject)
            for name in (entry["name"] for entry in subject.entries if not entry.get("form")):
                self.donors[name].append(subject)
        self.kinds = sorted(self.owners)
        counts = np.array([len(self.owners[kind]) for kind in self.kinds], float)
        # Rare classes are drawn more often than their share, and so are the subjects that have them.
        self.kind_weights = counts ** (0.4 if augment else 1)
        classes = [{self.class_of[kind] for kind in subject.kinds} for subject in self.subjects]
        owners = Counter(name for names in classes for name in names)
        # A spine's vertebrae are one class, but each is a lesson of its own.
        rarity = [
            sum(1 / owners[name] for name in sorted(names)) + (len(subject.kinds) - len(names)) / 20
            for subject, names in zip(self.subjects, classes, strict=True)
        ]
        self.subject_weights = np.array(rarity) ** (1.15 if augment else 0)

    def scene(
        self, count: int, rng: np.random.Generator, closed: bool = True, clutter: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points and classes of one subject: some of its structures, cut off somewhere, deformed.

        With `clutter`, it may be the surface that a threshold gives, or lie in a skin. Those have points of no class.
        """
        subject = pick(self.subjects, rng, self.subject_weights)
        structures = subject.structures()
        if not self.augment:
            return merged(structures, count, rng)
        skins = [form for form in subject.forms if form.startswith(SKIN) and clutter]
        surfaces = [form for form in subject.forms if not form.startswith(SKIN) and clutter]
        if surfaces and rng.random() < 0.27:
            structures = subject.structures(pick(surfaces, rng))
        else:
            structures = self._subset(structures, rng)
            if closed and rng.random() < 0.35:
                structures = [self._grafted(part, rng) if rng.random() < 0.3 else part for part in structures]
            if skins and rng.random() < 0.12:
                skin = subject.structures(pick(skins, rng))
                structures += [part.replace(area=part.area * rng.uniform(0.3, 1.3)) for part in skin]
        spacing = 0.5 * (sum(part.area for part in structures) / count) ** 0.5
        structures = _cropped(structures, closed and rng.random() < 0.85, min(spacing, 2.0) if closed else spacing, rng)
        shift, unevenness = pick(_SHIFTS_MM, rng) * (not structures[0].form), 0.5 * (rng.random() < 0.12)
        points, kinds = merged(structures, count, rng, shift, unevenness)
        present = {part.kind for part in structures}
        # Only the skeleton is symmetric enough to mirror, and its left bones then are right ones.
        if present <= {NO_CLASS, *self.bones} and present <= self.mirror_of.keys() and rng.random() < 0.5:
            points[:, 0] *= -1
            kinds = np.array([self.mirror_of.get(kind, kind) for kind in (*range(max(present) + 1), NO_CLASS)])[kinds]
        points = deformed(points, (450, 170, 70), rng, level=rng.random() < 0.3)
        return (roughened(points, rng.uniform(0.1, 1.3), rng) if rng.random() < 0.22 else points), kinds

    def shape(
        self,
        count: int,
        rng: np.random.Generator,
        whole_class: float,
        cut_off: float,
        mirror: bool = True,
        kind: int | None = None,
    ) -> Shape:
        """One structure or, with the chance `whole_class`, all a subject's of its class, which `kind` may choose."""
        favour_large = 1.5 if kind is None else 0.3
        kind = pick(self.kinds, rng, self.kind_weights) if kind is None else kind
        structures = [part for part in pick(self.owners[kind], rng).structures() if part.kind == kind]
        if self.augment and rng.random() >= whole_class:
            structures = [pick(structures, rng, np.array([part.area for part in structures]) ** favour_large)]
        identity = identity_of(structures[0].name) if len(structures) == 1 else None
        if not self.augment:
            return Shape(merged(structures, count, rng)[0], kind, identity)
        if rng.random() < cut_off:
            low, high = min(part.low[2] for part in structures), max(part.high[2] for part in structures)
            side, share = pick((-1, 1), rng), rng.uniform(0.05, 0.92)
            plane = Cut(2, low + (high - low) * (share if side > 0 else 1 - share), side)
            spacing = 0.5 * (sum(part.area for part in structures) / count) ** 0.5
            structures = cut(structures, plane, True, spacing, rng) or structures
        points = merged(structures, count, rng)[0]
        size = Placement.by_spread(points).size
        points = deformed(points, (5 * size, 2 * size), rng, strain=0.13, level=rng.random() < 0.3)
        if mirror and rng.random() < 0.5:
            points[:, 0] *= -1
            identity = identity and identity.mirrored()
        return Shape(points, kind, identity)

    def _subset(self, structures: list[Structure], rng: np.random.Generator) -> list[Structure]:
        classes, chance = sorted({self.class_of[part.kind] for part in structures}), rng.random()
        if (bones := sorted(BONES & set(classes))) and rng.random() < 0.11:  # one bone, as a mesh file holds
            name = pick(bones, rng, np.array([4.0 if name in ("rib", "vertebrae") else 1 for name in bones]))
            own = [part for part in structures if self.class_of[part.kind] == name]
            return [pick(own, rng, np.array([part.area for part in own]))]
        if "tibia" in classes and rng.random() < 0.4:  # one subject has both legs and trunk, and scans seldom do
            chosen = {*_LEG_BONES, "hip", "sacrum"} - {pick(("hip", "sacrum", "talus", "patella", *[""] * 6), rng)}
        elif chance < 0.09:
            chosen = BONES
        elif chance < 0.11:
            chosen = set(classes) - BONES
        elif chance < 0.17:
            chosen = set(rng.choice(classes, rng.integers(1, 6)))
        elif chance < 0.45:
            chosen = {name for name in classes if rng.random() > 0.15}
        else:
            return structures
        left = [part for part in structures if self.class_of[part.kind] in chosen] or structures
        return [part for part in left if rng.random() > (0.4 if 0.11 < chance < 0.13 else 0.01)] or left

    def _grafted(self, part: Structure, rng: np.random.Generator) -> Structure:
        """Another subject's structure in this one's place: organs labelled in many abdomens then serve whole bodies."""
        donor = next(other for other in pick(self.donors[part.name], rng).structures() if other.name == part.name)
        own, theirs = part.points[:400], donor.points[:400]
        stretch = own.std(0) / (theirs.std(0) + 1e-6)
        jointed = part.kind in self.bones and self.class_of[part.kind] not in _LEG_BONES
        if jointed or np.abs(np.log(stretch + 1e-6)).max() > 0.3:  # or one of the two is cut off
            return part
        shift = own.mean(0) - stretch * theirs.mean(0)
        low, high = (values * stretch + shift for values in (donor.low, donor.high))
        points = Placement(-shift / stretch, 1, np.diag(stretch)).apply(donor.points)
        return donor.replace(points=points, low=low, high=high, area=donor.area * float(stretch.prod()) ** (2 / 3))


def _mirror_images(class_names: tuple[str, ...]) -> dict[int, int]:
    """The class that each becomes in a mirror. One whose other side is not among the classes has none."""
    identities = [identity_of(name) for name in class_names]
    images = {NO_CLASS: NO_CLASS}
    for kind, identity in enumerate(identities):
        if identity and identity.mirrored() in identities:
            images[kind] = identities.index(identity.mirrored()) if identity.side else kind
    return images


def _cropped(structures: list[Structure], closed: bool, spacing: float, rng: np.random.Generator) -> list[Structure]:
    low, high = np.min([part.low for part in structures], axis=0), np.max([part.high for part in structures], axis=0)
    height, planes = high[2] - low[2], []
    if rng.random() < (0.75 if height > 450 else 0.5):
        longest = max(520, 0.7 * height)
        length = min(rng.uniform(100, 260) if rng.random() < 0.22 else rng.uniform(260, longest), 0.9 * height)
        # A window may overhang the ends, or the neck and the thighs would hardly be seen.
        bottom = np.clip(low[2] + rng.uniform(-0.25, 1.25) * (height - length), low[2], high[2] - length)
        planes += [Cut(2, bottom, 1), Cut(2, bottom + length, -1)]
    if rng.random() < 0.12:
        axis, side = pick((0, 1), rng), pick((-1, 1), rng)
        planes.append(Cut(axis, (low + high)[axis] / 2 - side * rng.uniform(0, 0.4) * (high - low)[axis], side))
    for plane in planes:
        structures = cut(structures, plane, closed, spacing, rng) or structures
    return structures
