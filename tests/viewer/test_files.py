import shutil
import threading

import nibabel
import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog, QDoubleSpinBox, QLabel, QTreeWidget

from medpoints.app.document import edits
from medpoints.app.scene.scene import Scene
from medpoints.app.viewer.trial_files import write_trial_files
from medpoints.app.workers.models import Engine
from medpoints.core import load, save
from medpoints.core.formats.registry import FORMATS, format_name


def edit(user):
    user.document.edit("Brush", edits.relabelled(user.document.active, np.arange(10), "spleen"))


def test_the_sample_opens_uncoloured_and_gives_way_to_the_users_file(user, balls, tmp_path):
    user.window.run("open_sample")
    user.wait()
    assert (user.document.active.colouring, user.document.active.labelling) == ("plain", None)
    assert "liver" in user.cloud.label_names.values()
    (folder := tmp_path / "Müller 肝 & <i>co").mkdir()
    save(balls, folder / "<b>a.ply")
    user.drop(folder / "<b>a.ply")
    user.wait()
    assert [layer.cloud.name for layer in user.document.layers] == ["<b>a"]
    assert user.window.windowTitle().startswith("<b>a")
    assert "MedPoints" in user.window.windowTitle()
    assert "&lt;b&gt;a" in user.window.clouds.list.item(0).toolTip()
    for label in user.window.findChildren(QLabel):
        assert "<" not in label.text() or label.textFormat() == Qt.TextFormat.PlainText


def test_a_bad_file_is_named_and_the_others_still_open(user, balls, tmp_path):
    (tmp_path / "bad.ply").write_bytes(b"ply\nformat binary_little_endian 1.0\nelement vertex 9\n")
    save(balls, tmp_path / "good.ply")
    user.drop(tmp_path / "bad.ply", tmp_path / "good.ply")
    user.wait()
    assert "bad.ply" in user.errors.pop()
    assert user.window.messages.isVisible()
    assert user.cloud.name == "good"


def test_an_image_opens_at_a_threshold(user, tmp_path):
    voxels = np.random.default_rng(0).normal(0, 80, (24, 24, 24)).astype(np.int16)
    voxels[:2], voxels[8:16, 8:16, 8:16] = -1000, voxels[8:16, 8:16, 8:16] + 1000
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / "ct.nii.gz")

    def try_two(dialog):
        tinted = []
        for value in (5000, 500):
            dialog.findChild(QDoubleSpinBox).setValue(value)
            picture = next(each.pixmap() for each in dialog.findChildren(QLabel) if not each.text()).toImage()
            colour = picture.pixelColor(picture.rect().center())
            tinted.append(colour.red() > colour.blue() + 40)
        assert tinted == [False, True]

    user.answering(lambda: user.window.run("open_threshold"), tmp_path / "ct.nii.gz", try_two)
    assert np.ptp(user.cloud.points, axis=0) == pytest.approx(8, abs=1)


def test_the_self_test_has_a_file_of_every_format(tmp_path):
    paths = write_trial_files(tmp_path / "formats")
    assert set(map(format_name, paths)) == {kind.name for kind in FORMATS}


def test_a_workspace_and_the_layout_come_back_in_the_next_window(new_user, balls, tmp_path):
    first = new_user()
    first.show(balls, balls.replace(name="twin"))
    edit(first)
    first.press("3", "C")
    first.window.run("light")
    first.window.docks[1].close()
    first.answering(first.window.close, "Save workspace", tmp_path / "work")
    assert not first.window.isVisible()

    second = new_user()
    assert (second.window.theme, second.window.docks[1].isVisible()) == ("light", False)
    recent = second.window.menus.by_title["Open recent"]
    recent.aboutToShow.emit()
    recent.actions()[0].trigger()
    second.wait()
    assert [layer.cloud.name for layer in second.document.layers] == ["balls", "twin"]
    assert np.array_equal(second.cloud.labels, first.cloud.labels)
    assert np.array_equal(second.stage.view.camera.axes, first.stage.view.camera.axes)
    assert second.stage.view.clip == first.stage.view.clip
    assert not second.window.isWindowModified()


