from importlib.resources import files
from itertools import pairwise

import numpy as np

from medpoints.core import Cloud, load
from medpoints.core.anatomy.classes import CLASSES


def colours_of(*names, **options):
    colours = Cloud(np.zeros((1, 3)), label_names=dict(enumerate(names, 1)), **options).labelling.palette
    return [colours[label] for label in range(1, len(names) + 1)]


def test_a_class_has_one_colour_whatever_its_number_unless_the_file_has_its_own():
    assert ["#" + bytes(colour).hex() for colour in colours_of(*(kind.name for kind in CLASSES))] == [
        kind.colour for kind in CLASSES
    ]
    assert colours_of("liver", "tumour") == colours_of("tumour", "Liver")[::-1]
    assert colours_of("liver", label_colours={1: (1, 2, 3)}) == [(1, 2, 3)]


def test_neighbouring_ribs_and_numbered_structures_are_told_apart():
    listed = {kind.name: kind.structures for kind in CLASSES}
    for names in (listed["rib"], listed["vertebrae"], [f"label {number}" for number in range(1, 25)]):
        colours = np.array(colours_of(*names))
        assert len(np.unique(colours, axis=0)) == 24
        assert min(np.linalg.norm(a - b) for a, b in pairwise(colours)) > 40


def test_the_sample_is_a_named_chest_the_right_way_round():
    chest = load(files("medpoints.resources") / "sample/chest.ply")
    where = {name: chest.points[chest.labels == label].mean(axis=0) for label, name in chest.label_names.items()}
    assert (len(chest), chest.frame, chest.mm_per_unit) == (65_536, "RAS", 1)
    assert where["liver"][0] > where["spleen"][0]
    assert where["sternum"][1] > where["vertebrae_T6"][1]
    assert where["trachea"][2] > where["liver"][2]
