"""Which defect a bone has, and which estimate suits it."""

from collections.abc import Iterator

import numpy as np

from ..data.regions import Sphere
from ..geometry.isosurfaces import Surface
from ..geometry.oriented import Oriented
from . import atlas
from .continuations import Continuation, Loft
from .cuts import rounded_faces, sharp_faces, without_scan_edges
from .defects import Defect, Estimate
from .examples import Example, WithMirror, guided
from .vaults import holed_vault

_SPACING_MM, _MOST_POINTS, _LEAST_POINTS = 0.55, 260_000, 30
_MIRROR_BESIDE_MODEL = 0.6


def plans(
    surface: Surface, region: Sphere | None, guide: Surface | None, title: str = "the guide"
) -> Iterator[tuple[Defect, Estimate]]:
    """The likeliest first. Each is worked out only if those before it led to no piece."""
    sample = Oriented.on(surface, _SPACING_MM, _MOST_POINTS)
    if (vault := holed_vault(sample, region)) and (wall := vault.is_wall(sample)).sum() >= _LEAST_POINTS:
        defect = Defect(surface, sample, wall.astype(np.int64), wall)
        yield defect, guided(defect, guide, title) if guide else vault
    for sharp in (True, False):
        faces = sharp_faces(surface, sample) if sharp else rounded_faces(sample)
        if region:
            wanted = (faces > 0) & np.isin(faces, faces[region.contains(sample.points)])
        else:
            wanted = without_scan_edges(faces, sample) > 0
        if wanted.sum() >= _LEAST_POINTS and (faces == 0).mean() > 0.2:
            defect = Defect(surface, sample, faces, wanted, sharp)
            if estimate := guided(defect, guide, title) if guide else _unguided(defect, marked=region is not None):
                yield defect, estimate


def _unguided(defect: Defect, marked: bool) -> Estimate | None:
    if known := atlas.recognised(defect.intact):
        name, shape = known
        example = Example(defect, shape, f"a shape model of the {name}")
        return WithMirror.if_symmetric(defect, example, _MIRROR_BESIDE_MODEL) if name in atlas.SYMMETRIC else example
    if loft := Loft.across(defect):
        # Two rounded faces that look at each other may be a joint.
        return loft if marked or defect.sure else None
    plain = Continuation(defect)
    estimate = WithMirror.if_symmetric(defect, plain, 1.0)
    # With no example to say otherwise, a flat end may be how the bone ends.
    return estimate if marked or estimate is not plain or (defect.sure and _is_hollow(defect.seat)) else None


def _is_hollow(seat: Oriented) -> bool:
    arms = seat.points - seat.points.mean(axis=0)
    return bool((arms * seat.normals).sum(axis=1).mean() < -0.1 * np.linalg.norm(arms, axis=1).mean())
