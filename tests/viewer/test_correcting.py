import nibabel
import numpy as np
import pytest
from PyQt6.QtCore import Qt

from medpoints.core import Cloud

LIVER, SPLEEN = (50, 40, 0), (-50, 25, 0)
CONTROL = Qt.KeyboardModifier.ControlModifier


def names_of(user):
    labelling = user.document.active.labelling
    return [labelling.name_of(label) for label in labelling.ids[::50]]


@pytest.fixture
def spine(balls):
    """Fifty points of each, in this order."""
    names = ["vertebrae_T11", "vertebrae_T12", "vertebrae_L1", "rib_left_11", "rib_right_11", "rib_left_12", "liver"]
    points = np.concatenate([balls.points[:1500:30] / 4 - (0, 0, 25 * place) for place in range(len(names))])
    return Cloud(points, np.repeat(np.arange(1, 8), 50), dict(enumerate(names, 1)), frame="RAS", mm_per_unit=1)


@pytest.fixture
def strayed(organs):
    """The label map, with an island of spleen in the air and another on the liver."""
    image = nibabel.load(organs)
    voxels = np.asarray(image.dataobj).copy()
    voxels[30:33, 16:19, 28:31] = voxels[59:61, 31:33, 17:19] = 2
    nibabel.save(nibabel.Nifti1Image(voxels, image.affine, image.header), organs)
    return organs


def exported(user, tmp_path):
    user.answering(lambda: user.press("Ctrl+L"), tmp_path / "out.nii.gz")
    return np.asarray(nibabel.load(tmp_path / "out.nii.gz").dataobj)


def test_a_click_relabels_one_piece_and_reaches_its_voxels(user, strayed, tmp_path):
    user.drop(strayed)
    user.wait()
    before = user.cloud
    user.press("W")
    user.click((70, 30, 20), CONTROL)
    user.click((-7, 0, 23))
    user.wait()
    expected = np.asarray(nibabel.load(strayed).dataobj).copy()
    expected[30:33, 16:19, 28:31] = 1
    assert np.array_equal(exported(user, tmp_path), expected)
    corrected = user.cloud.points[user.cloud.labelling.by_person]
    assert len(corrected) and np.abs(corrected - (-7, -1, 23)).max() < 4
    user.press("Ctrl+Z")
    assert user.cloud is before


def test_an_island_goes_to_what_it_touches_or_else_to_nothing(user, strayed, tmp_path):
    user.drop(strayed)
    user.wait()
    user.press("Shift+W")
    user.wait()
    assert user.notices[-1] == "Removed 2 islands of spleen."
    expected = np.asarray(nibabel.load(strayed).dataobj).copy()
    expected[30:33, 16:19, 28:31], expected[59:61, 31:33, 17:19] = 0, 1
    assert np.array_equal(exported(user, tmp_path), expected)


def test_islands_are_found_among_bare_points(user, balls):
    user.show(balls.replace(labels=np.where(balls.points[:, 2] > 38.5, 2, balls.labels)))
    user.press("Shift+W")
    user.wait()
    assert np.array_equal(user.cloud.labels, balls.labels)
    user.press("Shift+W")
    user.wait()
    assert user.notices[-1] == "There is no small island."


def test_swapping_moves_the_points_and_keeps_the_files_numbers(user, balls):
    user.show(balls)
    user.click_structure("liver")
    user.click_structure("spleen", CONTROL)
    user.window.run("swap_names")
    assert user.cloud.label_names == balls.label_names
    assert np.array_equal(user.cloud.labels, 3 - balls.labels)
    assert user.cloud.labelling.by_person.all()


def test_the_sides_are_swapped_for_one_pair_or_for_all(user, spine):
    user.show(spine)
    user.click_structure("rib_left_11")
    next(each for each in user.window.structures.view.actions() if "other side" in each.text()).trigger()
    assert names_of(user)[3:6] == ["rib_right_11", "rib_left_11", "rib_left_12"]
    user.window.run("swap_sides")
    assert names_of(user)[3:] == ["rib_left_11", "rib_right_11", "rib_right_12", "liver"]


def test_the_spine_and_the_ribs_follow_one_renamed_vertebra(user, spine):
    user.show(spine)
    user.click_structure("vertebrae_L1")
    user.answering(lambda: user.press("F2"), "T12", "Renumber all")
    vertebrae = ["vertebrae_T10", "vertebrae_T11", "vertebrae_T12"]
    assert names_of(user) == [*vertebrae, "rib_left_10", "rib_right_10", "rib_left_11", "liver"]
    assert user.cloud.labelling.by_person.sum() == 300
    user.press("Ctrl+Z")
    user.click_structure("vertebrae_L1")
    user.answering(lambda: user.press("F2"), "vertebrae_L2", "Only this one")
    assert names_of(user)[:4] == ["vertebrae_T11", "vertebrae_T12", "vertebrae_L2", "rib_left_11"]


def test_the_tree_groups_structures_by_class_and_hides_a_class_at_once(user, spine):
    user.show(spine)
    rows = user.window.structures.rows
    assert [rows.index(row, 0).data() for row in range(rows.rowCount())] == ["liver", "rib (3)", "vertebrae (3)"]
    assert user.listed("Points")["rib (3)"] == "150"
    user.click_structure("rib (3)", across=10)
    assert user.document.active.hidden == {4, 5, 6}


def test_a_colour_is_chosen_but_never_magenta(user, balls):
    user.show(balls)
    user.click(LIVER)
    for colour in ((10, 200, 30), (255, 0, 255)):
        user.answering(lambda: user.click(user.window.structures.colour_button), colour)
        assert user.cloud.label_colours == {1: (10, 200, 30)}
    assert "generated" in user.notices[-1]


def test_the_doubtful_regions_are_visited_largest_first_and_round_again(user, balls):
    confidence = np.where(balls.points[:, 2] > 30, 0.4, np.where(balls.points[:, 0] < -70, 0.5, 0.9))
    user.show(Cloud(balls.points, balls.labels, balls.label_names, confidence=confidence))
    for place, hidden in (((50, 0, 40), {2}), ((-75, 0, 0), {1}), ((50, 0, 40), {2})):
        user.press("N")
        user.wait()
        assert user.stage.pin.positions[0] == pytest.approx(place, abs=4)
        assert user.document.active.hidden == hidden


def test_relabel_as_forgets_the_name_from_a_closed_cloud(user, balls, spine):
    user.show(spine, balls)
    user.document.activate(1)
    user.press("B")
    user.click_structure("spleen")
    assert user.stage.tool.target.currentText() == "spleen"
    user.press("Ctrl+W")
    assert user.stage.tool.target.currentText() == ""
    user.press("L")
    assert user.stage.tool.target.currentText() == ""
