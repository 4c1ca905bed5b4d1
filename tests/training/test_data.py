import io
import json
import shutil
import zipfile

import nibabel
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from plyfile import PlyData, PlyElement

from medpoints.core.networks.presets import preset
from medpoints.training.cli import main
from medpoints.training.data.cuts import Cut, cut
from medpoints.training.data.objects import not_anatomy
from medpoints.training.data.prepared import Dataset
from medpoints.training.data.sampler import Sampler
from medpoints.training.tasks import TASKS, classification


def prepare(source, tmp_path, *options, code=0):
    assert main(["prepare", str(source), "-o", str(tmp_path / "out"), *options]) == code
    return Dataset.read(tmp_path / "out") if (tmp_path / "out" / "manifest.json").exists() else None


def contents(data):
    return {s.name: {data.class_names[part.kind]: len(part.points) for part in s.structures()} for s in data.subjects}


def test_named_meshes_become_five_folds_split_three_one_one(prepared):
    data = Dataset.read(prepared)
    assert data.class_names == ("liver", "Kidney", "aorta")
    for fold in range(1, 6):
        splits = [{subject.fold for subject in data.split(name, fold).subjects} for name in ("train", "val", "test")]
        assert [len(folds) for folds in splits] == [3, 1, 1] and splits[2] == {fold}
        assert set.union(*splits) == {1, 2, 3, 4, 5}
    liver = next(part for part in data.subjects[0].structures() if part.name == "liver")
    assert liver.area == pytest.approx(4 * np.pi * 50**2, rel=0.15)
    assert ((liver.points * liver.normals).sum(1) > 0).all()


def test_label_maps_and_totalsegmentators_folders(tmp_path):
    volume = np.zeros((20, 20, 20), np.uint8)
    volume[2:9, 2:9, 2:9], volume[11:18, 11:18, 11:18] = 1, 2
    source, lps = tmp_path / "in", np.diag([-2.0, -2, 2, 1])
    (source / "s0001" / "segmentations").mkdir(parents=True)
    nibabel.save(nibabel.Nifti1Image(volume, lps), source / "case.nii.gz")
    (source / "labels.json").write_text(json.dumps({"1": "spleen", "2": "tumour"}))
    (source / "meta.csv").write_text("image_id;age\ns0001;40\n")
    nibabel.save(nibabel.Nifti1Image(volume.astype(np.int16) - 1000, lps), source / "s0001" / "ct.nii.gz")
    for name, label in (("liver", 1), ("rib_left_1", 2), ("brain", 3)):
        mask = nibabel.Nifti1Image((volume == label).astype(np.uint8), lps)
        nibabel.save(mask, source / "s0001" / "segmentations" / f"{name}.nii.gz")
    data = prepare(source, tmp_path)
    assert {name: set(kinds) for name, kinds in contents(data).items()} == {
        "case.nii.gz": {"spleen"},
        "s0001": {"liver", "rib"},
    }
    assert data.subjects[0].structures()[0].points.mean(0) == pytest.approx([-10, -10, 10], abs=0.3)


@pytest.mark.parametrize(
    "listing",
    [
        "file,split,patient\npatient0,train,a\npatient1,test,b\npatient2,train,a\n",
        "\ufeffCohort\r\n\r\nPatient;Split;FILE\r\na;Train; patient0\r\n;;\r\nb;TEST;patient1\r\na;train;patient2\r\n",
    ],
)
def test_a_subject_list_gives_splits_and_patients(subjects, tmp_path, listing):
    shutil.copytree(subjects, tmp_path / "in")
    (tmp_path / "in" / "subjects.csv").write_text(listing, encoding="utf-8")
    first, second = prepare(tmp_path / "in", tmp_path).split("train").subjects
    assert (first.name, second.name) == ("patient0", "patient2") and first.fold == second.fold


def test_a_patient_in_two_splits_is_refused(subjects, tmp_path, capsys):
    shutil.copytree(subjects, tmp_path / "in")
    (tmp_path / "in" / "subjects.csv").write_text("file,split,patient\npatient0,train,a\npatient1,test,a\n")
    prepare(tmp_path / "in", tmp_path, code=1)
    assert "two splits" in capsys.readouterr().err


def test_a_bad_subject_is_reported_and_nothing_is_overwritten(subjects, tmp_path, capsys):
    shutil.copytree(subjects / "patient0", tmp_path / "in" / "good")
    (tmp_path / "in" / "bad.nii.gz").write_bytes(b"nothing")
    assert list(contents(prepare(tmp_path / "in", tmp_path, code=1))) == ["good"]
    assert "Skipped bad.nii.gz" in capsys.readouterr().out
    assert list(contents(prepare(subjects, tmp_path, code=1))) == ["good"]


