"""Meshes with the faults that modelling tools leave. Each has its solid's volume, and closes into that solid."""

import numpy as np
import pytest
import trimesh

from medpoints import load, measure, save
from medpoints.core.formats import save_structures
from medpoints.core.geometry.booleans import to_manifold
from medpoints.core.geometry.closing import closed_surface, signed_volumes


def cube(side, *at):
    """Its (T, 3, 3) corners."""
    return trimesh.creation.box([side] * 3).subdivide().subdivide().triangles + np.array([*at, 0, 0, 0][:3])


def turned(corners):
    return corners[:, ::-1]


def shaken(corners, by):
    return corners + np.random.default_rng(0).uniform(-by, by, corners.shape)


BLOCK = cube(20)
FAULTS = {
    "inside out": ([turned(BLOCK)], 8, 1),
    "every other face flipped": ([BLOCK[::2], turned(BLOCK[1::2])], 8, 1),
    "a mirrored shell": ([BLOCK, turned(cube(10, 40))], 9, 2),
    "a mirrored shell that touches at an edge": ([BLOCK, turned(cube(20, 20, 20))], 16, 2),
    "a mirrored shell in the box of a hollow one": ([cube(30), turned(BLOCK), turned(cube(10))], 20, 2),
    "a cavity": ([BLOCK, turned(cube(10))], 7, 1),
    "a cavity, all inside out": ([turned(BLOCK), cube(10)], 7, 1),
    "an island in a cavity": ([cube(30), turned(BLOCK), cube(10)], 20, 2),
    "a buried shell": ([BLOCK, cube(10)], 8, 1),
    "overlapping shells": ([BLOCK, cube(20, 9, 9, 9)], 16 - 1.331, 1),
    "overlapping shells, one mirrored": ([BLOCK, turned(cube(10, 11, 1, 1))], 8.6, 1),
    "overlapping shells, one hollow": ([BLOCK, turned(cube(10)), cube(10, 11, 1, 1)], 7.6, 1),
    "a shell and its mirror image, face to face": ([BLOCK, BLOCK * [-1, 1, 1] + [20, 0, 0]], 16, 1),
    "two shells that touch, with other diagonals": ([BLOCK, cube(20, 20)], 16, 2),
    "every face twice": ([BLOCK, np.roll(BLOCK, 1, axis=1)], 8, 1),
    "some faces twice": ([BLOCK, BLOCK[:30], turned(BLOCK[50:70])], 8, 1),
    "two-sided": ([BLOCK, turned(BLOCK)], 8, 1),
    "hairline cracks": ([shaken(BLOCK, 1e-4)], 8, 1),
    "wider cracks, two-sided": ([shaken(BLOCK, 5e-3), shaken(turned(BLOCK), 4e-3)], 8, 1),
    "a cracked hollow": ([shaken(BLOCK, 1e-4), shaken(turned(cube(10)), 1e-4)], 7, 1),
    "a fin and a stray face": ([BLOCK, [[*BLOCK[0, :2], [-40, 3, 7]]], BLOCK[:1] + 50], 8, 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_mesh_is_measured_and_closed_as_its_solid(tmp_path, fault):
    parts, ml, pieces = FAULTS[fault]
    corners = np.concatenate(parts).reshape(-1, 3)
    trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False).export(tmp_path / "in.stl")
    cloud = load(tmp_path / "in.stl")
    (row,) = measure(cloud)
    assert row.volume_ml == pytest.approx(ml, rel=1e-3)
    (path,) = save_structures(cloud.replace(labels=np.ones(len(cloud), int)), tmp_path / "out", "stl")
    save(cloud, tmp_path / "out.stl")
    # The plain export leaves a surface open, as a fin does.
    for closed in map(trimesh.load_mesh, [path, tmp_path / "out.stl"][: 1 + (row.basis == "mesh")]):
        assert closed.is_volume and closed.volume / 1000 == pytest.approx(ml, rel=1e-3)
    assert row.pieces == pieces


def test_a_hollow_bone_that_was_cut_keeps_its_cavity():
    corners = np.concatenate([BLOCK, turned(cube(10))])
    corners = corners[corners[:, :, 2].mean(axis=1) < 0].reshape(-1, 3)
    surface, caps = closed_surface(corners, np.arange(len(corners)).reshape(-1, 3))
    assert caps == 2 and signed_volumes(*surface).sum() == pytest.approx(3500)


def test_a_surface_that_is_no_solid_is_an_empty_manifold():
    box = trimesh.creation.box()
    assert to_manifold(box.vertices, box.faces[1:]).is_empty() and not to_manifold(box.vertices, box.faces).is_empty()
