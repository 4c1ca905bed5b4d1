"""Whatever a file holds, the result is a cloud or a message that names the file."""

import gzip
import io
import struct
import tracemalloc

import nibabel
import nrrd
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from pypcd4 import PointCloud

from medpoints.core import Cloud, MedPointsError, load, save
from medpoints.core.formats import READ_SUFFIXES, loading
from medpoints.core.formats.registry import suffixes_for
from medpoints.core.progress import Cancelled

BINARY = ["a.ply", "mesh.ply", "a.stl", "a.glb", "a.vtp", "a.vtk", "a.pcd", "a.npy", "a.npz", "a.nii", "a.nii.gz"]
BINARY += ["a.nrrd", "a.mha"]
TEXT = ["text.ply", "text.stl", "a.off", "a.obj", "a.csv", "a.pts"]
PLY = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\nend_header\n1 2 3\n"

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Hundreds of meshes are opened here, and none for its sample."""
    monkeypatch.setattr(loading, "POINTS_FOR_ONE_STRUCTURE", 64)
    monkeypatch.setattr(loading, "POINTS_FOR_MANY_STRUCTURES", 64)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    box, voxels = trimesh.creation.box(), np.pad(np.ones((3, 3, 3), np.uint8), 1)
    for suffix in suffixes_for("points"):
        save(Cloud(box.vertices, np.arange(8) % 2, {1: "liver"}, frame="RAS"), folder / f"a{suffix}")
    for name in ("mesh.ply", "a.stl", "a.glb", "a.off", "a.obj"):
        box.export(folder / name)
    box.export(folder / "text.ply", encoding="ascii")
    box.export(folder / "text.stl", "stl_ascii")
    np.save(folder / "a.npy", box.vertices)
    np.savetxt(folder / "a.pts", box.vertices, header="8", comments="")
    PointCloud.from_xyz_points(np.asarray(box.vertices)).save(folder / "a.pcd")
    for name in ("a.nii", "a.nii.gz"):
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / name)
    nrrd.write(str(folder / "a.nrrd"), voxels, {"encoding": "raw"})
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    files["a.nrrd"] = b"\n".join(line for line in files["a.nrrd"].split(b"\n") if not line.startswith(b"#"))
    files["a.mha"] = b"DimSize = 5 5 5\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n" + voxels.tobytes()
    start = b"# vtk DataFile Version 3.0\nbox\nBINARY\nDATASET POLYDATA\nPOINTS 8 float\n"
    return files | {"a.vtk": start + box.vertices.astype(">f4").tobytes() + b"\n"}


@pytest.mark.parametrize("suffix", READ_SUFFIXES)
def test_files_with_no_data_are_named_for_what_they_are(write, refused, suffix):
    refused(write(f"a{suffix}", ""), "empty")
    refused(write(f"a{suffix}", "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n"), "Git LFS")
    refused(write(f"a{suffix}", "<!DOCTYPE html>\n<p>404 1 2 3</p>"), "web page")
    refused(write(f"a{suffix}", np.random.default_rng(0).bytes(2000)), ".")


def test_a_missing_file_and_an_unknown_suffix(tmp_path, write, refused):
    refused(tmp_path / "absent.ply", "no such file")
    refused(write("a.step", "ISO-10303-21;"), r"does not read \.step files. It reads \.ply")


@pytest.mark.parametrize("name", [name for name in BINARY + TEXT if name not in ("a.stl", "a.mha", "a.csv", "a.pts")])
def test_the_wrong_format_for_a_suffix_is_named(good, write, refused, name):
    refused(write("wrong.xyz", good[name]), "seems to be")


@pytest.mark.parametrize("name", [name for name in BINARY + TEXT if name not in ("a.obj", "a.csv")])
@given(share=st.floats(0, 1))
def test_a_file_cut_anywhere_is_refused(good, write, refused, name, share):
    content = good[name]
    # A text file that has lost only the end of its last line may be as good as whole.
    whole = content.rstrip().rindex(b"\n") if name in TEXT else len(content) - 2
    refused(write(name, content[: int(share * whole)]), ".")


@pytest.mark.parametrize("name", BINARY + TEXT)
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 4),
            st.binary(max_size=4) | st.sampled_from([b"\n", b"-1", b"99999999999", b"nan", b'"', b",", b" "]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_damage_gives_a_sound_cloud_or_a_message(good, write, name, edits):
    content = bytearray(good[name])
    for share, length, replacement in edits:
        start = int(share * len(content))
        content[start : start + length] = replacement
    try:
        cloud = load(write(name, bytes(content)))
    except MedPointsError as error:
        assert name in str(error)
    else:
        assert len(cloud) and np.isfinite(cloud.points).all()


def test_the_files_that_are_damaged_here_open_when_whole(good, write):
    assert all(len(load(write(name, good[name]))) for name in BINARY + TEXT)


def boasting(count, side):
    """Tiny files that claim `count` points, or `side` cubed voxels."""
    array, image = io.BytesIO(), nibabel.Nifti1Header()
    np.lib.format.write_array_header_1_0(array, {"descr": "<f8", "fortran_order": False, "shape": (count, 3)})
    image.set_data_shape((side,) * 3)
    pcd = f"VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {count}\nDATA "
    return {
        "a.ply": PLY.format("binary_little_endian", count),
        "b.ply": PLY.format("ascii", count),
        "a.stl": bytes(80) + struct.pack("<I", count) + bytes(50),
        "a.off": f"OFF\n{count} 0 0\n1 2 3\n",
        "a.pts": f"{count}\n1 2 3\n",
        "a.pcd": pcd + "binary\n0000",
        "b.pcd": f"{pcd}binary_compressed\n".encode() + struct.pack("<2I", 4, 2**32 - 1) + bytes(4),
        "a.vtk": f"# vtk DataFile Version 3.0\nt\nBINARY\nDATASET POLYDATA\nPOINTS {count} float\n",
        "a.vtp": f'<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="{count}"/></PolyData></VTKFile>',
        "a.npy": array.getvalue(),
        "a.nii": image.binaryblock + bytes(200),
        "a.nii.gz": gzip.compress(image.binaryblock + bytes(200)),
        "a.nrrd": f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {side} {side} {side}\nencoding: gzip\n\n",
        "a.mha": f"DimSize = {side} {side} {side}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n",
    }


@pytest.mark.parametrize(
    ("count", "side", "cause"), [(50_000_000, 1300, "more than it holds"), (2**31, 30_000, "claims")]
)
def test_a_boasting_header_is_refused_before_memory_is_taken(good, write, refused, count, side, cause):
    for name, content in boasting(count, side).items():
        load(write(f"first{name[1:]}", good[f"a{name[1:]}"]))
        tracemalloc.start()
        try:
            refused(write(name, content), cause)
            assert tracemalloc.get_traced_memory()[1] < 10_000_000, name
        finally:
            tracemalloc.stop()


def test_faces_that_use_absent_vertices_are_refused(write, refused):
    for face in ("1 2 4", "0 1 2", "-4 1 2"):
        refused(write("a.obj", f"v 0 0 0\nv 1 0 0\nv 0 1 0\nf {face}\n"), "a face uses a vertex")


def test_loading_reports_progress_and_can_be_cancelled(nifti, blocks):
    path, shares = nifti("a.nii", blocks), []
    load(path, progress=lambda done, step: shares.append(done))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)

    def cancel(done, step):
        if "Sampling" in step:
            raise Cancelled

    with pytest.raises(Cancelled):
        load(path, progress=cancel)
