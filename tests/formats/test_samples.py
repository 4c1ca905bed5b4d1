"""Files as real tools wrote them."""

import csv
import json

import numpy as np
import pytest
from scipy.spatial import KDTree
from typer.testing import CliRunner

from medpoints.app.cli import application
from medpoints.core import MedPointsError, load
from medpoints.core.formats import to_frame


@pytest.mark.parametrize(
    "kind", ["ply", "stl", "obj", "off", "pcd", "xyz", "pts", "csv", "vtk", "vtp", "glb", "nrrd", "dcm"]
)
def test_each_sample_has_the_counts_in_its_index(shared, kind):
    with (shared / "formats/index.csv").open(encoding="utf-8", newline="") as index:
        rows = [row for row in csv.DictReader(index) if row["file"].startswith(f"{kind}/")]
    assert rows
    for row in rows:
        result = CliRunner().invoke(application, ["info", str(shared / "formats" / row["file"]), "--json"])
        facts = json.loads(result.stdout)
        found = {"points": facts["vertices"], "faces": facts["faces"], "segments": len(facts["labels"])}
        expected = {name: int(row[name]) for name in found if row[name]}
        assert {name: found[name] for name in expected} == expected, row["file"]


def test_half_of_a_sample_is_refused_unless_its_format_counts_nothing(shared, write):
    for path in (shared / "formats").glob("*/*"):
        if path.suffix not in (".obj", ".xyz", ".txt"):
            content = path.read_bytes()
            with pytest.raises(MedPointsError, match=path.name):
                load(write(path.name, content[: len(content) // 2]))


def test_one_liver_as_dicom_and_as_nrrd_lies_in_one_place(shared):
    dicom = load(shared / "formats/dcm/dcmqi__liver.dcm")
    nrrd = to_frame(load(shared / "formats/nrrd/dcmqi__liver_spine_seg.nrrd"), dicom.frame)
    assert KDTree(nrrd.points[nrrd.labels == 1]).query(dicom.points[:2000])[0].mean() < 0.6


def test_slicer_s_names_and_colours_come_along(shared):
    cloud = load(shared / "formats/nrrd/slicerio__SegmentationOverlapping.seg.nrrd")
    assert (cloud.label_names[1], cloud.label_colours[1], cloud.frame) == ("ribs", (253, 232, 158), "LPS")
    assert len(np.unique(cloud.labels)) == 8


def test_named_gltf_nodes_are_structures_in_metres(shared):
    cloud = load(shared / "formats/glb/ccf__VH_F_Pancreas.glb")
    assert cloud.label_names[1] == "VH_F_tail_of_pancreas"
    assert 100 < np.ptp(cloud.points, axis=0).max() * cloud.mm_per_unit < 250
