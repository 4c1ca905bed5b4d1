"""The regions that a model was unsure of."""

import numpy as np

from ...core.analysis.pieces import Adjacency
from ...core.data.cloud import Cloud
from ...core.geometry.components import rows_by_value

_LEAST_REGION = 5


def doubtful_regions(cloud: Cloud, below: float) -> list[np.ndarray]:
    """The rows of each less confident piece of a structure, the most doubt first. Specks count only once alone."""
    if (confidence := cloud.confidence) is None:
        return []
    doubtful = confidence < below
    pieces = Adjacency.of_points(cloud.points, np.where(doubtful, cloud.labelling.places, -1)).pieces()
    rows = np.flatnonzero(doubtful)
    regions = [rows[own] for own in rows_by_value(pieces[rows]).values()]
    regions = [region for region in regions if len(region) >= _LEAST_REGION] or regions
    return sorted(regions, key=lambda region: (confidence[region] - 1).sum())
