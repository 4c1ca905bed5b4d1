"""Operations on runs, against the same on dense arrays."""

from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from nibabel.orientations import apply_orientation, inv_ornt_aff

from medpoints import Sphere
from medpoints.core.geometry.masks import Mask
from medpoints.core.geometry.voxelising import on_grid
from medpoints.core.geometry.voxels import Grid

GRID = Grid((9, 6, 5), np.array([[-1.2, 0, 0, 4], [0, 0.9, 0.2, -3], [0, -0.1, 2, 7], [0, 0, 0, 1]]))
POSITIONS = GRID.positions(np.moveaxis(np.indices(GRID.shape), 0, -1))
voxels = st.builds(
    lambda seed, share: np.random.default_rng(seed).random(GRID.shape) < share, st.integers(0, 999), st.floats(0, 1)
)


def mask_of(values):
    return Mask.each_in(GRID, values).get(1, Mask.empty(GRID))


def dense(mask):
    values = np.zeros(mask.grid.shape, bool)
    for box, inside in mask.boxes():
        values[box] |= inside.values
    assert mask.count == values.sum()
    return values


@given(voxels, voxels)
def test_sets(a, b):
    assert np.array_equal(dense(Mask.union([mask_of(a), mask_of(b)])), a | b)
    assert np.array_equal(dense(mask_of(a).intersection(mask_of(b))), a & b)
    assert np.array_equal(dense(mask_of(a).without(mask_of(b))), a & ~b)
    assert np.array_equal(mask_of(a).run_at(np.argwhere(b)) >= 0, a[b])


@given(voxels, st.tuples(*[st.integers(1, 3)] * 3))
def test_thinning_is_a_stride(values, factors):
    assert np.array_equal(dense(mask_of(values).thinned(np.array(factors))), values[tuple(np.s_[::f] for f in factors)])


@given(voxels, st.floats(0.1, 9))
def test_a_region_takes_exactly_the_voxels_whose_centres_it_holds(values, radius):
    ball = Sphere((0.3, 0.1, 10.2), radius)
    expected = values & ball.contains(POSITIONS.reshape(-1, 3)).reshape(GRID.shape)
    assert np.array_equal(dense(mask_of(values).inside(ball.depths)), expected)
    assert np.array_equal(dense(mask_of(values).where(ball.contains)), expected)


@given(voxels, voxels)
def test_contacts_are_shared_faces(a, b):
    faces = sum((np.pad(a, 1) & np.roll(np.pad(b, 1), step, axis)).sum() for step in (-1, 1) for axis in range(3))
    assert mask_of(a).contacts(mask_of(b)).sum() == faces


@given(voxels, st.sampled_from(list(permutations(range(3)))), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_another_order_of_axes_has_the_same_voxels(values, order, signs):
    orientation = np.column_stack([order, signs])
    turned = apply_orientation(values, orientation)
    grid = Grid(turned.shape, GRID.affine @ inv_ornt_aff(orientation, GRID.shape))
    assert np.array_equal(dense(on_grid(mask_of(values), grid)), turned)
    assert np.array_equal(dense(on_grid(mask_of(values), Grid((3, 3, 3), grid.affine))), turned[:3, :3, :3])
