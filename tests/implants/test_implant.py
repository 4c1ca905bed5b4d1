import numpy as np
import pytest
from manifold3d import Manifold
from scipy.spatial.transform import Rotation

from medpoints import Cloud, MedPointsError, Paint, Plane, Sphere, implant, load, mirror_and_register, save
from medpoints.core.geometry.booleans import from_manifold, to_manifold
from medpoints.core.geometry.isosurfaces import mask_surface
from medpoints.core.geometry.voxelising import voxelised
from medpoints.core.tasks.implant import atlas
from medpoints.core.tasks.implant.bones import Bones
from medpoints.core.tasks.implant.fields import grid_around
from medpoints.core.tasks.implant.implanting import Workshop
from medpoints.core.tasks.implant.results import Request


def elsewhere(shape):
    return shape.rotate((70, -25, 130)).translate((200, -40, 15))


def in_voxels(shape):
    surface = from_manifold(shape)
    return to_manifold(*mask_surface(voxelised(*surface, grid_around(surface[0], 3, step=1.0))))


def restores(shapes, result, bone, truth):
    """The Dice of all that is put back, of which the piece gives up a little to its clearance and its rounded edge."""
    filled, piece = shapes.solid_of(result.repaired) - bone, shapes.solid_of(result.piece)
    assert (piece ^ filled).volume() > 0.99 * piece.volume() > 0.93 * filled.volume()
    return 2 * (filled ^ truth).volume() / (filled.volume() + truth.volume())


def test_a_gap_in_a_shaft_gets_one_flagged_solid_that_survives_stl(shapes, tmp_path):
    result = implant(shapes.cloud_of(shapes.stumps))
    save(result.piece, tmp_path / "piece.stl")
    piece = load(tmp_path / "piece.stl")
    solid = shapes.solid_of(piece)
    assert piece.is_generated.all() and len(solid.decompose()) == 1
    assert restores(shapes, result, shapes.stumps, shapes.gap) > 0.97 and result.passed
    assert (solid ^ shapes.stumps).volume() < 0.002 * solid.volume()
    assert result.volume_ml == pytest.approx(solid.volume() / 1000, rel=1e-3)

    save(result.repaired, tmp_path / "whole.stl")
    whole = load(tmp_path / "whole.stl")
    assert len(shapes.solid_of(whole).decompose()) == 1 and shapes.dice(whole, shapes.rod) > 0.99
    vertices = whole.mesh.vertices
    assert vertices.is_generated[np.abs(vertices.points[:, 2]) < 9].all()
    assert not vertices.is_generated[np.abs(vertices.points[:, 2]) > 59].any()


def test_doubt_is_greatest_far_from_the_stumps(shapes):
    piece = implant(shapes.cloud_of(shapes.stumps)).piece
    doubt, heights = piece.fields["doubt_mm"], np.abs(piece.points[:, 2])
    assert doubt[heights < 3].mean() > 2 * doubt[heights > 11].mean()


@pytest.mark.parametrize("region", [None, Sphere((0, 0, 30), 25)])
def test_an_intact_bone_is_left_alone(shapes, region):
    bone = shapes.cloud_of(shapes.knobbly)
    result = implant(bone, region)
    assert result.piece is None and result.repaired is bone and "Nothing seems to be missing" in result.notices[0]


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_guide_is_used_from_any_pose(shapes, mirrored):
    guide = elsewhere(shapes.knobbly.mirror((1, 0, 0)) if mirrored else shapes.knobbly)
    result = implant(shapes.cloud_of(shapes.cut), guide=shapes.cloud_of(guide))
    assert shapes.dice(result.piece, shapes.knob) > 0.95 and ("mirrored" in result.basis) == mirrored


def test_a_cut_that_voxels_have_rounded_is_found(shapes):
    result = implant(shapes.cloud_of(in_voxels(shapes.cut)), guide=shapes.cloud_of(shapes.knobbly))
    assert shapes.dice(result.piece, shapes.knob) > 0.9


def test_the_other_side_guides_and_a_neighbour_is_kept_clear_of(shapes):
    other, neighbour = shapes.knobbly.mirror((1, 0, 0)).translate((-90, 0, 0)), shapes.ball((44, 0, 66), 11)
    cloud = shapes.cloud_of(shapes.cut, other, neighbour, names=("femur_left", "femur_right", "hip_left"))
    result = implant(cloud, Sphere((26, 0, 66), 25), clearance=0.5, structure="left femur")
    solid = shapes.solid_of(result.piece)
    assert result.basis == "femur_right, mirrored" and result.piece.label_names == {1: "femur_left"}
    assert [solid.min_gap(each, 2) for each in (shapes.cut, neighbour)] == pytest.approx([0.5, 0.5], abs=0.2)
    assert shapes.dice(result.piece, shapes.knob - neighbour) > 0.9


