"""Making a CT's names possible together, on made-up bones."""

import numpy as np
import pytest

from medpoints.core.anatomy.classes import STRUCTURE_NAMES
from medpoints.core.tasks.segment.skeleton import NO_NAME, Skeleton, lone_shaft, possible_codes


def rod(name, x, top, length, radius=15.0, confidence=0.95):
    """An upright tube, with a point for every 3 mm each way."""
    heights, angles = np.meshgrid(np.arange(0, length + 1, 3), np.arange(0, 2 * np.pi, 3 / radius))
    xyz = np.c_[x + radius * np.cos(angles.ravel()), radius * np.sin(angles.ravel()), top - heights.ravel()]
    return xyz, np.full(len(xyz), STRUCTURE_NAMES.index(name)), np.full(len(xyz), confidence)


def mended(*rods, image_top=np.inf):
    """The name that each rod is left with."""
    xyz, codes, confidence = map(np.concatenate, zip(*rods, strict=True))
    cuts = np.outer(xyz[:, 2] >= image_top, np.arange(6) == 5)
    codes = possible_codes(Skeleton.of(xyz, codes, confidence, cuts, STRUCTURE_NAMES))
    kept = [set(own.tolist()) for own in np.split(codes, np.cumsum([len(each[0]) for each in rods])[:-1])]
    return [None if code == NO_NAME else STRUCTURE_NAMES[code] for (code,) in kept]


CHEST = [rod(f"vertebrae_T{level}", 0, -24 * level, 18) for level in range(3, 9)]


def test_a_chest_has_no_sacrum_and_no_fibula_but_may_have_an_arm():
    found = mended(
        *CHEST, rod("sacrum", 80, -200, 20), rod("fibula_left", -90, -100, 30), rod("humerus_left", -200, 0, 90)
    )
    assert found == [*(f"vertebrae_T{level}" for level in range(3, 9)), None, None, "humerus_left"]


def test_a_patch_with_an_impossible_name_joins_the_bone_that_it_lies_on():
    assert mended(rod("femur_left", 0, 0, 200), rod("skull", 0, -203, 20)) == ["femur_left"] * 2


def test_a_name_that_the_model_doubts_is_dropped():
    assert mended(*CHEST, rod("sternum", 100, -100, 60, confidence=0.3))[-1] is None


def test_a_childs_bones_are_nearer_together_and_keep_their_names():
    chain = [rod("femur_left", 0, 0, 120), rod("tibia_left", 0, -124, 100), rod("talus_left", 0, -228, 12)]
    assert mended(*chain) == ["femur_left", "tibia_left", "talus_left"]


def test_a_knee_has_one_side():
    knee = rod("femur_right", 0, 0, 60), rod("femur_left", 0, -63, 40), rod("tibia_left", 0, -108, 60)
    assert mended(*knee) == ["femur_left", "femur_left", "tibia_left"]


def test_of_two_legs_the_left_is_on_the_left_even_if_they_touch():
    legs = rod("tibia_left", 0, 0, 300), rod("tibia_left", 90, 0, 300)
    assert mended(*legs) == ["tibia_left", "tibia_right"]
    ankle = rod("tibia_right", 60, -297, 3, radius=40)
    assert mended(legs[0], rod("tibia_right", 90, 0, 300), ankle) == ["tibia_left", "tibia_right", "tibia_right"]


@pytest.mark.parametrize(
    ("x", "image_top", "second"),
    [(150, np.inf, None), (90, np.inf, "skull"), (150, 0, "skull")],
    ids=["far off", "a fragment", "parted by the image's edge"],
)
def test_a_name_belongs_to_one_piece(x, image_top, second):
    assert mended(rod("skull", 0, 0, 120, 60), rod("skull", x, 0, 100), image_top=image_top) == ["skull", second]


@pytest.mark.parametrize(("radius", "length", "name"), [(15, 200, "femur"), (10, 200, "humerus"), (15, 40, None)])
def test_a_lone_shaft_is_named_by_its_thickness(radius, length, name):
    assert lone_shaft(rod("skull", 0, 0, length, radius)[0], np.pi * radius**2 * length) == name


def test_two_shafts_side_by_side_are_no_lone_one():
    xyz = np.r_[rod("skull", 0, 0, 200, 10)[0], rod("skull", 45, 0, 200, 10)[0]]
    assert lone_shaft(xyz, 2 * np.pi * 100 * 200) is None
