import numpy as np
import pytest
import trimesh
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud

from medpoints.core import Cloud, load, save
from medpoints.core.formats import save_surface, to_frame

TWO_GROUPS = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 4 0 0\nv 4 1 0\ng left kidney\nf 1 2 3 4\ng liver\nf 2 5 6 3\n"
POINTS = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)


def write_ply(path, text=False, comments=(), **columns):
    rows = np.rec.fromarrays([np.asarray(column, np.float32) for column in columns.values()], names=list(columns))
    PlyData([PlyElement.describe(rows, "vertex")], text, comments=comments).write(path)
    return path


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("name", ["label", "Class", "scalar_label", "scalar_Classification"])
def test_a_repeated_vertex_keeps_both_its_float_labels_through_load_and_save(tmp_path, name, text):
    path = write_ply(tmp_path / "a.ply", text, x=[1, 1, np.nan, 2], y=[0] * 4, z=[0] * 4, **{name: [3, 4, 5, 6]})
    cloud = load(path)
    assert "Dropped 1 point" in cloud.notices[0]
    save(cloud, tmp_path / "b.ply")
    vertices = PlyData.read(tmp_path / "b.ply")["vertex"]
    assert (vertices["x"].tolist(), vertices["scalar_label"].tolist()) == ([1, 1, 2], [3, 4, 6])


def test_a_ply_comment_declares_the_frame_and_may_be_in_any_script(tmp_path, write):
    content = write_ply(tmp_path / "a.ply", comments=["by NAME. SPACE=LPS"], x=[1], y=[2], z=[3]).read_bytes()
    cloud = load(write("b.ply", content.replace(b"NAME", "Müller".encode())))
    assert (cloud.frame, cloud.mm_per_unit) == ("LPS", 1)


def test_the_user_s_frame_replaces_the_file_s_and_moves_nothing(tmp_path):
    cloud = load(
        write_ply(tmp_path / "a.ply", comments=["SPACE=LPS"], x=[1], y=[2], z=[3]), frame="ras", mm_per_unit=10
    )
    assert (cloud.frame, cloud.mm_per_unit, cloud.points.tolist()) == ("RAS", 10, [[1, 2, 3]])
    assert "LPS" in cloud.notices[0]


@pytest.mark.parametrize("listing", ["pcd/a.seg", "coarse_label/a.seg"])
def test_a_medpoints_seg_file_labels_and_names_the_points(tmp_path, write, refused, listing):
    write(listing, "2.700000e+01\n26.0\n")
    (tmp_path / "pcd").mkdir(exist_ok=True)
    path = write_ply(tmp_path / "pcd/a.ply", x=[1, 2], y=[2, 3], z=[3, 4])
    assert (load(path).labels.tolist(), load(path).label_names) == ([27, 26], {26: "kidney", 27: "liver"})
    write(listing, "27\n")
    refused(path, "1 labels for the 2 points")


def test_obj_groups_become_labels_on_the_file_s_own_vertices(write):
    cloud = load(write("a.obj", TWO_GROUPS))
    assert (len(cloud.mesh.vertices), cloud.label_names) == (6, {1: "left kidney", 2: "liver"})
    assert np.array_equal(cloud.labels, np.where(cloud.points[:, 0] < 1, 1, 2))


def test_a_mesh_is_sampled_evenly_shuffled_and_alike_each_time(write):
    cloud = load(path := write("a.obj", TWO_GROUPS))
    assert np.array_equal(cloud.points, load(path).points)
    for part in (cloud.points, cloud.points[:4000]):
        assert np.histogram(part[:, 0], 4, (0, 4))[0] / len(part) == pytest.approx(0.25, abs=0.02)


def test_a_tiny_structure_still_gets_a_point(write):
    speck = "v 9 9 9\nv 9.0001 9 9\nv 9 9.0001 9\ng speck\nf 7 8 9\n"
    assert np.unique(load(write("a.obj", TWO_GROUPS + speck)).labels).tolist() == [1, 2, 3]


