import numpy as np
import pytest
import trimesh

from medpoints.core import load
from medpoints.core.formats.objects import as_cloud


@pytest.fixture
def tool(user):
    rod = trimesh.creation.capsule(90, 12).apply_scale((1.2, 1, 1))
    user.show(as_cloud(rod).replace(name="rod", mm_per_unit=1))
    user.press("P")
    return user.window.tools["implant"]


def test_a_planned_resection_is_previewed_exported_and_kept(user, tool, tmp_path):
    tool.find_button.click()
    user.wait()
    assert "Nothing seems to be missing" in tool.outcome.text() and not tool.piece_button.isEnabled()

    tool.discard_button.click()
    tool.marker.radius.setValue(20)
    tool.resect.click()
    user.click(user.cloud.points[np.abs(user.cloud.points[:, 2]).argmin()])
    assert tool.region.radius == 20 and abs(tool.region.centre[2]) < 15
    for box, value in zip(tool.marker.centre, (0, 0, 3), strict=True):
        box.setValue(value)
    user.wait()
    shown, bone = tool.preview.cloud, user.cloud
    assert " ml" in tool.outcome.text() and len(tool.pictures()[0].dots["implant"].placement) == len(shown)

    assert tool.checks.text().count("Pass, ") == 4
    tip, tail = tool.preview.arrows()[0].ends[0]
    assert (tip - tail) / 30 == pytest.approx([box.value() for box in tool.insertion.boxes], abs=0.01)
    user.choose(tool.heat_map, "its thickness")
    assert tool.pictures()[0].key.title == "Generated, by its thickness"

    user.answering(tool.piece_button.click, tmp_path / "piece.stl")
    saved = load(tmp_path / "piece.stl")
    assert saved.is_generated.all()
    corners = [each.mesh.vertices.points[each.mesh.triangles()] for each in (saved, shown)]
    np.testing.assert_allclose(*corners, atol=1e-4)

    tool.accept_button.click()
    assert [layer.cloud for layer in user.document.layers] == [bone, shown] and tool.preview is None


def test_a_changed_setting_takes_the_old_preview_away(user, tool):
    tool.overlay_button.click()
    user.wait()
    assert "mirrored" in tool.outcome.text() and tool.pictures()[0].key.title == "The guide, by distance"
    tool.clearance.setValue(0.5)
    assert tool.preview is None and not tool.accept_button.isEnabled()
    user.wait()


def test_a_line_across_the_bone_sets_a_plane_and_a_draft_comes_first(user, tool):
    user.stage.face("A")
    user.choose(tool.marker.kind, "a plane")
    tool.marker.length.setValue(20)
    tool.resect.click()
    seen = []
    user.window.context.inference.changed.connect(lambda: seen.append((tool.preview, tool.accept_button.isEnabled())))
    user.drag(*(user.document.active.placement.to_world(np.array([x, 0.0, 10])) for x in (-30, 0, 30)))
    user.wait()
    assert tool.region.normal == pytest.approx((0, 0, 1), abs=0.02)
    heights = tool.preview.cloud.points[:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((10, 30), abs=1.5)
    assert {keepable for preview, keepable in seen if preview and preview.is_draft} == {False}


def test_two_lines_set_two_planes_that_face_each_other(user, tool):
    user.stage.face("A")
    user.choose(tool.marker.kind, "two planes")
    tool.resect.click()
    for height, slope in ((-10, 0), (15, 0.3)):
        assert tool.region is None
        line = [np.array([x, 0.0, height + slope * x]) for x in (-30, 0, 30)]
        user.drag(*map(user.document.active.placement.to_world, line))
    user.wait()
    assert tool.region.first.normal[2] > 0.99 and tool.region.second.normal[0] == pytest.approx(0.29, abs=0.03)
    heights = tool.preview.cloud.points[:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((-10, 19), abs=1.5)


def test_a_painted_stroke_is_cut_out_and_replaced(user, tool):
    user.stage.face("A")
    user.choose(tool.marker.kind, "paint")
    tool.resect.click()
    user.drag(*(user.document.active.placement.to_world(np.array([0.0, 0, z])) for z in range(-10, 11, 2)))
    user.wait()
    assert len(tool.region.dabs) > 4 and 0.5 < tool.preview.implant.volume_ml < 1.5


def test_a_workspace_keeps_the_mark_and_the_options(user, new_user, tool, tmp_path):
    tool.marker.radius.setValue(20)
    tool.resect.click()
    tool.clearance.setValue(0.4)
    tool.insertion.boxes[0].setValue(1)
    tool.marker.move_to(np.array([0, 0, 3.0]))
    user.wait()
    user.answering(lambda: user.press("Ctrl+S"), tmp_path / "work.medpoints")
    again = new_user()
    again.drop(tmp_path / "work.medpoints")
    again.wait()
    own = again.stage.tool
    assert (own.region, own.clearance.value(), own.resect.isChecked()) == (tool.region, 0.4, True)
    assert own.insertion.direction == tuple(own.preview.implant.direction) == (1, 0, 0)
    assert own.outcome.text() == tool.outcome.text() and own.piece_button.isEnabled()
