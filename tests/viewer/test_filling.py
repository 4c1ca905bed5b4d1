import numpy as np
import pytest
import trimesh
from PyQt6.QtCore import Qt
from scipy.spatial import KDTree

from medpoints.app.workers.models import Engine
from medpoints.core import MedPointsError, load, measure, save
from medpoints.core.anatomy.colours import GENERATED
from medpoints.resources import SAMPLE_LABEL_MAP

LIVER = (50, 40, 0)


@pytest.fixture
def tool(user, models, balls):
    user.show(balls)
    user.press("M")
    return user.window.fill_tool


def test_an_engineer_fills_a_mesh_in_millimetres_and_exports_the_patch(user, models, tmp_path):
    trimesh.creation.icosphere(3, radius=40).export(tmp_path / "bone.stl")
    user.drop(tmp_path / "bone.stl")
    user.wait()
    tool = user.window.fill_tool
    user.press("M")
    user.click((0, 40, 0))
    user.wait()
    assert tool.errors.topLevelItem(0).text(1).endswith(" units")
    user.click(tool.unit_prompt.button)
    user.choose(tool.size_control.measure, "Radius")
    user.click(tool.size_control.number)
    user.press("Ctrl+A")
    user.qtbot.keyClicks(tool.size_control.number, "15")
    user.press("Return")
    user.wait()
    assert (tool.sphere.radius, user.cloud.generated) == (15, None)
    assert tool.errors.topLevelItem(0).text(2) == "0.5 mm"
    user.answering(lambda: user.window.run("export_patch_surface"), tmp_path / "patch")
    patch = trimesh.load_mesh(tmp_path / "patch.stl")
    assert patch.area == pytest.approx(np.pi * 15**2, rel=0.15)
    assert np.linalg.norm(patch.vertices - (0, 0.5, 0), axis=1) == pytest.approx(40, abs=0.7)
    user.press("Return")
    user.answering(lambda: user.window.run("export_patch"), tmp_path / "patch.ply")
    assert np.array_equal(load(tmp_path / "patch.ply").points, user.cloud.points[user.cloud.generated])


def test_a_drag_rotates_and_only_a_click_masks(user, tool, models):
    user.drag(LIVER, (40, 40, 0), (30, 40, 0))
    assert user.stage.view.camera.axes[2][0] > 0.1
    assert not models.calls
    user.press("1")
    user.click(LIVER)
    user.wait()
    assert len(tool.fill.completion.removed) == 300


def test_the_mask_follows_the_cursor_and_is_not_itself_picked(user, tool):
    user.click(LIVER)
    user.wait()
    beside = (50 + 24, 32, 0)
    user.hover(beside)
    pointer = user.pane.pointer(user.pane.mapFrom(user.window, user.spot(beside)).toPointF())
    placed, following = tool.cursor_marks(pointer)
    assert placed.centre == pytest.approx(LIVER, abs=3)
    assert following.centre == pytest.approx(beside, abs=4)
    user.click(beside)
    assert tool.sphere.centre == pytest.approx(following.centre)


def test_superseded_requests_are_dropped_and_enter_takes_the_last(user, tool, models, balls):
    models.gate.clear()
    user.click(LIVER)
    user.until(lambda: models.calls)
    user.press("]", "]", "]", "[", "Return")
    last = tool.sphere
    assert len(user.window.context.inference.jobs) == 1
    models.gate.set()
    user.wait()
    assert last.radius > 1.25 * models.calls[0][2].radius
    assert user.cloud.generated.sum() == last.contains(balls.points).sum()


def test_an_accepted_fill_is_drawn_as_generated_and_can_be_undone(user, tool, balls):
    user.click(LIVER)
    user.wait()
    user.press("Return")
    user.stage.set_view(shading=False)
    x, y = user.pixel(LIVER).astype(int)
    assert tuple(user.drawn()[y, x]) == GENERATED
    user.press("Ctrl+Z")
    assert user.cloud is balls


def test_escape_discards_the_preview(user, tool, balls):
    user.click(LIVER)
    user.wait()
    user.press("Esc", "Return")
    assert user.cloud is balls
    assert list(user.pane.picture.dots) == ["0"]