def test_unsaved_work_is_never_lost_without_a_question(user, balls, tmp_path):
    user.show(balls)
    edit(user)
    for leave in (user.window.close, lambda: user.press("Ctrl+W")):
        user.answering(leave, "Cancel")
        assert user.window.isVisible()
        assert user.window.isWindowModified()
    user.window.files.workspace_path = tmp_path / "gone" / "work.medpoints"
    user.answering(user.window.close, "Save workspace")
    assert "could not be saved" in user.errors.pop()
    assert user.window.isVisible()
    user.answering(user.window.close, "Discard")
    assert not user.window.isVisible()


def test_closing_waits_for_an_export(user, balls, tmp_path):
    user.show(balls)
    edit(user)
    user.window.exports.save_cloud(user.cloud, tmp_path / "out.ply")
    user.window.close()
    user.until(lambda: not user.window.isVisible())
    assert np.array_equal(load(tmp_path / "out.ply").labels, user.cloud.labels)


def test_work_is_recovered_from_a_dead_window_but_not_from_a_live_one(new_user, balls):
    first = new_user()
    first.show(balls)
    edit(first)
    kept = first.window.recovery.path
    first.until(kept.exists)
    second = new_user()
    assert not second.window.recovery.offer()
    # What a crash leaves is the file with no live process behind its lock.
    shutil.copy(kept, kept.with_stem("crashed"))
    second.answering(second.window.recovery.offer, "Recover")
    assert np.array_equal(second.cloud.labels, first.cloud.labels)
    assert second.window.isWindowModified()
    for user in (first, second):
        user.answering(user.window.close, "Discard")
        user.window.join()
    assert not list(kept.parent.iterdir())


def test_a_job_shows_progress_and_can_be_cancelled(user, models, balls):
    user.show(balls)
    models.gate.clear()
    user.press("S")
    user.until(lambda: user.window.status.progress.value() == 50)
    assert user.window.status.job.text() == "Thinking…"
    user.click(user.window.status.cancel)
    assert not user.window.status.progress.isVisible()
    user.press("I")
    user.until(lambda: len(models.calls) == 2)
    assert user.cloud is balls


def test_a_worker_changes_the_scene_only_through_the_gui_thread(user, models, balls, monkeypatch):
    threads, show, segment = {"scene": set(), "document": set(), "model": set()}, Scene.show, Engine.segment

    def note(where):
        threads[where].add(threading.current_thread())

    monkeypatch.setattr(Scene, "show", lambda *given: note("scene") or show(*given))
    monkeypatch.setattr(Engine, "segment", lambda *given: note("model") or segment(*given))
    user.document.watch(lambda: note("document"))
    user.show(balls)
    user.press("S")
    user.wait()
    user.drawn()
    assert threads["scene"] == threads["document"] == {threading.main_thread()} != threads["model"]


def test_a_fault_in_a_model_is_a_message_and_a_log_entry(user, balls, monkeypatch, caplog):
    monkeypatch.setattr(Engine, "segment", lambda *_: 1 / 0)
    user.show(balls)
    user.press("S")
    user.wait()
    assert "ZeroDivisionError" in user.errors.pop()
    assert "Traceback" in caplog.text


def test_a_models_notice_is_shown(user, balls, monkeypatch):
    monkeypatch.setattr(Engine, "segment", lambda _, cloud, progress: cloud.with_notice("It finished on the CPU."))
    user.show(balls)
    user.press("S")
    user.wait()
    assert [card.text for card in user.window.messages.cards] == ["It finished on the CPU."]


def test_no_key_is_bound_twice_and_help_lists_them_all(user):
    actions = user.window.menus.actions.values()
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys))
    for command in ("shortcuts", "log", "about", "manual"):
        user.window.run(command)
    table = user.window.findChildren(QDialog)[0].findChild(QTreeWidget)
    listed = {table.topLevelItem(row).text(1) for row in range(table.topLevelItemCount())}
    assert listed >= {action.shortcut().toString() for action in actions if action.shortcuts()}
