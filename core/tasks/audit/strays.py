"""Pieces that do not belong to their structure, and labels that cannot be where they are."""

from collections.abc import Iterator

import numpy as np

from ...analysis.findings import Finding, Problem, ml_text
from ...anatomy.identity import Identity
from ...anatomy.proportions import least_ml
from ...geometry.neighbours import distances_to
from .continuity import missing_slab
from .names import likeness
from .places import Places
from .survey import Piece, Survey
from .verdicts import listed

_FEWEST_POINTS = 5
_NEAR_MM, _FAR_MM = 10.0, 40.0
_SMALLEST_ML, _LARGEST_CLEARED_ML = 0.15, 100.0
_MANY_SPECKS = 100
_EMBEDDED = 0.2
"""The share of its surface at which a piece lies in another structure, and not merely beside it."""
_IN_PIECES = {
    "costal_cartilage",
    "small_bowel",
    "colon",
    "skull",
    "sternum",
    "thyroid",
    "thoracic_vessel",
    "portal_vein",
}


def strays(survey: Survey, places: Places) -> Iterator[Finding]:
    """One finding for each label, or two if only some of its strays can be mended. Those leave the survey."""
    for label in sorted(survey.masks.keys() & survey.pieces.keys()):
        if _is_impossible(survey, places, label):
            pieces, survey.pieces[label] = [*survey.pieces[label], *_specks(survey, label, None)], []
            message = f"{survey.name_of(label)} cannot lie there, but has {ml_text(sum(p.ml for p in pieces))}."
            heirs = [_heir(survey, piece) for piece in pieces]
            is_sure = all(heir or piece.ml < _LARGEST_CLEARED_ML for piece, heir in zip(pieces, heirs, strict=True))
            yield (
                _given(survey, Problem.IMPOSSIBLE, message, pieces, heirs)
                if is_sure
                else survey.finding(Problem.IMPOSSIBLE, message, pieces)
            )
        else:
            yield from _islands(survey, places, label)


def _is_impossible(survey: Survey, places: Places, label: int) -> bool:
    """The model must not take it for what it is called, and it must also be out of place, or a scrap of another."""
    own, pieces = survey.actual[label], survey.pieces[label]
    rows = np.concatenate([piece.rows for piece in pieces])
    if likeness(own, survey.tally(rows)) > 0.5 and len(rows) >= _FEWEST_POINTS:
        return False
    if not any(places.allow(own, piece) for piece in pieces):
        return True
    is_scrap = survey.total_ml(label) < 0.1 * least_ml(own) * places.stature**3 and not survey.is_cut_off(label)
    return is_scrap and _agreed_heir(survey, pieces[0], _EMBEDDED) is not None


def _islands(survey: Survey, places: Places, label: int) -> Iterator[Finding]:
    own, name, pieces = survey.actual[label], survey.name_of(label), survey.pieces[label]
    slab = missing_slab(survey, label)
    fitting = [
        p for p in pieces if len(p.rows) >= _FEWEST_POINTS and _likeness(survey, own, p) > 0.25 and places.allow(own, p)
    ]
    main, *others = fitting or pieces[:1]
    home = np.concatenate([survey.points[piece.rows] if len(piece.rows) else piece.places for piece in (main, *others)])
    foreign, doubtful = {}, []
    for piece in (each for each in pieces if each is not main):
        is_apart = not slab and _lies_apart(survey, own, piece, main)
        gap = distances_to(home, piece.places).min() * survey.mm
        heir = None
        if piece in others:
            heir = _host(survey, piece, main) if is_apart else None
        elif fitting and (own.kind not in _IN_PIECES or gap > _FAR_MM or len(piece.rows) >= 4 * _FEWEST_POINTS):
            heir = _agreed_heir(survey, piece, 0 if gap > _NEAR_MM else _EMBEDDED)
        is_astray = gap > _FAR_MM and fitting and not _may_return(survey, own, piece)
        if heir or is_astray or not places.allow(own, piece):
            foreign[piece] = heir or _heir(survey, piece)
        elif is_apart:
            doubtful.append(piece)
    # One vertebra's part on another is told with the rest of that mix.
    foreign = {p: heir for p, heir in foreign.items() if not (own.level and heir and heir.kind == own.kind)}
    doubtful += [piece for piece, heir in foreign.items() if not heir and piece.ml > _LARGEST_CLEARED_ML]
    foreign = {piece: heir for piece, heir in foreign.items() if piece not in doubtful}
    survey.pieces[label] = [piece for piece in pieces if piece not in foreign]
    foreign |= dict.fromkeys(_specks(survey, label, home))
    if foreign:
        message = f"{name} has {ml_text(sum(piece.ml for piece in foreign))} that lies apart from it."
        yield _given(survey, Problem.IN_PIECES, message, list(foreign), list(foreign.values()))
    if doubtful:
        largest = max(piece.ml for piece in doubtful)
        message = f"{name} is in {len(doubtful) + 1} pieces, and one of {ml_text(largest)} lies apart."
        yield survey.finding(Problem.IN_PIECES, message, doubtful)


