import dataclasses
from copy import deepcopy

import gdcm
import highdicom
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from medpoints.core import load, measure, save
from medpoints.core.convert.alignment import over_image
from medpoints.core.formats.loading import load_cloud_or_ct, load_image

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
    segmentation(series, voxels, kind).save_as(tmp_path / "seg.dcm")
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


@pytest.mark.parametrize(
    ("syntax", "name"), [("JPEGLosslessProcess14_1", uid.JPEGLosslessSV1), ("JPEGLSLossless", uid.JPEGLSLossless)]
)
def test_jpeg_lossless(tmp_path, series, syntax, name):
    for file in tmp_path.iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(file))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        writer.SetFileName(str(file))
        assert writer.Write() and name.encode() in file.read_bytes()
    is_the_block(tmp_path)


def test_a_series_with_two_spacings_is_resampled(tmp_path, series, refused):
    heights, slices = [*range(0, 12), 12.5, *np.arange(15, 40, 2.5)], []
    for height in heights:
        slices.append(made := deepcopy(series[0]))
        made.ImagePositionPatient, made.SOPInstanceUID = [10, 20 + 0.3 * height, height], uid.generate_uid()
        made.PixelData = np.full((11, 13), 1000 + 20 * height, "<u2").tobytes()
    image = load_image(rewritten(tmp_path, slices))
    places = np.arange(image.values.shape[2])[:, None] * image.grid.affine[:3, 2] + image.grid.affine[:3, 3]
    assert len(places) == 39 and places[:, 1] == pytest.approx(20 + 0.3 * places[:, 2], abs=1e-4)
    assert image.values[3, 3] == pytest.approx(20 * places[:, 2], abs=1e-2)
    del slices[17]
    refused(rewritten(tmp_path, slices), "may be missing", threshold=300)


def enhanced(slices):
    """One file of these slices, whose values are stored with another intercept in every frame."""
    made = deepcopy(slices[0])
    made.SOPClassUID, made.NumberOfFrames = uid.EnhancedCTImageStorage, len(slices)
    made.SharedFunctionalGroupsSequence = [dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[1, 2])])]
    made.PerFrameFunctionalGroupsSequence = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=each.ImagePositionPatient)],
            PlaneOrientationSequence=[dataset(ImageOrientationPatient=each.ImageOrientationPatient)],
            PixelValueTransformationSequence=[dataset(RescaleSlope=1, RescaleIntercept=-1000 - 200 * number)],
        )
        for number, each in enumerate(slices)
    ]
    stored = (np.frombuffer(each.PixelData, "<u2") + 200 * number for number, each in enumerate(slices))
    made.PixelData = b"".join(pixels.tobytes() for pixels in stored)
    del made.ImagePositionPatient, made.ImageOrientationPatient, made.PixelSpacing, made.RescaleIntercept
    return made


@pytest.mark.parametrize("degrees", [0, 2, 5])
def test_an_enhanced_series_in_two_files_with_a_localiser_frame(tmp_path, series, degrees):
    shear, localiser = 3 * np.tan(np.radians(degrees)), deepcopy(series[0])
    localiser.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    for index, made in enumerate(series):
        made.ImagePositionPatient[1] = round(20 + shear * index, 4)
    rewritten(tmp_path, [enhanced(series[:2:-1]), enhanced([localiser, *series[:3]])])
    for path in (tmp_path, tmp_path / "1.dcm"):
        is_the_block(path, shear)
    assert load_image(tmp_path).grid.affine[:3, 2] == pytest.approx([0, shear, 3], abs=1e-3)


@pytest.mark.parametrize(("value", "limit", "kind"), [(63536, None, "US"), (-2000, None, "SS"), (65000, 63000, "US")])
def test_padding_is_no_bone(tmp_path, series, value, limit, kind):
    for made in series:
        pixels = np.frombuffer(made.PixelData, "<u2").reshape(11, 13).copy()
        pixels[:, 11:] = 63536
        made.PixelData = pixels.tobytes()
        made.add_new("PixelPaddingValue", kind, value)
        made.add_new("PixelPaddingRangeLimit", kind, limit)
    is_the_block(rewritten(tmp_path, series))


def another_series(series, **values):
    """Twice as long, and with nothing in it."""
    slices, values = [deepcopy(series[0]) for _ in range(18)], {"SeriesInstanceUID": uid.generate_uid(), **values}
    for index, made in enumerate(slices):
        made.update(values | {"ImagePositionPatient": [0, 0, index], "SOPInstanceUID": uid.generate_uid()})
    return slices


def test_the_ct_is_chosen_before_a_longer_pet(tmp_path, series, refused):
    rewritten(tmp_path, another_series(series, Modality="PT") + series)
    assert "longest CT" in is_the_block(tmp_path).notices[0]
    refused(tmp_path, "This is a CT")


