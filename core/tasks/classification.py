"""Naming the structure that a cloud shows."""

import numpy as np

from ..anatomy import UNKNOWN
from ..cloud import Cloud
from ..devices import DeviceChoice, run_on
from ..frames import to_ras
from ..inputs.geometry import Placement, View, plain_view
from ..inputs.shapes import DENSE_POINTS, SEVERAL, shape_view
from ..models import Model, ModelChoice, load_model
from ..progress import Progress, silent
from ..results import Prediction, Ranking
from .sampling import batched, sample_of
from .segmentation import segment

_VIEWS = 12
_RADII_IN_MM = (9, 600)
"""The RMS radii, from an adrenal gland's to a whole body's, at which an undeclared unit is probably the millimetre."""
_NOT_ANATOMY = "This does not look like any structure that the model knows."
_SHARES = "This cloud holds several structures. The figures are each one's share of the points."


def classify(
    cloud: Cloud, *, model: ModelChoice = None, device: DeviceChoice = None, progress: Progress = silent
) -> Ranking:
    """Every class with its probability, the likeliest first. For a cloud of several structures: their shares of it."""
    progress(0, "Identifying")
    probabilities, notices = run_on(
        device, lambda place: shape_probabilities(load_model("classify", model, place), cloud)
    )
    if max(probabilities, key=probabilities.__getitem__) == SEVERAL:
        if model is not None:
            return _ranking(probabilities, notices)
        probabilities = _shares(segment(cloud, device=device, progress=progress), list(probabilities))
        notices += (_SHARES,) * (probabilities[UNKNOWN] < 1)
    probabilities.pop(SEVERAL, None)
    return _ranking(probabilities, notices)


def shape_inputs(model: Model, cloud: Cloud, points: np.ndarray, count: int) -> list[View]:
    """`count` views of the cloud's shuffled sample `points`, each of other points. The first begins the sample."""
    rng, size = np.random.default_rng(0), model.config.input_points
    placement = Placement.by_spread(points).turned(to_ras(cloud.frame or "RAS"))
    upright = placement.apply(points)
    rolled = [np.roll(upright, -size * number, axis=0)[:DENSE_POINTS] for number in range(count)]
    if not model.config.descriptors:
        return [plain_view(dense[:size], Placement.in_box(upright)) for dense in rolled]
    # A size that is only assumed goes to some of the views, so that a wrong one cannot carry the vote alone.
    assumed = _RADII_IN_MM[0] < placement.size < _RADII_IN_MM[1]
    units = [cloud.mm_per_unit or (1.0 if assumed and number % 3 else None) for number in range(count)]
    return [
        shape_view(dense, size, unit and unit * placement.size, rng) for dense, unit in zip(rolled, units, strict=True)
    ]


def shape_probabilities(model: Model, cloud: Cloud) -> dict[str, float]:
    points = cloud.points[sample_of(cloud, 2 * DENSE_POINTS)]
    views = shape_inputs(model, cloud, points, _VIEWS if model.config.descriptors else 1)
    logits = model.network(*batched(views, model.device)) / model.temperature
    return dict(zip(model.class_names, logits.softmax(-1).mean(0).tolist(), strict=True))


def _shares(segmented: Cloud, class_names: list[str]) -> dict[str, float]:
    assert segmented.labels is not None
    shares = dict.fromkeys(class_names, 0.0)
    for label, count in zip(*np.unique(segmented.labels, return_counts=True), strict=True):
        shares[segmented.label_names.get(label, UNKNOWN)] = float(count / len(segmented))
    return shares


def _ranking(probabilities: dict[str, float], notices: tuple[str, ...]) -> Ranking:
    total = sum(probabilities.values())
    ranking = Ranking((Prediction(name, value / total) for name, value in probabilities.items()), notices)
    ranking.notices += (_NOT_ANATOMY,) * (ranking[0].name == UNKNOWN)
    return ranking
