import json
import zlib

import nibabel
import nrrd
import numpy as np
import pytest
import trimesh

from medpoints.core import Cloud, load, save
from medpoints.core.formats import IntensityImageError, to_frame

# A quarter turn, unequal spacing and an offset: any mix-up of axes moves the blocks.
AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 3, 30], [0, 0, 0, 1]])
LPS_AFFINE = np.diag([-1, -1, 1, 1]) @ AFFINE
CENTRES = nibabel.affines.apply_affine(AFFINE, [[4.5, 5.5, 6.5], [13.5, 5.5, 9.5]])
NRRD_GEOMETRY = {"space": "left-posterior-superior", "space origin": LPS_AFFINE[:3, 3]}


def metaimage(voxels, compressed):
    spacing = np.linalg.norm(LPS_AFFINE[:3, :3], axis=0)
    rows = {"TransformMatrix": (LPS_AFFINE[:3, :3] / spacing).T.ravel(), "Offset": LPS_AFFINE[:3, 3]}
    rows |= {"ElementSpacing": spacing, "DimSize": voxels.shape}
    header = "ObjectType = Image\nNDims = 3\n" + "".join(f"{k} = {' '.join(map(str, v))}\n" for k, v in rows.items())
    header += f"CompressedData = {compressed}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    return header.encode() + (zlib.compress(voxels.tobytes("F")) if compressed else voxels.tobytes("F"))


def test_every_format_puts_the_structures_in_the_same_place(tmp_path, write, nifti, blocks, centre_of):
    for name in ("a.nrrd", "a.nhdr"):
        nrrd.write(str(tmp_path / name), blocks, NRRD_GEOMETRY | {"space directions": LPS_AFFINE[:3, :3].T})
    nibabel.save(nibabel.Nifti2Image(blocks, AFFINE), tmp_path / "two.nii")
    paths = [
        nifti("a.nii.gz", blocks, AFFINE),
        nifti("floats.nii", blocks.astype(np.float32)[..., None], AFFINE),
        nifti("one-hot.nii", np.eye(3, dtype=np.uint8)[blocks], AFFINE),
        *(tmp_path / name for name in ("two.nii", "a.nrrd", "a.nhdr")),
        write("a.mha", metaimage(blocks, False)),
        write("b.mha", metaimage(blocks, True)),
    ]
    for path in paths:
        cloud = to_frame(load(path), "RAS")
        assert [centre_of(cloud, 1), centre_of(cloud, 2)] == pytest.approx(CENTRES, abs=0.01), path.name
        assert (len(cloud), cloud.mm_per_unit) == (65_536, 1)


def test_one_shape_in_two_axis_orders_gives_the_same_points(tmp_path, nifti, blocks):
    first = load(path := nifti("a.nii", blocks, AFFINE))
    nibabel.save(nibabel.load(path).as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "b.nii")
    second = load(tmp_path / "b.nii")
    np.testing.assert_allclose(second.points, first.points, atol=1e-4)
    assert np.array_equal(second.labels, first.labels)


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_sheared_affine_loads_as_a_closed_outward_surface(nifti, blocks, mirror):
    affine = np.diag([mirror, 1, 1, 1.0])
    affine[0, 2] = 0.01
    mesh = load(nifti("a.nii", blocks[2:, 2:, 2:], affine)).mesh
    solid = trimesh.Trimesh(mesh.vertices.points, mesh.triangles(), process=False)
    assert solid.is_watertight
    assert solid.volume == pytest.approx((blocks > 0).sum(), rel=0.1)


def test_single_voxels_and_huge_ids_are_kept(nifti, blocks):
    voxels = blocks.astype(np.int32)
    voxels[19, 13, 15], voxels[0, 0, 0] = 614_454_277, -1
    assert np.unique(load(nifti("a.nii", voxels)).labels).tolist() == [1, 2, 614_454_277]


def test_names_come_from_beside_the_map_and_are_never_guessed(write, nifti, blocks):
    path = nifti("case.nii.gz", blocks)
    assert load(path).label_names == {1: "label 1", 2: "label 2"}
    for listing in ({"1": "spleen", "2": "liver", "3": "absent"}, {"background": 0, "spleen": 1, "liver": 2}):
        write("labels.json", json.dumps(listing))
        assert load(path).label_names == {1: "spleen", 2: "liver"}
    assert load(nifti("liver.nii.gz", (blocks == 2).astype(np.uint8))).label_names == {1: "liver"}
    write("task/dataset.json", json.dumps({"labels": {"background": 0, "kidney": 1, "cyst": 2}}))
    assert load(nifti("task/labelsTr/case.nii.gz", blocks)).label_names == {1: "kidney", 2: "cyst"}


def test_totalsegmentator_s_header_extension_names_the_labels(tmp_path, blocks):
    entries = '<Label Key="1" Red="1" Green="0" Blue="0.2"><![CDATA[spleen]]></Label><Label Key="2">liver</Label>'
    text = f'<?xml version="1.0"?> <CaretExtension><LabelTable>{entries}</LabelTable></CaretExtension>'
    image = nibabel.Nifti1Image(blocks, AFFINE)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, text.encode()))
    nibabel.save(image, tmp_path / "a.nii.gz")
    cloud = load(tmp_path / "a.nii.gz")
    assert (cloud.label_names, cloud.label_colours) == ({1: "spleen", 2: "liver"}, {1: (255, 0, 51)})


