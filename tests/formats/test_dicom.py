from copy import deepcopy

import gdcm
import highdicom
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from medpoints.core import load, measure

# The voxel (slice, row, column) lies at (10 + 2 × column, 20 + row, 30 + 3 × slice). Its frames end within a byte.
MASK = np.zeros((9, 11, 13), np.uint8)
MASK[1:5, 2:8, 3:9] = 1
CENTRE = [21, 24.5, 37.5]


def dataset(**values):
    made = Dataset()
    made.update(values)
    return made


def store(made, path):
    made.file_meta = dataset(TransferSyntaxUID=uid.ExplicitVRLittleEndian)
    made.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture
def series(tmp_path):
    common = {name: uid.generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    common |= dict.fromkeys(("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"), "")
    common |= dict.fromkeys(("StudyID", "StudyDate", "StudyTime"), "")
    common |= {"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "Rows": 11, "Columns": 13, "SamplesPerPixel": 1}
    common |= {"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 0, "SliceThickness": 3}
    common |= {"PhotometricInterpretation": "MONOCHROME2", "RescaleIntercept": -1000, "RescaleSlope": 1}
    common |= {"PixelSpacing": [1, 2], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    slices = []
    for index, pixels in enumerate(1000 + 800 * MASK.astype("<u2")):
        own = {"SOPInstanceUID": uid.generate_uid(), "ImagePositionPatient": [10, 20, 30 + 3 * index]}
        slices.append(dataset(**common, **own, PixelData=pixels.tobytes()))
        store(slices[-1], tmp_path / f"IM{index * 4 % 9}")
    return slices


def test_a_ct_series_opens_from_its_folder_or_from_one_slice(tmp_path, series, refused):
    for path in (tmp_path, tmp_path / "IM3"):
        bone = load(path, threshold=refused(path, "This is a CT").suggested_threshold)
        assert (bone.points.min(axis=0) + bone.points.max(axis=0)) / 2 == pytest.approx(CENTRE, abs=0.01)
    (tmp_path / "IM3").unlink()
    refused(tmp_path, "evenly spaced", threshold=200)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_segmentation_is_placed_and_is_preferred_to_the_scan_beside_it(tmp_path, series, centre_of, kind):
    voxels = MASK.copy()
    voxels[7:9, 2:8, 3:9] = 2
    parts = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Organ, codes.SCT.Liver, "MANUAL")
        for number, name in ((1, "liver"), (2, "spleen"))
    ]
    identity = uid.generate_uid(), 1, uid.generate_uid(), 1, "maker", "model", "1", "1"
    highdicom.seg.Segmentation(series, voxels, kind, parts, *identity).save_as(tmp_path / "seg.dcm")
    cloud = load(tmp_path)
    assert (cloud.label_names, cloud.frame) == ({1: "liver", 2: "spleen"}, "LPS")
    assert np.array([centre_of(cloud, 1), centre_of(cloud, 2)]) == pytest.approx(
        np.array([CENTRE, [21, 24.5, 52.5]]), abs=0.1
    )


def is_the_block(path, shear=0):
    bone = load(path, threshold=300)
    assert measure(bone)[0].volume_ml == pytest.approx(MASK.sum() * 6 / 1000, rel=0.01)
    assert bone.points.mean(axis=0) == pytest.approx(np.add(CENTRE, [0, 2.5 * shear, 0]), abs=0.1)
    return bone


def rewritten(folder, slices):
    for file in folder.iterdir():
        file.unlink()
    for number, made in enumerate(slices):
        store(made, folder / f"{number}.dcm")
    return folder


def test_a_tilted_gantry_with_rounded_positions(tmp_path, series):
    for index, made in enumerate(series):
        made.ImagePositionPatient[1] = round(20 + 0.83 * index, 1)
    is_the_block(rewritten(tmp_path, series), shear=0.83)


def test_a_localiser_and_a_copied_slice_are_left_out(tmp_path, series):
    localiser = deepcopy(series[0])
    localiser.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    assert len(is_the_block(rewritten(tmp_path, [localiser, *series, series[4]])).notices) == 1


def test_one_of_two_phases_is_opened_and_both_are_named(tmp_path, series, refused):
    later = deepcopy(series)
    for first, second in zip(series, later, strict=True):
        first.AcquisitionNumber, second.AcquisitionNumber, second.RescaleIntercept = 1, 2, -3000
    assert "1 and 2" in is_the_block(rewritten(tmp_path, series + later)).notices[0]
    refused(tmp_path / "12.dcm", "No voxel reaches", threshold=300)


def test_acquisitions_that_follow_one_another_are_one_scan(tmp_path, series):
    for index, made in enumerate(series):
        made.AcquisitionNumber = index // 3
    is_the_block(rewritten(tmp_path, series))


def test_blanked_identifiers(tmp_path, series):
    for index, made in enumerate(series):
        made.SOPClassUID = made.SeriesInstanceUID = made.SOPInstanceUID = ""
        made.preamble = bytes(128)
        made.save_as(tmp_path / f"IM{index * 4 % 9}")
    is_the_block(tmp_path)


def test_jpeg_lossless(tmp_path, series):
    for file in tmp_path.iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(file))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        writer.SetFileName(str(file))
        assert writer.Write() and uid.JPEGLosslessSV1.encode() in file.read_bytes()
    is_the_block(tmp_path)


def segmentation(series):
    parts = [highdicom.seg.SegmentDescription(1, "liver", codes.SCT.Organ, codes.SCT.Liver, "MANUAL")]
    identity = uid.generate_uid(), 1, uid.generate_uid(), 1, "maker", "model", "1", "1"
    return highdicom.seg.Segmentation(series, MASK, "BINARY", parts, *identity)


def test_a_segmentations_step_is_that_of_its_frames_and_not_their_thickness(tmp_path, series):
    measures = (made := segmentation(series)).SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SliceThickness = measures.SpacingBetweenSlices = 1.5
    made.save_as(tmp_path / "seg.dcm")
    (row,) = measure(tmp_path / "seg.dcm")
    assert row.pieces == 1 and row.volume_ml == pytest.approx(MASK.sum() * 6 / 1000)


def test_the_segmentation_of_a_2d_image_is_not_called_damaged(tmp_path, series, refused):
    for frame in (made := segmentation(series)).PerFrameFunctionalGroupsSequence:
        del frame.PlanePositionSequence
    made.save_as(tmp_path / "seg.dcm")
    refused(tmp_path / "seg.dcm", "2D image")


def ring(radius, z, x=5):
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    points = np.c_[x + radius * np.cos(turn), radius * np.sin(turn), np.full(48, z)]
    return dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=points.round(3).ravel().tolist())