def test_a_cloud_to_avoid_is_met_in_its_own_frame(shapes):
    bone, obstacle = shapes.cloud_of(shapes.stumps, frame="RAS"), shapes.ball((12, 0, 0), 7)
    in_lps = shapes.cloud_of(obstacle.rotate((0, 0, 180)), frame="LPS")
    result = implant(bone, avoid=[in_lps])
    assert (shapes.solid_of(result.piece) ^ obstacle).volume() < 1
    assert restores(shapes, result, shapes.stumps, shapes.gap - obstacle) > 0.97


def test_a_symmetric_bone_is_its_own_guide(shapes):
    left = shapes.knobbly.translate((22, 0, 0))
    pair = left + left.mirror((1, 0, 0)) + Manifold.batch_hull([shapes.ball((x, 0, 0), 9) for x in (-22, 22)])
    result = implant(shapes.cloud_of(pair - shapes.ball((56, 0, 66), 22)))
    assert "mirror image" in result.basis and shapes.dice(result.piece, shapes.knob.translate((22, 0, 0))) > 0.9


def test_a_vault_is_closed_and_can_be_thickened(shapes):
    vault = (Manifold.sphere(62, 96) - Manifold.sphere(59, 96)).scale((1, 1.15, 0.95))
    window = Manifold.cube((40, 34, 60), True).translate((6, 0, 55))
    bone = shapes.cloud_of(vault - window)
    plain, thick = implant(bone), implant(bone, least_thickness=5)
    assert shapes.dice(plain.piece, vault ^ window) > 0.93
    assert thick.volume_ml / plain.volume_ml == pytest.approx(5 / 2.85, rel=0.15)


def test_a_shape_model_gives_a_femur_its_head_in_metres(shapes):
    model = atlas.model("femur")
    vertices = Rotation.from_rotvec((1, 2, 0.5)).apply(model.vertices + model.modes[:, :, 1])
    femur, top = to_manifold(vertices, model.triangles), vertices[model.vertices[:, 2].argmax()]
    bone = shapes.cloud_of(femur.scale((0.001,) * 3), mm_per_unit=1000)
    result = implant(bone, Sphere(top / 1000, 0.045), resect=True)
    assert result.basis == "a shape model of the femur" and result.piece.mm_per_unit == 1000
    assert shapes.dice(result.piece, (femur ^ shapes.ball(top, 45)).scale((0.001,) * 3)) > 0.85


def test_the_edge_of_a_scan_is_no_defect_unless_it_is_marked(shapes):
    bone, guide = shapes.cloud_of(shapes.knobbly.trim_by_plane((0, 0, -1), -66)), shapes.cloud_of(shapes.knobbly)
    assert implant(bone, guide=guide).piece is None
    piece = implant(bone, Sphere((12, 0, 66), 30), guide).piece
    assert shapes.dice(piece, shapes.knobbly.trim_by_plane((0, 0, 1), 66)) > 0.95


def test_a_plain_rod_is_not_taken_for_a_femur(shapes):
    rod = Manifold.batch_hull([shapes.ball((0, 0, z), 12) for z in (-45, 45)])
    assert "solid model" in implant(shapes.cloud_of(rod), Sphere((0, 0, 0), 20), resect=True).basis


def test_a_plane_resects_only_the_piece_at_which_it_was_set(shapes):
    plane, bone = (
        Plane((19, 0, 62), (1, 0, 0)),
        shapes.knobbly + Manifold.batch_hull([shapes.ball((x, 0, 0), 6) for x in (0, 30)]),
    )
    cloud = shapes.cloud_of(bone)
    result = implant(cloud, plane, cloud, resect=True)
    assert shapes.dice(result.piece, shapes.knobbly.trim_by_plane((1, 0, 0), 19)) > 0.97
    assert len(shapes.solid_of(result.repaired).decompose()) == 1 and shapes.dice(result.repaired, bone) > 0.99
    assert np.array_equal(result.is_removed, (cloud.points[:, 0] > 19) & (cloud.points[:, 2] > 30))


def test_a_slab_marks_one_of_two_gaps(shapes):
    bone = shapes.cloud_of(shapes.stumps - Manifold.cube((60, 60, 10), True).translate((0, 0, 38)))
    piece = implant(bone, Plane((0, 0, 31), (0, 0, 1), 14)).piece
    assert piece.points[:, 2].min() > 31 and piece.points[:, 2].max() > 42


