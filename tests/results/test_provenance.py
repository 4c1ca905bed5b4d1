"""Whose each label is, and what an export must not carry."""

import gzip

import nibabel
import numpy as np
import pytest

from medpoints import Cloud, MedPointsError, Origin, load, save, segment
from medpoints.core.formats import save_structures, splitting
from medpoints.resources import SAMPLE


@pytest.fixture(scope="module")
def predicted():
    return segment(Cloud(load(SAMPLE).points[:8192], frame="RAS", mm_per_unit=1))


@pytest.mark.parametrize("suffix", ["ply", "vtp", "csv", "npz"])
def test_a_prediction_never_becomes_a_reference_and_a_correction_survives(predicted, tmp_path, suffix):
    mine = np.arange(len(predicted)) < 300
    corrected = predicted.replace(
        labels=np.where(mine, 900, predicted.labels), label_names=predicted.label_names | {900: "tumour"}
    )
    save(corrected, tmp_path / f"a.{suffix}")
    again = segment(load(tmp_path / f"a.{suffix}"))
    assert again.reference_labels is None
    assert {again.label_names[label] for label in again.labels[mine].tolist()} == {"tumour"}
    assert (again.labelling.origins[mine] == Origin.PERSON).all() and (
        again.labelling.origins[~mine] == Origin.MODEL
    ).all()


@pytest.mark.parametrize("name", ["a.nii.gz", "a.seg.nrrd"])
def test_a_label_map_says_which_of_its_labels_a_model_gave(case, tmp_path, name):
    origins = np.where(case.labels == 5, Origin.MODEL, Origin.PERSON).astype(np.uint8)
    save(case.replace(labelling=case.labelling.replace(origins=origins)), tmp_path / name)
    again = load(tmp_path / name).labelling
    assert (again.origin_of(5), again.origin_of(17)) == (Origin.MODEL, Origin.PERSON)


@pytest.mark.parametrize("suffix", ["ply", "vtp", "csv", "npz", "stl", "obj", "nii", "seg.nrrd", "nii.gz"])
def test_an_export_does_not_carry_its_inputs_name(voxels, tmp_path, suffix):
    nibabel.save(nibabel.Nifti1Image((voxels == 5).astype(np.uint8), np.eye(4)), tmp_path / "patient_4711.nii.gz")
    save(load(tmp_path / "patient_4711.nii.gz"), out := tmp_path / f"anon.{suffix}")
    content = gzip.decompress(out.read_bytes()) if suffix == "nii.gz" else out.read_bytes()
    assert b"patient" not in content and "patient" not in str(load(out).label_names)


def test_a_split_replaces_an_earlier_one_whole_and_spares_what_is_not_ours(case, tmp_path):
    save_structures(case, out := tmp_path / "out", "stl")
    (out / "notes.txt").write_text("mine")
    save_structures(case.subset(case.labels == 5), out, "stl")
    assert sorted(path.name for path in out.glob("[!.]*")) == ["liver.stl", "notes.txt"]
    (out / "liver.stl").rename(out / "theirs.stl")
    with pytest.raises(MedPointsError, match=r"theirs\.stl"):
        save_structures(case, out, "stl")
    assert sorted(path.name for path in out.glob("[!.]*")) == ["notes.txt", "theirs.stl"]


def test_a_split_that_is_cut_short_leaves_nothing_that_opens(case, tmp_path, monkeypatch):
    def stop(done, step):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save_structures(case, out := tmp_path / "out", "stl", progress=stop)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    save_structures(case, out, "stl")
    (out / splitting.UNFINISHED).touch()
    with pytest.raises(MedPointsError, match="cut short"):
        load(out)


def test_a_frame_that_slicer_has_no_tag_for_is_converted_to_lps(tmp_path):
    notices = save(Cloud([[1, 2, 3]], frame="LAS", mm_per_unit=10), tmp_path / "a.vtp")
    again = load(tmp_path / "a.vtp")
    assert "LPS" in notices[0] and again.frame == "LPS" and again.points.tolist() == [[10, -20, 30]]
