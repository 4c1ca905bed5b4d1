"""The solid that a bone lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...convert.alignment import beside
from ...data.cloud import Cloud
from ...data.regions import Plane, Region
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.booleans import from_manifold, to_manifold, without_slivers
from ...geometry.isosurfaces import Surface
from ...geometry.neighbours import tree_of
from ...geometry.oriented import Oriented
from ...progress import Progress, silent
from . import MOST_CLEARANCE_MM, MOST_THICKNESS_MM
from .bones import Bones
from .carving import Blank, Carving, Limits, blank_for, carved
from .defects import Defect, Estimate
from .marking import Marking
from .planning import Guide, Resected, Survey

DOUBT = "doubt_mm"
"""The field of a piece that says how far from each point the true surface may lie, as one standard deviation."""
_DOUBT_POINTS = 700


@dataclass(frozen=True, eq=False)
class Implant:
    """`piece` has a closed mesh, all flagged as generated, or is None if nothing is missing.

    `basis` says what gave it its shape, and `label` which structure of the cloud it belongs to. `is_removed` marks
    the cloud's points that a resection took.
    """

    piece: Cloud | None
    volume_ml: float
    basis: str
    label: int | None
    notices: tuple[str, ...]
    _repair: Callable[[], Cloud] = field(repr=False)
    is_removed: np.ndarray | None = field(default=None, repr=False)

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
    region: Region | None = None,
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

    `region` is a `Sphere`, a `Plane`, or `Paint` on the cut faces. With `resect`, it is first cut out of the bone.
    `guide` is the other side, or any intact example, in any pose and not yet mirrored. The piece keeps `clearance` mm
    from the bone, from the cloud's other structures and from the clouds to `avoid`, and its plates are swollen to
    `least_thickness` mm. `structure` names the bone among several.
    """
    request = Request(region, clearance, least_thickness, structure, resect)
    return Workshop(bone, guide, avoid).implant(request, progress)


@dataclass(frozen=True)
class Request:
    """What a user tries out on one bone. See `implant`."""

    region: Region | None = None
    clearance: float = 0.0
    least_thickness: float = 0.0
    structure: str | None = None
    resect: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.region, Region | None):
            raise MedPointsError(f"The region is a Sphere, a Plane, Paint or None, not a {type(self.region).__name__}.")
        if self.resect and self.region is None:
            raise MedPointsError("A resection needs a sphere, a plane or paint to cut out.")
        for name, value, most in (
            ("clearance", self.clearance, MOST_CLEARANCE_MM),
            ("least thickness", self.least_thickness, MOST_THICKNESS_MM),
        ):
            if not 0 <= value <= most:
                raise MedPointsError(f"The {name} lies between 0 and {most:g} mm, and {value} does not.")


class Draft(NamedTuple):
    piece: Cloud
    is_removed: np.ndarray | None


class _Found(NamedTuple):
    label: int
    survey: Survey
    defect: Defect
    estimate: Estimate
    blank: Blank


