import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medpoints import MedPointsError, Origin, load, save, segment
from medpoints.core.anatomy.identity import is_bone
from medpoints.core.geometry.frames import FRAMES, to_ras
from medpoints.core.geometry.resampling import masks_on, upright
from medpoints.core.geometry.voxels import Grid, Voxels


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


def test_a_ct_with_no_bone_says_so(tmp_path):
    flesh = np.pad(np.random.default_rng(0).normal(30, 15, (30, 30, 30)), 5, constant_values=-1000).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(flesh, np.eye(4)), tmp_path / "ct.nii")
    with pytest.raises(MedPointsError, match="No bone"):
        segment(tmp_path / "ct.nii")