def ply(count):
    points, file = np.random.default_rng(count).random((count, 3), np.float32), io.BytesIO()
    PlyData([PlyElement.describe(np.rec.fromarrays(points.T, names="x,y,z"), "vertex")]).write(file)
    return file.getvalue()


@pytest.fixture
def archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "MedPointS.zip", "w") as file:
        for name, content in {
            "classification/fold1/liver/s01.ply": ply(10),
            "classification/fold1/clavicula/s01.ply": ply(11),
            "classification/fold5/cheek/s02.ply": ply(12),
            "completion/fold2/liver/partial/s03.ply": ply(8),
            "completion/fold2/liver/target/s03.ply": ply(13),
            "completion/fold3/partial/rib/s04.ply": ply(8),
            "completion/fold3/target/rib/s04.ply": ply(14),
            "segmentation/fold4/pcd/s05.ply": ply(3),
            "segmentation/fold4/coarse_label/s05.seg": "2.7e+01\n46.0\n27.0\n",
        }.items():
            file.writestr(f"MedPointS/{name}", content)
    return tmp_path / "MedPointS.zip"


@pytest.mark.parametrize("unpacked", [False, True])
@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("classify", {"fold1/s01": {"clavicula": 11, "liver": 10}, "fold5/s02": {"cheek": 12}}),
        ("complete", {"fold2/s03": {"liver": 13}, "fold3/s04": {"rib": 14}}),
        ("segment", {"fold4/s05": {"liver": 2, "scapula": 1}}),
    ],
)
def test_the_medpoints_zip(archive, tmp_path, unpacked, task, expected):
    shutil.unpack_archive(archive, tmp_path)
    data = prepare(tmp_path / "MedPointS" if unpacked else archive, tmp_path, "--task", task)
    assert contents(data) == expected and len(data.class_names) == 46 and not data.measured
    assert all(subject.name.startswith(f"fold{subject.fold}") for subject in data.subjects)


def test_the_zip_in_the_shipped_classes(archive, tmp_path, capsys):
    prepare(archive, tmp_path, code=1)
    assert "--task" in capsys.readouterr().err
    data = prepare(archive, tmp_path, "--task", "classify", "--classes", "shipped", code=1)
    assert contents(data) == {"fold1/s01": {"clavicle": 11, "liver": 10}}


POINTS, ONE_HOT = np.random.default_rng(0).random((6, 3)).tolist(), np.eye(46).tolist()


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"data": POINTS, "label": ONE_HOT[26]}, {"liver": 6}),
        ({"data": POINTS, "label": 27}, {"liver": 6}),
        ({"partial": POINTS[:4], "target": POINTS, "label": ONE_HOT[0]}, {"adrenalgland": 6}),
        ({"partial": POINTS, "label": [ONE_HOT[1]] * 2 + [ONE_HOT[45]] * 4}, {"aorta": 2, "scapula": 4}),
    ],
)
def test_the_medpoints_parquet(tmp_path, row, expected):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row] * 5), tmp_path / "train.parquet", row_group_size=2)
    data = prepare(tmp_path / "train.parquet", tmp_path)
    assert list(contents(data).values()) == [expected] * 5
    assert {subject.fold for subject in data.subjects} == {1, 2, 3, 4, 5}


def test_a_cut_is_capped_like_the_end_of_a_scan(prepared):
    liver = next(part for part in Dataset.read(prepared).subjects[0].structures() if part.name == "liver")
    (half,) = cut([liver], Cut(2, 0, 1), True, 1.0, np.random.default_rng(0))
    assert half.points[:, 2].min() == 0
    assert (half.points[:, 2] == 0).mean() == pytest.approx(1 / 3, abs=0.04)  # a disc beside a hemisphere


def test_samples_are_finite_and_follow_their_seed(prepared):
    sampler = Sampler(Dataset.read(prepared), augment=True)
    for seed in range(30):
        draws = []
        for rng in (np.random.default_rng(seed), np.random.default_rng(seed)):
            draws.append(
                np.stack([sampler.scene(300, rng)[0], sampler.shape(300, rng, 0.5, 0.5)[0], not_anatomy(300, rng)])
            )
        assert np.isfinite(draws[0]).all() and np.array_equal(*draws)


def test_a_batch_of_sparse_specks_has_one_size(prepared, monkeypatch):
    monkeypatch.setattr(classification, "_SPECK_MM", np.inf)
    task = TASKS["classify"](preset("compact", "classify"), Dataset.read(prepared), True)
    task.sizes = (min(task.sizes),)
    assert task.batch(100, np.random.default_rng(0))["xyz"].shape == (100, *task.sizes, 3)
