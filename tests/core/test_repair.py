"""Mistakes of the kinds that image models make, planted in the sample's label map."""

import json

import nibabel
import numpy as np
import pytest

from medpoints import MedPointsError, audit, load, repair, save
from medpoints.core.data.edits import relabelled
from medpoints.resources import SAMPLE, SAMPLE_LABEL_MAP

IMAGE = nibabel.load(SAMPLE_LABEL_MAP)
NAMES = load(SAMPLE_LABEL_MAP).label_names | {200: "liver_tumor", 201: "prostate", 202: "femur_left"}
IDS = {name: label for label, name in NAMES.items()}


@pytest.fixture(scope="module")
def sound():
    return np.asarray(IMAGE.dataobj).astype(np.uint8)


def opened(voxels, folder, names=NAMES):
    (folder / "labels.json").write_text(json.dumps(names))
    nibabel.save(nibabel.Nifti1Image(voxels, IMAGE.affine), folder / "case.nii")
    return load(folder / "case.nii")


def voxels_of(cloud, folder):
    save(cloud, folder / "out.nii")
    return np.asarray(nibabel.load(folder / "out.nii", mmap=False).dataobj)


def part(sound, name, chosen):
    """The cells of a structure that `chosen` picks by their RAS positions."""
    cells = np.argwhere(sound == IDS[name])
    return tuple(cells[chosen(nibabel.affines.apply_affine(IMAGE.affine, cells))].T)


def ball(radius, centre):
    return lambda world: np.linalg.norm(world - centre(world), axis=1) < radius


def front(world):
    return world[:, 1] > np.median(world[:, 1])


@pytest.fixture(scope="module")
def mended(sound, tmp_path_factory):
    """All at once: the planted cells of each kind, the faulty voxels, the repair and its voxels."""
    folder, faulty, planted = tmp_path_factory.mktemp("repair"), sound.copy(), {}

    def plant(kind, old, new, chosen=lambda world: np.ones(len(world), bool)):
        faulty[cells := part(sound, old, chosen)] = IDS[new]
        planted.setdefault(kind, np.zeros(sound.shape, bool))[cells] = True

    for number in (5, 6, 7):
        plant("ribs", f"rib_left_{number}", f"rib_left_{number - 1}", front)
    for number in (8, 9):
        back = lambda world: world[:, 1] < np.quantile(world[:, 1], 0.3)  # noqa: E731
        plant("vertebrae", f"vertebrae_T{number}", f"vertebrae_T{number - 1}", back)
    for one, other in (("scapula_left", "scapula_right"), ("stomach", "pancreas")):
        plant(one, one, other)
        plant(one, other, one)
    plant("island", "heart", "spleen", ball(20, lambda world: world[world[:, 1].argmax()]))
    plant("prostate", "lung_upper_lobe_left", "prostate", ball(8, lambda world: world[world[:, 2].argmax()]))
    plant("femur", "liver", "femur_left", ball(12, lambda world: world[world[:, 0].argmax()]))
    plant("tumour", "liver", "liver_tumor", ball(18, lambda world: np.median(world, axis=0)))
    result = repair(opened(faulty, folder))
    return planted, faulty, result, voxels_of(result.cloud, folder)


@pytest.mark.parametrize("kind", ["ribs", "vertebrae", "scapula_left", "stomach", "island", "prostate", "femur"])
def test_a_mistake_is_mended(sound, mended, kind):
    planted, _, _, after = mended
    assert np.mean(after[planted[kind]] == sound[planted[kind]]) > 0.95


def test_no_voxel_is_added_and_a_tumour_and_what_was_sound_stay(sound, mended):
    planted, faulty, result, after = mended
    assert not after[faulty == 0].any() and np.array_equal(after == IDS["liver_tumor"], planted["tumour"])
    assert np.mean(after[(faulty == sound) & (sound > 0)] != sound[(faulty == sound) & (sound > 0)]) < 1e-4
    assert result.cloud.label_names.items() <= NAMES.items()


