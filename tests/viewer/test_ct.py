import nibabel
import numpy as np
import pydicom
import pytest
import trimesh
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from medpoints.core import measure
from medpoints.core.anatomy.identity import is_bone

LIVER, SPLEEN = (50, 30, 0), (-49, 14, 0)


@pytest.fixture
def slices(user, ct, organs):
    user.drop(ct, organs)
    user.wait()
    QApplication.processEvents()
    return user.window.slices


def pixel(user, view, world):
    place = view.camera(user.document.active).project(np.array(world, float), (view.width(), view.height()))
    return QPoint(*place[:2].astype(int).tolist())


def colour_at(user, view, world):
    return np.array(view.grab().toImage().pixelColor(pixel(user, view, world)).getRgb()[:3])


def test_a_ct_and_its_label_map_open_as_one_and_the_slices_follow_an_edit(user, slices):
    axial, inside = slices.views[0], (60, 15, 0)
    assert [layer.cloud.name for layer in user.document.layers] == ["organs"]
    assert pixel(user, axial, inside).x() < axial.width() / 2, "the patient's right is on the left"
    tinted = colour_at(user, axial, inside)
    user.click(slices.with_labels)
    grey = colour_at(user, axial, inside)
    assert grey == pytest.approx([212] * 3, abs=25)
    assert tinted == pytest.approx(0.75 * grey + 0.25 * np.array(user.cloud.labelling.palette[1]), abs=1)
    user.click(slices.with_labels)
    user.press("B")
    user.click(SPLEEN, Qt.KeyboardModifier.ControlModifier)
    user.drag((55, 30, 0), (65, 30, 0))
    painted, spared = colour_at(user, axial, (60, 26, 0)), colour_at(user, axial, (60, -20, 0))
    assert (painted[2] > painted[0], spared[2] > spared[0]) == (True, False)
    user.press("Ctrl+Z")
    assert slices.isVisible()
    user.press("T")
    assert not slices.isVisible()


def test_the_cursor_is_shared_by_the_view_and_the_slices(user, slices):
    user.click((-49, 14, 6))
    assert slices.position == pytest.approx((-49, 14, 6), abs=1)
    axial, handle = slices.views[0], user.window.windowHandle()
    place = axial.mapTo(user.window, pixel(user, axial, (50, -10, 6)))
    QTest.mouseClick(handle, Qt.MouseButton.LeftButton, pos=place)
    assert user.stage.pin.positions[0] == pytest.approx((50, -10, 6), abs=1.5)
    assert int(slices.reading.text().split(" HU")[0].split()[-1]) == pytest.approx(1000, abs=200)
    height, still = slices.position[2], (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
    wheel = QWheelEvent(QPointF(9, 9), QPointF(), QPoint(), QPoint(0, 120), *still, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(axial, wheel)
    assert slices.position[2] == pytest.approx(height + 2)
    QTest.mousePress(handle, Qt.MouseButton.RightButton, pos=place)
    QTest.mouseMove(handle, place + QPoint(-20, 10))
    QTest.mouseRelease(handle, Qt.MouseButton.RightButton, pos=place + QPoint(-20, 10))
    assert slices.contrast.window < 1800
    assert slices.contrast.level > 400


def test_a_real_ct_opens_as_named_bones_on_its_own_grid(user, shared, tmp_path):
    user.drop(shared / "anatomy" / "ct" / "s0009.nii.gz")
    user.wait()
    assert all(map(is_bone, user.cloud.label_names.values()))
    assert {"hip_left", "sacrum"} <= user.listed("ml").keys()
    assert user.window.slices.isVisible()
    assert user.window.isWindowModified()
    user.answering(lambda: user.press("Ctrl+L"), tmp_path / "bones.nii.gz")
    ours, ct = nibabel.load(tmp_path / "bones.nii.gz"), nibabel.load(shared / "anatomy" / "ct" / "s0009.nii.gz")
    assert np.allclose(ours.affine, ct.affine)
    assert np.median(ct.get_fdata()[np.asarray(ours.dataobj) > 0]) > 150


def test_a_dicom_folder_becomes_a_vertebra_to_print(user, shared, tmp_path):
    ct = nibabel.as_closest_canonical(nibabel.load(shared / "anatomy" / "ct" / "verse005.nii.gz"))
    (folder := tmp_path / "series").mkdir()
    steps, series = [float(f"{step:.5g}") for step in ct.header.get_zooms()], pydicom.uid.generate_uid()
    for number, pixels in enumerate(np.asarray(ct.dataobj).astype(np.int16)[::-1, ::-1].T):
        made = pydicom.Dataset()
        made.update({"Modality": "CT", "SOPClassUID": pydicom.uid.CTImageStorage, "SeriesInstanceUID": series})
        made.update({"ImagePositionPatient": [0, 0, round(number * steps[2], 3)], "PixelSpacing": steps[1::-1]})
        made.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        made.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16)
        made.save_as(folder / f"IM{number}", enforce_file_format=True)
    user.drop(folder)
    user.wait()
    assert user.window.slices.isVisible()
    user.export(tmp_path, "the surface", "each", "STL")
    solid = trimesh.load_mesh(tmp_path / "series_structures" / "vertebrae_L3.stl")
    true = next(row for row in measure(shared / "anatomy/verse/verse005.nii.gz") if row.structure == "vertebrae_L3")
    assert solid.is_volume and solid.volume / 1000 == pytest.approx(true.volume_ml, rel=0.15)
