import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QSpinBox

from medpoints.app.document import placement
from medpoints.app.scene import scene
from medpoints.app.widgets.overlay import marker_spots
from medpoints.core import Cloud, load
from medpoints.core.data.space import Basis


def picked(user, target):
    x, y = target if len(target) == 2 else user.pixel(target)
    return user.pane.pointer(QPointF(x, y)).hit


def test_a_click_on_two_parallel_sheets_picks_the_front_one(user):
    """The front sheet is the sparser, so that the one behind is nearer most clicks."""
    front, back = (np.mgrid[0:40:step, y : y + 1, 0:40:step].reshape(3, -1).T for step, y in ((1.25, 8), (1.0, 0)))
    user.show(Cloud(np.concatenate([back, front])))
    for x, z in np.random.default_rng(0).uniform(5, 35, (40, 2)):
        assert picked(user, (x, 0, z)).world == pytest.approx((x, 8, z), abs=0.63)
    user.press("2")
    assert picked(user, (20, 0, 20)).world[1] == 0


def test_points_a_hundredth_apart_at_ten_million_stay_distinct(user, tmp_path):
    points = 1e7 + 0.01 * np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0]])
    user.show(Cloud(points, colours=255 * np.eye(3)))
    drawn = user.drawn()
    for row, point in enumerate(points):
        x, y = user.pixel(point).astype(int)
        assert drawn[y, x].argmax() == row
        assert drawn[y, x].min() == 0
        assert picked(user, point).row == row
    user.answering(lambda: user.press("Ctrl+E"), tmp_path / "far.ply")
    assert np.array_equal(load(tmp_path / "far.ply").points, points)


def test_the_mouse_works_as_in_slicer(user, balls):
    user.show(balls)
    before = user.pixel((50, 40, 0))
    user.drag((100, 100), (130, 120), button=Qt.MouseButton.MiddleButton)
    assert user.pixel((50, 40, 0)) - before == pytest.approx((30, 20))
    reach = user.stage.view.camera.reach
    user.drag((100, 100), (100, 160), button=Qt.MouseButton.RightButton)
    assert user.stage.view.camera.reach < reach
    user.press("F")
    near = user.pixel((0, 40, 0))
    user.drag((100, 100), (120, 130))
    assert (user.pixel((0, 40, 0)) > near + 3).all()


def test_pyvistas_own_keys_do_nothing(user, balls):
    user.show(balls)
    before = user.drawn()
    for key in "qwe+-":
        user.qtbot.keyClick(user.pane.canvas, key)
    assert np.array_equal(user.drawn(), before)
    assert not user.pane.canvas.render_timer.isActive()


def test_standard_views_follow_the_patient(user, balls):
    user.show(balls.replace(space=balls.space.with_frame("LSA", Basis.INFERRED)))
    user.press("1")
    assert np.array_equal(user.stage.view.camera.axes, np.eye(3))
    spot = dict(marker_spots(user.stage.view.camera, user.pane.extent, user.document.active))["L"]
    user.click((spot.x(), spot.y()))
    assert user.stage.view.camera.axes[2].tolist() == [1, 0, 0]


def test_the_clipping_plane_opens_the_shape_to_the_eye_and_the_cursor(user, balls):
    user.show(balls)
    user.press("C")
    assert picked(user, (50, 0, 0)).world[1] < -35
    user.window.clip_bar.position.setValue(0)
    assert np.ptp(user.drawn(), axis=1).max() < 4
    user.press("C")
    assert picked(user, (50, 0, 0)).world[1] > 35


def test_the_ruler_measures_between_clouds_in_different_frames(user, balls):
    other = Cloud(balls.points[1500:] * (-1e-3, -1e-3, 1e-3), frame="LPS", mm_per_unit=1000)
    user.show(balls.subset(np.arange(1500)), other)
    user.press("R")
    user.click((50, 40, 0))
    user.click((-50, 25, 0))
    number, unit = user.stage.tool.table.topLevelItem(0).text(1).split()
    assert (float(number), unit) == (pytest.approx(101, abs=3), "mm")


def test_a_large_cloud_is_thinned_only_while_moving_and_edited_whole(user, balls, monkeypatch):
    monkeypatch.setattr(placement, "PREVIEW_POINTS", 500)
    monkeypatch.setattr(scene, "LONGEST_FRAME_SECONDS", np.inf)
    user.show(balls)
    user.stage.move_camera(user.stage.view.camera)
    user.drawn()
    assert user.pane.scene.points_drawn == 500
    user.until(lambda: user.pane.scene.points_drawn == 3000)
    user.press("L")
    user.click((-50, 25, 0), Qt.KeyboardModifier.ControlModifier)
    user.stage.keep_moving()
    user.drag((95, 0, 45), (5, 0, 45), (5, 0, -45), (95, 0, -45))
    assert (user.cloud.labels == 2).all()


def test_a_slow_machine_keeps_a_large_cloud_thinned_unless_asked(user, balls, monkeypatch):
    monkeypatch.setattr(placement, "PREVIEW_POINTS", 500)
    monkeypatch.setattr(scene, "LONGEST_FRAME_SECONDS", 0)
    user.show(balls)
    for _ in range(3):
        user.drawn()
    assert user.pane.scene.points_drawn == 500
    user.window.run("every_point")
    user.drawn()
    assert user.pane.scene.points_drawn == 3000


def test_a_screenshot_has_the_points_and_the_theme(user, balls, tmp_path):
    user.show(balls)
    user.window.run("light")
    user.answering(lambda: user.press("Ctrl+P"), tmp_path / "view")
    image = QImage(str(tmp_path / "view.png"))
    liver = image.pixelColor(*user.pixel((50, 40, 0)).astype(int).tolist())
    assert liver.red() > 1.5 * liver.blue()
    assert image.pixelColor(2, 2).lightness() > 200


def test_a_picture_has_its_chosen_size_a_clear_ground_and_a_legend(user, balls, tmp_path):
    def fill_in(dialog):
        for box, value in zip(dialog.findChildren(QSpinBox), (1001, 500), strict=True):
            box.setValue(value)

    user.show(balls)
    before = user.drawn()
    user.answering(lambda: user.press("Ctrl+Shift+P"), fill_in, tmp_path / "figure")
    pixels = np.asarray(Image.open(tmp_path / "figure.png"))
    assert pixels.shape == (500, 1001, 4)
    assert not pixels[:5, :, 3].any()
    red, _, blue, alpha = pixels[250, 340].tolist()
    assert (alpha, red > 1.5 * blue) == (255, True)
    for label in (1, 2):
        assert (pixels[:, 900:] == (*balls.labelling.palette[label], 255)).all(axis=2).sum() > 30
    assert np.array_equal(user.drawn(), before)
