"""The shipped models, through the public API, on the sample: a chest that they were never trained on."""

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from medpoints.core import Cloud, MedPointsError, Paint, Sphere, classify, complete, load, save, segment
from medpoints.core.anatomy.classes import CLASS_NAMES
from medpoints.core.anatomy.identity import class_of
from medpoints.core.geometry.frames import to_ras
from medpoints.core.progress import Cancelled
from medpoints.core.tasks.hierarchy import hierarchy
from medpoints.core.tasks.sampling import even_sample
from medpoints.core.tasks.warm_up import warm_up
from medpoints.resources import SAMPLE


@pytest.fixture(scope="module")
def chest():
    warm_up()
    return load(SAMPLE)


@pytest.fixture(scope="module")
def truth(chest):
    return np.array([class_of(chest.label_names[label]) for label in chest.labels.tolist()])


@pytest.fixture(scope="module")
def segmented(chest):
    return segment(chest)


@pytest.fixture(scope="module")
def liver(chest, truth):
    return chest.points[truth == "liver"]


def names(cloud):
    return np.array([cloud.label_names.get(label) for label in cloud.labels.tolist()])


def test_segment_labels_every_point_and_keeps_the_files_own(chest, truth, segmented):
    assert np.array_equal(segmented.points, chest.points) and segmented.labels.astype(bool).mean() > 0.99
    assert set(segmented.label_names.values()) <= set(CLASS_NAMES)
    assert np.array_equal(segmented.reference_labels, chest.labels) and segmented.reference_names == chest.label_names
    assert (segmented.frame, segmented.mm_per_unit, segmented.inferred) == ("RAS", 1, frozenset())
    right = names(segmented) == truth
    assert right.mean() > 0.9
    assert segmented.confidence[right].mean() > segmented.confidence[~right].mean() + 0.15


def test_segmenting_again_gives_the_same_and_keeps_the_reference(chest, segmented):
    again = segment(segmented)
    assert np.array_equal(again.labels, segmented.labels) and np.array_equal(again.reference_labels, chest.labels)


@pytest.mark.parametrize(("frame", "unit", "shift"), [("LPS", 1, 1e7), ("LSA", 1000, 0), ("PIR", 137, 0)])
def test_an_untagged_frame_and_unit_are_inferred(chest, segmented, frame, unit, shift):
    result = segment(Cloud(chest.points @ to_ras(frame) / unit + shift))
    assert result.frame == frame and "frame" in result.inferred
    assert result.mm_per_unit == (None if unit == 137 else unit)
    assert (names(result) == names(segmented)).mean() > 0.85


def test_a_declared_frame_is_not_second_guessed(chest):
    assert segment(Cloud(chest.points[:4000], frame="LPS")).frame == "LPS"


def test_a_large_uneven_cloud_with_strays_is_labelled_but_for_them(chest, truth):
    rng = np.random.default_rng(0)
    crowded = np.repeat(np.flatnonzero(truth == "vertebrae"), 40)
    points = [chest.points, chest.points[crowded] + rng.normal(0, 0.7, (len(crowded), 3)), [[1e6, 0, 0]]]
    result = segment(Cloud(np.concatenate(points)))
    assert not result.labels[-1] and (names(result)[: len(chest)] == truth).mean() > 0.85


def test_an_even_cloud_is_not_thinned(chest):
    assert len(even_sample(chest.points, 65536)) == len(chest)


@pytest.mark.parametrize(
    "shape", [trimesh.creation.box((80, 50, 30)), trimesh.creation.torus(60, 20), trimesh.creation.cone(40, 90)]
)
def test_what_is_not_anatomy_is_neither_named_nor_painted(shape):
    cloud = Cloud(trimesh.sample.sample_surface(shape, 8192, seed=0)[0])
    assert classify(cloud)[0].name == "unknown"
    result = segment(cloud)
    assert not result.labels.any() and "not look like anatomy" in result.notices[0] and result.frame is None


def test_the_public_test_shapes_are_unknown(shared):
    files = [
        "stl/trimesh__teapot.stl",
        "stl/trimesh__angle_block.STL",
        "stl/slicerrt__TableTop.stl",
        "pcd/pcl__car6.pcd",
    ]
    for cloud in (load(shared / "formats" / file) for file in files):
        assert classify(cloud)[0].name == "unknown" and not segment(cloud).labels.any(), cloud.name


def test_classify_ranks_every_class_in_any_pose(chest, truth, liver):
    ranking = classify(Cloud(liver))
    probabilities = [prediction.probability for prediction in ranking]
    assert ranking[0].name == "liver" and {prediction.name for prediction in ranking} == {*CLASS_NAMES, "unknown"}
    assert probabilities == sorted(probabilities, reverse=True) and sum(probabilities) == pytest.approx(1)
    turned = Rotation.from_rotvec([1, 2, 3]).apply(chest.points[truth == "vertebrae"]) / 500
    assert classify(Cloud(turned))[0].name == "vertebrae"


def structure(chest, name):
    return chest.subset(names(chest) == name).replace(labelling=None)


@pytest.mark.parametrize(("name", "side", "level"), [("rib_left_7", "left", "7"), ("scapula_right", "right", None)])
def test_a_bone_shows_its_side_whichever_way_it_faces_and_the_other_in_a_mirror(chest, name, side, level):
    points = Rotation.from_rotvec([0, 0.2, 2]).apply(structure(chest, name).points)
    ranking = classify(points)
    assert ranking.side == side and "mirror image" in ranking.notices[0]
    assert level in ranking.levels if level else ranking.levels == ()
    assert classify(points * [-1, 1, 1]).side not in (side, "")


