import json
from pathlib import Path

import numpy as np
import pytest

from medpoints.app.document.layer import Layer, Look
from medpoints.app.document.workspace import Workspace, load_workspace, save_workspace
from medpoints.core import MedPointsError
from medpoints.core.formats.points.npz import to_arrays

LOOK = Look(False, "confidence", frozenset({7}), frozenset({1, 2}), 0.5)


@pytest.fixture
def workspace(cloud, predicted):
    filled = predicted.replace(fields={"dose": np.arange(30.0)}).with_generated(np.ones((2, 3)), np.array([9, 9]))
    return Workspace((Layer.of(cloud, "a.ply"), Layer.of(filled, "Müller 肝.ply", LOOK)), 1, {"clip": None})


def assert_same(opened, workspace):
    assert (opened.active, opened.view) == (workspace.active, workspace.view)
    for new, old in zip(opened.layers, workspace.layers, strict=True):
        assert (new.look, new.source) == (old.look, old.source)
        np.testing.assert_equal(to_arrays(new.cloud), to_arrays(old.cloud))


def test_a_workspace_reopens_whole(workspace, tmp_path):
    save_workspace(workspace, tmp_path / "Müller 肝.medpoints")
    assert_same(load_workspace(tmp_path / "Müller 肝.medpoints"), workspace)


def test_a_workspace_of_version_1_still_opens_whole(workspace):
    """The file is never rewritten: it stands for those that users have."""
    assert_same(load_workspace(Path(__file__).with_name("version_1.medpoints")), workspace)


def test_a_workspace_keeps_no_folder_of_its_files(cloud, tmp_path):
    save_workspace(Workspace((Layer.of(cloud, str(tmp_path / "ward 7" / "a.ply")),)), tmp_path / "a.medpoints")
    assert load_workspace(tmp_path / "a.medpoints").layers[0].source == "a.ply"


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
