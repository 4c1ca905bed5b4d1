import gc
import shutil
import weakref

import nibabel
import numpy as np
import pytest

from medpoints import Finding, Findings
from medpoints.app.viewer import cohort
from medpoints.app.workers.models import Engine
from medpoints.core.analysis.findings import Move, Problem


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
    user.wait()
    before, after = (pane.picture for pane in user.stage.panes)
    assert (before.caption, after.caption) == ("Before", "After") and not user.window.isWindowModified()
    assert np.count_nonzero(before.dots["review"].colours[:, 3] == 255) == np.isin(user.cloud.labels, (2, 3)).sum()

    user.press("Return")
    assert panel.findings.item(place).text().startswith("Mended")
    user.press("Ctrl+Z")
    assert not panel.findings.item(place).text().startswith("Mended")
    user.press("Ctrl+Y")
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


@pytest.fixture
def small_cases(organs):
    for name in "abcde":
        shutil.copyfile(organs, organs.with_name(f"{name}.nii.gz"))
    organs.unlink()
    return organs.parent


def test_a_case_that_was_reviewed_is_freed(user, models, small_cases):
    user.window.cohort.open(sorted(small_cases.glob("*.gz")))
    shown = []
    for _ in range(4):
        user.wait()
        user.until(lambda: user.document.active.placement.has_normals)
        shown += map(weakref.ref, (user.cloud, user.document.active.skin, user.document.active.placement))
        user.press("PgDown")
    user.wait()
    user.drawn()
    gc.collect()
    assert user.cloud.name == "e" and not [each() for each in shown if each() is not None]


def test_a_workspace_keeps_the_list_its_findings_and_the_rulers_wherever_it_is_moved(new_user, models, small_cases):
    user = new_user()
    user.window.cohort.open(sorted(small_cases.glob("*.gz")))
    user.wait()
    user.press("PgDown")
    user.wait()
    finding = Finding("liver", 1, Problem.IN_PIECES, "It is in pieces.", (1.0, 2.0, 3.0))
    user.window.cohort.current.findings = Findings([finding])
    user.press("R")
    user.click((50, 30, 0))
    user.click((-50, 14, 0))
    user.answering(lambda: user.press("Ctrl+S"), small_cases / "work.medpoints")
    moved, again = small_cases.rename(small_cases.with_name("moved")), new_user()
    models.calls.clear()
    again.drop(moved / "work.medpoints")
    again.wait()
    assert sorted(order(again)) == list("abcde") and not models.calls
    assert (again.window.cohort.current.path, again.window.cohort.current.findings) == (moved / "b.nii.gz", [finding])
    lengths = [each.stage.tool.table.topLevelItem(0).text(1) for each in (user, again)]
    assert lengths[0] == lengths[1]
    again.press("PgDown")
    again.wait()
    assert again.cloud.name == "c"


def test_the_open_map_is_checked_and_all_remedies_but_the_refused_are_accepted(user, models, organs, monkeypatch):
    def audit(engine, cloud, progress):
        segments = cloud.label_map.segments
        return Findings(
            Finding(
                cloud.label_names[k],
                k,
                Problem.MISNAMED,
                "Wrong.",
                (0, 0, 0),
                1,
                "Rename it.",
                (Move(k, s.mask, f"x{k}"),),
            )
            for k, s in segments.items()
        )

    monkeypatch.setattr(Engine, "audit", audit)
    user.drop(organs)
    user.wait()
    first, *others = user.cloud.labelling.used
    name = user.cloud.label_names[first]
    user.press("G")
    user.wait()
    user.press("Del")
    user.press("Shift+Return")
    user.wait()
    assert {user.cloud.labelling.name_of(k) for k in user.cloud.labelling.used} == {name, *(f"x{k}" for k in others)}
    assert user.window.cohort.panel.findings.item(0).text().startswith("Refused")
    user.document.reset([])
    assert not user.window.cases_dock.isVisible()