def test_a_vertebra_has_a_level_and_no_side_and_a_pair_has_neither(chest, truth):
    ranking = classify(structure(chest, "vertebrae_T11"))
    assert "T11" in ranking.levels and ranking.side == ""
    assert classify(chest.points[truth == "scapula"]).detail == ""


@pytest.mark.parametrize("kind", ["liver", "spleen", "scapula"])
def test_a_structure_on_its_own_is_not_divided_among_others(chest, truth, kind):
    assert set(names(segment(chest.subset(truth == kind).replace(labelling=None)))) == {kind}


def test_a_whole_chest_is_identified_by_its_shares(chest):
    ranking = classify(chest)
    assert ranking[0].name == "lung" and "several structures" in ranking.notices[0]


def test_completion_fills_the_mask_without_seeing_what_it_hides(liver):
    region = Sphere.holding(liver, liver[0], 0.2)
    result = complete(Cloud(liver), region)
    assert np.array_equal(result.removed, liver[region.contains(liver)]) and region.contains(result.generated).all()
    assert np.array_equal(result.cloud.points, np.concatenate([result.kept, result.generated]))
    assert np.array_equal(result.cloud.points[result.cloud.generated], result.generated)
    assert len(result.generated) == pytest.approx(len(result.removed), rel=0.35)
    filled, bare = (KDTree(points).query(result.removed)[0].mean() for points in (result.cloud.points, result.kept))
    assert filled < bare / 3
    assert np.array_equal(complete(Cloud(result.kept), region).generated, result.generated)


def test_in_a_labelled_cloud_only_the_clicked_structure_changes(chest, truth, liver):
    result = complete(chest, Sphere(liver[0], 40))
    assert set(truth[result.is_removed]) == {"liver"}
    assert set(names(result.cloud)[result.cloud.generated]) == {"liver"}


def test_an_open_hole_is_found_and_a_whole_shape_is_left_alone(liver):
    gone = Sphere.holding(liver, liver[0], 0.15).contains(liver)
    generated = complete(Cloud(liver[~gone])).generated
    assert KDTree(generated).query(liver[gone])[0].mean() < KDTree(liver[~gone]).query(liver[gone])[0].mean() / 2
    whole = complete(Cloud(liver))
    assert whole.generated.shape == (0, 3) and "No hole" in whole.cloud.notices[0]


def test_the_gaps_between_slices_are_no_holes_and_a_real_one_among_them_is(chest, truth, tmp_path):
    save(chest.subset(truth == "spleen"), tmp_path / "spleen.stl")
    surface = trimesh.sample.sample_surface(trimesh.load_mesh(tmp_path / "spleen.stl"), 60_000, seed=0)[0]
    voxels = np.unique(np.rint(surface / [1.2, 1.2, 3]), axis=0) * [1.2, 1.2, 3]
    assert len(complete(voxels).generated) == 0
    assert len(complete(voxels[~Sphere.holding(voxels, voxels[0], 0.1).contains(voxels)]).generated) > 50


def test_a_mask_that_misses_adds_nothing_and_one_that_swallows_all_is_refused(liver):
    result = complete(Cloud(liver), Sphere(liver[0] + 900, 20))
    assert len(result.generated) == 0 and len(result.cloud) == len(liver) and "No surface" in result.notices[0]
    with pytest.raises(MedPointsError, match="not a Paint"):
        complete(Cloud(liver), Paint([liver[0]], 5))
    with pytest.raises(MedPointsError, match="Make it smaller"):
        complete(Cloud(liver), Sphere(liver[0], 900))


@pytest.mark.parametrize("task", [classify, segment, complete, hierarchy])
@pytest.mark.parametrize("points", [np.empty((0, 3)), np.tile(np.eye(3), (500, 1))])
def test_too_few_distinct_points(task, points):
    with pytest.raises(MedPointsError, match="distinct points"):
        task(Cloud(points))


@pytest.mark.parametrize("axes", [[1, 0, 0], [1, 1, 0], [1, 1, 1]], ids=["line", "plane", "volume"])
def test_the_smallest_and_flattest_clouds_give_finite_results(axes):
    cloud = Cloud(np.random.default_rng(0).random((70, 3)) * axes)
    assert np.isfinite(classify(cloud)[0].probability) and np.isfinite(segment(cloud).confidence).all()
    for region in (None, Sphere.holding(cloud.points, cloud.points[0], 0.05)):
        assert np.isfinite(complete(cloud, region).generated).all()


def test_progress_can_cancel(chest):
    def cancel(done, step):
        raise Cancelled

    with pytest.raises(Cancelled):
        segment(chest, progress=cancel)


def test_a_program_that_makes_float64_torchs_default_gets_the_same_results(chest, liver):
    def results():
        region = Sphere.holding(liver, liver[0], 0.2)
        labels = segment(Cloud(chest.points[::8])).labels
        return labels, classify(Cloud(liver))[0].probability, complete(Cloud(liver), region).generated

    expected = results()
    torch.set_default_dtype(torch.float64)
    try:
        found = results()
    finally:
        torch.set_default_dtype(torch.float32)
    assert all(map(np.array_equal, found, expected))
