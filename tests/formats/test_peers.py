"""Our exports in the tools that users have."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from medpoints.core import load, save
from medpoints.core.anatomy.colours import GENERATED


def needs(program):
    return pytest.mark.skipif(not (shutil.which(program) and shutil.which("xvfb-run")), reason=f"needs {program}")


def run(folder, *command):
    settings = {"HOME": str(folder), "XDG_CONFIG_HOME": str(folder), "QT_QPA_PLATFORM": "xcb"}
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("QT_", "LD_LIBRARY"))}
    subprocess.run(command, cwd=folder, env=clean | settings, check=True, timeout=120, capture_output=True)


@pytest.fixture
def export(tmp_path, segmented):
    fields = {name: np.arange(60.0) for name in ("thickness", "larynx", "predicted")}
    names = {1: "liver", 2: "肝\nend_header " + "long " * 400}
    cloud = segmented.replace(labelling=segmented.labelling.replace(names=names), fields=fields)
    save(cloud, tmp_path / "out.ply")
    return cloud


def shown_colours(cloud):
    return np.where(cloud.generated[:, None], GENERATED, cloud.labelling.point_colours())


@needs("CloudCompare")
def test_cloudcompare_reads_our_fields_and_we_read_its_labels_back(tmp_path, export):
    saves = "-C_EXPORT_FMT ASC -ADD_HEADER -SAVE_CLOUDS FILE cc.asc -C_EXPORT_FMT PLY -SAVE_CLOUDS FILE cc.ply"
    run(tmp_path, "xvfb-run", "-a", "CloudCompare", "-SILENT", "-O", "out.ply", *saves.split())
    header = (tmp_path / "cc.asc").read_text("utf-8").splitlines()[0].removeprefix("//").split()
    assert header == [
        "X",
        "Y",
        "Z",
        "R",
        "G",
        "B",
        "label",
        "confidence",
        "generated",
        "thickness",
        "laryn_x",
        "predicted",
    ]
    table = np.loadtxt(tmp_path / "cc.asc", skiprows=1)
    expected = np.c_[export.points, shown_colours(export), export.labels, export.confidence, export.generated]
    assert table[:, :9] == pytest.approx(expected, abs=1e-4)
    for back in (load(tmp_path / "cc.asc"), load(tmp_path / "cc.ply")):
        np.testing.assert_equal((back.labels, back.generated), (export.labels, export.generated))


@needs("meshlabserver")
def test_meshlab_shows_labels_and_generated_points_as_colours(tmp_path, export):
    run(tmp_path, "xvfb-run", "-a", "meshlabserver", "-i", "out.ply", "-o", "ml.ply", "-m", "vc")
    back = load(tmp_path / "ml.ply")
    assert back.points == pytest.approx(export.points, abs=1e-4)
    assert np.array_equal(back.colours, shown_colours(export))


def test_a_vtp_has_the_vertex_cells_and_the_tag_that_slicer_needs(tmp_path, segmented):
    save(segmented, tmp_path / "a.vtp")
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(tmp_path / "a.vtp"))
    reader.Update()
    data = reader.GetOutput()
    assert data.GetNumberOfVerts() == len(segmented)
    assert data.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "RAS"
    assert data.GetPointData().GetScalars().GetName() == "label"


def test_importing_the_formats_imports_none_of_their_libraries():
    heavy = {"vtkmodules", "trimesh", "nibabel", "pydicom", "scipy", "skimage", "plyfile", "torch"}
    script = "import sys, medpoints.core.formats; print(*sys.modules)"
    assert not heavy.intersection(subprocess.check_output([sys.executable, "-c", script], text=True).split())
