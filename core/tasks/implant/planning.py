"""Which defect a bone has, and which estimate suits it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...anatomy.identity import class_of
from ...errors import MedPointsError
from ...geometry.booleans import from_manifold
from ...geometry.frames import transformed
from ...geometry.isosurfaces import Surface
from ...geometry.nonrigid_icp import Template
from ...geometry.oriented import Oriented
from ...geometry.voxels import Grid
from . import atlas
from .cuts import bulge_of, overlaid, rounded_faces, sharp_faces
from .defects import Defect, Estimate
from .marking import Marking
from .scan_edges import at_scan_edge, at_side_of, edge_faces
from .template_defects import Comparison, compared_with
from .template_fit import Example, MisfitError, WithMirror, mirror_image, posed_guide, symmetries_of
from .vaults import Vault, holes_in_vault

_SPACING_MM, _MOST_POINTS, _LEAST_POINTS = 0.55, 260_000, 30
_MIRROR_BESIDE_MODEL = 0.6
_MOVED_MM, _ASYMMETRY_MM = 15.0, 3.0
_PLANS_KEPT = 4
_SUSPECT_MM2, _FRACTURED_MM2, _NEAR_MARK_MM = 500.0, 1500.0, 15.0
"""Of surface that lies outside an example. An intact hip has up to half of the second beside its shape model."""
MOST_AT_EDGE, _LEAST_MARKED = 0.4, 0.5
"""A hole with more of its wall at the scan's edge is that edge, and counts only if this much of it is marked."""

Plan = tuple[Defect, Estimate]


class Guide(NamedTuple):
    """One that nobody has `chosen` is the other side. It is no fault if that was cut short, or has the same defect."""

    surface: Surface
    title: str
    chosen: bool


class _Posed:
    """An intact example on the bone. `model` names it if it is a shape model, and no guide."""

    def __init__(self, sample: Oriented, shape: Template, basis: str, model: str = "") -> None:
        self._sample, self.shape, self.basis, self.model = sample, shape, basis, model

    @cached_property
    def comparison(self) -> Comparison:
        return compared_with(self._sample, self.shape)

    @property
    def displaced_mm2(self) -> float:
        return len(self.comparison.displaced) * self.comparison.displaced.area


