"""Masks as other tools leave them, and the headers that other tools need of ours."""

import nibabel
import nrrd
import numpy as np
import pytest
from scipy import ndimage

from medpoints.core import load, measure, save
from medpoints.core.formats import save_colour_table

BALL = np.linalg.norm(np.indices((30, 32, 34)) - 15.2, axis=0) < 11


def volumes_of(path):
    return [row.volume_ml for row in measure(path)]


@pytest.mark.parametrize("value", [17.52, 0.1, 1e-4, -1, 255, 1000.5])
def test_a_mask_with_one_value_is_a_mask(nifti, value):
    assert volumes_of(nifti("liver.nii", BALL * np.float32(value))) == pytest.approx([BALL.sum() / 1000])


@pytest.mark.parametrize(("top", "dtype"), [(255, np.uint8), (255, np.float32), (100, np.int16), (1, np.float32)])
@pytest.mark.parametrize("zoom", [0.7, 1.37, (1, 1, 3)])
def test_a_mask_that_was_interpolated_is_cut_at_half(nifti, top, dtype, zoom):
    voxels = ndimage.zoom(BALL * float(top), zoom, order=1, grid_mode=True, mode="nearest").astype(dtype)
    path = nifti("liver.nii", voxels, np.diag([*np.divide(BALL.shape, voxels.shape), 1]))
    assert volumes_of(path) == pytest.approx([BALL.sum() / 1000], rel=0.02)
    assert "one mask" in load(path).notices[0]


def test_several_labels_that_were_interpolated_are_refused(nifti, refused):
    labels = ndimage.zoom(np.concatenate([BALL * 10.0, BALL * 25.0]), 1.37, order=1)
    refused(nifti("case.nii", labels.round().astype(np.uint8)), "interpolated")


@pytest.mark.parametrize(("wall", "core"), [(1, 2), (255, 128)])
def test_a_thin_wall_is_a_structure_of_its_own(nifti, wall, core):
    inner = ndimage.binary_erosion(BALL)
    path = nifti("case.nii", np.where(inner, core, wall * BALL).astype(np.uint8))
    assert sorted(volumes_of(path)) == pytest.approx([(BALL & ~inner).sum() / 1000, inner.sum() / 1000])


@pytest.mark.parametrize("channels", [slice(0, 3), slice(1, 3), slice(1, 2)])
def test_channels_that_come_first_are_named_as_the_cause(nifti, refused, blocks, channels):
    one_hot = np.eye(3, dtype=np.uint8)[blocks][..., channels]
    refused(nifti("first.nii", np.moveaxis(one_hot, -1, 0)), "axes are . × 20 × 14 × 16: the channels come first")


def test_more_channels_than_slices_may_still_come_last(nifti):
    labels = np.broadcast_to(np.arange(12).reshape(3, 4).repeat(3, 0).repeat(3, 1), (4, 9, 12))
    assert volumes_of(nifti("last.nii", np.eye(12, dtype=np.uint8)[labels])) == pytest.approx([0.036] * 12)


@pytest.mark.parametrize(
    "header",
    [
        {"spacings": [1500, 1500, 2000], "units": ["microns"] * 3},
        {"spacings": [1500, 1500, 2], "units": ["um", "um", "mm"]},
        {"space": "LPS", "space directions": np.diag([0.15, 0.15, 0.2]), "units": ["cm"] * 3},
        {"space": "LPS", "space directions": np.diag([1.5, 1.5, 2e6]), "space units": ["mm", "mm", "nm"]},
        {"spacings": [1.5, 1.5, 2], "units": [""] * 3},
    ],
)
def test_an_nrrd_s_units_are_obeyed(tmp_path, header):
    nrrd.write(str(tmp_path / "a.nrrd"), BALL.astype(np.uint8), header)
    assert volumes_of(tmp_path / "a.nrrd") == pytest.approx([BALL.sum() * 4.5 / 1000])


@pytest.mark.parametrize("finer", [1, 2])
def test_a_cropped_segmentation_opens_on_its_whole_grid(tmp_path, finer):
    geometry = "-2;0;0;-10;0;-2;0;-20;0;0;2;30;0;0;0;1;0;19;0;13;0;15;"
    header = {"space": "LPS", "space directions": np.eye(3) * 2 / finer, "Segment0_ID": "a"}
    header["space origin"] = np.array([14, 26, 38]) - 1 + 1 / finer
    header["Segmentation_ConversionParameters"] = f"Smoothing factor|0.5|&Reference image geometry|{geometry}|Text&"
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.ones((5 * finer,) * 3, np.uint8), header)
    save(tmp_path / "a.seg.nrrd", tmp_path / "b.seg.nrrd")
    voxels, written = nrrd.read(str(tmp_path / "b.seg.nrrd"))
    assert voxels.shape == (20 * finer, 14 * finer, 16 * finer)
    assert np.argwhere(voxels)[0].tolist() == [2 * finer, 3 * finer, 4 * finer]
    assert "Reference image geometry|" in written["Segmentation_ConversionParameters"]
    assert not measure(tmp_path / "a.seg.nrrd")[0].cut_off


@pytest.mark.parametrize(("shear", "is_tilt"), [(0.004, False), (0.3, True)])
def test_a_nifti_is_square_or_says_that_it_is_not(tmp_path, nifti, blocks, shear, is_tilt):
    affine = np.diag([1.0, 1, 2, 1])
    affine[1, 2] = shear
    notices = save(nifti("in.nii", blocks, affine), tmp_path / "out.nii")
    image = nibabel.load(tmp_path / "out.nii")
    assert (".seg.nrrd" in " ".join(notices)) == is_tilt == (abs(image.affine[:3, 1] @ image.affine[:3, 2]) > 1e-5)
    assert image.affine == pytest.approx(affine, abs=1e-6 if is_tilt else 0.04)
    assert np.array_equal(image.dataobj, blocks) and image.header.extensions.get_codes() == [0]


def test_a_colour_table_in_csv_names_the_label_map_beside_it(tmp_path, write, nifti, blocks):
    path, names, colours = nifti("case.nii", blocks), {1: "Niere, größer", 2: "=1+1"}, {1: (1, 2, 3), 2: (4, 5, 6)}
    write("volumes.csv", "file,volume\ncase.nii,3\n")
    for suffix in (".ctbl", ".csv"):
        named = load(path).replace(label_names=names, label_colours=colours)
        save_colour_table(named, table := tmp_path / f"case.colours{suffix}")
    assert "'=1+1" in table.read_text("utf-8")
    assert (load(path).label_names, load(path).label_colours) == (names, colours)
    write(table.name, "\ufeffLabelValue;Name;Color_R;Color_G;Color_B\r\n1;liver;1;2;3\r\n;;;;\r\n2;spleen;4;5;6\r\n")
    assert load(path).label_names == {1: "liver", 2: "spleen"}


def test_a_vtk_file_with_windows_line_endings_has_its_names(write):
    lines = ["# vtk DataFile Version 4.2", "SPACE=LPS", "ASCII", "DATASET POLYDATA", "FIELD FieldData 1"]
    lines += ["Segment_Name 1 1 string", "liver", "", "POINTS 2 float", "0 0 0", "1 2 3", ""]
    assert load(write("a.vtk", "\r\n".join(lines))).label_names == {1: "liver"}


def test_a_folder_of_scans_is_not_taken_for_its_first(tmp_path, nifti, refused, blocks):
    for name in ("a.nii", "b.nii"):
        nifti(name, blocks.astype(np.int16) * 900 - 1000)
    refused(tmp_path, "2 scans", threshold=300)