class Workshop:
    """A bone with its guide and its neighbours. What it learns of them for one request makes the next one quick."""

    def __init__(self, bone: Any, guide: Any = None, avoid: Iterable[Any] = ()) -> None:
        self._bones = bones = Bones(as_cloud(bone))
        self._guides = None if guide is None else Bones(as_cloud(guide), "guide")
        self._avoided = [Bones(beside(as_cloud(each), bones.cloud), "cloud to avoid") for each in avoid]
        self._surveys: dict[int, Survey] = {}
        self._resected = lru_cache(1)(Resected)

    def draft(self, request: Request, progress: Progress = silent) -> Draft | None:
        """A coarse piece to look at while the true one is made. It does not seat exactly."""
        if not (found := self._largest(request, True, progress)):
            return None
        surface = found.blank.draft()
        piece = self._bones.as_cloud(surface, found.label, "draft", np.ones(len(surface[0]), bool))
        return Draft(piece, self._removed(request, found))

    def implant(self, request: Request, progress: Progress = silent) -> Implant:
        bones, found = self._bones, self._largest(request, False, progress)
        if found:
            progress(0.8, "Trimming the piece")
            carving = carved(found.blank, found.survey.solid, request.clearance)
            return _result(bones, found, carving, self._removed(request, found))
        where = " where it was marked" if request.region else ""
        notice = f"Nothing seems to be missing: no cut face was found{where} that bone would continue from."
        if self._avoided or len(bones.cloud.labelling.used) > 1:
            notice += " Or else another structure already fills the defect."
        return Implant(None, 0.0, "", None, (notice,), lambda: bones.cloud)

    def _largest(self, request: Request, draft: bool, progress: Progress) -> _Found | None:
        bones = self._bones
        marking = request.region and Marking(request.region.scaled(bones.unit), request.resect)
        limits, found = Limits(marking, request.clearance, request.least_thickness), []
        labels = bones.candidates(marking, request.structure)
        for done, label in enumerate(labels):
            progress(0.8 * done / len(labels), "Looking for cut faces")
            if not len(bones.solid(label).triangles) and len(labels) > 1:
                continue
            whole = self._surveys[label] = self._surveys.get(label) or self._survey(label)
            survey = self._resected(whole, marking) if marking and marking.resect else whole
            for defect, estimate in survey.plans(marking):
                progress(0.8 * (done + 0.6) / len(labels), "Shaping the piece")
                blank = blank_for(defect, estimate, partial(self._neighbours, label), limits, draft)
                # More than the bone itself was more likely left out of the scan than lost.
                if blank and (marking or blank.volume < survey.solid.volume()):
                    found.append(_Found(label, survey, defect, estimate, blank))
                    break
        return max(found, key=lambda each: each.blank.volume, default=None)

    def _survey(self, label: int) -> Survey:
        bones, name = self._bones, self._bones.cloud.labelling.name_of(label)
        surface, guide = bones.surface(label), None
        solid = to_manifold(*surface)
        if solid.is_empty() or solid.volume() <= 0:
            raise MedPointsError(
                "The bone's surface does not close into a solid. Repair its mesh, or open its label map."
            )
        if self._guides:
            guide = Guide(self._guides.example_of(name), "the guide", chosen=True)
        elif (other := bones.other_side(name)) is not None and len(bones.solid(other).triangles):
            guide = Guide(bones.surface(other), bones.cloud.labelling.name_of(other), chosen=False)
        return Survey(surface, solid, guide)

    def _removed(self, request: Request, found: _Found) -> np.ndarray | None:
        if not (request.resect and request.region):
            return None
        cloud = self._bones.cloud
        removed = (cloud.labelling.ids == found.label) & (request.region.depths(cloud.points) > 0)
        if isinstance(request.region, Plane):  # which leaves the pieces that lie elsewhere beyond it
            left = found.defect.intact[request.region.scaled(self._bones.unit).depths(found.defect.intact.points) > 0]
            if len(left):
                removed[removed] = left.distances(cloud.points[removed] * self._bones.unit, 2.0) == 2.0
        return removed

    def _neighbours(self, label: int, low: np.ndarray, high: np.ndarray) -> list[Surface]:
        others = (part for other in self._avoided for part in other.neighbours(None, low, high))
        return [*self._bones.neighbours(label, low, high), *others]


def _result(bones: Bones, found: _Found, carving: Carving, is_removed: np.ndarray | None) -> Implant:
    label, survey, defect, estimate, _ = found
    surface, name, own = from_manifold(carving.piece), bones.cloud.name, bones.solid(label)
    notices = [*carving.notices, *estimate.cautions]
    if own.reconstructed:
        notices.append("The bone had only points, so its surface, and with it the fit of the piece, is an estimate.")
    elif own.caps:
        notices.append(f"The bone's surface was open in {own.caps} place{'s' * (own.caps > 1)}, and was capped first.")
    fields = {DOUBT: _doubt(surface, defect, estimate)}
    piece = bones.as_cloud(surface, label, f"{name} implant", np.ones(len(surface[0]), bool), fields=fields)

    # As arrays, since whoever keeps the result to the end would otherwise be told by manifold3d of a leak.
    bone, blank = from_manifold(survey.solid), from_manifold(carving.blank)

    def repaired() -> Cloud:
        whole = from_manifold(without_slivers(to_manifold(*bone) + to_manifold(*blank)))
        return bones.as_cloud(whole, label, f"{name} repaired", ~bones.measured_at(label, whole[0]))

    return Implant(piece, carving.piece.volume() / 1000, estimate.basis, label, tuple(notices), repaired, is_removed)


def _doubt(surface: Surface, defect: Defect, estimate: Estimate) -> np.ndarray:
    """Worked out at a few points and spread to the vertices. It fades to nothing at the seat, which was measured."""
    points = Oriented.on(surface, 1.0, _DOUBT_POINTS).points
    apart, near = tree_of(points).query(surface[0], 5)
    doubt = np.average(estimate.doubt(points)[near], axis=1, weights=1 / (apart**2 + 1))
    fade = np.interp(defect.seat.distances(surface[0], 2.0), (0.7, 2.0), (0, 1))
    return (doubt * fade).astype(np.float32)
