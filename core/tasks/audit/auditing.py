"""A second opinion on a cloud's labels from its shape alone, and the repair of what that is sure of."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...analysis.findings import Finding, Findings, Problem, can_mend, mended, ml_text
from ...anatomy.identity import identity_of
from ...data.cloud import Cloud
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.frames import to_ras
from ...networks.models import ModelChoice
from ...progress import Progress, silent
from ...runtime.devices import DeviceChoice
from .continuity import missing_slab
from .levels import Levels
from .names import misnamed, swapped_sides, too_small
from .places import Places
from .ribs import mixed_ribs
from .strays import strays
from .survey import Survey
from .taught import taught_findings, taught_labels
from .verdicts import Renaming, listed
from .vertebrae import mixed_vertebrae

_CRUMB_ML = 0.15
_NO_VOXELS = "There are no voxels on one grid, so missing slabs and stray pieces were not looked for."


@dataclass(frozen=True, eq=False)
class Repair:
    """`changes` are the findings that were mended in `cloud`, and `findings` those that are left for a person."""

    cloud: Cloud
    changes: Findings
    findings: Findings


def audit(
    cloud: Any, *, model: ModelChoice = None, device: DeviceChoice = None, progress: Progress = silent
) -> Findings:
    """What seems wrong with the labels. The model is shown none of them, so it does not share their mistakes."""
    cloud = as_cloud(cloud)
    names = [cloud.labelling.name_of(label) for label in cloud.labelling.used if label]
    if not names:
        raise MedPointsError("There is nothing to audit: the cloud has no labels.")
    taught = taught_labels(cloud, model)
    strange = [name for name in names if identity_of(name) is None and name not in map(cloud.labelling.name_of, taught)]
    notices = [f"The model does not know {listed(strange)}, so it has no opinion on that."] if strange else []
    findings = list(taught_findings(cloud, taught, model, device, progress)) if taught else []
    if len(strange) + len(taught) < len(names):
        survey = Survey(cloud, model, device, progress)
        progress(0.95, "Checking")
        findings += _with_crumbs_as_one(list(_findings(survey)))
        notices += [_NO_VOXELS] * (not survey.masks)
    return Findings(sorted(findings, key=lambda finding: -finding.ml), tuple(notices))


def repair(
    cloud: Any, *, model: ModelChoice = None, device: DeviceChoice = None, progress: Progress = silent
) -> Repair:
    """A label map with all that its audit is sure of put right. No voxel is added, and it keeps its ids and names."""
    cloud = as_cloud(cloud)
    if cloud.label_map is None:
        raise MedPointsError(f"Only a label map can be repaired, and {cloud.name} has no voxels.")
    found = audit(cloud, model=model, device=device, progress=progress)
    changes = Findings(each for each in found if can_mend(cloud, each))
    left = Findings((replace(each, remedy="", moves=()) for each in found if each not in changes), found.notices)
    return Repair(mended(cloud, changes).with_notice(*found.notices), changes, left)


def _findings(survey: Survey) -> Iterator[Finding]:
    """Whole structures are named first, so that each piece is judged against what its structure really is."""
    renamings: list[Renaming] = []

    def adopt(renaming: Renaming | None) -> None:
        if renaming:
            renamings.append(renaming)
            survey.actual |= renaming.identities if renaming.is_sure else {}

    yield from _mirrored(survey)
    places = Places(survey)
    for check in (swapped_sides(survey), misnamed(survey, places)):
        for renaming in list(check):
            adopt(renaming)
    levels = Levels(survey)
    adopt(levels.recount())
    yield from strays(survey, places)
    mixed = [*mixed_ribs(survey, levels), *mixed_vertebrae(survey, levels)]
    yield from mixed
    # The border between two numbers on one bone is often flat too.
    unmixed = survey.masks.keys() & survey.pieces.keys() - {move.label for each in mixed for move in each.moves}
    yield from filter(None, (missing_slab(survey, label) for label in sorted(unmixed)))
    yield from filter(None, (_renamed(survey, renaming) for renaming in renamings))
    for label, message in too_small(survey, places):
        yield survey.finding(Problem.TOO_SMALL, message, survey.pieces[label])


def _with_crumbs_as_one(findings: list[Finding]) -> list[Finding]:
    """Nobody wants to review every stray voxel."""
    small = (Problem.IN_PIECES, Problem.MIXED)
    crumbs = [each for each in findings if each.moves and each.problem in small and each.ml < _CRUMB_ML]
    if len(crumbs) < 2:
        return findings
    ml, moves = sum(each.ml for each in crumbs), tuple(move for each in crumbs for move in each.moves)
    message = f"{listed(each.structure for each in crumbs)} have specks of {ml_text(ml)} in all."
    worst, remedy = max(crumbs, key=lambda each: each.ml), "Give each to what it lies in, or clear it."
    whole = replace(worst, problem=Problem.IN_PIECES, message=message, ml=ml, remedy=remedy, moves=moves)
    return [*(each for each in findings if each not in crumbs), whole]


def _renamed(survey: Survey, renaming: Renaming) -> Finding | None:
    """Of the voxels that no other finding has moved."""
    labels = [label for label in renaming.identities if survey.pieces[label]]
    if survey.masks:
        pieces = [survey.piece_of(label, mask) for label in labels if (mask := survey.remaining(label))]
    else:
        pieces = [survey.pieces[label][0] for label in labels]
    heirs = [survey.name_for(survey.actual[piece.label]) for piece in pieces] if renaming.is_sure else None
    remedy = "Rename it." if len(pieces) == 1 else "Rename them."
    return survey.finding(renaming.problem, renaming.message, pieces, heirs, remedy) if pieces else None


def _mirrored(survey: Survey) -> Iterator[Finding]:
    said, seen = survey.cloud.space.declared_frame, survey.opinion.frame
    if said and seen and np.linalg.det(to_ras(said) @ to_ras(seen)) < 0:
        message = f"The image is mirrored: its header says {said}, but the anatomy lies in {seen}."
        ml = sum(map(survey.total_ml, survey.pieces))
        yield Finding("", 0, Problem.MIRRORED, message, tuple(survey.points.mean(0).tolist()), ml)
