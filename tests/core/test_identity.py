import pytest

from medpoints.core import Cloud
from medpoints.core.anatomy.classes import STRUCTURE_NAMES
from medpoints.core.anatomy.colours import GENERATED
from medpoints.core.anatomy.identity import class_of, covers, identity_of, standard_name


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("L3 vertebra", "vertebrae_L3"),
        ("third lumbar vertebra", "vertebrae_L3"),
        ("Model_3_liver", "liver"),
        ("rib_1_left", "rib_left_1"),
        ("Right 12th rib", "rib_right_12"),
        ("Left Kidney", "kidney_left"),
        ("Kidney_R", "kidney_right"),
        ("lung_upper_lobe_left", "lung_upper_lobe_left"),
    ],
)
def test_a_name_is_understood_however_it_is_written(written, meant):
    assert standard_name(written) == meant


@pytest.mark.parametrize("name", ["hippocampus", "liver_tumor", "rib_left_40", "s0001", "tribe", ""])
def test_a_name_that_only_resembles_one_is_not(name):
    assert class_of(name) is None


def test_every_shipped_structure_is_its_own_standard_name_and_has_a_mirror_image():
    for name in STRUCTURE_NAMES:
        identity = identity_of(name)
        assert identity.name == name and identity.mirrored().mirrored() == identity


def test_a_name_covers_only_what_says_more():
    assert covers("rib", "rib_left_12") and covers("kidney", "Left Kidney")
    assert not covers("rib_left_1", "rib_left_12") and not covers("kidney_left", "kidney")


def test_one_structure_has_one_colour_and_never_that_of_generated_points():
    def colour(label, name, **more):
        return Cloud([[0, 0, 0]], [label], {label: name}, **more).labelling.palette[label]

    assert colour(1, "kidney_left") == colour(7, "Left Kidney") != colour(1, "liver")
    assert colour(1, "aorta", label_colours={1: GENERATED}) != GENERATED
