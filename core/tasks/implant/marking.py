"""What a user's region says: which faces are the defect's, where the piece may lie, and what a resection takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from manifold3d import Manifold, OpType

from ...data.regions import Paint, Plane, Region, Sphere, Wedge
from ...geometry.booleans import from_manifold
from ...geometry.components import connected
from ...geometry.isosurfaces import Surface
from ...geometry.neighbours import tree_of
from ...geometry.oriented import Oriented
from .insertion import frame_along

_SLACK_MM = 2.0
"""A plane is set by eye, and a resected piece must reach into the bone before it is trimmed."""
_FAR_MM = 5000.0


@dataclass(frozen=True)
class Marking:
    """`region` is in millimetres. With `resect` it is cut out of the bone, and otherwise it shows a defect."""

    region: Region
    resect: bool = False

    @property
    def title(self) -> str:
        return {Sphere: "sphere", Plane: "plane", Wedge: "wedge", Paint: "paint"}[type(self.region)]

    @property
    def planes(self) -> tuple[Plane, ...]:
        region = self.region
        return (
            (region.first, region.second)
            if isinstance(region, Wedge)
            else (region,)
            if isinstance(region, Plane)
            else ()
        )

    @property
    def names_one_bone(self) -> bool:
        """A loose sphere may hold more of a neighbour than of the bone that has the defect."""
        return self.resect or not isinstance(self.region, Sphere)

    @property
    def bounds_the_piece(self) -> bool:
        return self.resect or not isinstance(self.region, Paint)

    def room(self, points: np.ndarray) -> np.ndarray:
        """How far inside it the points lie."""
        return self.region.depths(points) + _SLACK_MM * (self.resect or bool(self.planes))

    def touches(self, points: np.ndarray) -> np.ndarray:
        return self.room(points) >= 0

    def within(self, points: np.ndarray) -> np.ndarray:
        """The points, drawn into its box if it has one."""
        if not isinstance(sphere := self.region, Sphere):
            return points
        return points.clip(np.subtract(sphere.centre, sphere.radius), np.add(sphere.centre, sphere.radius))

    def claims(self, points: np.ndarray, labels: np.ndarray) -> dict[int, float]:
        """For each label that it touches, how much. A plane runs through a whole body, and counts where it was set."""
        touched = self.touches(points)
        weights = np.ones(touched.sum())
        for plane in self.planes:
            weights *= (1 + np.linalg.norm(points[touched] - plane.centre, axis=1)) ** -4.0
        present, codes = np.unique(labels[touched], return_inverse=True)
        return dict(zip(present.tolist(), np.bincount(codes, weights).tolist(), strict=True))

    def cut_from(self, solid: Any) -> Any:
        match self.region:
            case Sphere(centre, radius):
                return solid - Manifold.sphere(radius, 96).translate(centre)
            case Paint(dabs, radius):
                ball = Manifold.sphere(radius, 32)
                return solid - Manifold.batch_boolean([ball.translate(dab) for dab in dabs], OpType.Add)
        taken, left = solid.split(Manifold.batch_boolean([_slab(plane) for plane in self.planes], OpType.Intersect))
        # A saw takes one piece, though its plane runs on through the other side of a jaw.
        pieces = [piece for piece in taken.decompose() if piece.volume() > 0]
        aims = np.array([plane.centre for plane in self.planes])
        pieces.sort(key=lambda piece: Oriented.on(from_manifold(piece), 1.0, 5000).distances(aims).sum())
        return sum(pieces[1:], left)

    def cut_faces(self, surface: Surface, sample: Oriented) -> np.ndarray:
        """Of a bone that it was cut from: for each point of the sample, the number of its cut face, or 0."""
        vertices, triangles = surface
        # The cutter was a mesh, whose facets lie a little inside a sphere.
        sag = 0.01 + (0 if isinstance(self.region, Plane | Wedge) else 0.012 * self.region.radius)
        on_wall = (self.region.depths(vertices) > -0.01) & (self.region.depths(vertices) < sag)
        is_cut = on_wall[triangles].all(axis=1)
        faces = connected(len(vertices), triangles[is_cut].ravel(), np.roll(triangles[is_cut], 1, axis=1).ravel())
        return (is_cut * (1 + faces[triangles[:, 0]]))[sample.faces]

    def painted_faces(self, sample: Oriented, found: np.ndarray) -> np.ndarray:
        """Each separate patch of paint as a face, unless it lies on faces that were `found` and so have exact edges."""
        if not isinstance(paint := self.region, Paint):
            return np.zeros_like(found)
        dabs = tree_of(np.array(paint.dabs))
        apart, nearest = dabs.query(sample.points, distance_upper_bound=paint.radius)
        patch_of_dab = connected(dabs.n, *dabs.query_pairs(2 * paint.radius, output_type="ndarray").T)
        patches = np.r_[1 + patch_of_dab, 0][nearest]
        known = np.bincount(patches, found > 0) > 0.3 * np.bincount(patches)
        return patches * (np.isfinite(apart) & ~known[patches])


def _slab(plane: Plane) -> Any:
    turn = frame_along(np.array(plane.normal)).T
    slab = Manifold.cube((_FAR_MM, _FAR_MM, plane.thickness or _FAR_MM))
    return slab.transform(np.c_[turn, plane.centre - turn[:, :2].sum(axis=1) * _FAR_MM / 2])
