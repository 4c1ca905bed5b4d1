"""An edit is made on the source, exactly, and the points follow it."""

import json

import nibabel
import numpy as np
import pytest
import pyvista
import trimesh

from medpoints import Cloud, Labelling, MedPointsError, Sphere, complete, load, measure, save
from medpoints.core.analysis.overlap import agreement
from medpoints.core.data import edits
from medpoints.core.formats.objects import as_cloud
from medpoints.core.geometry.masks import Mask
from medpoints.core.tasks.segment.relabelling import with_prediction


@pytest.fixture
def exported(tmp_path):
    def exported(cloud):
        save(cloud, tmp_path / "out.nii")
        return np.asarray(nibabel.load(tmp_path / "out.nii", mmap=False).dataobj)

    return exported


def box(cloud, low, high):
    return Mask.of_box(cloud.label_map.grid, np.array(low), np.array(high))


def predicted(cloud, ids, names):
    return with_prediction(cloud, Labelling.of(ids, names=names, confidence=np.full(len(cloud), 0.8, np.float32)))


@pytest.mark.parametrize(("cell", "label"), [((14, 20, 12), 17), ((14, 20, 12), 0), ((1, 1, 1), 5), ((1, 1, 1), 40)])
def test_one_voxel_can_be_painted_or_erased(case, voxels, exported, cell, label):
    edited = edits.painted(case, box(case, cell, cell), label)
    voxels[cell] = label
    assert np.array_equal(exported(edited), voxels)
    assert edited.labelling.used == sorted(set(voxels.ravel().tolist()) - {0})
    assert all(
        each.mask.touches(edited.points[edited.labels == k]).all() for k, each in edited.label_map.segments.items()
    )


def test_the_points_stay_even_where_voxels_have_changed(case):
    edited = edits.painted(case, box(case, (2, 2, 2), (12, 36, 20)), 5)
    rows = measure(edited)
    densities = [edited.labelling.counts[row.label] / row.area_mm2 for row in rows if row.label != 9]
    assert densities[0] == pytest.approx(densities[1], rel=0.2)
    assert np.array_equal(edited.points[edited.labels == 17], case.points[case.labels == 17])


def test_a_correction_of_one_voxel_survives_a_prediction_and_a_file(case, voxels, exported, tmp_path):
    save(edits.painted(case, box(case, (14, 20, 12), (14, 20, 12)), 17), tmp_path / "a.npz")
    again = load(tmp_path / "a.npz")
    expected = np.where(voxels > 0, 5, 0)
    expected[14, 20, 12] = 17
    assert np.array_equal(exported(predicted(again, np.ones(len(again), int), {1: "liver"})), expected)


def test_structures_that_one_prediction_merged_part_exactly_in_the_next(case, voxels, exported):
    merged = predicted(case, np.ones(len(case), int), {1: "liver"})
    assert np.array_equal(exported(predicted(merged, case.labels, case.label_names)), voxels)


def test_erasing_a_prediction_leaves_the_files_own_structure(case, voxels, exported):
    cloud = predicted(case, case.labels, case.label_names)
    erased = edits.relabelled(cloud, {0: {17: cloud.label_map.segments[17].mask}})
    assert np.array_equal(exported(erased), voxels * (voxels != 17))
    assert np.array_equal(exported(erased.with_reference_as_labels()), voxels)


def test_an_edit_of_a_mesh_is_exact_on_its_faces_and_survives_a_prediction(tmp_path):
    ball = trimesh.creation.icosphere(6, 40)  # with more faces than the cloud has points
    cloud, region = as_cloud(ball), Sphere((0, 0, 40), 9)
    edited = edits.relabelled(cloud, {3: edits.selected(cloud, region.depths, [0])})
    save(predicted(edited, np.ones(len(edited), int), {1: "skull"}), tmp_path / "a.ply", mesh=True)
    assert np.array_equal(load(tmp_path / "a.ply").mesh.face_labels == 3, region.contains(ball.triangles_center))


def test_a_structure_is_taken_by_its_name_with_its_voxels(case, voxels, exported):
    assert np.array_equal(exported(case["Liver"]), voxels * (voxels == 5)) and "liver" in case
    ribs = Cloud(np.eye(3), [1, 2, 3], {1: "rib_left_1", 2: "Right Rib 2", 3: "aorta"})
    assert (ribs["rib"].labels.tolist(), ribs["rib_right_2"].label_names) == ([1, 2], {2: "Right Rib 2"})
    with pytest.raises(MedPointsError, match=r"no structure called 'spleen'\. It has: liver, Niere, größer, sheet"):
        case["spleen"]


def test_pyvista_shows_it_and_is_told_where_the_labels_are(case, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(pyvista.PolyData, "plot", lambda data, **options: shown.append(data[options["scalars"]]))
    case["liver"].plot()
    assert np.unique(shown[0], axis=0).tolist() == [list(case.labelling.palette[5])]
    assert ".vtp" in save(case, tmp_path / "a.ply")[0] and not save(case, tmp_path / "a.vtp")
    assert np.array_equal(pyvista.read(tmp_path / "a.vtp")["label"], case.labels)


def test_a_structure_at_the_edge_of_its_image_is_cut_off(label_map, voxels):
    assert not any(row.cut_off for row in measure(label_map))
    nibabel.save(nibabel.Nifti1Image(voxels[10:], np.eye(4)), label_map)
    rows = measure(label_map)
    assert [row.structure for row in rows if row.cut_off] == ["liver"] and "cut off" in rows.notices[0]


def test_a_shorter_grid_says_what_it_cuts(case, label_map, voxels, ml, tmp_path):
    image = nibabel.load(label_map)
    nibabel.save(image.slicer[12:], tmp_path / "short.nii")
    notice, _sheared = save(case, tmp_path / "a.nii", grid=tmp_path / "short.nii")
    left = ml[5] * (voxels[12:] == 5).sum() / (voxels == 5).sum()
    assert notice.endswith(f"cuts liver from {ml[5]:.3g} to {left:.3g} ml.")
    assert np.array_equal(nibabel.load(tmp_path / "a.nii").dataobj, voxels[12:])


def test_a_fill_takes_no_number_that_the_file_has_given_away(label_map, exported):
    label_map.with_name("labels.json").write_text(json.dumps({5: "liver", 18: "spleen", 19: "aorta"}))
    case = load(label_map)
    assert exported(complete(case, Sphere(case["liver"].points[0], 8)).cloud).max() == 20


def test_a_label_maps_dice_is_that_of_its_voxels(case, voxels):
    cloud = predicted(case, case.labels, case.label_names)
    cloud = edits.painted(
        edits.painted(cloud, box(cloud, (0, 0, 0), (12, 39, 23)), 0), box(cloud, (18, 0, 0), (47, 39, 9)), 17
    )
    liver, other = voxels == 5, voxels == 17
    kept, taken = liver[13:].sum() - liver[18:, :, :10].sum(), (voxels[18:, :, :10] > 0).sum() - other[:, :, :10].sum()
    dice = agreement(cloud.labelling, cloud.reference, voxels=cloud.label_map).dice_by_label
    assert dice[5] == pytest.approx(2 * kept / (kept + liver.sum()))
    assert dice[17] == pytest.approx(2 * other.sum() / (2 * other.sum() + taken))