def test_overlapping_slicer_segments_keep_their_names_in_any_script(tmp_path, write, blocks, centre_of):
    header = NRRD_GEOMETRY | {"space directions": [[np.nan] * 3, *LPS_AFFINE[:3, :3].T]}
    for n, name in enumerate(["NAME", "both"]):
        header |= {f"Segment{n}_{k}": v for k, v in {"ID": n, "Name": name, "Layer": n, "LabelValue": 1}.items()}
    nrrd.write(str(tmp_path / "a.nrrd"), np.stack([blocks == 1, blocks > 0]).astype(np.uint8), header)
    cloud = load(write("case.seg.nrrd", (tmp_path / "a.nrrd").read_bytes().replace(b"NAME", "Hüfte 肝".encode())))
    assert (cloud.name, cloud.label_names) == ("case", {1: "Hüfte 肝", 2: "both"})
    assert centre_of(to_frame(cloud, "RAS"), 1) == pytest.approx(CENTRES[0], abs=0.01)


def test_a_ct_is_recognised_and_opens_as_the_outside_of_its_bones_with_no_couch(nifti):
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 20.0, axis=0)
    ct = np.select([radius < 6, radius < 10, radius < 18], [100, 900, 40], -1000)
    ct[20, 20, 35] = 900
    ct = np.pad(ct, [(0, 0), (12, 0), (0, 0)], constant_values=-1000)
    ct[:, 5:7] = 900
    path = nifti("ct.nii.gz", (ct + np.random.default_rng(0).normal(0, 15, ct.shape)).astype(np.int16))
    with pytest.raises(IntensityImageError, match=r"ct\.nii\.gz: This is a CT") as caught:
        load(path)
    bone = load(path, threshold=caught.value.suggested_threshold)
    assert np.abs(np.linalg.norm(bone.points - [20, 32, 20], axis=1) - 10).max() < 0.7
    assert (bone.labels, bone.frame) == (None, "RAS")


def test_a_thin_dry_bone_is_not_taken_for_the_couch(nifti):
    ct = np.full((50, 30, 30), -1000, np.int16)
    ct[2:26, 2:28, 2:28] = ct[40:42, 2:28, 2:28] = 900
    assert load(nifti("ct.nii", ct), threshold=300).points[:, 0].max() > 41


@pytest.mark.parametrize(("scale", "dtype"), [(255, np.uint8), (3000, np.uint16), (1, np.float32)])
def test_other_scans_are_not_taken_for_label_maps(nifti, refused, scale, dtype):
    voxels = np.pad(np.random.default_rng(0).random((20, 20, 20)) * scale, 10).astype(dtype)
    assert 0 < refused(nifti("mr.nii", voxels), "not a label map").suggested_threshold < scale


def test_nothing_to_trace_is_said(nifti, refused, blocks):
    refused(nifti("a.nii", blocks * 0), "empty")
    refused(nifti("b.nii", blocks), "threshold 200: the highest is 2", threshold=200)


def test_a_folder_of_masks_is_one_cloud_named_by_its_files(tmp_path, write, nifti, blocks, centre_of):
    nifti("s1/segmentations/rib_10.nii.gz", (blocks == 2).astype(np.uint8) * 255, AFFINE)
    nifti("s1/segmentations/brain.nii.gz", blocks * 0, AFFINE)
    nifti("s1/segmentations/ct.nii.gz", blocks.astype(np.int16) * 900 - 1000, AFFINE)
    write("s1/segmentations/rib_2.mha", metaimage((blocks == 1).astype(np.uint8), True))
    for name in ("._rib_10.nii.gz", "statistics.json", "notes.txt"):
        write(f"s1/segmentations/{name}", "not a mask")
    write("s1/segmentations/labels.json", '{"1": "spleen"}')
    cloud = to_frame(load(tmp_path / "s1"), "RAS")
    assert (cloud.name, cloud.label_names) == ("s1", {1: "rib_2", 2: "rib_10"})
    assert [centre_of(cloud, 1), centre_of(cloud, 2)] == pytest.approx(CENTRES, abs=0.01)
    assert cloud.mesh.vertices.label_names == cloud.label_names
    assert "ct.nii.gz" in cloud.notices[0]


def test_a_folder_of_meshes_is_sampled_by_area(tmp_path, write):
    write("liver.stl", trimesh.creation.box([2, 2, 2]).export(file_type="stl"))
    write("spleen.obj", trimesh.creation.box().export(file_type="obj"))
    cloud = load(tmp_path)
    assert cloud.label_names == {1: "liver", 2: "spleen"}
    assert (cloud.labels == 1).mean() == pytest.approx(0.8, abs=0.01)


def test_generated_points_stay_flagged_in_a_folder(tmp_path):
    save(Cloud([[1, 2, 3]], frame="RAS"), tmp_path / "bone.ply")
    save(Cloud([[1, 2, 3]], generated=[True], frame="LPS"), tmp_path / "patch.ply")
    cloud = load(tmp_path)
    assert (cloud.points.tolist(), cloud.generated.tolist()) == ([[1, 2, 3], [-1, -2, 3]], [False, True])


def test_folders_that_are_not_one_body_are_refused(tmp_path, write, nifti, refused, blocks):
    refused(tmp_path, "no file that MedPoints reads")
    nifti("a.nii", blocks), nifti("b.nii", blocks)
    refused(tmp_path, "two subjects")
    write("b.nii", b"")
    refused(tmp_path, r"b\.nii: The file is empty")
