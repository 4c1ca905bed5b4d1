"""Sound files of kinds that are easily misread."""

import nibabel
import nrrd
import numpy as np
import pytest
import pyvista
import trimesh

from medpoints.core import load, measure, save
from medpoints.core.formats import files, save_colour_table


def middle(cloud):
    return (cloud.points.min(0) + cloud.points.max(0)) / 2


def test_thin_parts_and_stray_voxels_keep_their_surfaces(nifti):
    voxels = np.zeros((60, 40, 40), np.uint8)
    voxels[2:12, 2:12, 2:12] = voxels[20, 5:28, 5] = voxels[30:32, 30:32, 30] = voxels[58, 38, 38] = 1
    cloud = load(nifti("thin.nii", voxels))
    assert measure(cloud)[0].pieces == 4 == len(cloud.to_trimesh().split())


def test_an_image_that_is_zero_outside_a_small_mask_is_no_label_map(nifti, refused):
    voxels = np.zeros((64, 64, 64), np.int16)
    voxels[9:15, 9:15, 9:15] = np.random.default_rng(0).integers(-20, 90, (6, 6, 6))
    refused(nifti("masked.nii", voxels), "intensity image")


def test_labels_that_were_scaled_to_fill_a_byte(tmp_path):
    voxels = np.arange(60.0).repeat(200).reshape(60, 10, 20).T
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4), dtype=np.uint8), tmp_path / "scaled.nii")
    assert {row.label: row.volume_ml for row in measure(tmp_path / "scaled.nii")} == pytest.approx(
        dict.fromkeys(range(1, 60), 0.2)
    )


def test_negative_labels_are_not_dropped_in_silence(nifti, blocks):
    assert (
        "216 voxels have a negative label"
        in load(nifti("a.nii", np.where(blocks == 2, -1, blocks.astype(np.int8)))).notices[0]
    )


@pytest.mark.parametrize(("code", "used", "x"), [(2, "qform", 4.5), (1, "sform", 34.5)])
def test_a_header_that_contradicts_itself_is_placed_as_itk_places_it(tmp_path, blocks, centre_of, code, used, x):
    image = nibabel.Nifti1Image(blocks, None)
    image.set_qform(np.eye(4), 1)
    image.set_sform(nibabel.affines.from_matvec(np.eye(3), [30, 0, 0]), code)
    nibabel.save(image, tmp_path / "a.nii")
    cloud = load(tmp_path / "a.nii")
    assert centre_of(cloud, 1)[0] == pytest.approx(x, abs=0.05) and f"The {used} was used" in cloud.notices[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ctbl", "# Color table\n0 none 0 0 0 0\n1 liver 1 2 3 255\n2 spleen 4 5 6 255\n"),
        (
            "a.txt",
            '# ITK-SnAP Label Description File\n 1 1 2 3 1 1 1 "liver"\n 2 4 5 6 1 1 1 "spleen"\n',
        ),
    ],
)
def test_a_colour_table_beside_a_label_map_names_it(nifti, write, blocks, name, text):
    write(name, text)
    cloud = load(nifti("a.nii.gz", blocks))
    assert cloud.label_names == {1: "liver", 2: "spleen"} and cloud.label_colours[2] == (4, 5, 6)


def test_our_own_ctbl_names_a_label_map(nifti, blocks, segmented, tmp_path):
    save_colour_table(segmented, tmp_path / "a.ctbl")
    assert load(nifti("a.nii", blocks)).label_names[1] == "liver"


def test_an_old_slicer_segmentation_begins_at_its_extent(tmp_path, blocks, centre_of):
    header = {
        "space dimension": 4,
        "space directions": np.diag([-1.0, -1, 2, 1]),
        "space origin": [200.0, 200, -100, 0],
    }
    header |= {"Segment0_ID": "cube", "Segmentation_Extent": "180 199 170 183 20 35"}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), (blocks == 1).astype(np.uint8)[..., None], header)
    assert centre_of(load(tmp_path / "a.seg.nrrd"), 1) == pytest.approx([15.5, 24.5, -47], abs=0.05)


def test_labels_in_an_images_cells(tmp_path, blocks, centre_of):
    image = pyvista.ImageData(dimensions=np.add(blocks.shape, 1))
    image.cell_data["label"] = blocks.ravel("F")
    image.save(tmp_path / "a.vtk")
    assert centre_of(load(tmp_path / "a.vtk"), 1) == pytest.approx([5, 6, 7], abs=0.05)