def test_a_vertex_that_is_not_finite_takes_only_its_own_faces(write):
    cloud = load(write("a.obj", "v nan 0 0\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 2 3 4\n"))
    assert cloud.mesh.vertices.points[cloud.mesh.triangles()].tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]


@pytest.mark.parametrize("suffix", [".ply", ".vtp", ".npz"])
def test_the_user_s_mesh_comes_back_in_its_order_with_the_sample_s_labels(tmp_path, write, suffix):
    cloud = load(write("a.obj", TWO_GROUPS + "v 5 0 0\nf 5 7 6\n"))
    upper = cloud.points[:, 1] > 0.5
    segmented = cloud.replace(
        labels=7 + upper,
        label_names={7: "rib", 8: "lung"},
        confidence=np.where(upper, 0.5, 1),
        reference_labels=cloud.labels,
        reference_names=cloud.label_names,
    )
    save(segmented, tmp_path / f"b{suffix}", mesh=True)
    mesh, own = load(tmp_path / f"b{suffix}").mesh, cloud.mesh
    assert np.array_equal(mesh.vertices.points, own.vertices.points)
    assert (mesh.corners.tolist(), mesh.face_sizes.tolist()) == (own.corners.tolist(), [4, 4, 3])
    assert mesh.vertices.labels.tolist() == [7, 7, 8, 8, 7, 8, 7]
    assert mesh.vertices.confidence.tolist() == [1, 1, 0.5, 0.5, 1, 0.5, 1]
    assert np.array_equal(mesh.vertices.reference_labels, own.vertices.labels)
    assert mesh.vertices.label_names == segmented.label_names


def test_vertices_keep_their_exact_labels_where_the_sample_was_not_edited(tmp_path, write):
    cloud = load(write("a.obj", TWO_GROUPS))
    save(cloud.replace(labels=np.where(cloud.points[:, 0] > 3, 9, cloud.labels)), tmp_path / "b.ply", mesh=True)
    assert load(tmp_path / "b.ply").mesh.vertices.labels.tolist() == [1, 2, 2, 1, 9, 9]


def test_a_binary_stl_may_begin_with_solid_and_its_truncated_copy_is_refused(write, refused):
    content = b"solid box".ljust(80) + trimesh.creation.box().export(file_type="stl")[80:]
    mesh = load(write("a.stl", content)).mesh
    assert (len(mesh.vertices), len(mesh.face_sizes)) == (8, 12)
    refused(write("b.stl", content[:-20]), "truncated")


@pytest.mark.parametrize("offset", [0, 1e7])
def test_a_saved_patch_keeps_its_shape_and_comes_back_as_generated(tmp_path, offset):
    vertices = offset + 0.25 * np.eye(3)
    save_surface(vertices, np.array([[0, 1, 2]]), tmp_path / "patch.stl", "LPS")
    cloud = load(tmp_path / "patch.stl")
    assert b"generated" in (tmp_path / "patch.stl").read_bytes()[:80]
    assert np.array_equal(cloud.mesh.vertices.points, vertices)
    assert cloud.generated.all()
    assert cloud.frame == "LPS"


def test_gltf_nodes_are_placed_and_millimetres_are_not_taken_for_metres(write):
    scene = trimesh.Scene()
    for name, x in (("liver", 0), ("spleen", 100)):
        placement = trimesh.transformations.translation_matrix([x, 0, 0])
        scene.add_geometry(trimesh.creation.box([10, 10, 10]), node_name=name, transform=placement)
    cloud = load(write("a.glb", scene.export(file_type="glb")))
    assert (cloud.label_names, cloud.frame, cloud.mm_per_unit) == ({1: "liver", 2: "spleen"}, None, None)
    assert cloud.points[cloud.labels == 2, 0].min() == pytest.approx(95)