def _likeness(survey: Survey, own: Identity, piece: Piece) -> float:
    tally = survey.tally(piece.rows)
    crossed = sum(share for seen, share in tally.items() if own.side and seen == own.mirrored() and own.kind != "rib")
    return likeness(own, tally) - crossed * (
        len(survey.pieces[piece.label]) > 1 and piece is not survey.pieces[piece.label][0]
    )


def _may_return(survey: Survey, own: Identity, piece: Piece) -> bool:
    """Whether the name is for several things, or the structure may leave the scan and come back."""
    if own.kind in _IN_PIECES or own.structure is None or (own.part and own.name != own.structure):
        return True
    # What the scan's edge parts from an organ lies near it, and not deep in another organ.
    assert piece.mask
    fellows = [each for each in survey.pieces[piece.label] if each is not piece and each.ml >= piece.ml]
    is_parted = any(piece.edges & each.edges and _gap_mm(survey, piece, each) < 1.5 * _FAR_MM for each in fellows)
    if not is_parted or _likeness(survey, own, piece) > 0.5:
        return is_parted
    label, contact = survey.heir_of(piece.mask, piece.label)
    return contact <= _EMBEDDED / 2 or survey.actual[label].is_bone != own.is_bone


def _lies_apart(survey: Survey, own: Identity, piece: Piece, main: Piece) -> bool:
    """A rib's pieces are judged with the other ribs', and a vertebra's with the spine's."""
    if own.level or piece.ml < _SMALLEST_ML or _may_return(survey, own, piece):
        return False
    return _gap_mm(survey, piece, main) > _NEAR_MM


def _gap_mm(survey: Survey, piece: Piece, main: Piece) -> float:
    home = survey.points[main.rows] if len(main.rows) else main.places
    return float(distances_to(home, piece.places).min() * survey.mm)


def _agreed_heir(survey: Survey, piece: Piece, least_contact: float) -> Identity | None:
    """What it touches most, if the model takes it for that too, or it is too small to have an opinion on."""
    assert piece.mask
    label, contact = survey.heir_of(piece.mask, piece.label)
    if not label or contact <= least_contact:
        return None
    heir = survey.actual[label]
    if len(piece.rows) < _FEWEST_POINTS:
        return heir if contact > _EMBEDDED and heir.kind != survey.actual[piece.label].kind else None
    return heir if likeness(heir, survey.tally(piece.rows)) > 0.5 or contact > 2 * _EMBEDDED else None


def _host(survey: Survey, piece: Piece, main: Piece) -> Identity | None:
    """What a piece lies in though it looks like its own class: another lobe, say, or any organ if it is a far crumb."""
    assert piece.mask
    label, contact = survey.heir_of(piece.mask, piece.label)
    if contact <= _EMBEDDED:
        return None
    is_crumb = piece.ml < main.ml / 100 and _gap_mm(survey, piece, main) > _FAR_MM
    return survey.actual[label] if is_crumb or survey.tally(piece.rows)[survey.actual[label]] > 0.6 else None


def _heir(survey: Survey, piece: Piece) -> Identity | None:
    """Of a piece that is surely not what it is called."""
    assert piece.mask
    label, contact = survey.heir_of(piece.mask, piece.label)
    seen = [each for each, share in survey.tally(piece.rows).items() if share > 0.8 and each in survey.actual.values()]
    if (
        contact <= _EMBEDDED
        and len(piece.rows) >= 2 * _FEWEST_POINTS
        and seen not in ([], [survey.actual[piece.label]])
    ):
        return seen[0]
    return _agreed_heir(survey, piece, 0) or (survey.actual[label] if contact > _EMBEDDED else None)


def _specks(survey: Survey, label: int, home: np.ndarray | None) -> list[Piece]:
    """All of them together if there are many, or if the structure has no `home`. Else those that lie far from it."""
    specks, survey.specks[label] = survey.specks[label], survey.specks[label].runs(np.empty(0, np.int64))
    if specks and home is not None and len((pieces := specks.pieces())[1]) < _MANY_SPECKS:
        far = distances_to(home, specks.grid.positions(specks.run_cells()[0])) * survey.mm > _FAR_MM
        far = np.isin(pieces[0], pieces[0][far])
        specks, survey.specks[label] = specks.runs(far), specks.runs(~far)
    return [survey.piece_of(label, specks)] if specks else []


def _given(
    survey: Survey, problem: Problem, message: str, pieces: list[Piece], heirs: list[Identity | None]
) -> Finding:
    names = [
        survey.name_for(heir) if heir else survey.nowhere(piece.mask) if piece.mask else ""
        for piece, heir in zip(pieces, heirs, strict=True)
    ]
    given = f"Give that to {listed(filter(None, names))}" if any(names) else "Clear that"
    remedy = given + (", and clear the rest." if any(names) and not all(names) else ".")
    return survey.finding(problem, message, pieces, names, remedy)
