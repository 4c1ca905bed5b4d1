"""Painting in the slices, and a workspace that brings it all back."""

import json

import nibabel
import numpy as np
import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication
from scipy import ndimage

from medpoints.core.anatomy.colours import GENERATED

LEFT, KEYS = Qt.MouseButton.LeftButton, Qt.KeyboardModifier


def voxels_in(path):
    return np.asarray(nibabel.load(path, mmap=False).dataobj)


def pixel(user, view, world):
    return QPoint(
        *view.camera(user.document.active).project(np.array(world, float), view.extent)[:2].round().astype(int)
    )


def stroke(user, *world, keys=KEYS.NoModifier, zoom=4):
    """Through these places of the axial slice that has the first."""
    slices, handle = user.window.slices, user.window.windowHandle()
    slices.point_at(np.array(world[0], float))
    slices.magnify(zoom / slices.zoom)
    QApplication.processEvents()
    spots = [slices.views[0].mapTo(user.window, pixel(user, slices.views[0], each)) for each in world]
    QTest.mousePress(handle, LEFT, keys, spots[0])
    for spot in spots[1:]:
        QTest.mouseMove(handle, spot)
    QTest.mouseRelease(handle, LEFT, keys, spots[-1])


def exported(user, tmp_path):
    (path := tmp_path / "out.nii").unlink(missing_ok=True)
    user.answering(lambda: user.press("Ctrl+L"), path)
    return voxels_in(path)


def within(image, centre, radius):
    places = nibabel.affines.apply_affine(image.affine, np.moveaxis(np.indices(image.shape), 0, -1))
    return np.linalg.norm(places - centre, axis=-1) <= radius


@pytest.fixture
def tool(user, organs, ct):
    user.drop(organs, ct)
    user.wait()
    user.press("E")
    user.stage.tool.target.setEditText("spleen")
    return user.stage.tool


def test_a_round_brush_keeps_to_its_slice_and_a_ball_does_not(user, tool, organs, tmp_path):
    image, expected, edge = nibabel.load(organs), voxels_in(organs), (21, 1, 1)
    tool.radius.setValue(4.5)
    stroke(user, edge)
    expected[:, :, 18][within(image, edge, 4.5)[:, :, 18]] = 2
    assert np.array_equal(exported(user, tmp_path), expected)
    user.choose(tool.shape, "a ball")
    stroke(user, edge)
    expected[within(image, edge, 4.5)] = 2
    assert np.array_equal(exported(user, tmp_path), expected)
    user.press("Ctrl+Z", "Ctrl+Z")
    assert np.array_equal(exported(user, tmp_path), voxels_in(organs))


def test_the_smallest_brush_draws_a_line_and_erases_only_its_own_structure(user, tool, organs, tmp_path):
    expected = voxels_in(organs)
    tool.radius.setValue(0.1)
    stroke(user, (11, 1, 1), (25, 1, 1))
    expected[40:48, 18, 18] = 2
    stroke(user, (23, 1, 1), (31, 1, 1), keys=KEYS.ShiftModifier)
    expected[46:48, 18, 18] = 0
    assert np.array_equal(exported(user, tmp_path), expected)
    assert tool.outcome.text() == "2 voxels (0.016 ml) are now erased."


def test_a_range_of_hounsfield_units_and_a_hidden_structure_hold_the_brush(user, tool, organs, ct, tmp_path):
    expected, covered = voxels_in(organs), within(nibabel.load(organs), (21, 1, 1), 6.5)
    user.choose(tool.shape, "a ball")
    tool.radius.setValue(6.5)
    tool.limited.click()
    tool.hounsfield[0].setValue(1000)
    stroke(user, (21, 1, 1))
    expected[covered & (voxels_in(ct) >= 1000)] = 2
    assert np.array_equal(exported(user, tmp_path), expected)
    tool.limited.click()
    user.document.restyle(user.document.active.with_hidden(frozenset({1})))
    stroke(user, (21, 1, 1))
    expected[covered & (expected != 1)] = 2
    assert np.array_equal(exported(user, tmp_path), expected)


