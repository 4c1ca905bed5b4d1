import numpy as np
import pytest

from medpoints.app.document import document as document_module
from medpoints.app.document import edits
from medpoints.app.document.colouring import CONFIDENCE, FILE_LABELS, PREDICTION
from medpoints.app.document.layer import Layer
from medpoints.app.document.structures import structures_in
from medpoints.core import Cloud, MedPointsError
from medpoints.core.data.space import Basis


def relabel(document, rows, name):
    document.edit("Brush", edits.relabelled(document.active, np.array(rows), name))


def test_every_edit_is_undone_and_redone_in_order(document, predicted):
    states = [document.active.cloud]
    for edit in (
        lambda layer: edits.segmented(layer, predicted),
        lambda layer: edits.relabelled(layer, np.array([20, 21]), "liver"),
        lambda layer: edits.renamed(layer, 7, "ribs"),
        lambda layer: edits.declared(layer, "frame", "LPS"),
    ):
        document.edit("Edit", edit(document.active))
        states.append(document.active.cloud)
    for state in reversed(states[:-1]):
        document.undo()
        assert document.active.cloud is state
    assert document.undo_title is None
    for state in states[1:]:
        document.redo()
        assert document.active.cloud is state
    assert document.redo_title is None


def test_an_edit_after_undo_ends_the_redo(document):
    relabel(document, [0], "liver")
    document.undo()
    relabel(document, [1], "liver")
    assert document.redo_title is None


def test_closing_a_cloud_can_be_undone(document, cloud):
    document.add("Open", [Layer.of(cloud.replace(name="other"))])
    document.remove(document.active.key)
    assert document.active.cloud.name == "case"
    document.undo()
    assert [layer.cloud.name for layer in document.layers] == ["case", "other"]


def test_undo_keeps_the_look_unless_the_step_set_it(document, predicted):
    document.edit("Segment", edits.segmented(document.active, predicted))
    relabel(document, [0], "liver")
    document.restyle(document.active.with_look(colouring=CONFIDENCE))
    document.undo()
    assert document.active.colouring == CONFIDENCE
    document.undo()
    assert document.active.colouring == FILE_LABELS
    document.redo()
    assert document.active.colouring == CONFIDENCE


def test_work_is_unsaved_only_while_it_differs_from_a_file(document):
    document.restyle(document.active.with_hidden(frozenset({1})))
    assert not document.unsaved
    relabel(document, [0], "liver")
    assert document.unsaved
    document.undo()
    assert not document.unsaved
    document.redo()
    document.mark_saved([document.active.cloud])
    assert not document.unsaved


def test_history_is_bounded_by_memory_but_keeps_the_last_step(document, monkeypatch):
    monkeypatch.setattr(document_module, "HISTORY_BYTES", 1)
    for row in range(4):
        relabel(document, [row], "liver")
    document.undo()
    assert document.undo_title is None
    assert document.active.cloud.labels[:4].tolist() == [3, 3, 3, 1]


def test_corrections_leave_the_files_labels_alone(document, cloud, predicted):
    document.edit("Segment", edits.segmented(document.active, predicted))
    relabel(document, [20, 21], "Liver")
    layer = document.active
    assert layer.cloud.labels[20:].tolist() == [9] * 10
    assert layer.cloud.confidence[20] == 1
    assert np.array_equal(layer.cloud.reference_labels, cloud.labels)
    assert predicted.labels[20] == 7
    assert layer.colouring == PREDICTION


def test_the_brush_edits_the_files_labels_when_they_are_shown(document, predicted):
    document.edit("Segment", edits.segmented(document.active, predicted))
    document.restyle(document.active.with_look(colouring=FILE_LABELS))
    relabel(document, [0], "Liver")
    layer = document.active
    assert (layer.cloud.reference_labels[0], layer.as_listed.labels[0], layer.colouring) == (3, 3, FILE_LABELS)
    assert np.array_equal(layer.cloud.labels, predicted.labels)


def test_a_new_name_gets_an_unused_label(predicted):
    cloud = edits.relabelled(Layer.of(predicted), np.array([0]), "肝 tumour").cloud
    assert cloud.labels[0] == 13
    assert cloud.label_names[13] == "肝 tumour"


def test_an_unlabelled_cloud_can_be_painted(cloud):
    layer = edits.relabelled(Layer.of(Cloud(cloud.points)), np.array([4]), "liver")
    assert [(each.name, each.count) for each in structures_in(layer.labelling)] == [("unlabelled", 29), ("liver", 1)]
    assert structures_in(layer.labelling)[1].colour == edits.colour_for(Layer.of(Cloud(cloud.points)), "liver")


def test_renaming_to_another_structure_merges_them(document):
    merged = edits.renamed(document.active, 1, "rib_left_4")
    assert [(each.name, each.count) for each in structures_in(merged.labelling)] == [("rib_left_4", 20), ("liver", 10)]
    with pytest.raises(MedPointsError, match="Name the structure"):
        edits.renamed(document.active, 1, "  ")


def test_declaring_a_frame_turns_the_view_and_not_the_coordinates(cloud):
    guessed = Layer.of(cloud.replace(space=cloud.space.with_frame("LPS", Basis.INFERRED)))
    assert np.array_equal(guessed.placement.to_world(cloud.points), cloud.points)
    sure = edits.declared(guessed, "frame", "LPS")
    assert not sure.cloud.inferred
    assert sure.cloud.points is cloud.points
    assert np.array_equal(sure.placement.to_world(cloud.points), cloud.points * (-1, -1, 1))


def test_a_structure_is_copied_with_its_own_points(document, cloud):
    part = edits.extracted(document.active, {3})
    assert part.cloud.name == "case liver"
    assert np.array_equal(part.cloud.points, cloud.points[20:])
