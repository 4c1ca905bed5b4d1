from types import SimpleNamespace

import numpy as np
import pytest
from manifold3d import Manifold

from medpoints import Cloud, Mesh
from medpoints.core.formats.loading import opened
from medpoints.core.geometry.booleans import from_manifold, to_manifold
from medpoints.core.tasks.implant import carving


def cloud_of(*shapes, names=(), **details):
    """One structure for each shape, if they are named."""
    surfaces = [from_manifold(shape) for shape in shapes]
    sizes = [len(vertices) for vertices, _ in surfaces]
    labels = np.repeat(np.arange(len(sizes)) + 1, sizes) if names else None
    vertices = Cloud(np.concatenate([part for part, _ in surfaces]), labels, dict(enumerate(names, 1)), **details)
    triangles = np.concatenate([part + sum(sizes[:place]) for place, (_, part) in enumerate(surfaces)])
    return opened(Mesh.of_triangles(vertices, triangles))


def solid_of(cloud):
    return to_manifold(cloud.mesh.vertices.points, cloud.mesh.triangles())


def dice(piece, truth):
    solid = solid_of(piece)
    return 2 * (solid ^ truth).volume() / (solid.volume() + truth.volume())


def ball(centre, radius):
    return Manifold.sphere(radius, 48).translate(centre)


@pytest.fixture(autouse=True)
def _coarse(monkeypatch):
    monkeypatch.setattr(carving, "FINE_VOXELS", 150_000)


@pytest.fixture(scope="session")
def shapes():
    """A rod with a gap in it, and a knobbly bone with no symmetry whose largest knob is cut off."""
    rod = Manifold.cylinder(120, 10, 12, 48, True).scale((1.2, 1, 1))
    slab = Manifold.cube((60, 60, 24), True).rotate((10, 0, 0))
    knobs = [((0, 0, 0), 14), ((0, 0, 60), 11), ((26, 0, 66), 13), ((0, 20, -6), 8), ((-12, -8, 25), 7)]
    spine = Manifold.batch_hull([ball(*knobs[0]), ball(*knobs[1])])
    limbs = [Manifold.batch_hull([ball(*knob), ball((0, 0, knob[0][2] * 0.85), 7)]) for knob in knobs[2:]]
    knobbly, knife = sum(limbs, spine), ball((34, 0, 66), 22)
    return SimpleNamespace(
        rod=rod,
        stumps=rod - slab,
        gap=rod ^ slab,
        knobbly=knobbly,
        cut=knobbly - knife,
        knob=knobbly ^ knife,
        cloud_of=cloud_of,
        solid_of=solid_of,
        dice=dice,
        ball=ball,
    )
