import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medpoints.core import Cloud, MedPointsError, Mesh, Sphere
from medpoints.core.anatomy.classes import CLASS_NAMES
from medpoints.core.anatomy.identity import class_of
from medpoints.core.geometry.frames import FRAMES, TURNS, to_ras
from medpoints.core.geometry.orders import MORTON, SCAN_ORDERS, inverse, scan_order


def test_a_point_that_is_not_finite_goes_with_its_values():
    cloud = Cloud([[0, 0, 0], [np.nan, 0, 0], [2, 0, 0]], [1.0, 2.0, 3.0], fields={"t": np.arange(3)})
    assert cloud.labels.tolist() == [1, 3] and cloud.fields["t"].tolist() == [0, 2]
    assert "Dropped 1 point " in cloud.notices[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"points": np.zeros((4, 2))}, "shape"),
        ({"points": [["a", "b", "c"]]}, "numbers"),
        ({"points": [[np.inf, 0, 0]]}, "no finite"),
        ({"labels": [1]}, "labels"),
        ({"labels": [1.5, 2]}, "whole"),
        ({"frame": "RRS"}, "not a frame"),
        ({"mm_per_unit": 0}, "positive"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(MedPointsError, match=cause):
        Cloud(**{"points": np.zeros((2, 3))} | arguments)


def test_generated_points_stay_flagged_and_carry_no_measurement():
    cloud = Cloud(np.eye(3), [1, 1, 2], fields={"density": np.ones(3)})
    twice = cloud.with_generated(np.ones((1, 3)), np.array([2])).with_generated(np.zeros((1, 3)))
    assert twice.generated.tolist() == [False, False, False, True, True]
    assert twice.labels.tolist() == [1, 1, 2, 2, 0]
    assert np.isnan(twice.fields["density"][3:]).all()


def test_polygons_are_cut_into_fans():
    mesh = Mesh(Cloud(np.zeros((5, 3))), np.array([0, 1, 2, 3, 2, 3, 4]), np.array([4, 3]))
    assert mesh.triangles().tolist() == [[0, 1, 2], [0, 2, 3], [2, 3, 4]]


def test_a_sphere_holds_the_share_asked_for():
    points = np.random.default_rng(0).normal(size=(1000, 3))
    assert Sphere.holding(points, points[0], 0.2).contains(points).sum() == 200
    with pytest.raises(MedPointsError, match="radius"):
        Sphere([0, 0, 0], -1)


def test_frames():
    assert (len(FRAMES), (np.linalg.det(TURNS) > 0).sum()) == (48, 24)
    assert (np.array([1, 2, 3]) @ to_ras("lps").T).tolist() == [-1, -2, 3]
    assert (np.array([1, 2, 3]) @ to_ras("LSA").T).tolist() == [-1, 3, 2]


def test_structures_fall_into_classes():
    names = ["rib_left_3", "Left Kidney", "vertebrae_S1", "vertebrae_T4", "urinary_bladder", "tumour"]
    assert [class_of(name) for name in names] == ["rib", "kidney", "sacrum", "vertebrae", "bladder", None]
    assert all(class_of(name) == name for name in CLASS_NAMES)


@given(st.integers(0, 2**31), st.integers(1, 200), st.sampled_from([*SCAN_ORDERS, MORTON]))
def test_an_order_is_undone_by_its_inverse(seed, size, name):
    points = np.random.default_rng(seed).integers(5, size=(size, 3)).astype(float)
    order = scan_order(points, name)
    assert np.array_equal(np.arange(size)[order][inverse(order)], np.arange(size))


def test_orders_sort_by_their_keys():
    points = np.random.default_rng(0).normal(size=(100, 3))
    assert (np.diff(points[scan_order(points, "z"), 2]) > 0).all()
    assert (
        np.diff(np.linalg.norm(points - points.mean(0), axis=1)[scan_order(points, "inside-out reversed")]) < 0
    ).all()
    corners = np.array([[x, y, z] for z in (0, 1) for y in (0, 1) for x in (0, 1)], float)
    assert scan_order(corners[::-1], MORTON).tolist() == list(range(7, -1, -1))
