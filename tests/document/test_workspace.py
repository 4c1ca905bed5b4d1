import json
from pathlib import Path

import nibabel
import numpy as np
import pytest

from medpoints import load, measure, save
from medpoints.app.document import edits
from medpoints.app.document.layer import Layer, Look
from medpoints.app.document.workspace import Workspace, load_workspace, save_workspace
from medpoints.core import MedPointsError
from medpoints.core.formats.arrays import to_arrays

LOOK = Look(False, "confidence", frozenset({7}), frozenset({1, 2}), 0.5)


@pytest.fixture
def workspace(cloud, predicted):
    filled = predicted.replace(fields={"dose": np.arange(30.0)}).with_generated(np.ones((2, 3)), np.array([9, 9]))
    return Workspace((Layer.of(cloud, "a.ply"), Layer.of(filled, "Müller 肝.ply", LOOK)), 1, {"clip": None})


def assert_same(opened, workspace):
    assert (opened.active, opened.view) == (workspace.active, workspace.view)
    for new, old in zip(opened.layers, workspace.layers, strict=True):
        assert new.look == old.look
        np.testing.assert_equal(to_arrays(new.cloud), to_arrays(old.cloud))


def test_a_workspace_reopens_whole(workspace, tmp_path):
    save_workspace(workspace, tmp_path / "Müller 肝.medpoints")
    assert_same(load_workspace(tmp_path / "Müller 肝.medpoints"), workspace)


def test_a_workspace_of_version_1_still_opens_whole(workspace):
    """The file is never rewritten: it stands for those that users have."""
    assert_same(load_workspace(Path(__file__).with_name("version_1.medpoints")), workspace)


def test_a_workspace_of_version_2_opens_with_its_edits_on_the_voxels_and_faces(tmp_path):
    """A label map that was segmented, corrected and filled, and a mesh that was cropped and labelled.

    The files are never rewritten. The NIfTI and the volumes are what that release exported.
    """
    voxels, mesh = (layer.cloud for layer in load_workspace(Path(__file__).with_name("version_2.medpoints")).layers)
    save(voxels, tmp_path / "a.nii")
    now, then = (
        nibabel.load(each).get_fdata() for each in (tmp_path / "a.nii", Path(__file__).with_name("version_2.nii.gz"))
    )
    fill = then == 9  # it is reconstructed again, and that release let the structure's surface take a few voxels
    assert np.array_equal(now == 2, then == 2) and (now[then == 8] == 8).all()
    assert (now != then).sum() < 0.02 * (then > 0).sum() and (now[fill] == 9).mean() > 0.9
    assert (len(voxels), voxels.reference_names) == (1500, {1: "liver", 2: "spleen"})
    assert [row.structure for row in measure(voxels.with_reference_as_labels())] == ["liver", "spleen"]
    assert [row.volume_ml for row in measure(mesh)] == pytest.approx([13.19, 5.73], rel=0.01)


def test_a_workspace_names_a_patient_only_where_the_user_can_see_and_change_it(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4)), path := tmp_path / "Smith_4711.nii")
    layer = Layer.of(load(path).with_notice(f"About {path.name}."), str(path))
    save_workspace(Workspace((edits.cloud_renamed(layer, "case 7"),)), tmp_path / "a.medpoints")
    with np.load(tmp_path / "a.medpoints") as archive:
        assert not [name for name in archive if "Smith" in str(archive[name])]
    assert load_workspace(tmp_path / "a.medpoints").layers[0].cloud.label_names == {1: "case 7"}


@pytest.mark.parametrize("kept", [0, 0.3, 0.99])
def test_a_truncated_workspace_is_named_in_the_error(workspace, tmp_path, kept):
    save_workspace(workspace, path := tmp_path / "cut.medpoints")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(MedPointsError, match=r"cut\.medpoints is damaged"):
        load_workspace(path)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (np.array(json.dumps({"format": "medpoints-workspace", "version": 99})), "newer MedPoints"),
        (np.array({"pickled": True}, object), "not a MedPoints workspace"),
    ],
)
def test_a_newer_or_pickled_workspace_is_refused(tmp_path, manifest, message):
    with (path := tmp_path / "odd.medpoints").open("wb") as file:
        np.savez(file, manifest=manifest)
    with pytest.raises(MedPointsError, match=message):
        load_workspace(path)


def test_a_failed_save_leaves_the_old_workspace(workspace, tmp_path, monkeypatch):
    save_workspace(workspace, path := tmp_path / "work.medpoints")

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(MedPointsError, match=r"work\.medpoints could not be saved: No space"):
        save_workspace(workspace, path)
    assert_same(load_workspace(path), workspace)
    assert list(tmp_path.iterdir()) == [path]
