import numpy as np
from PyQt6.QtCore import QPointF, Qt

from medpoints.core import Cloud, load, save

LIVER, SPLEEN = (50, 40, 0), (-50, 25, 0)


def listed(user):
    rows = user.window.structures.rows
    return [[rows.index(row, column).data() for column in range(3)] for row in range(rows.rowCount())]


def test_a_researcher_corrects_the_doubtful_points_and_exports_each_organ(user, models, balls, tmp_path):
    save(Cloud(balls.points), tmp_path / "torso.csv")
    user.drop(tmp_path / "torso.csv")
    user.wait()
    user.press("S")
    user.wait()
    assert user.window.clouds.frame.currentText() == "RAS (inferred)"
    user.press("L")
    user.click(LIVER, Qt.KeyboardModifier.ControlModifier)
    user.click(user.window.clouds.only_doubtful)
    width, height = user.pane.extent
    user.drag((5, 5), (width - 5, 5), (width - 5, height - 5), (5, height - 5))
    assert not user.document.active.shown.any()
    user.export(tmp_path, "the points", "each", "PLY")
    for name, label in (("liver", 1), ("spleen", 2)):
        exported = load(tmp_path / "torso_structures" / f"{name}.ply")
        assert np.array_equal(exported.points, balls.points[balls.labels == label])

    user.export(tmp_path, "the points", "each", "PLY")
    assert (tmp_path / "torso_structures_2" / "liver.ply").exists()


def test_a_stroke_of_the_brush_paints_the_near_side_and_is_one_step(user, balls):
    user.show(balls)
    user.press("B")
    user.click(SPLEEN, Qt.KeyboardModifier.ControlModifier)
    camera = user.stage.view.camera
    user.drag((35, 37, 0), (45, 40, 0), (65, 37, 0))
    painted = balls.points[user.cloud.labels != balls.labels]
    assert painted[:, 1].min() > 20
    assert np.diff(np.sort(painted[:, 0])).max() < 3
    assert np.ptp(painted[:, 0]) > 30
    assert user.stage.view.camera is camera
    user.press("Ctrl+Z")
    assert user.cloud is balls
    user.press("Ctrl+Shift+Z")
    assert user.cloud is not balls


def test_the_lasso_spares_what_is_clipped(user, balls):
    user.show(balls)
    user.press("L")
    user.click(SPLEEN, Qt.KeyboardModifier.ControlModifier)
    user.press("C")
    user.drag((95, 0, 45), (5, 0, 45), (5, 0, -45), (95, 0, -45))
    assert np.array_equal(user.cloud.labels[:1500] == 2, balls.points[:1500, 1] <= user.stage.view.clip.offset)


def test_the_list_searches_isolates_and_scores(user, models, balls):
    user.show(balls)
    user.press("S")
    user.wait()
    assert listed(user) == [["liver", "1,313", "0.93"], ["spleen", "1,687", "0.94"]]
    x, y = user.pixel(SPLEEN).astype(int)
    before = user.drawn()
    user.press("Ctrl+F")
    user.qtbot.keyClicks(user.window.structures.search, "LIV")
    user.press("Return")
    assert [row[0] for row in listed(user)] == ["liver"]
    user.press("/")
    assert np.abs(user.drawn()[y, x] - before[y, x]).max() > 40
    user.press("I")
    user.wait()
    assert models.calls[-1][2] == 1313
    assert [name.text() for name, _, _ in user.window.identified.rows] == ["liver", "spleen", "kidney", "heart", "lung"]
    user.press("A")
    assert np.array_equal(user.drawn()[y, x], before[y, x])


def test_a_click_chooses_a_structure_to_hide_or_rename(user, balls):
    user.show(balls)
    user.click(SPLEEN)
    user.answering(user.window.structures.rename, "<b>Milz</b>")
    assert user.cloud.label_names[2] == "<b>Milz</b>"
    assert user.window.inspect_tool.name.text() == "<b>Milz</b>"
    assert user.window.inspect_tool.name.textFormat() == Qt.TextFormat.PlainText
    user.click(SPLEEN)
    user.press("X")
    assert np.array_equal(user.document.active.shown, balls.labels == 1)


def test_hiding_a_structure_does_not_change_what_the_brush_paints(user, balls):
    user.show(balls)
    user.press("B")
    user.click_structure("liver")
    user.click_structure("spleen", across=10)
    assert user.document.active.hidden == {2}
    assert user.stage.tool.target.currentText() == "liver"


def test_a_late_segmentation_never_overwrites_an_edit(user, models, balls):
    user.show(balls)
    models.gate.clear()
    user.press("S")
    user.choose(user.window.clouds.unit, "centimetres")
    models.gate.set()
    user.wait()
    assert user.cloud.mm_per_unit == 10
    assert "changed while it was being segmented" in user.notices[-1]


def test_the_user_overrides_an_inferred_frame(user, models, balls):
    user.show(Cloud(balls.points))
    user.press("S")
    user.wait()
    assert "infers that the frame is RAS" in user.notices[-1]
    user.choose(user.window.clouds.frame, "LPS (DICOM, Slicer)")
    assert (user.cloud.frame, user.cloud.inferred) == ("LPS", {"mm_per_unit"})
    # The liver was at +x, which is now the patient's left, and so on the right of the screen.
    hit = user.pane.pointer(QPointF(*user.pixel((-50, 0, 0)))).hit
    assert user.pixel(hit.world)[0] > user.pane.width() / 2
    assert hit.row < 1500


def test_the_shipped_model_goes_by_structure_unless_told_and_any_other_as_it_was_trained(user, balls, monkeypatch):
    ways = []
    monkeypatch.setattr("medpoints.core.segment", lambda cloud, by, **_: ways.append(by) or cloud)
    user.show(balls)
    for command, weights in (("inspect", None), ("by_class", None), ("inspect", "own")):
        user.window.run(command)
        user.window.context.choose_weights("segment", weights)
        user.press("S")
        user.wait()
    assert ways == ["structure", "class", None]
    assert not user.window.menus.actions["by_class"].isEnabled()