def test_each_cause_is_one_change_with_its_volume_and_the_gravest_is_first(mended):
    planted, _, result, _ = mended
    ml = sorted(cells.sum() * abs(np.linalg.det(IMAGE.affine)) / 1000 for k, cells in planted.items() if k != "tumour")
    assert [change.ml for change in result.changes if change.ml > 0.15] == pytest.approx(ml[::-1], rel=0.06)


def test_a_persons_edit_is_left_alone(sound, tmp_path):
    cloud = opened(sound, tmp_path)
    kidney = cloud.label_map.segments[IDS["kidney_right"]].mask
    edited = relabelled(cloud, {IDS["spleen"]: {IDS["kidney_right"]: kidney}})
    result = repair(edited)
    assert np.all(voxels_of(result.cloud, tmp_path)[sound == IDS["kidney_right"]] == IDS["spleen"])
    assert [(each.structure, each.remedy) for each in result.findings] == [("spleen", "")]


def test_a_whole_count_that_is_off_is_renumbered(sound, tmp_path):
    spine = np.arange(IDS["vertebrae_L3"], IDS["vertebrae_C5"] + 1)
    shifted = np.where(np.isin(sound, spine), sound + 1, sound).astype(np.uint8)
    result = repair(opened(shifted, tmp_path, NAMES | {spine[-1].item() + 1: "vertebrae_C4"}))
    assert result.changes[0].problem == "wrong level"
    assert np.mean((voxels_of(result.cloud, tmp_path) == sound)[np.isin(sound, spine)]) > 0.999


def test_specks_and_a_stump_are_found_and_one_name_for_a_pair_is_no_fault(sound, tmp_path):
    merged = {"kidney_left": "kidney_right", "adrenal_gland_left": "adrenal_gland_right"}
    merged |= {name: "lung_upper_lobe_left" for name in IDS if name.startswith("lung")}
    table = np.array([IDS[merged[NAMES[k]]] if NAMES.get(k) in merged else k for k in range(256)], np.uint8)
    voxels = table[sound]
    specks = (np.random.default_rng(0).random(sound.shape) < 0.012) & (sound == 0)
    voxels[specks] = IDS["liver"]
    voxels[part(sound, "clavicula_left", lambda world: ~ball(4, lambda own: np.median(own, axis=0))(world))] = 0
    pairs = {"kidney_right": "kidneys", "adrenal_gland_right": "adrenal_gland", "lung_upper_lobe_left": "lungs"}
    found = audit(opened(voxels, tmp_path, {label: pairs.get(name, name) for label, name in NAMES.items()}))
    large = [(each.structure, each.problem) for each in found if each.ml > 0.15 or not each.remedy]
    assert large == [("liver", "in pieces"), ("clavicula_left", "too small")]
    assert found[0].ml == pytest.approx(specks.sum() * abs(np.linalg.det(IMAGE.affine)) / 1000, rel=0.02)


def test_only_a_label_map_can_be_repaired():
    with pytest.raises(MedPointsError, match="Only a label map"):
        repair(SAMPLE)


def test_a_spine_that_the_model_would_turn_over_goes_by_its_labels(shared):
    assert not audit(shared / "anatomy" / "verse" / "verse009.nii.gz")


def test_a_sound_map_with_six_lumbar_vertebrae_comes_back_as_it_was(shared, tmp_path):
    path = shared / "faults" / "six_lumbar" / "spine.nii.gz"
    result = repair(path)
    assert not result.changes and not result.findings
    assert np.array_equal(voxels_of(result.cloud, tmp_path), nibabel.load(path).dataobj)


def test_mixed_vertebrae_are_mended_in_a_tightly_cropped_spine(shared):
    sound = load(shared / "anatomy" / "verse" / "verse005.nii.gz")
    ids, segments = {name: k for k, name in sound.label_names.items()}, sound.label_map.segments
    label, above = ids["vertebrae_L2"], ids["vertebrae_L1"]
    back = np.quantile(sound["vertebrae_L2"].points[:, 1], 0.4)
    arch = segments[label].mask.where(lambda world: world[:, 1] < back)
    result = repair(relabelled(sound, {above: {label: arch}}, by_person=False))
    assert arch.intersection(result.cloud.label_map.segments[label].mask).count > 0.97 * arch.count
    assert not result.findings
