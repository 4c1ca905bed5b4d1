import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from medpoints import MedPointsError, Origin, load, measure, save, segment
from medpoints.core.anatomy.identity import is_bone
from medpoints.core.geometry.frames import FRAMES, to_ras
from medpoints.core.geometry.resampling import masks_on, upright
from medpoints.core.geometry.voxels import Grid, Voxels
from medpoints.core.tasks.segment import bone_naming


@given(st.sampled_from(FRAMES), st.tuples(*[st.sampled_from([0.6, 1.0, 1.5, 2.5])] * 3), st.sampled_from("CF"))
def test_a_ball_goes_to_the_upright_grid_and_back_to_its_own_voxels(frame, steps, order):
    affine = np.eye(4)
    affine[:3, :3] = to_ras(frame) * steps
    shape = tuple(int(side / step) for side, step in zip((50, 44, 40), steps, strict=True))
    cells = np.moveaxis(np.indices(shape), 0, -1)
    depth = 15 - np.linalg.norm(cells * steps - [28, 20, 19], axis=-1)
    coarse = upright(Voxels(np.asarray(depth, np.float32, order), affine), "RAS", 1.5)
    assert np.allclose(coarse.affine[:3, :3], 1.5 * np.eye(3))
    (mask,) = masks_on(
        Grid(shape, affine), Voxels((coarse.values > -3).astype(np.uint8), coarse.affine), coarse.values
    ).values()
    found = np.zeros(shape, bool)
    for box, inside in mask.boxes():
        found[box] = inside.values
    assert np.abs(depth[found != (depth > 0)]).max(initial=0) < 0.2


def test_a_ct_gives_named_solid_vertebrae_on_its_own_grid(shared, tmp_path):
    image, truth = shared / "anatomy/ct/verse005.nii.gz", shared / "anatomy/verse/verse005.nii.gz"
    bones = segment(image, by="structure")
    assert all(map(is_bone, bones.label_names.values())) and (bones.labelling.origins == Origin.MODEL).all()
    save(bones, tmp_path / "bones.nii")
    found, true = (nibabel.load(path) for path in (tmp_path / "bones.nii", truth))
    assert np.allclose(found.affine, nibabel.load(image).affine, atol=1e-3)
    ours = {name: label for label, name in bones.label_names.items()}
    overlaps = []
    for label, name in load(truth).label_names.items():
        a, b = found.get_fdata() == ours[name], true.get_fdata() == label
        overlaps.append(2 * (a & b).sum() / (a.sum() + b.sum()))
    assert np.mean(overlaps) > 0.88 and min(overlaps) > 0.75 and "sacrum" in ours


def test_a_chests_bones_do_not_overrule_its_headers_left_and_right(shared):
    bones = segment(shared / "scans/lidc-0001.nii.gz", by="structure")
    across = {name: bones.points[bones.labels == label, 0].mean() for label, name in bones.label_names.items()}
    assert bones.frame == "RAS" and across["scapula_left"] < across["scapula_right"]


def volumes(cloud):
    return {each.structure: each.volume_ml for each in measure(cloud)}


def test_a_head_has_a_mandible_and_raised_forearms_are_not_its_skull(shared):
    bones = segment(shared / "scans/flt-breast-001.nii.gz", by="structure")
    assert 45 < volumes(bones)["mandible"] < 90 and np.ptp(bones["skull"].points[:, 0]) < 180
    assert "fits no bone's name" in " ".join(bones.notices)
    assert "mandible" in segment(bones, by="structure").label_names.values()


def test_a_head_holder_is_no_bone_and_a_cranium_has_no_jaw(shared):
    assert set(segment(shared / "scans/cranium.nii.gz").label_names.values()) <= {"skull", "vertebrae"}


@pytest.fixture(scope="module")
def thigh():
    """A tube of cortex with its marrow, in a cylinder of muscle."""
    radii = 1.5 * np.hypot(*(np.indices((64, 64, 120))[:2] - 31.5))
    values = np.select([radii < 6, radii < 15, radii < 45], [-50, 1300, 50], -1000)
    return ndimage.gaussian_filter(values + np.random.default_rng(0).normal(0, 20, radii.shape), 0.6)


def segmented(values, folder, step=1.5, **options):
    nibabel.save(nibabel.Nifti1Image(values.astype(np.int16), np.diag([step, step, step, 1])), folder / "ct.nii")
    return segment(folder / "ct.nii", **options)


def test_a_thighs_lone_shaft_is_a_femur_whose_name_and_side_are_called_guesses(thigh, tmp_path):
    bones = segmented(thigh, tmp_path, by="structure")
    ((name, ml),) = volumes(bones).items()
    assert name.startswith("femur_") and ml == pytest.approx(np.pi * 1.5**2 * 18, rel=0.25)
    assert "Only a shaft" in " ".join(bones.notices) and "Only one limb" in " ".join(bones.notices)


def test_segmenting_a_cts_own_bones_again_loses_none(thigh, tmp_path):
    bones = segmented(thigh, tmp_path)
    assert sum(volumes(segment(bones, by="structure")).values()) == pytest.approx(sum(volumes(bones).values()))


def test_bone_that_the_model_does_not_recognise_is_kept_with_no_name(thigh, tmp_path, monkeypatch):
    monkeypatch.setattr(bone_naming, "lone_shaft", lambda *_: None)
    bones = segmented(thigh, tmp_path)
    assert list(bones.label_names.values()) == ["unnamed bone"] and "has no name" in bones.notices[-1]


def test_a_nail_is_metal_and_not_bone(thigh, tmp_path):
    nailed = thigh.copy()
    nailed[29:35, 29:35, 20:100] = 3071
    bones = segmented(nailed, tmp_path)
    save(bones, tmp_path / "bones.nii")
    metal = np.asarray(nibabel.load(tmp_path / "bones.nii").dataobj) == bones["metal"].labels[0]
    assert np.array_equal(metal, nailed > 3000) and "9.7 ml is metal" in " ".join(bones.notices)


def test_a_scanners_stored_values_give_the_same_bones_and_a_notice(thigh, tmp_path):
    stored = np.where(thigh < -990, -2000, np.rint(thigh) + 1024)
    plain, raw = segmented(np.rint(thigh), tmp_path), segmented(stored, tmp_path)
    assert volumes(raw) == pytest.approx(volumes(plain), rel=0.01)
    assert ["not Hounsfield units" in " ".join(each.notices) for each in (plain, raw)] == [False, True]


def test_a_header_that_may_have_lost_its_voxel_size_gets_a_notice(thigh, tmp_path):
    assert "lost its voxel size" in " ".join(segmented(thigh, tmp_path, step=1).notices)


def test_a_ct_with_no_bone_says_so(tmp_path):
    flesh = np.pad(np.random.default_rng(0).normal(30, 15, (30, 30, 30)), 5, constant_values=-1000).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(flesh, np.eye(4)), tmp_path / "ct.nii")
    with pytest.raises(MedPointsError, match="No bone"):
        segment(tmp_path / "ct.nii")