@pytest.mark.parametrize("index", ["DICOMDIR", "dicomdir", None])
def test_a_disc_opens_from_its_folder_or_its_index(tmp_path, series, write, index):
    for name, slices in (("PT0/ST0/SE0", another_series(series, Modality="PT")), ("PT0/ST0/SE1", series)):
        (tmp_path / "cd" / name).mkdir(parents=True)
        for number, made in enumerate(slices):
            store(made, tmp_path / "cd" / name / f"IM{number}")
    for name in ("README.TXT", "VIEWER/VIEWER.EXE", "PT0/ST0/SE1/._IM0.dcm"):
        write(f"cd/{name}", "not DICOM")
    is_the_block(tmp_path / "cd")
    if index:
        is_the_block(store(deepcopy(series[0]), tmp_path / "cd" / index))


def test_two_patients_are_not_mixed_up(tmp_path, series, refused):
    for made in series:
        made.PatientID = "1"
    rewritten(tmp_path, series + another_series(series, PatientID="2", SeriesInstanceUID=series[0].SeriesInstanceUID))
    refused(tmp_path, "2 patients", threshold=300)
    is_the_block(tmp_path / "0.dcm")


def segmentation(series, voxels=MASK, kind="BINARY"):
    parts = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Organ, codes.SCT.Liver, "MANUAL")
        for number, name in enumerate(["liver", "spleen"][: voxels.max()], 1)
    ]
    identity = uid.generate_uid(), 1, uid.generate_uid(), 1, "maker", "model", "1", "1"
    return highdicom.seg.Segmentation(series, voxels, kind, parts, *identity)


def test_a_segmentation_is_cut_off_only_where_its_scan_ends(tmp_path, series):
    for voxels, cut_off in ((MASK, False), (np.broadcast_to(MASK[2], MASK.shape), True)):
        segmentation(series, voxels).save_as(tmp_path / "seg.dcm")
        assert measure(tmp_path / "seg.dcm")[0].cut_off == cut_off


TWO = MASK + 2 * np.roll(MASK, 4, axis=0)


@pytest.mark.parametrize("shear", [0, 0.37])
def test_frames_with_other_origins_are_each_put_in_their_place(tmp_path, series, centre_of, shear):
    for frame in (made := segmentation(series, TWO)).PerFrameFunctionalGroupsSequence:
        x, y, z = frame.PlanePositionSequence[0].ImagePositionPatient
        moved = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 2
        frame.PlanePositionSequence[0].ImagePositionPatient = [x - 8 * moved, y + 5 * moved + shear * (z - 30) / 3, z]
    made.save_as(tmp_path / "seg.dcm")
    cloud = load(tmp_path / "seg.dcm")
    assert centre_of(cloud, 1) == pytest.approx([21, 24.5 + 2.5 * shear, 37.5], abs=0.1)
    assert centre_of(cloud, 2) == pytest.approx([13, 29.5 + 6.5 * shear, 49.5], abs=0.1)


@pytest.mark.parametrize(("numbers", "background"), [((1, 2), 255), ((0, 1), 2)])
def test_a_label_maps_padding_is_no_segment(tmp_path, series, numbers, background):
    made = segmentation(series, TWO, "LABELMAP")
    stored = np.array([background, *numbers], np.uint8)
    made.PixelData = stored[made.pixel_array].tobytes()
    made.add_new("PixelPaddingValue", "US", background)
    for segment in made.SegmentSequence:
        segment.SegmentNumber = int(stored[segment.SegmentNumber])
        segment.RecommendedDisplayCIELabValue = list(highdicom.color.CIELabColor.from_rgb(200, 80, 30).value)
    made.save_as(tmp_path / "seg.dcm")
    cloud = load(tmp_path / "seg.dcm")
    assert {row.structure: row.volume_ml for row in measure(cloud)} == pytest.approx({"liver": 0.864, "spleen": 0.864})
    assert set(cloud.label_colours.values()) == {(200, 80, 30)}


def test_the_segmentation_of_a_scan_with_two_spacings_has_no_empty_slices(tmp_path, series):
    made = segmentation(series, np.broadcast_to(MASK[2], MASK.shape))
    for frame, z in zip(made.PerFrameFunctionalGroupsSequence, [0, 3, 6, 9, 12, 18, 24, 30, 36], strict=True):
        frame.PlanePositionSequence[0].ImagePositionPatient = [10, 20, z]
    made.save_as(tmp_path / "seg.dcm")
    (row,) = measure(tmp_path / "seg.dcm")
    assert row.pieces == 1 and row.volume_ml == pytest.approx(72 * 39 / 1000)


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


def test_our_own_label_map_lies_on_the_series_that_it_came_from(tmp_path, series):
    image = load_cloud_or_ct(tmp_path)
    (folder := tmp_path / "out").mkdir()
    for name in ("a.nii.gz", "a.seg.nrrd"):
        save(load(tmp_path, threshold=200), folder / name)
        cloud = over_image(load(folder / name), image)
        firsts = cloud.label_map.grid.positions(cloud.label_map.segments[1].mask.run_cells()[0])
        assert (cloud.image.values[*np.rint(cloud.image.grid.indices(firsts)).astype(int).T] == 800).all()
    elsewhere = dataclasses.replace(image.grid, header=image.grid.header + np.eye(4, k=3) * 0.7)
    assert over_image(load(folder / name), dataclasses.replace(image, grid=elsewhere)) is None
