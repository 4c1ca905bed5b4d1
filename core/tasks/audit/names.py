"""Faults of a whole structure: its side, its name and its size."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...analysis.findings import Problem, ml_text
from ...anatomy.identity import Identity
from ...anatomy.proportions import least_ml
from .places import Places
from .survey import Survey
from .verdicts import Renaming

FEWEST_POINTS = 40
_APART_MM = 15
_TUBES = (
    {"colon", "small_bowel", "duodenum", "stomach"},
    {"thoracic_vessel", "heart", "aorta", "inferior_vena_cava", "portal_vein", "iliac_artery", "iliac_vein"},
    {"vertebrae", "sacrum"},
    {"skull", "mandible"},
    {"rib", "costal_cartilage"},
)
"""Classes that run into each other. People draw their borders in different places, and the model mixes their stumps."""


def likeness(identity: Identity, tally: Counter[Identity]) -> float:
    """The share of a tally that does not contradict a name."""
    kinds = next((group for group in _TUBES if identity.kind in group), {identity.kind})
    return sum(share for seen, share in tally.items() if seen.kind in kinds)


def swapped_sides(survey: Survey) -> Iterator[Renaming]:
    """A pair goes by where its two lie, which needs no model. One without its twin goes by the model."""
    if survey.to_ras is None:
        return
    label_of = {identity: label for label, identity in survey.claims.items()}
    across = {k: pieces[0].places.mean(axis=0) @ survey.to_ras[0] for k, pieces in survey.pieces.items()}
    pairs = [
        (k, label_of[own.mirrored()])
        for own, k in label_of.items()
        if own.side == "left" and own.mirrored() in label_of
    ]
    for label, own in survey.claims.items():
        rows = survey.rows_of(label)
        if own.side and own.mirrored() not in label_of and len(rows) >= FEWEST_POINTS and len(survey.claims) > 3:
            tally = survey.tally(rows)
            if (
                sum(
                    share for seen, share in tally.items() if seen.kind == own.kind and seen.side == own.mirrored().side
                )
                > 0.8
            ):
                message = f"{survey.name_of(label)} lies on the {own.mirrored().side}."
                yield Renaming(Problem.WRONG_SIDE, message, {label: own.mirrored()})

    def is_itself(label: int) -> bool:
        return likeness(survey.claims[label], survey.tally(survey.pieces[label][0].rows)) > 0.2

    swapped = [pair for pair in pairs if across[pair[0]] > across[pair[1]] + _APART_MM and any(map(is_itself, pair))]
    if len(swapped) > max(len(pairs) / 2, 2):
        # Bones alone cannot show whether it is the labels or the header that is mirrored.
        is_sure = any(not identity.is_bone and not identity.side for identity in survey.claims.values())
        names = {label: survey.claims[label].mirrored() for pair in swapped for label in pair}
        yield Renaming(Problem.WRONG_SIDE, f"Left and right are swapped in {len(swapped)} pairs.", names, is_sure)
        return
    for pair in swapped:
        message = f"{' and '.join(map(survey.name_of, pair))} lie on each other's sides."
        yield Renaming(Problem.WRONG_SIDE, message, {label: survey.claims[label].mirrored() for label in pair})


def misnamed(survey: Survey, places: Places) -> Iterator[Renaming]:
    """It is sure of structures that have each other's names, and of one whose own cannot lie there."""
    looks: dict[int, Identity] = {}
    for label, own in survey.actual.items():
        rows, main = survey.rows_of(label), survey.pieces[label][0]
        if len(rows) >= FEWEST_POINTS and (tally := survey.tally(rows)):
            seen, share = tally.most_common(1)[0]
            same_kind = sum(part for each, part in tally.items() if each.kind == own.kind)
            if share > 0.5 and same_kind < 0.2 and places.allow(seen, main):
                looks[label] = seen
    holders = {label: [k for k, own in survey.actual.items() if own.includes(seen)] for label, seen in looks.items()}
    while looks:
        cycle = [next(iter(looks))]
        while (following := next((k for k in holders[cycle[-1]] if k in looks), None)) not in (None, *cycle):
            cycle.append(following)
        if following == cycle[0]:
            names = {label: survey.actual[heir] for label, heir in zip(cycle, np.roll(cycle, -1).tolist(), strict=True)}
            message = f"{' and '.join(map(survey.name_of, cycle))} have each other's names."
            yield Renaming(Problem.MISNAMED, message, names)
            looks = {label: seen for label, seen in looks.items() if label not in cycle}
            continue
        label, seen = cycle[0], looks.pop(cycle[0])
        own, main = survey.actual[label], survey.pieces[label][0]
        is_possible, is_whole = places.allow(own, main), survey.total_ml(label) > least_ml(seen)
        if likeness(own, survey.tally(survey.rows_of(label))) < 0.2 and (is_whole or not survey.is_cut_off(label)):
            message = f"{survey.name_of(label)} looks like {survey.name_for(seen)}."
            if is_possible or (is_whole and not holders[label]):
                yield Renaming(Problem.MISNAMED, message, {label: seen}, is_sure=not is_possible)


def too_small(survey: Survey, places: Places) -> Iterator[tuple[int, str]]:
    """For its class, or beside its twin. The edge of the scan may leave much less of one than of the other."""
    label_of = {identity: label for label, identity in survey.actual.items()}
    for label, own in survey.actual.items():
        ml, twin, is_cut = (
            survey.total_ml(label),
            label_of.get(own.mirrored()) if own.side else None,
            survey.is_cut_off(label),
        )
        if not survey.pieces[label] or label not in survey.masks:
            continue
        words = f"{survey.name_of(label)} has only {ml_text(ml)}"
        if twin and (other := survey.total_ml(twin)) > 5 and ml < other * (0.02 if is_cut else 0.2):
            yield label, f"{words}, and {survey.name_of(twin)} has {ml_text(other)}."
        elif not is_cut and ml < 0.1 * least_ml(own) * places.stature**3:
            yield label, f"{words}, and the scan does not cut it off."