def test_control_click_moves_the_mask_off_the_surface(user, tool):
    user.click(LIVER)
    depth = tool.sphere.centre[1]
    user.click((50, 0, 46), Qt.KeyboardModifier.ControlModifier)
    assert tool.sphere.centre == pytest.approx((50, depth, 46), abs=0.5)


def test_finding_no_hole_says_so_and_changes_nothing(user, tool, balls):
    user.click(tool.find_button)
    user.wait()
    user.press("Return")
    assert tool.outcome.text() == "No hole was found."
    assert user.cloud is balls


def test_a_refused_mask_takes_the_old_preview_away(user, tool, balls, monkeypatch):
    def refuse(*_):
        raise MedPointsError("Too few points are left.")

    user.click(LIVER)
    user.wait()
    monkeypatch.setattr(Engine, "complete", refuse)
    user.press("]")
    user.wait()
    user.press("Return")
    assert tool.outcome.text() == "Too few points are left."
    assert user.cloud is balls


def test_export_asks_about_a_preview(user, tool, tmp_path):
    user.click(LIVER)
    user.wait()
    user.answering(lambda: user.press("Ctrl+E"), "Accept the fill", tmp_path / "out.ply")
    assert load(tmp_path / "out.ply").generated.sum() == 300


def test_opening_a_reference_keeps_the_preview_and_only_it_gives_an_error(user, tool, balls, tmp_path):
    user.click(LIVER)
    user.wait()
    sphere = tool.sphere
    assert tool.errors.headerItem().text(0) == "Distance"
    save(balls, tmp_path / "intact.ply")
    user.drop(tmp_path / "intact.ply")
    user.wait()
    assert (tool.has_preview, tool.sphere, user.cloud) == (True, sphere, balls)
    user.choose(tool.truth, "intact")
    user.wait()
    assert tool.errors.headerItem().text(0) == "Error"


@pytest.fixture
def organs(user):
    """The sample's liver, spleen and left kidney, which its scan cuts off, with the real model."""
    chest = load(SAMPLE_LABEL_MAP)
    labels = [label for name in ("liver", "spleen", "kidney_left") for label in chest.labels_named(name)]
    user.show(chest.subset(np.isin(chest.labels, labels)))
    user.press("M")
    return user.window.fill_tool


def volumes_in(tool):
    return [float(tool.volumes.topLevelItem(row).text(1).split()[0].replace(",", "")) for row in range(2)]


def test_a_label_maps_fill_is_previewed_as_the_surface_that_is_accepted(user, organs):
    before, pixel = measure(user.cloud["liver"])[0].volume_ml, user.pixel_of("liver")
    user.click(pixel)
    user.wait()
    dots, shown = user.pane.picture.dots, volumes_in(organs)
    assert user.pane.picture.key.title == "Generated, by uncertainty"
    assert all(each.surface or not each.size for each in dots.values())
    assert 0 < dots["0"].colours[:, 3].max() < 255
    user.stage.set_view(shading=False)
    user.choose(organs.heat_map, "Nothing")
    assert np.abs(user.drawn()[pixel[::-1]] - GENERATED).max() < 20  # under the others' veil
    user.press("]", "[")
    user.wait()
    assert user.pane.picture.dots["0"] is dots["0"]
    preview = organs.fill.surface.shell.vertices.points
    user.press("Return")
    user.wait()
    assert shown == pytest.approx([before, measure(user.cloud["liver"])[0].volume_ml], abs=1)
    assert tuple(user.drawn()[pixel[::-1]]) == GENERATED
    assert KDTree(user.document.active.skin.fine.vertices.points).query(preview)[0].mean() < 0.5


def test_a_structure_that_is_cut_off_is_offered_until_it_has_been_completed(user, organs, tmp_path):
    assert [organs.cut_off.itemText(place) for place in range(organs.cut_off.count())] == ["kidney_left"]
    user.click(organs.edge_button)
    user.wait()
    before, after = volumes_in(organs)
    assert 1.05 * before < after < 2 * before and not organs.errors.isVisible()
    user.answering(lambda: user.window.run("export_patch_surface"), tmp_path / "patch")
    assert trimesh.load_mesh(tmp_path / "patch.stl").bounds[1, 2] < user.cloud.points[:, 2].min() + 3
    user.press("Return")
    assert not organs.edge_button.isVisible()
    user.press("Ctrl+Z")
    assert organs.edge_button.isVisible()
