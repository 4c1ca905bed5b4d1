"""What we write, we read back whole."""

import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from medpoints.core import Cloud, Space, load, save
from medpoints.core.data.space import Basis
from medpoints.core.formats import to_frame
from medpoints.core.formats.arrays import from_arrays, to_arrays
from medpoints.core.formats.registry import suffixes_for

every_format = pytest.mark.parametrize("suffix", suffixes_for("points"))
AWKWARD = [
    "=SUM(A1)",
    "'quoted",
    "a\nend_header\nb",
    "SPACE=LPS",
    'x,"y";z',
    "肝 Müller",
    " pad ",
    "007",
    "1;2;3;4;5;6;7;8;9;1;2",
    "long " * 300,
]
names = st.sampled_from(AWKWARD) | st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1
)


@st.composite
def clouds(draw):
    count = draw(st.integers(1, 12))

    def maybe(dtype, elements=None, shape=count):
        return draw(st.none() | arrays(dtype, shape, elements=elements))

    def named(labels):
        return {} if labels is None else {label: draw(names) for label in set(labels.tolist()) - {0}}

    labels, reference = maybe(np.int64, st.integers(0, 2**40)), maybe(np.int64, st.integers(0, 5))
    return Cloud(
        draw(arrays(float, (count, 3), elements=st.floats(-1e300, 1e300))),
        labels,
        named(labels),
        reference_labels=reference,
        reference_names=named(reference),
        confidence=maybe(np.float32, st.floats(0, 1, width=32)),
        generated=maybe(bool),
        colours=maybe(np.uint8, shape=(count, 3)),
        fields={"Dicke (µm)": draw(arrays(float, count))},
        frame=draw(st.sampled_from([None, "RAS", "LPS", "LSA"])),
        mm_per_unit=draw(st.sampled_from([None, 1.0, 1000.0])),
    )


