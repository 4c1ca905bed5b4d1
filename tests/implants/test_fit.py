"""That a piece goes in, comes from a CT, and is not offered where it would be wrong."""

import nibabel
import numpy as np
import pytest
from manifold3d import Manifold
from scipy import ndimage

from medpoints import MedPointsError, Plane, Sphere, Wedge, implant, load
from medpoints.core.formats.loading import load_image
from medpoints.core.geometry.booleans import to_manifold
from medpoints.core.tasks.implant import atlas
from medpoints.core.tasks.implant.implanting import Workshop
from medpoints.core.tasks.implant.results import Request


def failed(result):
    return [check.name for check in result.checks if not check.passed]


def test_undercuts_are_removed_unless_they_are_asked_for(shapes):
    bone = shapes.knobbly - shapes.ball((0, -6, 0), 10)  # the cavity is wider than its mouth
    workshop = Workshop(shapes.cloud_of(bone), shapes.cloud_of(shapes.knobbly))
    plain, locked = workshop.implant(Request()), workshop.implant(Request(undercuts=True))
    assert failed(plain) == [] and failed(locked) == ["slides in"] and plain.volume_ml < locked.volume_ml
    piece = shapes.solid_of(plain.piece)
    assert plain.direction[1] > 0.9 and piece.min_gap(bone, 1) > 0.02
    assert max((piece.translate(-step * plain.direction) ^ bone).volume() for step in range(0, 20, 2)) < 1
    with pytest.raises(MedPointsError, match="another direction"):
        workshop.implant(Request(direction=-plain.direction))


def test_a_wedge_is_cut_between_two_planes_and_leaves_by_its_wide_side(shapes):
    wedge = Wedge(Plane((0, 0, -10), (0.3, 0, 1)), Plane((0, 0, 12), (0.4, 0, -1)))
    bone, truth = shapes.cloud_of(shapes.rod), shapes.rod
    for plane in (wedge.first, wedge.second):
        truth = truth.trim_by_plane(plane.normal, np.dot(plane.normal, plane.centre))
    result = implant(bone, wedge, bone, resect=True)
    assert shapes.dice(result.piece, truth) > 0.97 and result.passed and result.direction[0] < -0.5
    assert np.array_equal(result.is_removed, wedge.depths(bone.points) > 0)


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """A CT of a vault 6 mm thick that ends below its top, with two holes. Its labels miss 1.5 mm of their rims."""
    folder, affine = tmp_path_factory.mktemp("head"), np.diag([1.5, 1.5, 1.5, 1])
    affine[:3, 3] = -75
    x, y, z = np.indices((101, 101, 82)) * 1.5 - 75
    shell = 3 - np.abs(np.sqrt(x**2 + (y / 1.08) ** 2 + z**2) - 62)
    rim = np.hypot(y, z) - np.where(x > 0, 20, 13)
    ct = np.where(np.hypot(x, y) < 74, 300 + 260 * np.minimum(shell, rim).clip(-1, 3), -1000)
    labels = ndimage.binary_opening((shell > 0) & (rim > 1.5))
    for name, values in (("ct", ct), ("skull", labels)):
        nibabel.save(nibabel.Nifti1Image(values.astype(np.int16), affine), folder / f"{name}.nii")
    bones = load(folder / "skull.nii")
    return Workshop(bones.replace(source=bones.label_map.replace(image=load_image(folder / "ct.nii"))))


def test_a_hole_is_found_and_not_the_scans_edge_and_the_piece_seats_on_the_ct(head):
    result = head.implant(Request())
    assert [np.sign(site.centre[0]) for site in result.defects] == [1, -1]
    assert result.passed and result.direction[0] < -0.95 and "no tunnels" in result.checks[0].detail
    x, y, z = result.piece.points.T
    in_the_middle = np.abs(np.sqrt(x**2 + (y / 1.08) ** 2 + z**2) - 62) < 1
    assert np.hypot(y, z)[in_the_middle] == pytest.approx(19.9, abs=0.3)
    assert np.median(result.piece.fields["thickness_mm"]) == pytest.approx(6, abs=0.5)
    assert head.draft(Request(defect=2)).piece.points[:, 0].max() < 0
    with pytest.raises(MedPointsError, match="no defect 3"):
        head.implant(Request(defect=3))


def test_a_piece_does_not_grow_with_a_loose_mark(head, shapes):
    drafts = [head.draft(Request(Sphere((60, 0, 0), radius))) for radius in (30, 45, 70)]
    volumes = [shapes.solid_of(draft.piece).volume() for draft in drafts]
    assert volumes == pytest.approx([np.pi * 20**2 * 6] * 3, rel=0.1)


def test_a_displaced_fragment_is_called_a_fracture_and_is_not_doubled(shapes):
    model = atlas.model("hip")
    hip = to_manifold(model.vertices, model.triangles)
    knife = Manifold.sphere(48, 32).translate(model.vertices[model.vertices[:, 2].argmin()])
    result = implant(shapes.cloud_of((hip - knife) + (hip ^ knife).translate((14, 0, -10)), names=("hip_left",)))
    assert result.piece is None and result.fractured == ("hip_left",) and "fractured" in result.notices[0]
