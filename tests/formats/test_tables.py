"""Tables as spreadsheets and people write them."""

import locale
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medpoints.core import load

POINTS = [[1.5, -2.25, 3.0], [40.5, 5.75, -6.5], [7.25, 8.5, 1900.5]]
ROWS = "1.5,-2.25,3\n40.5,5.75,-6.5\n7.25,8.5,1900.5\n"
GERMAN = ROWS.replace(",", ";").replace(".", ",")
SPACED = ROWS.replace(",", " ")


def each(rows, pattern):
    return "".join(pattern.format(row, number) + "\n" for number, row in enumerate(rows.splitlines(), 1))


SPELLINGS = {
    "bare": ROWS,
    "no last newline": ROWS.strip(),
    "semicolons and decimal commas": "X;Y;Z\n" + GERMAN,
    "decimal commas and no header": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "spaces and decimal commas": GERMAN.replace(";", "  "),
    "quoted decimal commas": "x,y,z\n" + each(GERMAN.replace(";", '","'), '"{}"'),
    "thousands": "x;y;z\n" + GERMAN.replace("1900", "1.900"),
    "quoted thousands": "x,y,z\n" + ROWS.replace("1900.5", '"1,900.5"'),
    "typographic minus": ROWS.replace("-", "−"),
    "byte-order mark and CRLF": "\ufeffx,y,z\r\n" + ROWS.replace("\n", "\r\n"),
    "CR": ("x,y,z\n" + ROWS).replace("\n", "\r"),
    "title": "Patient 12, scan 3\n\nx,y,z\n" + ROWS,
    "padded title": "Landmarks;;\n;;\nx;y;z\n" + GERMAN,
    "title with numbers": "Scan 12 of 3 on 2024\n" + SPACED,
    "title that mentions the axes": "The x y z of the liver\n" + SPACED,
    "three-word title": "Left hip bone\n" + SPACED,
    "numbers above the header": "Exported,2024,5,17\nx,y,z\n" + ROWS,
    "count": "3\n" + SPACED,
    "count above the header": "3\nx y z\n" + SPACED,
    "count below the header": "//X,Y,Z\n3\n" + ROWS,
    "Excel's separator line": "sep=;\nx;y;z\n" + GERMAN,
    "NumPy's header": "# x y z\n" + ROWS,
    "comments": "# made 1 2 3\n" + ROWS.replace("\n", "\n# 9,9,9\n", 1),
    "empty rows": "\n\nx,y,z\n\n" + ROWS.replace("\n", "\n,,\n \n"),
    "padding": " x , y , z ,\n" + each(ROWS.replace(",", " , "), " {} ,"),
    "empty first column": ",x,y,z\n" + each(ROWS, ",{}"),
    "another order": "Z,x,Y\n3,1.5,-2.25\n-6.5,40.5,5.75\n1900.5,7.25,8.5\n",
    "id first": "ID,x,y,z\n" + each(ROWS, "{1},{0}"),
    "id first and no header": each(ROWS, "{1},{0}"),
    "numbers inside a note": "x,y,z,note\n" + each(ROWS, "{},was 1 2 3 4 5"),
    "name first": each(SPACED, "P{1} {0}"),
    "name with a hash first": "name,x,y,z\n" + each(ROWS, "#{1},{0}"),
    "pandas": ",x,y,z\n" + each(ROWS, "{1},{0}"),
    "pandas with no names": ",0,1,2\n" + each(ROWS, "{1},{0}"),
    "R": '"x" "y" "z"\n' + each(SPACED, '"{1}" {0}'),
    "ParaView": '"Normals:0","Points:0","Points:1","Points:2"\n' + each(ROWS, "0.5,{}"),
    "longer names": "Position X,Position Y,Position Z,nx,ny,nz\n" + each(ROWS, "{},0,0,1"),
    "other names": "a,b,c\n" + ROWS,
    "repeated header": "x,y,z\n" + ROWS.replace("\n", "\nx,y,z\n", 1),
    "footer": "x,y,z\n" + ROWS + "\nEnd of export\n",
    "row of means": "id,x,y,z\n" + each(ROWS, "{1},{0}") + "Mean,16.4,4,632.3\n",
    "row of means under names": "name,x,y,z\n" + each(ROWS, "P{1},{0}") + "Total,16.4,4,632.3\n",
    "two scans in one PTS": "1\n" + SPACED.replace("\n", "\n2\n", 1),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_each_spelling_gives_the_same_points(write, text):
    cloud = load(write("points.csv", text))
    assert cloud.points.tolist() == POINTS
    assert cloud.labels is None


@given(
    points=st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 3), min_size=1, max_size=8),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", "."), ("|", ".")]),
    order=st.permutations(["id", "X", "y", "Z", "Label"]),
    above=st.sampled_from(["", "Liver study\n", "\ufeff", "\n\n", "# note\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_combination_of_habits_gives_the_same_cloud(write, points, style, order, above, newline):
    separator, mark = style
    rows = [
        dict(zip(["X", "y", "Z"], point, strict=True)) | {"id": n, "Label": n % 2} for n, point in enumerate(points)
    ]
    lines = [order] + [[str(row[name]).replace(".", mark) for name in order] for row in rows]
    cloud = load(write("a.txt", above + newline.join(map(separator.join, lines)) + newline))
    assert np.array_equal(cloud.points, points)
    assert cloud.labels.tolist() == [row["Label"] for row in rows]


@pytest.mark.parametrize("name", ["label", "CLASS", "scalar_label", "Scalar_Classification", " Label "])
def test_labels_go_by_several_names_and_may_be_floats(write, name):
    assert load(write("a.csv", f"x,y,z,{name}\n" + each(ROWS, "{},{}.0"))).labels.tolist() == [1, 2, 3]


def test_labels_may_be_names(write):
    cloud = load(write("a.txt", "1.5 2 3 left kidney\n4.5 5 6 liver\n7.5 8 9 left kidney\n1.5 1 1 liver\n"))
    assert (cloud.labels.tolist(), cloud.label_names) == ([1, 2, 1, 2], {1: "left kidney", 2: "liver"})


def test_a_name_typed_in_two_ways_is_one_name_and_two_names_are_reported(write):
    assert load(write("a.csv", "x,y,z,class\n1,2,3,Liver\n4,5,6,liver.\n")).label_names == {1: "Liver"}
    assert load(write("a.csv", "x,y,z,label,name\n1,2,3,5,Liver\n4,5,6,5,liver\n")).label_names == {5: "Liver"}
    cloud = load(write("a.csv", "x,y,z,label,name\n1,2,3,5,liver\n4,5,6,5,rib\n"))
    assert (cloud.label_names, cloud.fields["name"].tolist()) == ({}, ["liver", "rib"])
    assert "'liver' and 'rib'" in cloud.notices[0]


def test_a_column_may_turn_to_text_far_down(write):
    cloud = load(write("a.csv", "x,y,z,note\n" + "1,2,3,4\n" * 5000 + "1,2,3,late\n"))
    assert cloud.fields["note"][[0, -1]].tolist() == ["4", "late"]


def test_unnamed_columns_are_known_by_what_they_hold(write):
    cloud = load(write("a.xyz", each(SPACED, "{} 200 10 20 0 0.6 0.8 {}")))
    assert (cloud.colours[0].tolist(), cloud.fields["nz"][0], cloud.labels.tolist()) == ([200, 10, 20], 0.8, [1, 2, 3])


@pytest.mark.parametrize(
    ("header", "frame", "unit"),
    [
        ("x (mm),y (mm),z (mm)", None, 1),
        ("X [cm] Y [cm] Z [cm]", None, 10),
        ("x,y,z\nm,m,m", None, 1000),
        ("l,p,s", "LPS", 1),
        ("# SPACE=RAS\nx,y,z", "RAS", 1),
        ("x,y,z", None, None),
    ],
)
def test_a_header_may_declare_the_frame_and_unit(write, header, frame, unit):
    cloud = load(write("a.csv", f"{header}\n{ROWS}"))
    assert (cloud.points.tolist(), cloud.frame, cloud.mm_per_unit) == (POINTS, frame, unit)


@pytest.mark.parametrize("missing", ["nan", "", "NA", "inf"])
def test_a_point_with_no_coordinate_is_dropped_and_the_labels_stay_aligned(write, missing):
    cloud = load(write("a.csv", f"x,y,z,label\n{missing},1,1,7\n2,2,2,8\n3,{missing},3,9\n4,4,4,\n"))
    assert (cloud.points[:, 0].tolist(), cloud.labels.tolist()) == ([2, 4], [8, 0])
    assert "Dropped 2 points" in cloud.notices[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,10,20,30\n2,11,21,31\n3,15,22,38\n4,12,27,30\n", "ambiguous: column 1"),
        ("7,1.5,2.5,3.5\n2,4.5,5.5,6.5\n", "ambiguous: column 1"),
        ("x,y,z,X\n1,2,3,4\n", "'x', 'X'.*more than once"),
        ("x1,y1,z1,x2,y2,z2\n1,2,3,4,5,6\n", "'x1'.*'x2'.*ambiguous"),
        ("a,b,c,d\n1,2,3,4\n", "4 could hold coordinates"),
        ("x,y,intensity\n1,2,3\n", "No column is named z"),
        ("x (mm),y (cm),z (mm)\n1,2,3\n", "different units"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 columns and the rows have 6"),
        ("1,234\t12\t13\n14\t15\t16\n", "'1,234' could be a decimal mark"),
        ("1,5,2,5,-3,625\n", "three with decimal commas"),
        ("x,y\n1,2\n3,4\n", "three numbers"),
        ("x,y,z\n", "no points"),
        ("x,y,z\n1,2,3\n4,five,6\n7,8,9\n", "Line 3.*'five'"),
        ("x,y,z\n1,2,3\nfour,five,6\n7,8,9\n", "Line 3.*'four'"),
        ("1,oops,3\n4,5,6\n7,8,9\n", "Line 1.*'oops'"),
        ("1 2 3\n4 5\n7 8 9\n", "Line 2 has 2 values"),
        ("1 2 3\n4 5 6\n7", "Line 3.*truncated"),
        ("x,y,z,label\n1,2,3,1\n4,5,6", "truncated"),
        ("1000\n1 2 3\n", "claims 1,000 points"),
        ("nan nan nan\n", "no finite points"),
        ("x,y,z\n1,2,3\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused_with_its_cause(write, refused, text, cause):
    refused(write("bad.csv", text), cause)


def test_a_german_locale_does_not_change_the_decimal_point(tmp_path, write, monkeypatch):
    files = [
        write("a.xyz", "1.5 2 3\n"),
        write("a.obj", "v 1.5 2 3\n"),
        write("a.off", "OFF\n1 0 0\n1.5 2 3\n"),
        write("a.pcd", "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 1\nDATA ascii\n1.5 2 3\n"),
        write("a.vtk", "# vtk DataFile Version 3.0\nt\nASCII\nDATASET POLYDATA\nPOINTS 1 float\n1.5 2 3\n"),
        write(
            "a.ply",
            "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\n"
            "end_header\n1.5 2 3\n",
        ),
        write(
            "a.vtp",
            '<VTKFile type="PolyData"><PolyData><Piece NumberOfPoints="1"><Points><DataArray type="Float32" '
            'NumberOfComponents="3" format="ascii">1.5 2 3 </DataArray></Points></Piece></PolyData></VTKFile>',
        ),
    ]
    usual = locale.setlocale(locale.LC_ALL)
    if shutil.which("localedef"):
        subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], capture_output=True)
        monkeypatch.setenv("LOCPATH", str(tmp_path))
    try:
        locale.setlocale(locale.LC_ALL, "de_DE")
    except locale.Error:
        pytest.skip("The locale de_DE is not available")
    try:
        assert [load(path).points.tolist() for path in files] == [[[1.5, 2, 3]]] * len(files)
    finally:
        monkeypatch.undo()
        locale.setlocale(locale.LC_ALL, usual)