def test_vtk_strips_cell_labels_and_volume_meshes(write):
    start = "# vtk DataFile Version 3.0\nSPACE=RAS\nASCII\nDATASET {}\nPOINTS 4 float\n0 0 0 1 0 0 0 1 0 1 1 1\n"
    labels = "CELL_DATA 1\nSCALARS Label int\nLOOKUP_TABLE default\n6\n"
    strip = load(write("a.vtk", start.format("POLYDATA") + "TRIANGLE_STRIPS 1 5\n4 0 1 2 3\n" + labels))
    assert (strip.mesh.triangles().tolist(), set(strip.labels), strip.frame) == ([[0, 1, 2], [2, 1, 3]], {6}, "RAS")
    cells = "CELLS 1 5\n4 0 1 2 3\nCELL_TYPES 1\n10\n"
    solid = load(write("b.vtk", start.format("UNSTRUCTURED_GRID") + cells + labels))
    assert (len(solid.mesh.face_sizes), set(solid.labels)) == (4, {6})


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd_has_labels_and_packed_colours(tmp_path, encoding):
    columns = [*POINTS.T, np.full(40, 0x0A141E, np.uint32), np.arange(40, dtype=np.uint32)]
    types = [column.dtype for column in columns]
    PointCloud.from_points(columns, ["x", "y", "z", "rgb", "label"], types).save(tmp_path / "a.pcd", encoding)
    cloud = load(tmp_path / "a.pcd")
    assert cloud.points == pytest.approx(POINTS, abs=1e-7)
    assert (cloud.colours[0].tolist(), cloud.labels.tolist()) == ([10, 20, 30], list(range(40)))


@pytest.mark.parametrize(
    "array",
    [POINTS, POINTS.T, POINTS[None], POINTS.astype(">f8"), np.rec.fromarrays(POINTS.T[::-1], names="Z,Y,X")],
    ids=["rows", "columns", "batch of one", "big-endian", "structured"],
)
def test_npy_in_the_shapes_that_scripts_save(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert np.array_equal(load(tmp_path / "a.npy").points, POINTS)


def test_other_people_s_npz_goes_by_its_names(tmp_path, refused):
    labels = np.arange(40) % 3
    np.savez_compressed(tmp_path / "a.npz", normals=POINTS * 2, xyz=POINTS, labels=labels[:, None], scale=2.0)
    cloud = load(tmp_path / "a.npz")
    np.testing.assert_equal((cloud.points, cloud.labels, cloud.fields["nx"]), (POINTS, labels, POINTS[:, 0] * 2))
    np.savez(tmp_path / "b.npz", partial=POINTS, target=POINTS)
    refused(tmp_path / "b.npz", "partial, target could be the points")


def test_arrays_that_are_not_one_cloud_are_refused(tmp_path, refused):
    for array, cause in [
        (np.array([{}]), "pickled"),
        (np.zeros((5, 100, 3)), "batch of 5"),
        (np.zeros((9, 2)), "shape"),
    ]:
        np.save(tmp_path / "a.npy", array)
        refused(tmp_path / "a.npy", cause)


def test_to_frame_turns_and_scales_points_and_normals():
    normals = {name: np.array([value]) for name, value in zip(("nx", "ny", "nz"), (0.6, 0.8, 0.0), strict=True)}
    turned = to_frame(Cloud([[1, 2, 3]], fields=normals, frame="LSA", mm_per_unit=1000), "RAS", 1)
    assert (turned.points.tolist(), turned.frame, turned.mm_per_unit) == ([[-1000, 3000, 2000]], "RAS", 1)
    assert [turned.fields[name][0] for name in normals] == [-0.6, 0, 0.8]
    assert to_frame(Cloud([[1, 2, 3]]), "RAS").frame is None


def test_a_mirrored_frame_keeps_faces_pointing_outwards(write):
    cloud = load(write("a.stl", trimesh.creation.box().export(file_type="stl")), frame="LAS")
    mesh = to_frame(cloud, "RAS").mesh
    assert np.linalg.det(mesh.vertices.points[mesh.triangles()]).sum() / 6 == pytest.approx(1)