def structure_set(path, rings, body=()):
    outline = dataset(ReferencedROINumber=9, ContourSequence=[ring(60, z) for z in body])
    contours = [ring(*each) for each in rings]
    made = dataset(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        StructureSetROISequence=[dataset(ROINumber=4, ROIName="tube")],
        ROIContourSequence=[
            dataset(ReferencedROINumber=4, ROIDisplayColor=[1, 2, 3], ContourSequence=contours),
            outline,
        ],
    )
    return store(made, path)


def test_contours_become_a_closed_surface_with_their_holes_and_gaps(tmp_path):
    heights = [0, 2, 4, 6, 10, 14, 18, 40, 42, 44]
    cloud = load(structure_set(tmp_path / "rs.dcm", [(radius, z) for z in heights for radius in (20, 10)]))
    assert (cloud.label_names, cloud.label_colours) == ({4: "tube"}, {4: (1, 2, 3)})
    radius, z = np.hypot(cloud.points[:, 0] - 5, cloud.points[:, 1]), cloud.points[:, 2]
    wall = radius[(z > 2) & (z < 16)]
    assert np.minimum(abs(wall - 20), abs(wall - 10)).max() < 0.5
    assert (wall < 15).mean() == pytest.approx(1 / 3, abs=0.03)
    assert not ((z > 22) & (z < 36)).any()


@pytest.mark.parametrize(
    ("heights", "body", "length", "pieces"),
    [
        ([0, 3, 6, 12, 15, 18, 24, 27], [], 30, 1),
        (range(0, 30, 6), range(0, 30, 3), 27, 1),
        ([0, 3, 6, 12, 15], range(0, 30, 3), 15, 2),
        ([0, 27], range(0, 30, 3), 6, 2),
    ],
    ids=["slices that nobody drew on", "every other slice", "a true gap", "two lesions"],
)
def test_a_gap_between_contours_is_filled_unless_it_is_the_anatomys(tmp_path, heights, body, length, pieces):
    row = measure(structure_set(tmp_path / "rs.dcm", [(20, z) for z in heights], body))[0]
    assert row.pieces == pieces and row.volume_ml == pytest.approx(1.253 * length, rel=0.01)


def test_contours_that_cross_or_repeat_make_no_hole(tmp_path):
    rings = [(20, z, x) for z in range(0, 30, 3) for x in (0, 20, 20)]
    assert measure(structure_set(tmp_path / "rs.dcm", rings))[0].volume_ml == pytest.approx(60.5, rel=0.01)


def test_a_structure_set_cut_anywhere_is_refused(tmp_path, write, refused):
    content = structure_set(tmp_path / "rs.dcm", [(9, z) for z in range(4)]).read_bytes()
    for length in range(50, len(content), 97):
        refused(write("cut.dcm", content[:length]), "truncated")
