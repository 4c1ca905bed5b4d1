from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PyQt6.QtCore import QPointF, Qt

from medpoints.app.document import skin
from medpoints.core import Cloud
from medpoints.core.anatomy.colours import GENERATED

LIVER, SPLEEN = (50, 30, 0), (-49, 14, 0)


@pytest.fixture
def shown(user, organs):
    user.drop(organs)
    user.wait()
    user.stage.set_view(shading=False)
    return user


def colour_at(user, world):
    user.until(lambda: not user.stage.view.moving)
    x, y = user.pixel(world).astype(int)
    return tuple(user.drawn()[y, x])


def picked(user, world):
    return user.pane.pointer(QPointF(*user.pixel(world))).hit


def test_a_label_map_is_a_surface_with_its_points_one_key_away(shown):
    user, scene = shown, shown.pane.scene
    for as_points in (False, True, False):
        assert colour_at(user, LIVER) == user.cloud.labelling.palette[1]
        assert (scene.points_drawn > 0, scene.triangles_drawn > 0) == (as_points, not as_points)
        user.press("D")


def test_a_cut_is_capped_and_the_cap_is_picked(shown):
    user = shown
    user.stage.set_view(shading=True)
    user.press("C")
    assert colour_at(user, (60, 0, 10)) == user.cloud.labelling.palette[1]
    hit = picked(user, (60, 0, 10))
    assert hit.world == pytest.approx((60, user.stage.view.clip.offset, 10), abs=0.3)
    assert user.cloud.labels[hit.row] == 1


def test_an_open_surface_gets_no_cap(user, tmp_path):
    ball = trimesh.creation.icosphere(3, radius=40)
    ball.update_faces(ball.triangles_center[:, 2] < 20)
    ball.export(tmp_path / "bowl.stl")
    user.drop(tmp_path / "bowl.stl")
    user.wait()
    user.press("C")
    assert picked(user, (0, 0, 0)).world[1] == pytest.approx(-40, abs=1)


def test_a_see_through_structure_shows_and_gives_way_to_what_is_behind(shown):
    user, palette = shown, shown.cloud.labelling.palette
    user.press("4")
    user.click((80, 8, 8))
    user.window.structures.opacity.setValue(20)
    seen = np.array(colour_at(user, (80, 8, 8)))
    assert 3 < np.abs(seen - palette[2]).max() < np.abs(seen - palette[1]).max()
    assert user.cloud.labels[picked(user, (80, 8, 8)).row] == 2
    assert user.cloud.labels[picked(user, (80, 25, 25)).row] == 1


def test_the_brush_takes_a_whole_face_of_a_mesh_of_twelve_triangles(user, tmp_path):
    trimesh.creation.box((60, 60, 60)).export(tmp_path / "box.stl")
    user.drop(tmp_path / "box.stl")
    user.wait()
    user.stage.set_view(shading=False)
    user.press("B")
    user.stage.tool.target.setEditText("liver")
    user.drag((-3, 30, 22), (3, 30, 22))
    user.wait()
    palette = user.cloud.labelling.palette
    assert (colour_at(user, (0, 30, 10)), colour_at(user, (0, 30, -10))) == (palette[1], palette[0])
    assert user.cloud.mesh.face_labels.sum() == 1


def test_a_fill_takes_the_surfaces_place_in_magenta(shown, models):
    user = shown
    user.press("M")
    user.click(LIVER)
    user.wait()
    user.press("Return")
    user.wait()
    assert colour_at(user, LIVER) == GENERATED
    assert user.cloud.generated[picked(user, LIVER).row]
    assert colour_at(user, SPLEEN) == user.cloud.labelling.palette[2]
    assert user.pane.scene.points_drawn == 0


def test_the_ruler_measures_the_surface_and_follows_the_unit(shown):
    user = shown
    user.press("R")
    user.click(LIVER)
    user.click(SPLEEN)
    user.choose(user.window.clouds.unit, "centimetres")
    assert float(user.stage.tool.table.topLevelItem(0).text(1).split()[0].replace(",", "")) == pytest.approx(
        1003, abs=8
    )
    assert picked(user, np.multiply(LIVER, 10)).world[1] == pytest.approx(300, abs=3)


def test_a_large_mesh_is_drawn_thinned_and_exported_whole(user, organs, tmp_path, monkeypatch):
    monkeypatch.setattr(skin, "TRIANGLES_AT_REST", 4000)
    monkeypatch.setattr(skin, "TRIANGLES_IN_MOTION", 1000)
    user.drop(organs)
    user.wait()
    user.drawn()
    assert 2000 < user.pane.scene.triangles_drawn < 6000
    user.drag((100, 100), (130, 120), button=Qt.MouseButton.MiddleButton)
    user.stage.set_view(moving=True)
    user.drawn()
    assert 300 < user.pane.scene.triangles_drawn < 1500
    user.export(tmp_path / "whole.stl", "the surface")
    assert len(trimesh.load_mesh(tmp_path / "whole.stl").faces) > 13_000


def test_randomly_spread_points_leave_no_pinholes(user):
    sheet = np.random.default_rng(0).uniform(0, 100, (6000, 3)) * (1, 0, 1)
    user.show(Cloud(sheet))
    layer = user.document.active
    user.document.restyle(replace(layer, placement=layer.placement.with_normals(layer.cloud)))
    user.stage.set_view(shading=False)
    (right, bottom), (left, top) = user.pixel((5, 0, 5)).astype(int), user.pixel((95, 0, 95)).astype(int)
    assert (user.drawn()[top:bottom, left:right, 0] < 100).mean() < 2e-4
