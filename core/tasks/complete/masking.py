"""Which structure a mask applies to. It needs no model, so the viewer can ask at every move of the mouse."""

import numpy as np
from numpy.typing import ArrayLike

from ...data.cloud import Cloud
from ...data.regions import Sphere


def structure_under(cloud: Cloud, centre: ArrayLike) -> np.ndarray:
    """The points of the structure that is nearest to a mask's centre. In a cloud with no labels, that is all."""
    ids = cloud.labelling.ids
    return ids == ids[Sphere(centre, 1).distances(cloud.points).argmin()]
