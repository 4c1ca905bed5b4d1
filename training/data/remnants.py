"""Drawing a warped structure with a piece missing, among its neighbours."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ...core.anatomy.identity import class_of
from ...core.geometry.oriented import unit
from ...core.inputs.geometry import Placement
from ...core.inputs.masks import Gap
from ...core.inputs.surroundings import (
    NEIGHBOUR_POINTS,
    NO_SURFELS,
    UNKNOWN_CLASS,
    Remnant,
    Surfels,
    neighbour_area_each,
    side_of,
)
from .damage import beyond_plane, masked_or_holed
from .prepared import Dataset, Structure, Subject
from .sampler import pick
from .warps import roughened

_OFTEN_CUT_OFF = {"liver": 3.0, "spleen": 2.0, "kidney": 2.0, "lung": 0.7, "heart": 0.3, "stomach": 0.3}
"""The organs whose volumes studies measure, and how often each is drawn to be cut off."""
_CAP_SHARE = 0.02
_FEWEST_KEPT = 64

_Choice = tuple[Subject, Structure]


class Damaged(NamedTuple):
    """The `remnant` is what a model is shown. The `whole` surface has its normals even if the remnant's are hidden."""

    remnant: Remnant
    gap: Gap
    whole: Surfels
    missing: np.ndarray


class RemnantSampler:
    """If `bare`, it gives only points with a ball or a hole taken out, which is all that a patch completer knows."""

    def __init__(self, data: Dataset, augment: bool, bare: bool) -> None:
        self.augment, self.bare, self.measured = augment, bare, data.measured
        self.every: dict[int, list[_Choice]] = defaultdict(list)
        self.uncut: dict[int, list[_Choice]] = defaultdict(list)
        for subject in data.subjects:
            parts = subject.structures()
            ends = min(part.low[2] for part in parts), max(part.high[2] for part in parts)
            for part in parts:
                self.every[part.kind].append((subject, part))
                if not _is_capped(part, ends):
                    self.uncut[part.kind].append((subject, part))
        self.weights = {kind: _weight(choices) for kind, choices in self.every.items()}
        names = {kind: class_of(name) or name for kind, name in enumerate(data.class_names)}
        self.organs = {kind: _OFTEN_CUT_OFF[names[kind]] for kind in self.uncut if names[kind] in _OFTEN_CUT_OFF}

    def draw(self, count: int, rng: np.random.Generator) -> Damaged:
        while True:
            cut_off = not self.bare and rng.random() < 0.25
            subject, part = self._choice(cut_off, rng)
            warp = _Warp(part, rng, 0.08 * self.augment)
            whole = warp.of(_some(part, count, rng))
            gap, gone = (beyond_plane if cut_off else masked_or_holed)(whole.points, rng)
            missing = whole.points[gone]
            missing = missing[np.linalg.norm(missing - gap.centre, axis=1) <= gap.reach * gap.radius]
            if len(missing) and (~gone).sum() >= _FEWEST_KEPT:
                break
        kept = whole.at(~gone)
        # Bare points mostly come with nothing else, and a label map mostly with everything.
        oriented = not self.bare and rng.random() < (0.9 if cut_off else 0.5 if gap.rim is None else 0.2)
        named, placed, accompanied = rng.random(3) < ((0.9, 0.9, 0.7) if oriented else 0.15 * (not self.bare))
        if not oriented:
            noise = rng.uniform(0, 0.4) * (self.augment and rng.random() < 0.08)
            kept = Surfels.bare(roughened(kept.points, noise, rng) if noise else kept.points)
        neighbours = _neighbours(subject, part, warp, gap, rng) if accompanied else NO_SURFELS
        neighbours = neighbours if oriented else Surfels.bare(neighbours.points)
        kind, side = (part.kind, side_of(part.name)) if named else (UNKNOWN_CLASS, 0)
        return Damaged(Remnant(kept, neighbours, kind, side, bool(placed and self.measured)), gap, whole, missing)

    def _choice(self, cut_off: bool, rng: np.random.Generator) -> _Choice:
        weights = self.organs if cut_off and self.organs and rng.random() < 0.75 else self.weights
        kind = pick(list(weights), rng, np.array(list(weights.values())))
        # A flat cap where a scan ended is no anatomy, and beyond a plane it would teach that organs end early.
        choices = self.uncut.get(kind) if cut_off or rng.random() < 0.5 else None
        choices = choices or self.every[kind]
        return pick(choices, rng, np.array([part.area for _, part in choices]) ** 0.7)