@pytest.mark.parametrize(("values", "labels"), [([1, 1, 1, 5, 5, 5], [1, 5]), ([1, 2, 3, 4, 5, 6], [0])])
def test_whole_numbers_are_labels_if_no_face_has_two(tmp_path, values, labels):
    mesh = pyvista.PolyData(np.r_[np.eye(3), np.eye(3) + 5], [3, 0, 1, 2, 3, 3, 4, 5])
    mesh["scalars"] = np.array(values, np.uint16)
    mesh.save(tmp_path / "a.vtk")
    assert load(tmp_path / "a.vtk").labelling.used == labels


def test_a_concave_face_keeps_its_notch(write):
    corners = [(0, 0), (30, 0), (30, 30), (20, 30), (20, 10), (10, 10), (10, 30), (0, 30)]
    x, y, _ = load(write("u.obj", "".join(f"v {x} {y} 0\n" for x, y in corners) + "f 1 2 3 4 5 6 7 8\n")).points.T
    assert not ((x > 10) & (x < 20) & (y > 10)).any() and (y > 10).mean() == pytest.approx(4 / 7, abs=0.02)


@pytest.mark.parametrize("suffix", ["ply", "vtp"])
def test_groups_that_share_their_vertices_are_both_kept(write, tmp_path, suffix):
    text = "v 0 0 0\nv 9 0 0\nv 0 9 0\nv 0 0 9\ng liver\nf 1 2 4\nf 2 3 4\nf 3 1 4\ng tumour\nf 1 3 2\n"
    save(load(write("a.obj", text)), tmp_path / f"b.{suffix}", mesh=True)
    again = load(tmp_path / f"b.{suffix}")
    assert {again.label_names[label] for label in again.labelling.used} == {"liver", "tumour"}


def test_a_remark_in_a_ply_header_is_passed_over_and_a_misspelt_property_is_not(write, refused):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    text = f"ply\nformat ascii 1.0\nBy an old exporter\nelement vertex 1\n{axes}end_header\n1 2 3\n"
    assert load(write("a.ply", text)).points.tolist() == [[1, 2, 3]]
    refused(write("b.ply", text.replace("property float y", "propety float y")), "damaged")


def test_point_lists(write):
    marks = load(
        write("a.fcsv", '# CoordinateSystem = LPS\n# columns = id,x,y,z,label\n1,1,2,3,"nasion, deep"\n\n2,4,5,6,P2\n')
    )
    assert (marks.frame, marks.label_names, marks.points[1, 0]) == ("LPS", {1: "nasion, deep", 2: "P2"}, 4)
    assert load(write("a.particles", "1 2 3 \n4 5 6 \n")).points.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("error", "told"), [(NotImplementedError("zstd"), "cannot read"), (NameError("x"), "may be sound")]
)
def test_a_file_is_not_called_damaged_for_a_fault_that_is_not_its_own(write, refused, monkeypatch, error, told):
    def fail(*_):
        raise error

    monkeypatch.setattr(files, "check_content", fail)
    assert "damaged" not in str(refused(write("a.xyz", "1 2 3"), told))


def test_placeholder_colours_in_a_header_are_not_used(tmp_path):
    voxels = np.arange(1, 16, dtype=np.uint8).repeat(64).reshape(60, 4, 4)
    image = nibabel.Nifti1Image(voxels, np.eye(4))
    labels = "".join(f'<Label Key="{k}" Red="1" Green="{k % 12 / 12}" Blue="1">s{k}</Label>' for k in range(1, 16))
    table = f"<CaretExtension><LabelTable>{labels}</LabelTable></CaretExtension>"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    nibabel.save(image, tmp_path / "a.nii")
    cloud = load(tmp_path / "a.nii")
    assert cloud.label_names[12] == "s12" and not cloud.label_colours


def test_a_glb_is_exported_where_slicer_will_find_it(tmp_path):
    trimesh.creation.box((0.02, 0.04, 0.06)).apply_translation((0.1, 0.2, 0.3)).export(tmp_path / "a.glb")
    save(load(tmp_path / "a.glb"), tmp_path / "a.stl")
    assert trimesh.load_mesh(tmp_path / "a.stl").bounds.mean(0) == pytest.approx([100, -300, 200], abs=0.01)
    assert b"SPACE=LPS" in (tmp_path / "a.stl").read_bytes()[:80]