def test_another_solid_is_outlined_on_the_slices(user, tool, tmp_path):
    import trimesh

    from medpoints.app.document.layer import Layer
    from medpoints.core.formats.objects import as_cloud

    ball = as_cloud(trimesh.creation.icosphere(3, 12).apply_translation((0, 18, 0)))
    user.document.add("Implant", [Layer.of(ball.replace(generated=np.ones(len(ball), bool)))], choose=False)
    user.window.slices.point_at(np.array([-20.0, -20, 0]))
    view = user.window.slices.views[0]
    shown = view.grab().toImage()
    on, inside = (shown.pixelColor(pixel(user, view, place)).getRgb()[:3] for place in ((12, 18, 0), (0, 18, 0)))
    assert on == GENERATED != inside


def test_a_real_case_goes_through_the_window_and_only_the_intended_voxels_change(new_user, shared, tmp_path):
    source, ct = shared / "anatomy" / "totalsegmentator" / "s0009.nii.gz", shared / "anatomy" / "ct" / "s0009.nii.gz"
    image, names = nibabel.load(source), json.loads(source.with_name("labels.json").read_text())
    ids, voxels = {name: int(label) for label, name in names.items()}, voxels_in(source)
    depths = ndimage.distance_transform_edt(np.pad(voxels == ids["liver"], 1))[1:-1, 1:-1, 1:-1]
    middle = np.unravel_index(depths.argmax(), voxels.shape)
    centre = nibabel.affines.apply_affine(image.affine, middle)
    voxels[within(image, centre, 15)] = 250
    speck = middle[0] - 13, *middle[1:]
    voxels[speck] = ids["spleen"]
    (folder := tmp_path / "case").mkdir()
    (folder / "labels.json").write_text(json.dumps(names | {250: "liver_tumor"}))
    nibabel.save(nibabel.Nifti1Image(voxels, image.affine), folder / "case.nii.gz")

    user = new_user()
    user.drop(ct, folder / "case.nii.gz")
    user.wait()
    user.press("S")
    user.wait()
    expected = exported(user, tmp_path)
    assert np.array_equal(expected > 0, voxels > 0) and np.array_equal(expected == 250, voxels == 250)
    assert (expected == voxels)[voxels > 0].mean() > 0.97 and expected[speck] == ids["spleen"]
    assert "left as in the file" in user.window.structures.summary.text()

    shown = {ids["liver"], ids["spleen"], 250}
    user.document.restyle(user.document.active.with_hidden(frozenset(user.cloud.labelling.used) - shown))
    user.press("Shift+W")
    user.wait()
    cleaned = exported(user, tmp_path)
    for name in ("liver", "spleen"):  # the segmenter may leave specks of its own, and each goes whole or not at all
        pieces = ndimage.label(expected == ids[name], np.ones((3, 3, 3)))[0]
        for piece in np.unique(pieces[(cleaned != expected) & (pieces > 0)]):
            (heir,) = np.unique(cleaned[pieces == piece])
            assert (pieces == piece).sum() * abs(np.linalg.det(image.affine)) < 1000
            expected[pieces == piece] = heir
    assert expected[speck] == ids["liver"]
    user.press("E")
    user.stage.tool.target.setEditText("liver_tumor")
    user.stage.tool.radius.setValue(17.1)
    stroke(user, centre)
    disc = within(image, centre, 17.1)[..., middle[2]]
    expected[..., middle[2]][disc] = 250
    stroke(user, centre, centre + np.array([9, 0, 0]), keys=KEYS.ShiftModifier)
    user.press("Ctrl+Z")
    user.answering(lambda: user.press("Ctrl+S"), tmp_path / "work.medpoints")

    again = new_user()
    again.drop(tmp_path / "work.medpoints")
    again.wait()
    assert np.array_equal(again.cloud.image.values, voxels_in(ct)) and again.window.slices.isVisible()
    assert again.window.slices.position == pytest.approx(centre, abs=0.01)
    assert not np.argwhere(exported(again, tmp_path) != expected).tolist()