class _Warp:
    """A stretch, a tilt and ripples about a structure's centre. It moves neighbours alike, so they still touch."""

    def __init__(self, part: Structure, rng: np.random.Generator, strain: float) -> None:
        spread = Placement.by_spread(np.array(part.points[:256]))
        lengths = np.repeat([5, 2], 4) * spread.size * rng.uniform(0.7, 1.4, 8)
        waves = unit(rng.normal(size=(8, 3))) * (2 * np.pi / lengths)[:, None]
        heights = rng.normal(size=(8, 3)) * (strain * rng.uniform(0.3, 1.2) * lengths / (2 * np.pi))[:, None]
        tilt = Rotation.from_rotvec(rng.normal(0, 1.2 * strain, 3)).as_matrix()
        linear = tilt * np.exp(rng.normal(0, strain, 3) + rng.normal(0, 0.8 * strain))
        values = spread.centre, waves, heights, rng.uniform(0, 2 * np.pi, 8), linear.T, np.linalg.inv(linear)
        # In torch, since NumPy's matrix products wake threads that would spin all through the training step.
        self._centre, self._waves, self._heights, self._phases, self._linear, self._inverse = (
            torch.tensor(value, dtype=torch.float32) for value in values
        )

    def of(self, surface: Surfels) -> Surfels:
        points, normals = torch.from_numpy(surface.points) - self._centre, torch.from_numpy(surface.normals)
        angles = torch.addmm(self._phases, points, self._waves.T)
        # To first order, a ripple turns a normal by the transpose of its gradient.
        normals = normals - (angles.cos() * (normals @ self._heights.T)) @ self._waves
        points = torch.addmm(points, angles.sin_(), self._heights) @ self._linear
        return Surfels(points.numpy(), unit((normals @ self._inverse).numpy()))

    def origin_of(self, point: np.ndarray) -> np.ndarray:
        """About where a warped point came from."""
        return point @ self._inverse.numpy().T + self._centre.numpy()


def _some(part: Structure, count: int, rng: np.random.Generator) -> Surfels:
    start = rng.integers(max(len(part.points) - count, 0) + 1)
    points, normals = (np.resize(values[start : start + count], (count, 3)) for values in (part.points, part.normals))
    return Surfels(points, normals.astype(np.float32) / 127)


def _neighbours(subject: Subject, part: Structure, warp: _Warp, gap: Gap, rng: np.random.Generator) -> Surfels:
    centre, reach = warp.origin_of(gap.centre).astype(np.float32), 1.6 * gap.radius
    area_each, dropped = neighbour_area_each(gap), pick((0, 0, 0.3), rng)
    found = [NO_SURFELS]
    for other in subject.structures():
        apart = np.maximum(other.low - centre, centre - other.high).max()
        if other is not part and apart < reach and rng.random() >= dropped:
            points = other.points[: int(other.area / area_each) + 1]
            rows = np.flatnonzero(np.einsum("nd,nd->n", points - centre, points - centre) < reach**2)
            found.append(Surfels(points.take(rows, axis=0), other.normals.take(rows, axis=0) / np.float32(127)))
    joined = Surfels(*map(np.concatenate, zip(*found, strict=True)))
    return warp.of(joined.at(rng.permutation(len(joined.points))[: 2 * NEIGHBOUR_POINTS]))


def _is_capped(part: Structure, ends: tuple[float, float]) -> bool:
    """Whether a good share of it lies flat at the top or the bottom of all that was labelled."""
    heights = part.points[:2000, 2]
    return any(np.mean(np.abs(heights - end) < 1) > _CAP_SHARE for end in ends)


def _weight(choices: list[_Choice]) -> float:
    """Classes that have many examples, and large ones, have the most to teach."""
    subjects, area = len({subject.name for subject, _ in choices}), np.mean([part.area for _, part in choices])
    return float((len(choices) * subjects) ** 0.35 * area**0.35)