def plain(value, *left_out):
    """Nested dictionaries, which NumPy can compare."""
    if dataclasses.is_dataclass(value):
        value = {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {name: plain(part, *left_out) for name, part in value.items() if name not in left_out}
    return value


@every_format
@given(cloud=clouds())
def test_any_cloud_survives(tmp_path, suffix, cloud):
    save(cloud, tmp_path / f"cloud{suffix}")
    back = load(tmp_path / f"cloud{suffix}")
    if suffix == ".vtp" and cloud.frame == "LSA":
        cloud = to_frame(cloud, "LPS", 1)
    ignored = "colours", "frame_basis", "unit_basis", "notices"
    np.testing.assert_equal(plain(back, *ignored), plain(cloud, *ignored))
    assert not back.inferred
    np.testing.assert_equal(back.colours, cloud.colours)
    assert back.labelling.palette == cloud.labelling.palette


@pytest.mark.parametrize("suffix", [".ply", ".vtp", ".npz"])
def test_fields_keep_their_names_types_and_shapes(tmp_path, suffix):
    fields = {
        "flow": np.arange(6, dtype=np.float32).reshape(2, 3),
        "stamp": np.array([2**62 + 1, -5]),
        "landmark": np.array(["nasion", "肝"]),
        "edge": np.array([True, False]),
        "label": np.array([0.5, 1.5]),
        "X": np.array([1, 2], np.int16),
        "larynx": np.array([3, 4], np.uint8),
        **{name: np.array([0.6, 0.8], np.float32) for name in ("nx", "ny", "nz")},
    }
    save(Cloud(np.eye(3)[:2], fields=fields), tmp_path / f"a{suffix}")
    back = load(tmp_path / f"a{suffix}")
    np.testing.assert_equal(back.fields, fields)
    assert {name: v.dtype for name, v in back.fields.items()} == {name: v.dtype for name, v in fields.items()}
    assert back.labels is None


@every_format
def test_close_points_far_from_the_origin_stay_distinct(tmp_path, suffix):
    points = 1e7 + 0.01 * np.arange(12).reshape(4, 3)
    save(Cloud(points), tmp_path / f"far{suffix}")
    assert np.array_equal(load(tmp_path / f"far{suffix}").points, points)


@every_format
def test_a_path_in_any_script_saves_and_opens(tmp_path, segmented, suffix):
    (tmp_path / "Müller 肝").mkdir()
    path = tmp_path / "Müller 肝" / f"Leber 肝{suffix.upper()}"
    save(segmented, str(path))
    assert load(str(path)).label_names == segmented.label_names


@every_format
def test_an_inferred_frame_is_not_written_as_a_declared_one(tmp_path, segmented, suffix):
    guessed = frozenset({"frame", "mm_per_unit"})
    save(segmented.replace(space=Space().as_inferred("RAS", 1)), path := tmp_path / f"a{suffix}")
    back = load(path)
    expected = ("RAS", 1.0, guessed) if suffix == ".npz" else (None, None, frozenset())
    assert (back.frame, back.mm_per_unit, back.inferred) == expected
    assert b"SPACE" not in path.read_bytes()


def test_arrays_hold_a_cloud_whole_with_its_mesh(write):
    cloud = load(write("a.obj", "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0 0 1\ng a\nf 1 2 3 4\ng b\nf 1 2 5\n"))
    cloud = cloud.replace(
        space=cloud.space.with_frame("LPS", Basis.INFERRED), notices=("Told.",), label_colours={1: (1, 2, 3)}
    )
    stored = to_arrays(cloud)
    assert not any(array.dtype.hasobject for array in stored.values())
    back = from_arrays(stored)
    np.testing.assert_equal([plain(back, "source"), plain(back.mesh)], [plain(cloud, "source"), plain(cloud.mesh)])


@pytest.mark.parametrize(
    "name", ["a\n1;2;3\n4;5;6\n7;8;9\nb", "a\n1,2,3\n4,5,6\n7,8,9\nb", "1 2 3 4 5 6 7 8 9", "Total"]
)
def test_a_name_never_passes_for_rows_of_a_table(tmp_path, name):
    save(Cloud(np.eye(3), [1, 1, 1], {1: name}), tmp_path / "a.csv")
    back = load(tmp_path / "a.csv")
    assert (back.points.tolist(), back.label_names) == (np.eye(3).tolist(), {1: name})


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", "1-2", "007"]
    save(Cloud(np.zeros((7, 3)), np.arange(1, 8), dict(enumerate(risky, 1))), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert [row["label_name"] for row in csv.DictReader(file)] == [f"'{name}" for name in risky]


@every_format
def test_exports_of_the_first_format_still_open(suffix):
    """These files stand for those on users' disks, and are never regenerated."""
    cloud = load(Path(__file__).with_name("format_1") / f"export{suffix}")
    assert cloud.points.tolist() == [[0.1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert (cloud.labels.tolist(), cloud.label_names) == ([0, 1, 2], {1: "liver", 2: "=Niere 肝"})
    assert (cloud.reference_labels.tolist(), cloud.reference_names) == ([5, 5, 0], {5: "spleen"})
    assert (cloud.confidence.tolist(), cloud.generated.tolist()) == ([0.25, 0.5, 1], [False, False, True])
    assert (cloud.colours.ravel().tolist(), cloud.label_colours[1]) == (list(range(9)), (10, 20, 30))
    assert (cloud.fields["wall (mm)"].tolist(), cloud.frame, cloud.mm_per_unit) == ([1.5, 2, 3], "LPS", 1)


def test_a_later_format_is_refused(tmp_path, write, refused, segmented):
    save(segmented, tmp_path / "a.ply")
    refused(write("b.ply", (tmp_path / "a.ply").read_bytes().replace(b'"version":2', b'"version":3')), "newer")
    refused(write("b.csv", "x,y,z,medpoints_format\n1,2,3,3\n"), "newer")
    np.savez(tmp_path / "b.npz", medpoints=json.dumps({"version": 4}))
    refused(tmp_path / "b.npz", "newer")
