"""Which defect a bone has, and which estimate suits it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..data.regions import Sphere
from ..geometry.bending import Shape
from ..geometry.isosurfaces import Surface
from ..geometry.oriented import Oriented
from . import atlas
from .burial import buried_faces
from .continuations import Continuation, Loft
from .cuts import bulge_of, renumbered, rounded_faces, sharp_faces, without_scan_edges
from .defects import Defect, Estimate
from .examples import Example, WithMirror, mirror_image, posed_guide, symmetry_of
from .vaults import holed_vault

_SPACING_MM, _MOST_POINTS, _LEAST_POINTS = 0.55, 260_000, 30
_MIRROR_BESIDE_MODEL = 0.6

Plans = Iterator[tuple[Defect, Estimate]]


@dataclass(frozen=True, eq=False)
class _Search:
    surface: Surface
    sample: Oriented
    region: Sphere | None

    def defects(self, sharp: np.ndarray, example: Shape | None) -> Iterator[Defect]:
        """That of the faces with sharp edges, and that of those buried in an example. The fuller comes first."""
        clean = self.defect(sharp, sure=True)
        buried = np.zeros_like(sharp) if example is None else buried_faces(self.sample, example)
        broken = self.defect(renumbered(np.where(buried > 0, buried + sharp.max(), sharp)), sure=False)
        if clean and broken and broken.wanted.sum() < 1.5 * clean.wanted.sum():
            broken = None
        yield from filter(None, (broken, clean))

    def defect(self, faces: np.ndarray, sure: bool) -> Defect | None:
        if self.region:
            wanted = (faces > 0) & np.isin(faces, faces[self.region.contains(self.sample.points)])
        else:
            wanted = without_scan_edges(faces, self.sample) > 0
        if wanted.sum() < _LEAST_POINTS or (faces == 0).mean() < 0.2:
            return None
        return Defect(self.surface, self.sample, faces, wanted, sure)


def plans(surface: Surface, region: Sphere | None, guide: Surface | None, title: str = "the guide") -> Plans:
    """The likeliest first. Each is worked out only if those before it led to no piece."""
    sample = Oriented.on(surface, _SPACING_MM, _MOST_POINTS)
    search = _Search(surface, sample, region)

    def posed(intact: Oriented, guide: Surface) -> tuple[Shape, str]:
        shape, mirrored = posed_guide(intact, guide)
        return shape, title + ", mirrored" * mirrored

    if (vault := holed_vault(sample, region)) and (wall := vault.is_wall(sample)).sum() >= _LEAST_POINTS:
        hole = Defect(surface, sample, wall.astype(np.int64), wall)
        yield hole, Example(hole, *posed(hole.intact, guide)) if guide else vault
    sharp = sharp_faces(surface, sample)
    if (sharp == 0).mean() < 0.2:  # a block, all of whose sides are flat, has no surface of its own to go by
        return
    intact = sample[sharp == 0]
    if guide:
        shape, basis = posed(intact, guide)
        yield from ((defect, Example(defect, shape, basis)) for defect in search.defects(sharp, shape))
    elif known := atlas.recognised(intact):
        name, shape = known
        for defect in search.defects(sharp, shape):
            symmetry = symmetry_of(defect.intact, defect.seat.points.mean(axis=0)) if name in atlas.SYMMETRIC else None
            model = Example(defect, shape, f"a shape model of the {name}")
            yield defect, WithMirror.if_useful(defect, symmetry, model, _MIRROR_BESIDE_MODEL)
    elif region or sharp.any():
        middle = np.array(region.centre) if region else sample.points[sharp > 0].mean(axis=0)
        yield from _from_itself(search, sharp, symmetry_of(intact, middle))


def _from_itself(search: _Search, sharp: np.ndarray, symmetry: np.ndarray | None) -> Plans:
    """For a bone of which there is no example. Unless it is marked, only clean cuts count: the rest may be anatomy."""

    def defects() -> Iterator[Defect | None]:
        if search.region is None:
            yield search.defect(sharp, sure=True)
            return
        yield from search.defects(sharp, None if symmetry is None else mirror_image(search.surface, symmetry))
        yield search.defect(rounded_faces(search.sample), sure=False)

    for defect in filter(None, defects()):
        if loft := Loft.across(defect):
            yield defect, loft
            continue
        plain = Continuation(defect)
        estimate = WithMirror.if_useful(defect, symmetry, plain, 1.0)
        # With nothing to say otherwise, a flat end may be how the bone ends.
        if search.region or estimate is not plain or bulge_of(defect.seat) < -0.1:
            yield defect, estimate