def test_paint_shows_a_break_that_has_no_edge_to_find_it_by(shapes):
    broken = shapes.stumps.minkowski_difference(Manifold.sphere(3, 12)).minkowski_sum(Manifold.sphere(3, 12))
    bone = shapes.cloud_of(broken)
    on_the_faces = bone.points[(np.abs(bone.points[:, 2]) < 16) & (np.hypot(*bone.points[:, :2].T) < 9)]
    assert restores(shapes, implant(bone, Paint(on_the_faces[:150], 4)), broken, shapes.gap) > 0.85


def test_paint_can_be_cut_out(shapes):
    dabs, bone = [(13, 0, z) for z in range(-12, 13, 3)], shapes.cloud_of(shapes.rod)
    taken = shapes.rod ^ sum((shapes.ball(dab, 8) for dab in dabs), Manifold())
    assert shapes.dice(implant(bone, Paint(dabs, 8), resect=True).piece, taken) > 0.9


def test_a_draft_lies_where_the_piece_will(shapes):
    workshop, request = Workshop(shapes.cloud_of(shapes.stumps)), Request(Sphere((0, 0, 0), 25))
    assert shapes.dice(workshop.draft(request).piece, shapes.solid_of(workshop.implant(request).piece)) > 0.93


def test_mirror_and_register_shows_what_is_missing(shapes):
    guide = shapes.cloud_of(elsewhere(shapes.knobbly.mirror((0, 1, 0))))
    overlay = mirror_and_register(shapes.cloud_of(shapes.cut), guide)
    across = overlay.cloud.points[:, 0]
    assert overlay.mirrored and overlay.cloud.is_generated.all()
    assert overlay.distances[across < 5].mean() < 0.15 and overlay.distances[across > 30].min() > 10
    assert shapes.dice(guide.moved(overlay.affine), shapes.knobbly) > 0.98


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"region": Sphere((500, 0, 0), 5)}, "holds none of the bone"),
        ({"region": (0, 0, 0)}, "is a Sphere"),
        ({"clearance": float("nan")}, "clearance lies between"),
        ({"least_thickness": -1}, "thickness lies between"),
        ({"direction": (0, 0, 0)}, "not all 0"),
        ({"defect": 0}, "numbered from 1"),
        ({"resect": True}, "needs a sphere"),
        ({"region": Sphere((0, 0, 30), 200), "resect": True}, "nearly all"),
        ({"structure": "liver"}, "No structure is called"),
        ({"guide": Cloud(np.eye(3))}, "guide would be 1 mm long"),
    ],
)
def test_bad_input_is_refused_with_its_cause(shapes, options, cause):
    with pytest.raises(MedPointsError, match=cause):
        implant(shapes.cloud_of(shapes.cut), **options)


def test_a_bone_or_a_neighbour_that_is_no_solid_is_said_to_be_none(shapes, monkeypatch):
    surface = Bones.surface
    monkeypatch.setattr(Bones, "neighbours", lambda self, *box: [(np.eye(3), np.array([[0, 1, 2]]))])
    result = implant(shapes.cloud_of(shapes.stumps))
    assert "not a closed solid" in " ".join(result.notices)
    assert restores(shapes, result, shapes.stumps, shapes.gap) > 0.97
    monkeypatch.setattr(Bones, "surface", lambda *label: (surface(*label)[0], surface(*label)[1][1:]))
    with pytest.raises(MedPointsError, match="does not close"):
        implant(shapes.cloud_of(shapes.stumps))


def test_a_guide_of_another_bone_is_refused(shapes):
    with pytest.raises(MedPointsError, match="does not fit"):
        implant(shapes.cloud_of(shapes.cut), guide=shapes.cloud_of(shapes.ball((0, 0, 0), 80)))


@pytest.mark.parametrize(
    ("name", "guides", "mirrored"), [("mandible",) * 2 + (False,), ("hip_left", "hip_right", True)]
)
def test_a_guide_that_fits_either_way_is_mirrored_only_as_the_other_side(shapes, name, guides, mirrored):
    def named(solid, name):
        cloud = shapes.cloud_of(solid)
        return cloud.replace(labels=np.ones(len(cloud), int), label_names={1: name})

    # Far too stout to pass for the same bone, as another person's liver is.
    guide = named(elsewhere(shapes.rod.scale((1.9, 1.9, 1.9))), guides)
    overlay = mirror_and_register(named(shapes.rod, name), guide)
    assert overlay.mirrored == mirrored and overlay.distances.mean() > 3
