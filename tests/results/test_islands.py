import json

import nibabel
import numpy as np
import pytest
import trimesh

from medpoints import Cloud, load, measure, remove_islands, save

NAMES = {1: "liver", 2: "adrenal_gland_left", 3: "liver_tumor", 4: "rib_left_9", 9: "body"}


@pytest.fixture
def sound():
    """Organs in a label for the rest of the body, which so has cavities, and a pocket of its own in the liver."""
    voxels = np.zeros((60, 44, 40), np.uint8)
    voxels[2:-2, 2:-2] = 9
    voxels[8:36, 8:36, 6:34], voxels[42:47, 10:15, 10:15], voxels[30:32, 30:32, 30:32] = 1, 2, 9
    voxels[12:22, 12:22, 12:22], voxels[26:28, 26:28, 12:14] = 3, 3
    voxels[50:56, 8:36, :6], voxels[42:46, 30:34, :2] = 4, 4
    return voxels


def cleaned(voxels, folder):
    (folder / "labels.json").write_text(json.dumps(NAMES))
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([2.0, 2, 2, 1])), folder / "in.nii")
    save(remove_islands(folder / "in.nii"), folder / "out.nii")
    return np.asarray(nibabel.load(folder / "out.nii").dataobj)


def test_cavities_lesions_and_what_leaves_the_scan_and_comes_back_are_no_islands(sound, tmp_path):
    assert np.array_equal(cleaned(sound, tmp_path), sound)


def test_an_island_of_even_one_voxel_goes_to_what_it_touches_most_or_to_none(sound, tmp_path):
    strayed = sound.copy()
    strayed[25, 10, 25], strayed[44, 20:22, 20], strayed[0, 0, 20] = 2, 1, 1
    strayed[34:37, 10, 10] = 2  # two of its voxels lie in the liver, and one beyond
    sound[36, 10, 10] = 1
    assert np.array_equal(cleaned(strayed, tmp_path), sound)


def test_a_real_chest_in_its_body_label_changes_only_in_small_pieces(shared, tmp_path):
    from scipy import ndimage

    (path,) = (shared / "check-only" / "thorax").glob("*.nii.gz")
    save(remove_islands(cloud := load(path)), tmp_path / "out.nii")
    before, after = (np.asarray(nibabel.load(each).dataobj).astype(int) for each in (path, tmp_path / "out.nii"))
    changed = before != after
    assert changed.any() and not changed[before == cloud.labels_named("body")[0]].any()
    boxes = ndimage.find_objects(before)
    for label in np.unique(before[changed]).tolist():
        pieces = ndimage.label(before[boxes[label - 1]] == label, np.ones((3, 3, 3)))[0]
        sizes, gone = np.bincount(pieces[pieces > 0]), np.bincount(pieces[changed[boxes[label - 1]] & (pieces > 0)])
        taken = np.flatnonzero(gone)
        assert (gone[taken] == sizes[taken]).all() and sizes[taken].max() < 0.05 * sizes.max()


def test_a_mesh_loses_its_specks_and_keeps_its_cavities(tmp_path):
    cavity, speck = trimesh.creation.icosphere(1, 5), trimesh.creation.icosphere(1, 5).apply_translation((60, 0, 0))
    cavity.invert()
    hollow = trimesh.creation.icosphere(3, 40) + cavity
    (hollow + speck).export(tmp_path / "a.stl")
    result = remove_islands(tmp_path / "a.stl")
    assert len(result.mesh.face_sizes) == len(hollow.faces) and result.points.max() < 41
    assert measure(result)[0].volume_ml == pytest.approx(hollow.volume / 1000)


def test_bare_points_take_the_label_around_them():
    points = np.array([(x, y, 0) for x in range(60) for y in range(30)], float)
    labels = 1 + (points[:, 0] >= 30)
    strayed = np.where(np.abs(points - (10, 10, 0)).max(axis=1) < 2, 2, labels)
    assert np.array_equal(remove_islands(Cloud(points, strayed, {1: "liver", 2: "spleen"})).labels, labels)
