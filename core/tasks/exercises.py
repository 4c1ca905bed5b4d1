"""Each task on a fixed input, for checking a GPU and for warming up."""

import numpy as np
import torch

from ...resources import ROOT
from ..data.cloud import Cloud
from ..data.regions import Plane, Sphere
from ..data.results import Ranking
from ..runtime.gpu_check import Exercise
from .classify.classification import classify
from .complete.completion import complete
from .segment.segmentation import segment

ANATOMY = ROOT / "sample" / "trial.npz"
STEPS_PER_MM = 64  # its points are stored in 16 bits


def exercises(most_points: int | None = None) -> dict[str, Exercise]:
    """On the sample's points, from a file that needs no format's library."""
    with np.load(ANATOMY) as stored:
        body, liver = (stored[name][:most_points] / STEPS_PER_MM for name in ("body", "liver"))
    chest, organ = Cloud(body, frame="RAS", mm_per_unit=1), Cloud(liver, mm_per_unit=1)
    # On bare points, one completer fills a sphere and the other what lies beyond a plane.
    regions = Sphere.holding(liver, liver[0], 0.2), Plane(np.quantile(liver, 0.2, axis=0), (0, 0, -1))

    def fills(device: torch.device) -> np.ndarray:
        return np.concatenate([complete(organ, region, device=device).generated for region in regions])

    return {
        "segment": Exercise(lambda device: segment(chest, device=device).labels, _share_changed, 0.02),
        "classify": Exercise(lambda device: classify(organ, device=device), _probability_moved, 0.05),
        "complete": Exercise(fills, _shape_moved, 0.1),
    }


def _share_changed(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.mean(found != expected))


def _probability_moved(found: Ranking, expected: Ranking) -> float:
    probabilities = {entry.name: entry.probability for entry in found}
    return sum(abs(probabilities.get(entry.name, 0) - entry.probability) for entry in expected) / 2


def _shape_moved(found: np.ndarray, expected: np.ndarray) -> float:
    """The change in the number of points, or their distance from the expected ones beside the fill's radius."""
    if not len(found):
        return 1.0
    distance = np.linalg.norm(found[:, None] - expected, axis=2).min(1).mean()
    return float(np.max([distance / np.linalg.norm(expected.std(0)), abs(len(found) / len(expected) - 1)]))
