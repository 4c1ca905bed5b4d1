import numpy as np
import pytest

from medpoints.app.document.picture import Pins
from medpoints.app.document.scans import UNREAD

LIVER = (50, 40, 0)


def captions(user):
    return [pane.picture.caption for pane in user.stage.panes if pane.isVisible()]


def rows(table):
    items = map(table.topLevelItem, range(table.topLevelItemCount()))
    return [[item.text(column) for column in range(table.columnCount())] for item in items]


def test_two_scans_play_side_by_side_with_one_camera(user, balls):
    user.show(balls)
    user.press("O")
    user.wait()
    tool = user.stage.tool
    assert captions(user) == ["z-order", "inside-out"]
    assert tool.left.count() == 9
    user.choose(tool.right, "z-order")
    user.wait()
    user.drag((20, 20), (50, 40), (70, 60))
    left, right = (pane.canvas.renderer.GetActiveCamera() for pane in user.stage.panes)
    user.stage.screenshot()
    assert left.GetDirectionOfProjection() == pytest.approx(right.GetDirectionOfProjection())
    assert left.GetDirectionOfProjection()[0] != 0
    user.press("Return")
    user.until(lambda: 0 < tool.position.value() < 1000)
    user.press("Return")
    assert tool.play.text() == "Play"
    tool.position.setValue(500)
    dots = user.pane.picture.dots["scan"]
    assert 0.3 < np.mean((dots.colours[:, :3] == UNREAD).all(axis=1)) < 0.7
    user.click(LIVER)
    assert user.pane.picture.key.title == "Reaches it"
    assert np.linalg.norm(user.pane.picture.marks[0].positions - LIVER) < 15
    for view, caption in (("Δ, the step", "z-order"), ("The labels without it", "Without z-order")):
        user.choose(tool.view, view)
        user.wait()
        assert captions(user) == [caption] * 2
    assert "of the labels change" in tool.note.text()
    user.press("Esc")
    assert captions(user) == [""]


def test_a_click_shows_a_points_neighbours_at_each_level(user, models, balls):
    user.show(balls)
    user.press("H")
    user.wait()
    user.click(LIVER)
    pins = [mark.positions for mark in user.pane.picture.marks if isinstance(mark, Pins)]
    assert [len(each) for each in pins] == [32, 16, 1]
    assert np.linalg.norm(pins[2] - LIVER) < 15
    assert user.pane.picture.key.title == "Neighbours by feature"
    assert len(user.pane.picture.dots["level"].placement) == 188
    user.press("[")
    assert user.pane.picture.key.title == "Neighbours by position"
    assert len(user.pane.picture.dots["level"].placement) == 750


def test_a_student_compares_two_models_at_every_task(user, models, balls, tmp_path):
    user.show(balls)
    user.press("K")
    user.wait()
    tool = user.stage.tool
    assert captions(user) == ["Shipped model", "File's labels"]

    def compare_with(task):
        (path := tmp_path / "mine" / f"{task}.safetensors").parent.mkdir(exist_ok=True)
        path.touch()
        user.answering(lambda: user.click(tool.open_button), path)

    compare_with("segment")
    assert captions(user) == ["Shipped model", "mine/segment"]
    assert rows(tool.table)[1] == ["liver", "0.93", "0.86"]
    user.click(tool.only_differences)
    shown = user.stage.panes[1].picture.dots["cloud"].colours[:, 3] > 0
    x, _, z = balls.points.T
    assert np.array_equal(shown, (x > 0) & (z > 20) & (z <= 30))
    compare_with("classify")
    assert tool.outcome.text() == "The left says liver; the right says rib."
    compare_with("complete")
    user.click(LIVER)
    user.wait()
    assert rows(tool.table)[1] == ["Fill, mean", "0.5 mm", "0.5 mm"]
    assert user.cloud is balls


def test_the_chosen_model_and_device_are_used_and_named(user, models, balls, tmp_path):
    user.show(balls)
    user.window.models.start()
    user.wait()
    assert "A card" in user.window.status.device.text()
    menu = user.window.menus.by_title["Device"]
    menu.aboutToShow.emit()
    next(action for action in menu.actions() if action.text() == "CPU").trigger()
    user.drop(weights := tmp_path / "segment.safetensors")
    user.wait()
    user.press("S")
    user.wait()
    assert (models.calls[0][1].model, models.calls[0][1].device) == (str(weights), "cpu")
    assert "/segment  ·  Device: CPU" in user.window.status.device.text()
