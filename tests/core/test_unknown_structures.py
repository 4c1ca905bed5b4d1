"""`segment` never erases what it does not know."""

import json

import nibabel
import numpy as np
import pytest

from medpoints import Origin, load, save, segment
from medpoints.core.analysis.overlap import agreement
from medpoints.core.tasks.segment import segmentation
from medpoints.core.tasks.segment.relabelling import unknown_to
from medpoints.resources import SAMPLE_LABEL_MAP


def label_map(folder, voxels, affine, names):
    (folder / "labels.json").write_text(json.dumps(names))
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.uint8), affine), folder / "case.nii")
    return load(folder / "case.nii")


def test_a_tumour_stays_voxel_for_voxel_and_a_label_with_no_meaning_is_named(tmp_path):
    image, sample = nibabel.load(SAMPLE_LABEL_MAP), load(SAMPLE_LABEL_MAP)
    voxels, (liver,), (spleen,) = np.asarray(image.dataobj), sample.labels_named("liver"), sample.labels_named("spleen")
    cells = np.argwhere(voxels == liver)
    voxels[*cells[np.linalg.norm(cells - np.median(cells, axis=0), axis=1) < 9].T] = 250
    cloud = label_map(tmp_path, voxels, image.affine, sample.label_names | {250: "liver_tumor", spleen: "Segment_1"})
    result = segment(cloud, by="structure")
    save(result, tmp_path / "out.nii")
    after = np.asarray(nibabel.load(tmp_path / "out.nii").dataobj)
    assert np.array_equal(after == 250, voxels == 250) and np.array_equal(after == liver, voxels == liver)
    assert {result.label_names[label] for label in np.unique(after[voxels == spleen]).tolist()} == {"spleen"}
    assert result.labelling.origin_of(250) is Origin.FILE and "liver_tumor" in result.notices[-1]
    assert "liver_tumor" not in agreement(result.labelling, result.reference).dice


@pytest.mark.parametrize(
    ("name", "by_structure", "by_class"),
    [
        *((name, False, False) for name in ("Left Kidney", "kidneys", "label 7", "Segment_1", "Object.001")),
        *((name, True, True) for name in ("liver_tumor", "parotid_left", "body", "kidney_cyst_left", "肝")),
        ("heart_myocardium", True, False),
    ],
)
def test_which_names_are_left(tmp_path, name, by_structure, by_class):
    cloud = label_map(tmp_path, np.arange(8).reshape(2, 2, 2) % 3, np.eye(4), {1: "heart", 2: name})
    outputs = "heart", "kidney_left", "kidney_right"
    assert (unknown_to(outputs, cloud, False), unknown_to(outputs, cloud, True)) == ([2] * by_structure, [2] * by_class)


def test_labels_are_not_wiped_when_the_shape_is_not_recognised(monkeypatch):
    monkeypatch.setattr(segmentation, "bodies_in", lambda *arguments, **options: [])
    result = segment(cloud := load(SAMPLE_LABEL_MAP))
    assert result.labelling is cloud.labelling and "left as they are" in result.notices[-1]
