import numpy as np
import pytest
import trimesh

from medpoints.app.document.fill import Fill, Masks
from medpoints.app.document.layer import Layer
from medpoints.app.document.picture import Picture
from medpoints.core import Completion, MedPointsError, Sphere
from medpoints.core.patches import triangulate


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
        assert fill.generated_cloud().generated.tolist() == [True] * 3
        layer = fill.accepted(layer)
    assert layer.cloud.generated.sum() == 6
    assert layer.placement.points is layer.cloud.points


def cap(count, noise, radius=30.0):
    """Points on the top quarter, by area, of a ball."""
    random = np.random.default_rng(0)
    z, angle = random.uniform(0.5, 1, count), random.uniform(0, 2 * np.pi, count)
    ring = np.sqrt(1 - z**2)
    return radius * np.stack([ring * np.cos(angle), ring * np.sin(angle), z], axis=1) + random.normal(
        0, noise, (count, 3)
    )


def test_a_noisy_patch_becomes_one_smooth_outward_sheet():
    offset = np.array([1e6, -200, 50])
    vertices, triangles = triangulate(cap(1500, 0.25) + offset)
    mesh = trimesh.Trimesh(vertices - offset, triangles, process=False)
    assert np.abs(np.linalg.norm(mesh.vertices, axis=1) - 30).mean() < 0.15
    assert mesh.area == pytest.approx(np.pi * 30**2, rel=0.1)
    assert mesh.body_count == 1
    assert mesh.euler_number >= -1
    assert ((mesh.face_normals * mesh.triangles_center).sum(axis=1) > 0).mean() > 0.99


def test_two_close_sheets_stay_apart():
    vertices, _ = triangulate(np.concatenate([cap(1500, 0.1), cap(1500, 0.1, radius=34)]))
    radii = np.linalg.norm(vertices, axis=1)
    assert (np.abs(np.abs(radii - 32) - 2) < 0.6).mean() > 0.95
    assert 0.4 < (radii > 32).mean() < 0.65


def test_too_few_points_make_no_surface():
    with pytest.raises(MedPointsError, match="distinct points"):
        triangulate(np.ones((100, 3)))
