import pytest

from medpoints.core.anatomy.renaming import other_side, renumbered


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("Left Kidney", "Right Kidney"),
        ("hippocampus_right", "hippocampus_left"),
        ("Kidney_L", "kidney_right"),
        ("cleft_palate", None),
        ("vertebrae_L1", None),
    ],
)
def test_the_other_side_is_spelt_alike(name, other):
    assert other_side(name) == other


def test_a_rib_renumbers_its_spine_and_what_falls_off_the_end_loses_its_number():
    names = {1: "rib_left_1", 2: "rib_left_2", 3: "vertebrae_T1", 4: "sacrum"}
    assert renumbered(names, 2, "rib 1") == {1: "rib_left", 2: "rib_left_1", 3: "vertebrae_C7"}


def test_a_thirteenth_thoracic_vertebra_can_be_made_and_unmade():
    names = {1: "vertebrae_T12", 2: "vertebrae_L1", 3: "vertebrae_L2"}
    assert renumbered(names, 2, "T13") == {2: "vertebrae_T13", 3: "vertebrae_L1"}
    assert renumbered(names | renumbered(names, 2, "T13"), 2, "L1") == {2: "vertebrae_L1", 3: "vertebrae_L2"}


@pytest.mark.parametrize("name", ["liver", "rib_right_3", "vertebrae_T3", "Left rib 2"])
def test_other_names_renumber_nothing(name):
    assert renumbered({1: "rib_left_2", 2: "rib_left_3"}, 1, name) == {}
