import numpy as np
import pytest

from medpoints.app.document.colouring import DISAGREEMENT, FILE_LABELS, colourings
from medpoints.app.document.comparison import of_segmentations
from medpoints.app.document.layer import Layer
from medpoints.app.document.placement import length_text
from medpoints.app.document.structures import structures_in
from medpoints.core import Cloud
from medpoints.core.anatomy.colours import GENERATED
from medpoints.core.data.space import Basis
from medpoints.core.geometry.neighbours import spacing_of
from medpoints.core.geometry.normals import normals_of


def test_dice_compares_the_files_names_by_class(predicted):
    judged = Layer.of(predicted).agreement
    assert judged.dice == pytest.approx({"rib": 40 / 42, "liver": 16 / 18})
    assert np.flatnonzero(judged.differs).tolist() == [20, 21]
    assert judged.share == pytest.approx(28 / 30)


def test_a_label_with_no_meaning_is_not_held_against_the_model(predicted):
    layer = Layer.of(predicted.replace(reference_names={1: "rib_left_3", 2: "rib_left_4", 3: "Segment_3"}))
    assert layer.agreement.dice == {"rib": 1}
    assert len(np.unique(layer.with_look(colouring=DISAGREEMENT).drawing[0].colours, axis=0)) == 2


def test_a_structure_that_a_model_misses_altogether_counts_in_the_mean(cloud, predicted):
    names = {1: "rib_left_3", 2: "rib_left_4", 3: "parotid_left"}
    cloud, missed = cloud.replace(label_names=names), predicted.replace(reference_names=names)
    assert Layer.of(missed).agreement.mean_dice == pytest.approx(40 / 42 / 2)
    found = missed.replace(labelling=missed.labelling.replace(names={7: "rib", 9: "parotid_left"}))
    rows = {name: cells for name, *cells in of_segmentations(Layer.of(cloud), [missed, found], "ab").rows}
    assert (rows["mean"], rows["parotid_left"]) == (["0.48", "0.92"], ["0.00", "0.89"])


def test_generated_points_are_marked_in_every_colouring(predicted):
    extras = {"colours": np.zeros((30, 3)), "fields": {"dose": np.arange(30.0), "flat": np.zeros(30)}}
    layer = Layer.of(predicted.replace(**extras).with_generated(np.ones((2, 3)), np.array([9, 9])))
    assert len(colourings(layer.cloud)) == 8
    for colouring in colourings(layer.cloud):
        dots, key = layer.with_look(colouring=colouring).drawing
        assert (dots.colours[:, :3] == GENERATED).all(axis=1).tolist() == [False] * 30 + [True] * 2
        assert ("generated", GENERATED) in key.swatches
    assert layer.describe(31) == "liver  ·  generated"


def test_hiding_and_the_doubt_filter_combine(predicted):
    layer = Layer.of(predicted).with_look(doubt_below=0.85)
    assert np.flatnonzero(layer.with_hidden(frozenset({9})).drawing[0].colours[:, 3]).tolist() == [20, 21]


def test_each_labelling_keeps_its_own_hidden_structures(predicted):
    layer = Layer.of(predicted).with_hidden(frozenset({7}))
    assert layer.shown.sum() == 8
    assert layer.with_look(colouring=FILE_LABELS).shown.all()


def test_the_cursor_names_prediction_confidence_and_file_label(predicted):
    assert Layer.of(predicted).describe(20) == "rib  ·  40%  ·  file: liver"


@pytest.mark.parametrize("labels", [(-1, 5), (2**40, 5)])
def test_any_whole_number_is_a_label(cloud, labels):
    layer = Layer.of(Cloud(cloud.points, np.repeat(labels, 15)))
    assert {each.label: each.count for each in structures_in(layer.labelling)} == dict.fromkeys(labels, 15)


def test_clouds_in_other_frames_and_units_line_up(cloud):
    other = cloud.replace(points=cloud.points * (-1e-3, -1e-3, 1e-3), frame="LPS", mm_per_unit=1000)
    first, second = (Layer.of(each).placement for each in (cloud, other))
    assert np.allclose(first.origin + first.offsets, second.origin + second.offsets, atol=1e-5)
    assert np.allclose(second.to_own(cloud.points), other.points)


def test_no_length_is_in_millimetres_unless_known(cloud):
    assert length_text(2, cloud.replace(mm_per_unit=10)) == "20 mm"
    assert length_text(2, cloud.replace(mm_per_unit=None)) == "2 units"
    assert length_text(2, cloud.replace(space=cloud.space.with_unit(1, Basis.INFERRED))) == "≈ 2 mm"


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.ones((50, 3)), np.arange(150.0).reshape(50, 3)])
def test_a_cloud_with_no_surface_can_still_be_drawn(points):
    placement = Layer.of(Cloud(points)).placement
    assert placement.spacing > 0
    assert np.isfinite(placement.normals).all()


def test_the_spacing_and_normals_of_a_ball():
    directions = np.random.default_rng(0).normal(size=(4000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    spacing = spacing_of(10 * directions)
    assert spacing == pytest.approx(np.sqrt(4 * np.pi * 100 / 4000), rel=0.1)
    assert np.abs((normals_of(10 * directions, spacing) * directions).sum(axis=1)).min() > 0.98
