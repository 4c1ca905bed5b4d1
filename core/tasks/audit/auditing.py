"""A second opinion on a cloud's labels, from its shape alone."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...analysis.findings import Finding, Findings, Problem
from ...anatomy.classes import VERTEBRAL_LEVELS
from ...anatomy.identity import Identity, identity_of
from ...data.cloud import Cloud
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.components import rows_by_value
from ...geometry.frames import to_ras
from ...geometry.neighbours import most_central
from ...progress import Progress, silent
from ...runtime.devices import DeviceChoice
from ..segment.segmentation import segment_points
from .continuity import broken

_FEWEST_POINTS = 40
_NO_VOXELS = "There are no voxels, so missing slabs and stray pieces were not looked for."


def audit(cloud: Any, *, device: DeviceChoice = None, progress: Progress = silent) -> Findings:
    """What seems wrong with the labels. The model is shown none of them, so it does not share their mistakes."""
    cloud = as_cloud(cloud)
    if not any(cloud.labelling.used):
        raise MedPointsError("There is nothing to audit: the cloud has no labels.")
    bare = Cloud(cloud.points, space=cloud.space)
    opinion, guessed = segment_points(bare, by="structure", choice=None, device=device, progress=progress)
    groups = {label: rows for label, rows in rows_by_value(cloud.labelling.ids).items() if label}
    names = {label: cloud.labelling.name_of(label) for label in groups}
    findings = [*_mirrored(cloud, opinion), *_misnamed(opinion, guessed, groups, names)]

    def looks_right(label: int, position: np.ndarray) -> bool:
        rows = groups[label]
        near = rows[np.argsort(np.square(cloud.points[rows] - position).sum(1))[:5]]
        ours = identity_of(names[label])
        return ours is not None and any(seen.kind == ours.kind for seen in _tally(opinion, near))

    segments, unit = cloud.label_map.segments if cloud.label_map else {}, cloud.space.mm
    faults = (broken(names[k], k, segments[k].mask, unit, partial(looks_right, k)) for k in names if k in segments)
    findings += filter(None, faults)
    notices = [_NO_VOXELS] * (not segments)
    if strange := [name for name in names.values() if identity_of(name) is None]:
        listed = ", ".join(strange[:3]) + f" and {len(strange) - 3} more" * (len(strange) > 3)
        notices.append(f"The model does not know {listed}, so it has no opinion on what they are.")
    return Findings(sorted(findings, key=lambda finding: -finding.need), tuple(notices))


def _mirrored(cloud: Cloud, opinion: Cloud) -> Iterator[Finding]:
    said, seen = cloud.space.declared_frame, opinion.frame
    if said and seen and np.linalg.det(to_ras(said) @ to_ras(seen)) < 0:
        message = f"The image is mirrored: its header says {said}, but the anatomy lies in {seen}."
        yield Finding("", 0, Problem.MIRRORED, message, tuple(cloud.points.mean(0).tolist()))


def _tally(opinion: Cloud, rows: np.ndarray) -> Counter[Identity]:
    labels, counts = np.unique(opinion.labelling.ids[rows], return_counts=True)
    seen = [identity_of(opinion.labelling.name_of(label)) for label in labels.tolist()]
    return Counter({each: count / len(rows) for each, count in zip(seen, counts.tolist(), strict=True) if each})


def _misnamed(opinion: Cloud, guessed: bool, groups: dict[int, np.ndarray], names: dict[int, str]) -> Iterator[Finding]:
    claims = {label: identity for label, name in names.items() if (identity := identity_of(name))}
    tallies = {label: _tally(opinion, groups[label]) for label in claims if len(groups[label]) >= _FEWEST_POINTS}
    shifts = {label: _shift(claims[label], tally.most_common(1)[0][0]) for label, tally in tallies.items() if tally}
    counted = Counter(shift for shift in shifts.values() if shift is not None)
    usual = counted.most_common(1)[0][0] if counted else 0

    def finding(label: int, problem: Problem, message: str) -> Finding:
        middle = most_central(opinion.points[groups[label]])
        return Finding(names[label], label, problem, message, tuple(middle.tolist()))

    for label, shift in shifts.items():
        name, ours, tally = names[label], claims[label], tallies[label]
        (seen, share), *others = tally.most_common(2)
        alike = sum(part for each, part in tally.items() if each.kind == ours.kind)
        if seen.kind != ours.kind:
            if alike < 0.2 and not {seen.kind, ours.kind} <= {"vertebrae", "sacrum"}:
                yield finding(label, Problem.MISNAMED, f"{name} looks like {seen.name}.")
        elif ours.side and ours.mirrored().side == seen.side and share > 0.5 * alike:
            yield finding(label, Problem.WRONG_SIDE, f"{name} lies on the {seen.side}: the sides may be swapped.")
        elif missing := _swallowed(label, claims, groups):
            yield finding(label, Problem.MERGED, f"{name} and {missing} seem to share a label.")
        elif shift is not None and ours.kind == "vertebrae" and others and others[0][0].level and others[0][1] > 0.36:
            yield finding(label, Problem.MERGED, f"{name} seems to hold two vertebrae.")
        elif shift not in (None, usual) and counted[shift] <= 2 < counted[usual] and share > 0.7:
            yield finding(label, Problem.WRONG_LEVEL, f"{name} is out of step with its neighbours' numbers.")
    if usual and not guessed:
        label = next(label for label, shift in shifts.items() if shift == usual)
        message = f"{names[label]} looks like {tallies[label].most_common(1)[0][0].name}: the whole count may be off."
        yield finding(label, Problem.WRONG_LEVEL, message)


def _shift(ours: Identity, seen: Identity) -> int | None:
    """How many levels further down the model puts a rib or a vertebra."""
    if ours.kind != seen.kind or not ours.level or not seen.level:
        return None
    if ours.kind == "rib":
        return int(seen.level) - int(ours.level)
    levels = (*VERTEBRAL_LEVELS, "L6")
    return levels.index(seen.level) - levels.index(ours.level) if ours.level in levels else None


def _swallowed(label: int, claims: dict[int, Identity], groups: dict[int, np.ndarray]) -> str | None:
    """A level that is missing between two others, if this vertebra is the larger of them, and by much."""
    sizes = {each.level: len(groups[own]) for own, each in claims.items() if each.kind == "vertebrae"}
    level = claims[label].level
    if claims[label].kind != "vertebrae" or level not in VERTEBRAL_LEVELS:
        return None
    for order in (VERTEBRAL_LEVELS, VERTEBRAL_LEVELS[::-1]):
        match order[order.index(level) + 1 :]:
            case [missing, beyond, *_] if missing not in sizes and sizes[level] > 1.35 * sizes.get(beyond, np.inf):
                return missing
    return None
