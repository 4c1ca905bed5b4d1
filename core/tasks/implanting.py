"""The solid that a bone lacks. It is made by geometry and small shape models, and needs no network."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from manifold3d import Manifold

from ..conversion import as_cloud
from ..data.cloud import Cloud
from ..data.regions import Sphere
from ..data.source import tree_of
from ..errors import MedPointsError
from ..geometry.alignment import to_frame
from ..geometry.isosurfaces import Surface
from ..geometry.oriented import Oriented
from ..geometry.solids import from_manifold, to_manifold
from ..implants import MOST_CLEARANCE_MM, MOST_THICKNESS_MM
from ..implants.bones import Bones
from ..implants.carving import Carving, Limits, carved, without_slivers
from ..implants.defects import Defect, Estimate
from ..implants.examples import MisfitError
from ..implants.planning import plans
from ..progress import Progress, silent

DOUBT = "doubt_mm"
"""The field of a piece that says how far from each point the true surface may lie, as one standard deviation."""
_DOUBT_POINTS = 700


@dataclass(frozen=True, eq=False)
class Implant:
    """`piece` has a closed mesh, all flagged as generated, or is None if nothing is missing.

    `basis` says what gave it its shape, and `label` which structure of the cloud it belongs to.
    """

    piece: Cloud | None
    volume_ml: float
    basis: str
    label: int | None
    notices: tuple[str, ...]
    _repair: Callable[[], Cloud] = field(repr=False)

    @property
    def summary(self) -> str:
        if self.piece is None:
            return "No piece."
        doubt, names = np.percentile(self.piece.fields[DOUBT], 95), self.piece.label_names.values()
        owner = "".join(f" for {name}" for name in names)
        return f"A piece of {self.volume_ml:.1f} ml{owner}, shaped from {self.basis}. Its doubt reaches {doubt:.1f} mm."

    @cached_property
    def repaired(self) -> Cloud:
        """That structure with the piece in it, whose vertices are flagged. With no piece, the cloud as it came."""
        return self._repair()


def implant(
    bone: Any,
    region: Sphere | None = None,
    guide: Any = None,
    *,
    clearance: float = 0.0,
    least_thickness: float = 0.0,
    structure: str | None = None,
    resect: bool = False,
    avoid: Iterable[Any] = (),
    progress: Progress = silent,
) -> Implant:
    """What a closed surface lacks inside `region` or, with none, wherever it has cut faces. For research only.

    `guide` is the other side, or any intact example, in any pose and not yet mirrored. The piece keeps `clearance` mm
    from the bone, from the cloud's other structures and from the clouds to `avoid`, and its plates are swollen to
    `least_thickness` mm. `structure` names the bone among several.
    With `resect`, the region is first cut out of it.
    """
    _check(region, clearance, least_thickness, resect)
    bones = Bones(as_cloud(bone))
    guides = None if guide is None else Bones(as_cloud(guide), "guide")
    avoided = [Bones(_beside(as_cloud(each), bones.cloud), "cloud to avoid") for each in avoid]
    labels = bones.candidates(region, structure)
    if resect and region and len(labels) > 1:
        inside = bones.cloud.labelling.ids[region.contains(bones.cloud.points)]
        labels = [max(labels, key=lambda label: int((inside == label).sum()))]
    in_mm = region and Sphere(np.multiply(region.centre, bones.unit), region.radius * bones.unit)
    limits, found = Limits(in_mm, clearance, least_thickness), []
    for done, label in enumerate(labels):

        def step(share: float, text: str, done: int = done) -> None:
            progress((done + share) / len(labels), text)

        if len(bones.solid(label).triangles) or len(labels) == 1:
            found += filter(None, [_implant_for(bones, label, guides, avoided, limits, resect, step)])
    progress(1.0, "Done")
    if not found:
        where = " in the sphere" if region else ""
        notice = f"Nothing seems to be missing: no cut face was found{where} that bone would continue from."
        if avoided or len(bones.cloud.labelling.used) > 1:
            notice += " Or else another structure already fills the defect."
        return Implant(None, 0.0, "", None, (notice,), lambda: bones.cloud)
    return max(found, key=lambda each: each.volume_ml)


def _check(region: Any, clearance: float, least_thickness: float, resect: bool) -> None:
    if not isinstance(region, Sphere | None):
        raise MedPointsError(f"The region is a Sphere or None, not a {type(region).__name__}.")
    if resect and region is None:
        raise MedPointsError("A resection needs a sphere to cut out.")
    for name, value, most in (
        ("clearance", clearance, MOST_CLEARANCE_MM),
        ("least thickness", least_thickness, MOST_THICKNESS_MM),
    ):
        if not 0 <= value <= most:
            raise MedPointsError(f"The {name} lies between 0 and {most:g} mm, and {value} does not.")


def _beside(other: Cloud, bone: Cloud) -> Cloud:
    """In the bone's frame and unit. Where either file does not say, their coordinates are taken to agree."""
    if other.declared_frame and bone.declared_frame:
        other = to_frame(other, bone.declared_frame)
    return other if other.declared_unit and bone.declared_unit else other.replace(mm_per_unit=bone.mm_per_unit)


