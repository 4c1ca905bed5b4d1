"""Segmenting by structure and auditing, on the sample."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from medpoints import Cloud, audit, classify, complete, load, save, segment
from medpoints.core import Space
from medpoints.core.anatomy.identity import identity_of, is_bone
from medpoints.core.networks.models import Model
from medpoints.core.networks.presets import preset
from medpoints.core.tasks import naming
from medpoints.core.tasks.classify import classification
from medpoints.core.tasks.segment.postprocess import Guess
from medpoints.resources import SAMPLE, SAMPLE_LABEL_MAP


@pytest.fixture(scope="module")
def chest():
    return load(SAMPLE)


@pytest.fixture(scope="module")
def bare(chest):
    return segment(Cloud(chest.points), by="structure")


def names(cloud):
    return np.array([cloud.label_names.get(label, "") for label in cloud.labels.tolist()])


def height_of(cloud, name):
    return cloud.points[names(cloud) == name, 2].mean()


def test_structures_get_their_sides_and_their_numbers_in_order(chest, bare):
    truth = {label: identity_of(name).structure for label, name in chest.label_names.items()}
    assert (names(bare) == [truth[label] for label in chest.labels.tolist()]).mean() > 0.85
    assert (np.diff([height_of(bare, f"vertebrae_T{level}") for level in range(1, 13)]) < 0).all()
    assert Guess.NO_LANDMARK.value not in bare.notices


@pytest.mark.parametrize(
    ("matrix", "notice"),
    [
        (np.eye(3)[::-1], "mirror image"),
        (np.diag([-1, 1, 1]), "LAS"),
        (Rotation.from_rotvec([0.5, 0.4, 0.3]).as_matrix(), "obliquely"),
        (np.diag([1.4, 1.4, 0.4]), "voxel"),
    ],
    ids=["z, y, x", "flipped", "oblique", "voxel indices"],
)
def test_other_coordinates_give_the_same_structures_and_a_notice(chest, bare, matrix, notice):
    result = segment(Cloud(chest.points @ matrix.T), by="structure")
    assert (names(result) == names(bare)).mean() > 0.8 and notice in " ".join(result.notices)


def test_a_files_tag_yields_to_the_anatomy_and_the_users_word_does_not(chest, bare):
    tagged = segment(Cloud(chest.points, space=Space("LPS").as_tagged()), by="structure")
    assert tagged.frame == "RAS" and (names(tagged) == names(bare)).mean() > 0.95 and "file says" in tagged.notices[0]
    given = segment(Cloud(chest.points, frame="LPS"))
    assert given.frame == "LPS" and "seems to lie in RAS" in given.notices[0]


def test_a_count_with_no_landmark_is_called_a_guess(chest, bare):
    low, high = height_of(bare, "vertebrae_T9"), height_of(bare, "vertebrae_T4")
    middle = chest.points[(low < chest.points[:, 2]) & (chest.points[:, 2] < high)]
    assert Guess.NO_LANDMARK.value in segment(Cloud(middle, frame="RAS"), by="structure").notices


def test_a_body_of_a_childs_size_is_shown_to_the_model_enlarged(chest, bare):
    result = segment(Cloud(0.5 * chest.points, frame="RAS", mm_per_unit=1), by="structure")
    assert (names(result) == names(bare)).mean() > 0.95 and result.mm_per_unit == 1 and "enlarged" in result.notices[0]


def test_the_base_of_a_brain_far_above_some_organs_is_named(chest, shared):
    brain = load(shared / "anatomy/head-neck/0522c0519.nii.gz")["brain"].points
    base = np.minimum(brain, [np.inf, np.inf, np.quantile(brain[:, 2], 0.4)])[::8][:2500]
    organs = chest.points[np.isin(names(chest), ["liver", "spleen", "heart", "stomach"])]
    base += [*organs.mean(0)[:2], organs[:, 2].max() + 250] - base.mean(0)
    result = segment(Cloud(np.r_[organs, base], frame="RAS", mm_per_unit=1))
    assert (names(result)[len(organs) :] == "brain").all() and "brain" not in names(result)[: len(organs)]


def test_two_bodies_in_one_file_are_each_segmented(chest, bare):
    result = segment(Cloud(np.r_[chest.points, chest.points + np.array([900, 0, 0])]), by="structure")
    assert (names(result).reshape(2, -1) == names(bare)).mean(1).min() > 0.85


def test_a_couch_and_a_far_point_get_no_name(chest, bare):
    across, along = np.random.default_rng(0).uniform(-1, 1, (2, 8000))
    low, middle = chest.points.min(0), chest.points.mean(0)
    couch = np.c_[middle[0] + 220 * across, low[1] - 50 + 25 * across**2, middle[2] + 200 * along]
    result = segment(Cloud(np.r_[chest.points, couch, [[10_000, 0, 0]]]), by="structure")
    assert result.labels[len(chest) : -1].astype(bool).mean() < 0.1 and not result.labels[-1]
    assert (names(result)[: len(chest)] == names(bare)).mean() > 0.85


def test_most_points_that_are_scattered_around_a_body_get_no_name(chest):
    scattered = np.random.default_rng(0).uniform(chest.points.min(0) - 100, chest.points.max(0) + 100, (100, 3))
    labels = segment(Cloud(np.r_[chest.points[::8], scattered], frame="RAS", mm_per_unit=1)).labels
    assert labels[-100:].astype(bool).mean() < 0.35


def test_a_model_that_knows_only_kidneys_leaves_the_rest_unlabelled(chest):
    model = Model.untrained(preset("miniature", "segment"), ("kidney",))
    labelled = segment(Cloud(chest.points, frame="RAS", mm_per_unit=1), model=model).labels > 0
    kidney = np.char.startswith(names(chest), "kidney")
    assert labelled[kidney].mean() > 0.9 and labelled[~kidney].mean() < 0.02


def test_an_intact_body_that_was_segmented_has_no_holes(bare):
    assert len(complete(bare).generated) == 0


@pytest.fixture(scope="module")
def bones(chest):
    return chest.points[np.isin(chest.labels, [k for k, name in chest.label_names.items() if is_bone(name)])]


def test_a_skeleton_does_not_show_its_sides_and_says_so(bones):
    assert "left from its right" in " ".join(segment(bones, by="structure").notices)


def test_bones_that_are_flipped_front_to_back_keep_the_files_left_and_right(bones):
    result = segment(Cloud(bones * [1, -1, 1], space=Space("RAS").as_tagged()), by="structure")
    left, right = (result.points[names(result) == f"scapula_{side}", 0].mean() for side in ("left", "right"))
    assert result.frame == "RPS" and left < right and "Left and right are in doubt" in " ".join(result.notices)


def test_an_audit_finds_a_mirrored_image(chest):
    assert audit(chest.replace(points=chest.points * [-1, 1, 1]))[0].problem == "mirrored"


def renamed(cloud, changes):
    return cloud.replace(label_names={label: changes.get(name, name) for label, name in cloud.label_names.items()})


def test_an_audit_finds_swapped_organs_and_sides_and_merged_vertebrae(chest):
    ids = {name: label for label, name in chest.label_names.items()}
    swaps = {"liver": "spleen", "spleen": "liver", "scapula_left": "scapula_right", "scapula_right": "scapula_left"}
    merged = chest.replace(labels=np.where(chest.labels == ids["vertebrae_T7"], ids["vertebrae_T8"], chest.labels))
    before, after = audit(chest), audit(renamed(merged, swaps))
    found = {(each.structure, each.problem) for each in after} - {(each.structure, each.problem) for each in before}
    assert {problem for _, problem in found} == {"misnamed", "merged", "wrong side"} and len(found) == 3
    assert ("vertebrae_T8", "merged") in found and after.need > before.need
    assert after[0].problem == "misnamed" and {"spleen", "liver"} <= set(after[0].message.split())
    assert not any(each.remedy for each in after), "points have no voxels to mend"


def test_a_label_for_the_rest_of_the_body_gives_no_organ_its_voxels(tmp_path):
    image = nibabel.load(SAMPLE_LABEL_MAP)
    labels = np.asarray(image.dataobj)
    rest = ndimage.maximum_filter(labels > 0, 9) & (labels == 0)
    nibabel.save(nibabel.Nifti1Image(np.where(rest, 255, labels).astype(np.uint8), image.affine), tmp_path / "in.nii")
    save(segment(tmp_path / "in.nii", by="structure"), tmp_path / "out.nii")
    named = np.asarray(nibabel.load(tmp_path / "out.nii").dataobj)
    assert np.array_equal(named == 255, rest) and (named[labels > 0] > 0).mean() > 0.95


def test_a_name_that_the_classifier_withholds_stands_only_if_the_segmenter_agrees(chest, monkeypatch):
    aorta = Cloud(chest.points[names(chest) == "aorta"], frame="RAS")
    monkeypatch.setattr(naming, "LEAST_TO_NAME", 1.01)
    assert classify(aorta)[0].name == "aorta"
    monkeypatch.setattr(classification, "_SECONDED", 1.01)
    assert classify(aorta)[0].name == "unknown"
