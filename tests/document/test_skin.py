from dataclasses import replace

import numpy as np
import pytest
import trimesh

from medpoints.app.document.layer import Layer
from medpoints.app.document.workspace import Workspace, load_workspace, save_workspace
from medpoints.app.scene.camera import Clip
from medpoints.app.scene.caps import cap_of
from medpoints.app.scene.painting import painted
from medpoints.core import Cloud, Mesh
from medpoints.core.anatomy.colours import GENERATED
from medpoints.core.convert.sampling import sample_mesh
from medpoints.core.geometry.sampling import triangle_areas


def layer_of(shape, points=4096, **details):
    return Layer.of(sample_mesh(Mesh.of_triangles(Cloud(shape.vertices, **details), np.array(shape.faces)), points))


def coat_of(layer):
    return painted(layer.skin.fine, layer.drawing[0])


def areas(coat):
    return triangle_areas(coat.offsets, coat.triangles)


@pytest.fixture
def ball():
    return trimesh.creation.icosphere(3, radius=40)


def test_a_border_is_sharp_and_loses_no_surface(ball):
    layer = layer_of(ball)
    layer = Layer.of(layer.cloud.replace(labels=1 + (layer.cloud.points[:, 2] > 20)))
    coat = coat_of(layer)
    corners = coat.colours[coat.triangles]
    assert (corners == corners[:, :1]).all()
    assert areas(coat).sum() == pytest.approx(ball.area, rel=1e-4)
    above = (corners[:, 0, :3] == layer.labelling.palette[2]).all(axis=1)
    assert areas(coat)[above].sum() == pytest.approx(ball.area / 4, rel=0.03)
    assert areas(coat_of(layer.with_hidden(frozenset({1})))).sum() == pytest.approx(areas(coat)[above].sum(), rel=1e-3)


@pytest.mark.parametrize("colouring", ["plain", "field:height"])
def test_a_generated_part_of_a_mesh_is_magenta_in_any_colouring(ball, colouring):
    layer = layer_of(ball, generated=ball.vertices[:, 2] > 30, fields={"height": ball.vertices[:, 2]})
    coat = coat_of(layer.with_look(colouring=colouring))
    magenta = (coat.colours[:, :3] == GENERATED).all(axis=1)
    assert magenta[coat.offsets[:, 2] > 34].all()
    assert not magenta[coat.offsets[:, 2] < 20].any()


def test_the_cap_of_a_hollow_bone_is_a_ring(ball):
    cavity = trimesh.creation.icosphere(3, radius=30)
    cavity.invert()
    cap = cap_of(layer_of(ball + cavity).skin.fine, Clip((0.6, 0, 0.8), 10))
    assert cap.vertices.points @ (0.6, 0, 0.8) == pytest.approx(10, abs=0.1)
    assert triangle_areas(cap.vertices.points, cap.triangles).sum() == pytest.approx(np.pi * 700, rel=0.06)


def test_a_cropped_cloud_shows_only_its_part(ball):
    cloud = layer_of(ball).cloud
    coat = coat_of(Layer.of(cloud.subset(cloud.points[:, 0] > 0)))
    assert areas(coat).sum() == pytest.approx(ball.area / 2, rel=0.08)


@pytest.mark.parametrize("origin", [0, 1e7])
def test_one_small_triangle_has_a_skin_wherever_it_lies(origin):
    triangle = trimesh.Trimesh(origin + 0.01 * np.eye(3), [[0, 1, 2], [0, 0, 1]], process=False)
    layer = layer_of(triangle, 3)
    assert areas(coat_of(layer)).sum() == pytest.approx(3**0.5 / 2e4, rel=1e-3)
    assert cap_of(layer.skin.fine, Clip((1, 0, 0), origin + 0.005)) is None


def test_a_workspace_keeps_the_surface_and_its_opacities(ball, tmp_path):
    layer = layer_of(ball, labels=np.ones(len(ball.vertices)), label_names={1: "skull"}).with_opacity({"skull"}, 0.4)
    save_workspace(Workspace((replace(layer, file="a.ply"),)), tmp_path / "a.medpoints")
    (opened,) = load_workspace(tmp_path / "a.medpoints").layers
    assert opened.look == layer.look
    assert set(coat_of(opened).colours[:, 3]) == {102}
