import highdicom
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from medpoints.core import load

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


def structure_set(path, rings):
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    contours = [
        dataset(
            ContourGeometricType="CLOSED_PLANAR",
            ContourData=np.c_[5 + radius * np.cos(turn), radius * np.sin(turn), np.full(48, z)]
            .round(3)
            .ravel()
            .tolist(),
        )
        for radius, z in rings
    ]
    made = dataset(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        StructureSetROISequence=[dataset(ROINumber=4, ROIName="tube")],
        ROIContourSequence=[dataset(ReferencedROINumber=4, ROIDisplayColor=[1, 2, 3], ContourSequence=contours)],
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


def test_a_structure_set_cut_anywhere_is_refused(tmp_path, write, refused):
    content = structure_set(tmp_path / "rs.dcm", [(9, z) for z in range(4)]).read_bytes()
    for length in range(50, len(content), 97):
        refused(write("cut.dcm", content[:length]), "truncated")
