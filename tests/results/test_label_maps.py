"""Label maps that we write, as nibabel and pynrrd read them."""

import nibabel
import nrrd
import numpy as np
import pytest
import trimesh

from medpoints import Cloud, MedPointsError, Sphere, complete, load, save


def voxels_in(path):
    return np.asarray(nibabel.load(path).dataobj)


def test_an_untouched_label_map_comes_back_voxel_for_voxel(case, label_map, voxels, tmp_path):
    save(case, tmp_path / "a.nii.gz")
    save(case, tmp_path / "a.seg.nrrd")
    assert np.array_equal(voxels_in(tmp_path / "a.nii.gz"), voxels)
    assert np.allclose(nibabel.load(tmp_path / "a.nii.gz").affine, nibabel.load(label_map).affine)
    assert np.array_equal(nrrd.read(str(tmp_path / "a.seg.nrrd"))[0], voxels)
    for name in ("a.nii.gz", "a.seg.nrrd"):
        again = load(tmp_path / name)
        assert again.label_names == case.label_names and again.labelling.palette == case.labelling.palette


def test_an_edit_reaches_the_voxels_and_no_others(case, label_map, voxels, tmp_path):
    save(
        case.replace(labels=np.where((case.labels == 5) & (case.points[:, 0] > 24), 17, case.labels)),
        tmp_path / "a.nii",
    )
    edited = voxels_in(tmp_path / "a.nii")
    x = nibabel.affines.apply_affine(nibabel.load(label_map).affine, np.moveaxis(np.indices(voxels.shape), 0, -1))[
        ..., 0
    ]
    assert np.array_equal(edited > 0, voxels > 0) and np.array_equal(edited[voxels != 5], voxels[voxels != 5])
    assert (edited[(voxels == 5) & (x > 27)] == 17).all() and (edited[(voxels == 5) & (x < 21)] == 5).all()


def test_one_structure_on_its_own_keeps_its_grid_and_its_number(case, voxels, tmp_path):
    save(case.subset(case.labels == 17), tmp_path / "a.nii")
    assert np.array_equal(voxels_in(tmp_path / "a.nii"), voxels * (voxels == 17))


def test_a_mesh_goes_on_the_grid_of_an_image_that_is_named(label_map, tmp_path):
    trimesh.creation.icosphere(4, 10).apply_translation((15, -10, 28)).export(tmp_path / "ball.stl")
    ball = load(tmp_path / "ball.stl", frame="RAS")
    with pytest.raises(MedPointsError, match="grid"):
        save(ball, tmp_path / "a.nii")
    save(ball, tmp_path / "a.nii", grid=label_map)
    image = nibabel.load(tmp_path / "a.nii")
    inside = nibabel.affines.apply_affine(image.affine, np.argwhere(image.get_fdata()))
    assert len(inside) * abs(np.linalg.det(image.affine)) == pytest.approx(4189, rel=0.02)
    assert inside.mean(0) == pytest.approx([15, -10, 28], abs=0.2)


def test_a_fill_is_a_segment_of_its_own_that_says_it_is_generated(case, voxels, tmp_path):
    liver = case.points[case.labels == 5]
    save(complete(case, Sphere(liver[liver[:, 2].argmax()], 8)).cloud, tmp_path / "a.seg.nrrd")
    again = load(tmp_path / "a.seg.nrrd")
    (made_up,) = set(again.labels[again.is_generated].tolist())
    assert made_up not in (5, 9, 17) and "generated" in again.label_names[made_up]
    saved = nrrd.read(str(tmp_path / "a.seg.nrrd"))[0]
    assert (voxels[saved == 5] == 5).all() and np.isin(saved, [5, made_up]).sum() == pytest.approx(
        (voxels == 5).sum(), rel=0.06
    )


def test_bare_points_have_no_grid(tmp_path):
    with pytest.raises(MedPointsError, match="grid"):
        save(Cloud(np.eye(3), [1, 1, 1]), tmp_path / "a.nii")
    assert not list(tmp_path.iterdir())
