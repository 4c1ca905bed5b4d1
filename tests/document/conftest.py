import numpy as np
import pytest

from medpoints.app.document.document import Document
from medpoints.app.document.layer import Layer
from medpoints.core import Cloud, Labelling


@pytest.fixture
def cloud():
    """Three rows of ten points, as a file would label them."""
    points = np.array([(x, y, 0) for y in range(3) for x in range(10)], float)
    names = {1: "rib_left_3", 2: "rib_left_4", 3: "liver"}
    return Cloud(points, np.repeat([1, 2, 3], 10), names, frame="RAS", mm_per_unit=1, name="case")


@pytest.fixture
def predicted(cloud):
    """The same, segmented: two points of the liver are taken for rib, with little confidence."""
    names, confidence = {7: "rib", 9: "liver", 12: "spleen"}, np.repeat([0.9, 0.4, 0.8], [20, 2, 8])
    labelling = Labelling.given(30, np.repeat([7, 9], [22, 8]), confidence, names=names)
    return cloud.replace(labelling=labelling, reference=cloud.labelling)


@pytest.fixture
def document(cloud):
    document = Document()
    document.reset([Layer.of(cloud)])
    return document
