import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from medpoints import Cloud, MedPointsError, embed, load, register
from medpoints.core.convert.alignment import to_frame
from medpoints.resources import SAMPLE

ELSEWHERE = np.eye(4)
ELSEWHERE[:3] = np.c_[Rotation.from_rotvec((1.1, -2.0, 0.6)).as_matrix(), (300, -40, 75)]


@pytest.fixture(scope="module")
def chest():
    return load(SAMPLE).without_source()


def bare(points, affine=None):
    return Cloud(points if affine is None else points @ affine[:3, :3].T + affine[:3, 3])


def test_a_vector_is_the_same_in_any_pose_and_unit(chest):
    points = chest["heart"].points
    assert embed(points) @ embed(bare(points, ELSEWHERE).points / 1000) == pytest.approx(1, abs=1e-3)


def test_a_shapes_nearest_neighbour_is_of_its_class(chest):
    names = ["rib_left_5", "rib_right_6", "scapula_left", "scapula_right", "vertebrae_T7", "vertebrae_T9"]
    vectors = np.array([embed(chest[name]) for name in names])
    assert (vectors @ vectors.T - 2 * np.eye(6)).argmax(1).tolist() == [1, 0, 3, 2, 5, 4]


def test_a_part_is_laid_on_the_whole_from_any_pose(chest):
    whole = chest["liver"].points
    part = whole[1::2][whole[1::2, 0] > np.quantile(whole[:, 0], 0.2)]
    result = register(bare(part, ELSEWHERE), bare(whole[::2]))
    assert np.linalg.norm(result.cloud.points - part, axis=1).mean() < 1 and np.median(result.distances) < 1
    assert np.allclose(bare(bare(part, ELSEWHERE).points, result.matrix).points, result.cloud.points)


def test_it_never_mirrors_and_gives_the_distances_in_mm(chest):
    points = chest["scapula_left"].points / 10
    result = register(*(Cloud(each, mm_per_unit=10) for each in (points * (-1, 1, 1), points)))
    assert np.linalg.det(result.matrix) == pytest.approx(1) and 2 < result.distances.mean() < 20


def test_frames_and_units_are_converted_and_only_shared_structures_count(chest):
    heart = chest["heart"]
    result = register(to_frame(heart, "LAS", 1000), chest)
    assert np.abs(result.cloud.points - heart.points).max() < 0.5
    assert (result.cloud.frame, result.cloud.mm_per_unit) == (chest.frame, chest.mm_per_unit)


def test_sizes_far_apart_are_refused(chest):
    with pytest.raises(MedPointsError, match="times the size"):
        register(chest["heart"].points / 1000, chest["heart"].points)
