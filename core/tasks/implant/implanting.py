"""The solid that a bone lacks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...convert.alignment import beside
from ...data.cloud import Cloud
from ...data.regions import Plane, Region, Wedge
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.booleans import from_manifold, to_manifold, without_slivers
from ...geometry.isosurfaces import Surface
from ...geometry.neighbours import tree_of
from ...geometry.oriented import Oriented
from ...progress import Progress, silent
from . import CLEARANCE_MM
from .bones import Bones
from .carving import Blank, Limits, blanks_for
from .checks import inspected
from .defects import Defect, Estimate
from .fields import corners_of, traced
from .finishing import finished
from .marking import Marking
from .planning import MOST_AT_EDGE, Guide, Plan, Resected, Survey
from .refusals import FRACTURE, refusal
from .results import DOUBT, THICKNESS, Draft, Implant, Request, Site

_DOUBT_POINTS = 700
_CRUMB_MM3 = 250.0
"""Unless it is marked, a smaller lack is taken for a flaw in the surface."""


def implant(
    bone: Any,
    region: Region | None = None,
    guide: Any = None,
    *,
    clearance: float = CLEARANCE_MM,
    least_thickness: float = 0.0,
    structure: str | None = None,
    resect: bool = False,
    avoid: Iterable[Any] = (),
    direction: ArrayLike | None = None,
    undercuts: bool = False,
    defect: int = 1,
    use_ct: bool = True,
    progress: Progress = silent,
) -> Implant:
    """What a closed surface lacks inside `region` or, with none, wherever it has cut faces. For research only.

    `region` is a `Sphere`, a `Plane`, a `Wedge`, or `Paint` on the cut faces. With `resect`, it is first cut out.
    `guide` is the other side, or any intact example, in any pose and not yet mirrored. The piece keeps `clearance` mm
    from the bone, from the cloud's other structures and from the clouds to `avoid`, and its plates are swollen to
    `least_thickness` mm. `structure` names the bone among several, and `defect` numbers one of the result's `defects`.

    The piece slides in along `direction`, which is found if it is not given, unless it may have `undercuts`. With
    `use_ct`, it seats on and keeps out of the bone in the CT that the labels were drawn on.
    """
    request = Request(region, clearance, least_thickness, structure, resect, direction, undercuts, defect)
    return Workshop(bone, guide, avoid, use_ct).implant(request, progress)


class _Found(NamedTuple):
    label: int
    survey: Survey
    defect: Defect
    estimate: Estimate
    blank: Blank


@dataclass
class _Search:
    """`reasons` say why what looked like a defect gets no piece."""

    found: list[_Found] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    fractured: list[str] = field(default_factory=list)

    def chosen(self, number: int) -> _Found | None:
        if number > len(self.found) > 0:
            raise MedPointsError(f"There is no defect {number}: the last is {len(self.found)}.")
        return self.found[number - 1] if self.found else None


class Workshop:
    """A bone with its guide and its neighbours. What it learns of them for one request makes the next one quick."""

    def __init__(self, bone: Any, guide: Any = None, avoid: Iterable[Any] = (), use_ct: bool = True) -> None:
        self._bones = bones = Bones(as_cloud(bone), use_ct=use_ct)
        self._guides = None if guide is None else Bones(as_cloud(guide), "guide")
        self._avoided = [Bones(beside(as_cloud(each), bones.cloud), "cloud to avoid") for each in avoid]
        self._surveys: dict[int, Survey] = {}
        self._resected = lru_cache(1)(Resected)

    def draft(self, request: Request, progress: Progress = silent) -> Draft | None:
        """A coarse piece to look at while the true one is made. It has undercuts, and does not seat exactly."""
        found = self._search(request, True, progress).found
        if request.defect > len(found):
            return None
        chosen = found[request.defect - 1]
        surface = chosen.blank.draft()
        piece = self._bones.as_cloud(surface, chosen.label, "draft", np.ones(len(surface[0]), bool))
        return Draft(piece, self._removed(request, chosen))

    def implant(self, request: Request, progress: Progress = silent) -> Implant:
        bones, search = self._bones, self._search(request, False, progress)
        notices, fractured = list(dict.fromkeys(search.reasons)), tuple(search.fractured)
        if not (found := search.chosen(request.defect)):
            notices = tuple(notices or [self._nothing_missing(request)])
            return Implant(None, 0.0, "", None, notices, lambda: bones.cloud, fractured=fractured)
        progress(0.7, "Making the piece fit")
        sites = tuple(map(self._site, search.found))
        if len(sites) > 1:
            notices.append(f"{len(sites)} defects were found, and this is number {request.defect} by size.")
        result, removed = _made(bones, found, request), self._removed(request, found)
        return replace(
            result, notices=(*result.notices, *notices), is_removed=removed, defects=sites, fractured=fractured
        )

    def _search(self, request: Request, draft: bool, progress: Progress) -> _Search:
        bones, search = self._bones, _Search()
        marking = request.region and Marking(request.region.scaled(bones.unit), request.resect)
        limits, labels = Limits(marking, request.least_thickness), bones.candidates(marking, request.structure)

        def fill(label: int, survey: Survey, plan: Plan) -> bool:
            """Whether that settles it, by a piece or by a reason to give none."""
            blanks = blanks_for(*plan, partial(self._neighbours, label), limits, draft)
            # More than the bone itself was more likely left out of the scan than lost.
            blanks = [blank for blank in blanks if marking or _CRUMB_MM3 < blank.volume < survey.solid.volume()]
            for blank in blanks:
                shown = bones.shown_besides(label, corners_of(blank.grid), marking)
                if reason := refusal(*plan, blank, shown):
                    search.reasons.append(reason)
                else:
                    blank = replace(blank, others=[*blank.others, *filter(None, [shown])])
                    search.found.append(_Found(label, survey, *plan, blank))
            return bool(blanks)

        for done, label in enumerate(labels):
            progress(0.7 * done / len(labels), "Looking for cut faces")
            if not len(bones.solid(label).triangles) and len(labels) > 1:
                continue
            whole = self._surveys[label] = self._surveys.get(label) or self._survey(label)
            survey = self._resected(whole, marking) if marking and marking.resect else whole
            if any([fill(label, survey, plan) for plan in survey.holes(marking)]):  # noqa: C419
                continue
            if survey.is_fractured(marking, name := bones.name_of(label)):
                search.fractured.append(name or "bone")
                search.reasons.append(FRACTURE.format(name or "bone"))
                continue
            for plan in survey.plans(marking):
                progress(0.7 * (done + 0.6) / len(labels), "Shaping the piece")
                if fill(label, survey, plan):
                    break
        if search.fractured and not marking:  # a ragged gap beside a broken bone is most likely a second break
            search.found = [each for each in search.found if each.defect.sure]
        search.found.sort(key=lambda each: -each.blank.volume)
        return search

    def _survey(self, label: int) -> Survey:
        bones, name = self._bones, self._bones.cloud.labelling.name_of(label)
        surface, guide = bones.fine_surface(label), None
        solid = to_manifold(*surface)
        if solid.is_empty() or solid.volume() <= 0:
            raise MedPointsError(
                "The bone's surface does not close into a solid. Repair its mesh, or open its label map."
            )
        if self._guides:
            guide = Guide(self._guides.example_of(name), "the guide", chosen=True)
        elif (other := bones.other_side(name)) is not None and len(bones.solid(other).triangles):
            guide = Guide(bones.fine_surface(other), bones.cloud.labelling.name_of(other), chosen=False)
        return Survey(surface, solid, guide, bones.scan_grid(label))

    def _nothing_missing(self, request: Request) -> str:
        where = " where it was marked" if request.region else ""
        notice = f"Nothing seems to be missing: no cut face was found{where} that bone would continue from."
        if self._avoided or len(self._bones.cloud.labelling.used) > 1:
            notice += " Or else another structure already fills the defect."
        return f"{notice} A fracture with little displacement is not recognised."

    def _site(self, found: _Found) -> Site:
        centre = tuple((found.blank.centre / self._bones.unit).tolist())
        return Site(centre, found.blank.volume / 1000, self._bones.name_of(found.label))

    def _removed(self, request: Request, found: _Found) -> np.ndarray | None:
        if not (request.resect and request.region):
            return None
        cloud = self._bones.cloud
        removed = (cloud.labelling.ids == found.label) & (request.region.depths(cloud.points) > 0)
        if isinstance(request.region, Plane | Wedge):  # which leave the pieces that lie elsewhere beyond them
            left = found.defect.intact[request.region.scaled(self._bones.unit).depths(found.defect.intact.points) > 0]
            if len(left):
                removed[removed] = left.distances(cloud.points[removed] * self._bones.unit, 2.0) == 2.0
        return removed

    def _neighbours(self, label: int, low: np.ndarray, high: np.ndarray) -> list[Surface]:
        others = (part for other in self._avoided for part in other.neighbours(None, low, high))
        return [*self._bones.neighbours(label, low, high), *others]


def _made(bones: Bones, found: _Found, request: Request) -> Implant:
    label, survey, defect, estimate, blank = found
    made = finished(blank, survey.solid, survey.sample, request.fit)
    surface, name, own = from_manifold(made.piece), bones.cloud.name, bones.solid(label)
    (checks, thickness), notices = inspected(made), [*made.notices, *estimate.cautions]
    if survey.at_edge[defect.wanted].mean() > MOST_AT_EDGE:
        notices.append("The piece seats on the edge of the scan, so the bone that it stands for may not be missing.")
    if own.reconstructed:
        notices.append("The bone had only points, so its surface, and with it the fit of the piece, is an estimate.")
    elif own.caps:
        notices.append(f"The bone's surface was open in {own.caps} place{'s' * (own.caps > 1)}, and was capped first.")
    fields = {DOUBT: _doubt(surface, defect, estimate), THICKNESS: thickness}
    piece = bones.as_cloud(surface, label, f"{name} implant", np.ones(len(surface[0]), bool), fields=fields)

    # As arrays, since whoever keeps the result to the end would otherwise be told by manifold3d of a leak.
    bone, others = from_manifold(survey.solid), from_manifold(made.others)

    def repaired() -> Cloud:
        # The blank still reaches into the bone, so the two become one solid.
        fused = request.clearance <= CLEARANCE_MM
        filling = (
            to_manifold(*traced(blank.depth, blank.grid)) - to_manifold(*others) if fused else to_manifold(*surface)
        )
        whole = from_manifold(without_slivers(to_manifold(*bone) + filling))
        return bones.as_cloud(whole, label, f"{name} repaired", ~bones.measured_at(label, whole[0]))

    volume = made.piece.volume() / 1000
    return Implant(piece, volume, estimate.basis, label, tuple(notices), repaired, None, made.direction, checks)


def _doubt(surface: Surface, defect: Defect, estimate: Estimate) -> np.ndarray:
    """Worked out at a few points and spread to the vertices. It fades to nothing at the seat, which was measured."""
    points = Oriented.on(surface, 1.0, _DOUBT_POINTS).points
    apart, near = tree_of(points).query(surface[0], 5)
    doubt = np.average(estimate.doubt(points)[near], axis=1, weights=1 / (apart**2 + 1))
    fade = np.interp(defect.seat.distances(surface[0], 2.0), (0.7, 2.0), (0, 1))
    return (doubt * fade).astype(np.float32)
