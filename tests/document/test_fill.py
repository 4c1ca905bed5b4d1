import numpy as np
import pytest
import trimesh

from medpoints.app.document.fill import Fill, HeatMap, Masks
from medpoints.app.document.layer import Layer
from medpoints.app.document.picture import Picture
from medpoints.core import Cloud, Completion, MedPointsError, Sphere
from medpoints.core.convert.patches import patch_surface


def lifted(cloud, removed, by):
    """A completion that puts the removed points back, raised."""
    generated, kept = cloud.points[removed] + (0, 0, by), cloud.subset(~removed)
    whole = kept.with_generated(generated, cloud.labels[removed])
    return Completion(whole, kept.points, cloud.points[removed], generated, removed)


def test_a_share_counts_the_clicked_structure_only(cloud):
    sphere = Masks(cloud).holding(cloud.points[20], 20, 0.3)
    assert sphere.contains(cloud.points[20:]).sum() == 3
    assert Masks(cloud).share_in(sphere, 20) == 0.3


def test_the_error_is_measured_in_the_clouds_own_unit(cloud):
    cloud = cloud.replace(mm_per_unit=10)
    layer = Layer.of(cloud)
    fill = Fill.measured(layer, Sphere((0, 2, 0), 3), lifted(cloud, np.isin(np.arange(30), [20, 21, 22]), 0.25))
    assert (fill.error.mean, fill.error.percentile_95, fill.gaps.mean) == pytest.approx((0.25,) * 3)
    assert fill.summary() == "3 points generated for liver, in place of the 3 within 30 mm."
    assert fill.heat_maps == [HeatMap.DISTANCE, HeatMap.NONE]
    picture = fill.picture(Picture(), layer)
    assert picture.key.high == "2.5 mm"
    shown = {name: int((dots.colours[:, 3] > 0).sum()) for name, dots in picture.dots.items()}
    assert shown == {"0": 7, "others": 20, "patch": 3, "removed": 3}


def test_a_fill_is_measured_against_another_cloud_in_another_frame(cloud):
    truth = Layer.of(cloud.replace(points=(cloud.points + np.array([0, 0, 0.2])) * (-1, -1, 1), frame="LPS"))
    fill = Fill.measured(Layer.of(cloud), None, lifted(cloud, np.arange(30) < 3, 0.25), truth)
    assert fill.error.mean == pytest.approx(0.05)


def test_an_accepted_fill_stays_marked_through_the_next(cloud):
    layer = Layer.of(cloud)
    for _ in range(2):
        fill = Fill.measured(layer, None, lifted(layer.cloud, np.arange(30) < 3, 0.25))
        assert fill.with_only_this_flagged().generated.tolist() == [False] * 27 + [True] * 3
        layer = fill.accepted(layer)
    assert layer.cloud.generated.sum() == 6
    assert layer.placement.points is layer.cloud.points


def ball(radii, count=6000):
    directions = np.random.default_rng(0).normal(size=(count, 3))
    return radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def surface(points, chosen, noise, others=None, offset=0):
    """Of the chosen points, shaken and taken for generated."""
    generated = points[chosen] + np.random.default_rng(1).normal(0, noise, points[chosen].shape)
    kept = points[~chosen] if others is None else np.concatenate([points[~chosen], others])
    vertices, triangles = patch_surface(Cloud(kept + offset).with_generated(generated + offset))
    return trimesh.Trimesh(vertices - offset, triangles, process=False)


def test_a_noisy_patch_becomes_one_smooth_outward_sheet():
    points = ball(30)
    mesh = surface(points, points[:, 2] > 15, 1.0, offset=np.array([1e6, -200, 50]))
    # A wrap of the whole structure follows the noise more than fitted planes would, but those leave holes.
    assert np.abs(np.linalg.norm(mesh.vertices, axis=1) - 30).mean() < 0.26
    assert mesh.area == pytest.approx(np.pi * 30**2, rel=0.1)
    assert (mesh.body_count, mesh.euler_number, mesh.is_winding_consistent) == (1, 1, True)
    assert ((mesh.face_normals * mesh.triangles_center).sum(axis=1) > 0).mean() > 0.99


def test_the_two_walls_of_a_thin_plate_stay_apart_and_face_out():
    points = ball(np.array([40, 40, 3]))
    mesh = surface(points, np.hypot(points[:, 0], points[:, 1]) < 20, 0.2)
    assert mesh.body_count == 2
    assert np.abs(mesh.vertices[:, 2]).mean() == pytest.approx(2.8, abs=0.3)
    assert (np.sign(mesh.face_normals[:, 2]) == np.sign(mesh.triangles_center[:, 2])).mean() > 0.995


def test_a_patch_inside_other_unlabelled_anatomy_still_has_a_surface():
    points = ball(20, 2000)
    mesh = surface(points, points[:, 2] > 10, 0.2, others=ball(45, 10_000))
    assert np.abs(np.linalg.norm(mesh.vertices, axis=1) - 20).mean() < 0.5


def test_too_few_points_make_no_surface():
    with pytest.raises(MedPointsError, match="distinct generated points"):
        patch_surface(Cloud(ball(30)).with_generated(np.ones((100, 3))))