def _implant_for(
    bones: Bones,
    label: int,
    guides: Bones | None,
    avoided: list[Bones],
    limits: Limits,
    resect: bool,
    progress: Progress,
) -> Implant | None:
    progress(0.0, "Looking for cut faces")
    surface = bones.surface(label)
    solid = to_manifold(*surface)
    if solid.is_empty() or solid.volume() <= 0:
        raise MedPointsError("The bone's surface does not close into a solid. Repair its mesh, or open its label map.")
    if resect and limits.region:
        solid -= Manifold.sphere(limits.region.radius, 96).translate(limits.region.centre)
        if solid.volume() < 0.2 * to_manifold(*surface).volume():
            raise MedPointsError("The sphere takes nearly all of the bone, which leaves too little to go by.")
        surface = from_manifold(solid)

    def neighbours(low: np.ndarray, high: np.ndarray) -> list[Surface]:
        others = (part for other in avoided for part in other.neighbours(None, low, high))
        return [*bones.neighbours(label, low, high), *others]

    for defect, estimate in _plans(bones, label, surface, guides, limits.region):
        progress(0.6, "Carving the piece")
        if carving := carved(defect, estimate, solid, neighbours, limits):
            progress(0.9, "Mapping the doubt")
            return _result(bones, label, solid, defect, estimate, carving)
    return None


def _plans(
    bones: Bones, label: int, surface: Surface, guides: Bones | None, region: Sphere | None
) -> Iterator[tuple[Defect, Estimate]]:
    name = bones.cloud.labelling.name_of(label)
    if guides:
        yield from plans(surface, region, guides.example_of(name))
        return
    if (other := bones.other_side(name)) is not None and len(bones.solid(other).triangles):
        # Nobody chose this guide, so it is no fault if the scan cut it short or it has the same defect.
        with suppress(MisfitError):
            yield from plans(surface, region, bones.surface(other), bones.cloud.labelling.name_of(other))
    yield from plans(surface, region, None)


def _result(bones: Bones, label: int, solid: Any, defect: Defect, estimate: Estimate, carving: Carving) -> Implant:
    surface, name, own = from_manifold(carving.piece), bones.cloud.name, bones.solid(label)
    notices = [*carving.notices, *estimate.cautions]
    if own.reconstructed:
        notices.append("The bone had only points, so its surface, and with it the fit of the piece, is an estimate.")
    elif own.caps:
        notices.append(f"The bone's surface was open in {own.caps} place{'s' * (own.caps > 1)}, and was capped first.")
    fields = {DOUBT: _doubt(surface, defect, estimate)}
    piece = bones.as_cloud(surface, label, f"{name} implant", np.ones(len(surface[0]), bool), fields=fields)

    def repaired() -> Cloud:
        whole = from_manifold(without_slivers(solid + carving.blank))
        return bones.as_cloud(whole, label, f"{name} repaired", ~bones.measured_at(label, whole[0]))

    return Implant(piece, carving.piece.volume() / 1000, estimate.basis, label, tuple(notices), repaired)


def _doubt(surface: Surface, defect: Defect, estimate: Estimate) -> np.ndarray:
    """Worked out at a few points and spread to the vertices. It fades to nothing at the seat, which was measured."""
    points = Oriented.on(surface, 1.0, _DOUBT_POINTS).points
    apart, near = tree_of(points).query(surface[0], 5)
    doubt = np.average(estimate.doubt(points)[near], axis=1, weights=1 / (apart**2 + 1))
    fade = np.interp(defect.seat.distances(surface[0], 2.0), (0.7, 2.0), (0, 1))
    return (doubt * fade).astype(np.float32)
