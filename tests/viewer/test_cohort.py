import shutil

import nibabel
import numpy as np
import pytest

from medpoints.app.viewer import cohort


@pytest.fixture
def cases(shared, tmp_path):
    """Two sound copies of one real label map, and between them one whose kidneys are swapped."""
    real, folder = shared / "anatomy" / "totalsegmentator", tmp_path / "cases"
    folder.mkdir()
    for name, own in (("labels.json",) * 2, ("s0009.nii.gz", "a.nii.gz"), ("s0009.nii.gz", "c.nii.gz")):
        shutil.copyfile(real / name, folder / own)
    image = nibabel.load(folder / "a.nii.gz")
    voxels = np.asarray(image.dataobj)
    swapped = np.where(np.isin(voxels, (2, 3)), 5 - voxels, voxels)
    nibabel.save(nibabel.Nifti1Image(swapped, image.affine, image.header), folder / "b.nii.gz")
    return folder


def order(user):
    table = user.window.cohort.panel.table
    return [table.topLevelItem(place).text(0) for place in range(table.topLevelItemCount())]


def test_the_wrong_case_is_found_repaired_and_saved(user, cases, tmp_path):
    panel = user.window.cohort.panel
    user.answering(lambda: user.drop(cases), "As cases")
    assert order(user) == ["b", "a", "c"]
    user.click_row(panel.table, panel.table.model().index(0, 0))
    user.wait()
    assert [layer.cloud.name for layer in user.document.layers] == ["b"]
    findings = user.window.cohort.current.findings
    place = next(place for place, each in enumerate(findings) if each.structure.startswith("kidney"))
    user.click_row(panel.findings, panel.findings.model().index(place, 0))
    assert set(user.cloud.labels[user.document.active.shown]) == {findings[place].label}
    assert user.stage.pin.text == findings[place].message

    next(each for each in user.window.structures.view.actions() if "other side" in each.text()).trigger()
    user.click(panel.recheck)
    user.wait()
    assert not [each for each in user.window.cohort.current.findings if each.structure.startswith("kidney")]
    user.answering(lambda: user.press("PgDown"), "Cancel")
    assert user.cloud.name == "b"
    user.answering(lambda: user.press("Ctrl+L"), tmp_path / "repaired.nii.gz")
    repaired, sound = (nibabel.load(path).dataobj for path in (tmp_path / "repaired.nii.gz", cases / "a.nii.gz"))
    assert np.array_equal(repaired, sound)
    user.press("PgDown")
    user.wait()
    assert user.cloud.name == "c"


def test_the_next_case_is_read_ahead_and_a_bad_one_stops_nothing(user, models, organs, monkeypatch):
    read, reads = cohort._read, []
    monkeypatch.setattr(cohort, "_read", lambda path, progress: reads.append(path.name) or read(path, progress))
    shutil.copy(organs, organs.with_name("second.nii.gz"))
    organs.with_name("torn.nii.gz").write_bytes(organs.read_bytes()[:60])
    user.answering(lambda: user.window.run("open_cases"), organs.parent)
    assert (user.cloud.name, reads) == ("organs", ["organs.nii.gz", "second.nii.gz"])
    assert user.window.cohort.panel.summary.text() == "3 of 3 checked, 0 with findings."
    user.press("PgDown")
    user.wait()
    assert (user.cloud.name, reads.count("second.nii.gz")) == ("second", 1)
    assert not user.window.isWindowModified()
    user.press("PgDown")
    user.wait()
    assert "torn.nii.gz" in user.errors.pop()
    assert "torn.nii.gz" in user.window.cohort.panel.note.text()
    user.press("PgUp")
    user.wait()
    assert user.cloud.name == "second"


def test_checking_can_be_cancelled_and_taken_up_again(user, models, organs):
    panel, paths = user.window.cohort.panel, [shutil.copy(organs, organs.with_name(f"{n}.nii.gz")) for n in range(5)]
    models.gate.clear()

    def drop_and_cancel():
        user.drop(*paths)
        user.until(lambda: models.calls and user.document.active)
        user.window.status.cancel_jobs()

    user.answering(drop_and_cancel, "As cases")
    assert panel.summary.text().startswith("0 of 5 checked")
    models.gate.set()
    user.click(panel.resume)
    user.wait()
    assert panel.summary.text().startswith("5 of 5 checked")
    assert not panel.resume.isVisible()
