"""Structures that only a user's own model knows. No rule of anatomy covers them, so its opinion is all there is."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...analysis.findings import Finding, Move, Problem, ml_text
from ...anatomy.identity import identity_of, standard_name
from ...data.cloud import Cloud
from ...geometry.components import rows_by_value
from ...geometry.masks import Mask
from ...geometry.neighbours import most_central
from ...networks.models import ModelChoice, load_model
from ...progress import Progress
from ...runtime.devices import CPU, DeviceChoice
from ..segment.segmentation import segment_points

_FEWEST_POINTS = 20
_SURE, _UNLIKE = 0.8, 0.2


class _Piece(NamedTuple):
    """`own` is the share of its points that the model gives its name, and `heir` another name that it is sure of."""

    label: int
    mask: Mask | None
    ml: float
    position: tuple[float, ...]
    own: float
    heir: str | None


def taught_labels(cloud: Cloud, model: ModelChoice) -> list[int]:
    """Those whose names the model has, and MedPoints does not understand."""
    names = set(map(standard_name, load_model("segment", model, CPU).names)) if model else set()
    own = {label: cloud.labelling.name_of(label) for label in cloud.labelling.used if label}
    return [label for label, name in own.items() if identity_of(name) is None and standard_name(name) in names]


def taught_findings(
    cloud: Cloud, labels: list[int], model: ModelChoice, device: DeviceChoice, progress: Progress
) -> Iterator[Finding]:
    """It is sure of two that have each other's names, and of a stray piece of one whose main piece it recognises."""
    name_of = cloud.labelling.name_of
    shown = [label for label in cloud.labelling.used if label in labels or identity_of(name_of(label))]
    kept = np.isin(cloud.labelling.ids, shown)
    bare, ids = Cloud(cloud.points[kept], space=cloud.space, name=cloud.name), cloud.labelling.ids[kept]
    opinion = segment_points(bare, by="structure", choice=model, device=device, progress=progress).cloud.labelling
    spelt = {standard_name(name_of(label)): name_of(label) for label in shown}
    names = [spelt.get(standard_name(name := opinion.name_of(k)), name) if k else "" for k in opinion.used]
    seen = np.array(names, object)[opinion.places]
    pieces = {label: _pieces(cloud, label, bare.points[ids == label], seen[ids == label]) for label in labels}
    mains = {name_of(label): own[0] for label, own in pieces.items() if own}

    def finding(problem: Problem, message: str, wrong: list[_Piece], remedy: str = "") -> Finding:
        moves = tuple(Move(each.label, each.mask, each.heir) for each in wrong if remedy and each.mask and each.heir)
        first, ml = wrong[0], sum(each.ml for each in wrong)
        return Finding(
            name_of(first.label), first.label, problem, message, first.position, ml, remedy * bool(moves), moves
        )

    for name, main in mains.items():
        if main.own > 1 - _UNLIKE:
            for stray in (piece for piece in pieces[main.label][1:] if piece.own < _UNLIKE):
                message = f"{name} has {ml_text(stray.ml)} that lies apart, and is unlike it."
                is_sure = stray.heir and (stray.heir in spelt.values() or identity_of(stray.heir) is None)
                remedy = f"Give that to {stray.heir}." if is_sure else ""
                yield finding(Problem.IN_PIECES, message, [stray], remedy)
        elif (other := mains.get(main.heir or "")) and other.heir == name:
            if main.label < other.label:
                both = [_whole(cloud, each) for each in (main, other)]
                yield finding(
                    Problem.MISNAMED, f"{name} and {main.heir} have each other's names.", both, "Rename them."
                )
        elif main.own < _UNLIKE:
            looks = f"looks like {main.heir}" if main.heir in mains else "does not look like what the model was taught"
            yield finding(Problem.MISNAMED, f"{name} {looks}.", [main])


def _whole(cloud: Cloud, main: _Piece) -> _Piece:
    """With the other pieces of its label, which are renamed with it."""
    if cloud.label_map is None:
        return main
    mask = cloud.label_map.segments[main.label].mask
    return main._replace(mask=mask, ml=mask.volume * cloud.space.ml)


def _pieces(cloud: Cloud, label: int, points: np.ndarray, seen: np.ndarray) -> list[_Piece]:
    """Those with enough of its `points` to judge, the largest first. Without voxels, it is one piece."""
    parts: list[tuple[Mask | None, np.ndarray]] = [(None, np.arange(len(points)))]
    if cloud.label_map:
        mask = cloud.label_map.segments[label].mask
        piece_of = mask.pieces()[0]
        parts = [
            (mask.runs(piece_of == k), rows) for k, rows in rows_by_value(piece_of[mask.run_beside(points)]).items()
        ]
    name, pieces = cloud.labelling.name_of(label), []
    for part, rows in sorted(parts, key=lambda each: -len(each[1])):
        if len(rows) >= _FEWEST_POINTS:
            tally = Counter(seen[rows])
            likeliest, count = tally.most_common(1)[0]
            heir = likeliest if likeliest not in ("", name) and count > _SURE * len(rows) else None
            ml = part.volume * cloud.space.ml if part else 0.0
            position = tuple(most_central(points[rows]).tolist())
            pieces.append(_Piece(label, part, ml, position, tally[name] / len(rows), heir))
    return pieces