class Survey:
    """What is known of one bone wherever it is marked. Each part is worked out when it is first needed."""

    def __init__(self, surface: Surface, solid: Any, guide: Guide | None, scan: Grid | None) -> None:
        self.surface, self.solid, self.guide, self.scan = surface, solid, guide, scan
        self.sample = Oriented.on(surface, _SPACING_MM, _MOST_POINTS)
        self._plans: dict[bytes, Plan] = {}

    def holes(self, marking: Marking | None) -> list[Plan]:
        """One plan for each hole in a vault. A loose mark gets the holes that it holds, not those that it grazes."""
        walls = [(vault, wall) for vault, wall in self._vaults if vault.is_a_defect(marking is not None)]
        is_edge = np.array([self.at_edge[wall].mean() > MOST_AT_EDGE for _, wall in walls], bool)
        wanted = ~is_edge
        if marking:
            marked = np.array([marking.touches(self.sample.points[wall]).mean() for _, wall in walls])
            wanted &= marked > 0.5 * marked[wanted].max(initial=0)
            wanted = wanted if wanted.any() else is_edge & (marked > _LEAST_MARKED)
        return [self._across(*walls[place]) for place in np.flatnonzero(wanted)]

    def is_fractured(self, marking: Marking | None, name: str) -> bool:
        """Only a shape model can say: beside the other side, a sound bone looks as broken as the broken one."""
        if self.example is None:
            known = class_of(name) or ""
            is_all_there = known in atlas.NAMES and self.solid.volume() > atlas.least_volume(known)
            return is_all_there and not marking and not self.faces.any() and not self._is_cut_off()
        if self.example.displaced_mm2 < _SUSPECT_MM2 or not self._model or self._model.displaced_mm2 < _FRACTURED_MM2:
            return False
        displaced = self._model.comparison.displaced
        return not marking or (marking.room(displaced.points) > -_NEAR_MARK_MM).sum() * displaced.area > _SUSPECT_MM2

    def plans(self, marking: Marking | None) -> Iterator[Plan]:
        """The likeliest first. Each is worked out only if those before it led to no piece."""
        if (self.faces == 0).mean() < 0.2:  # a block, all of whose sides are flat, has no surface of its own to go by
            return
        if self.example:
            for defect in self._defects(marking, self.buried):
                yield self._planned(defect, self._from_example)
        elif marking or self.faces.any():
            yield from self._from_itself(marking)

    @cached_property
    def faces(self) -> np.ndarray:
        """For each point of the sample, the number of its face if that has sharp edges, or 0."""
        return sharp_faces(self.surface, self.sample)

    @cached_property
    def at_edge(self) -> np.ndarray:
        return at_scan_edge(self.sample, self.scan)

    @cached_property
    def buried(self) -> np.ndarray | None:
        return self.example and self.example.comparison.faces

    @cached_property
    def example(self) -> _Posed | None:
        guide = self._posed_guide(self.sample[self.faces == 0])
        # The other side may itself be broken, or lack this part.
        if guide and self.guide and (self.guide.chosen or guide.displaced_mm2 < _SUSPECT_MM2):
            return guide
        return self._model or guide

    @cached_property
    def _model(self) -> _Posed | None:
        known = atlas.recognised(self.sample[self.faces == 0])
        return known and _Posed(self.sample, known[1], f"a shape model of the {known[0]}", known[0])

    def _is_cut_off(self) -> bool:
        return self.scan is None or bool(at_side_of(self.scan, self.sample.points).any())

    def symmetry(self, defect: np.ndarray) -> np.ndarray | None:
        """The best reflection of the bone onto itself that moves this point, as one in a flat bone's plane does not."""
        moving = (each for each in self._symmetries if np.linalg.norm(transformed(defect, each) - defect) > _MOVED_MM)
        return next(moving, None)

    @cached_property
    def _symmetries(self) -> list[np.ndarray]:
        return symmetries_of(self.sample[self.faces == 0])

    @cached_property
    def _mirrored(self) -> Oriented | None:
        """A vault's sample, reflected in its own midline."""
        if not (found := symmetries_of(self.sample)):
            return None
        points, normals = transformed(self.sample.points, found[0]), self.sample.normals @ found[0][:3, :3].T
        return replace(self.sample, points=points, normals=normals)

    @cached_property
    def _vaults(self) -> list[tuple[Vault, np.ndarray]]:
        """Each hole that could be a defect, and which points are its wall."""
        walls = [(each, each.is_wall(self.sample)) for each in holes_in_vault(self.sample) if each.is_a_defect(True)]
        return [(vault, wall) for vault, wall in walls if wall.sum() >= _LEAST_POINTS]

    def _posed_guide(self, intact: Oriented) -> _Posed | None:
        if self.guide is None:
            return None
        try:
            shape, mirrored = posed_guide(intact, self.guide.surface)
        except MisfitError:
            if self.guide.chosen:
                raise
            return None
        return _Posed(self.sample, shape, self.guide.title + ", mirrored" * mirrored)

    def _planned(self, defect: Defect, estimate_for: Callable[[Defect], Estimate]) -> Plan:
        """A marking that has moved a little mostly shows the same faces as before."""
        key = np.packbits([defect.wanted, defect.faces > 0]).tobytes()
        plan = self._plans.pop(key, None) or (defect, estimate_for(defect))
        self._plans = dict([*self._plans.items(), (key, plan)][-_PLANS_KEPT:])
        return plan

    def _across(self, vault: Vault, wall: np.ndarray) -> Plan:
        def estimate_for(hole: Defect) -> Estimate:
            guide = self._posed_guide(hole.intact)
            return Example(hole, guide.shape, guide.basis) if guide else vault.with_mirror(self._mirrored)

        return self._planned(Defect(self.surface, self.sample, wall.astype(np.int64), wall), estimate_for)

    def _from_example(self, defect: Defect) -> Estimate:
        assert self.example
        shape, basis, model = self.example.shape, self.example.basis, self.example.model
        symmetry = self.symmetry(defect.seat.points.mean(axis=0)) if model in atlas.SYMMETRIC else None
        return WithMirror.if_useful(defect, symmetry, Example(defect, shape, basis), _MIRROR_BESIDE_MODEL)

    def _from_itself(self, marking: Marking | None) -> Iterator[Plan]:
        """For a bone with no example. Unless it is marked, only clean cuts count: the rest may be anatomy."""
        middle = np.array(marking.region.centre) if marking else self.sample.points[self.faces > 0].mean(axis=0)
        symmetry = self.symmetry(middle)

        def defects() -> Iterator[Defect | None]:
            if marking is None or marking.resect:
                yield self._defect(marking, self.faces, sure=True)
                return
            buried = (
                None if symmetry is None else compared_with(self.sample, mirror_image(self.surface, symmetry)).faces
            )
            yield from self._defects(marking, buried)
            yield self._defect(marking, rounded_faces(self.sample), sure=False)

        def estimate_for(defect: Defect) -> Estimate:
            from .sdf_network import Drawing  # the other estimates need not wait for torch

            drawing = Drawing(defect)
            trust = 1 / (1 + (_ASYMMETRY_MM / drawing.doubt(drawing.extent(defect)).mean()) ** 2)
            return WithMirror.if_useful(defect, symmetry, drawing, float(trust))

        for defect in filter(None, defects()):
            # With nothing to say otherwise, a flat end may be how the bone ends.
            if marking or bulge_of(defect.seat) < -0.1 or WithMirror.is_useful(defect, symmetry):
                yield self._planned(defect, estimate_for)

    def _defects(self, marking: Marking | None, buried: np.ndarray | None) -> Iterator[Defect]:
        """That of the faces with sharp edges, and that of those `buried` in an example. The fuller comes first."""
        faces = self.faces if buried is None else overlaid(self.faces, buried)
        if marking and not marking.resect and (painted := marking.painted_faces(self.sample, faces)).any():
            yield from filter(None, [self._defect(marking, overlaid(faces, painted), sure=True)])
            return
        clean = self._defect(marking, self.faces, sure=True)
        broken = None if buried is None else self._defect(marking, faces, sure=False)
        if clean and broken and broken.wanted.sum() < 1.5 * clean.wanted.sum():
            broken = None
        yield from filter(None, (broken, clean))

    def _defect(self, marking: Marking | None, faces: np.ndarray, sure: bool) -> Defect | None:
        wanted, edge = faces > 0, edge_faces(faces, self.at_edge)
        if marking:
            marked = wanted.copy()
            marked[wanted] = marking.touches(self.sample.points[wanted])
            shares = (np.bincount(faces, marked) / np.bincount(faces).clip(1))[faces]
            wanted = shares > np.where(edge, _LEAST_MARKED, 0)
        else:
            wanted &= ~edge
        if wanted.sum() < _LEAST_POINTS or (faces == 0).mean() < 0.2:
            return None
        # On a surface that was traced from voxels, a sharp edge proves no cut.
        by_edges = faces is self.faces and not (marking and marking.resect)
        sure = sure and not (by_edges and self.scan)
        return Defect(self.surface, self.sample, faces, wanted, sure, sharp=faces is self.faces)


class Resected(Survey):
    """Its cut faces are known. An example is posed on the whole bone, and then bent only to what is left."""

    def __init__(self, whole: Survey, marking: Marking) -> None:
        solid = marking.cut_from(whole.solid)
        if solid.volume() < 0.2 * whole.solid.volume():
            raise MedPointsError(f"The {marking.title} takes nearly all of the bone, which leaves too little to go by.")
        super().__init__(from_manifold(solid), solid, whole.guide, whole.scan)
        self._whole, self._marking, self.buried = whole, marking, None

    @cached_property
    def faces(self) -> np.ndarray:
        earlier = sharp_faces(self.surface, self.sample) if self._whole.faces.any() else np.zeros(len(self.sample), int)
        return overlaid(earlier, self._marking.cut_faces(self.surface, self.sample))

    @cached_property
    def example(self) -> _Posed | None:
        return self._whole.example

    def is_fractured(self, marking: Marking | None, name: str) -> bool:
        """What is replaced may well be a fracture."""
        return False

    def symmetry(self, defect: np.ndarray) -> np.ndarray | None:
        return self._whole.symmetry(defect)
