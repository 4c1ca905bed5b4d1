"""What the classifier makes of a cloud. Identifying asks it, and so does segmenting, when in doubt."""

from dataclasses import dataclass

import numpy as np

from ..anatomy.classes import UNKNOWN, spinal_levels
from ..anatomy.identity import class_of
from ..data.cloud import Cloud
from ..geometry.frames import to_ras
from ..inputs.geometry import Placement
from ..inputs.shapes import DENSE_POINTS, DIRECTIONS, SEVERAL, SIDED_BY_SHAPE, shape_view
from ..inputs.views import View, batched, plain_view
from ..networks.models import Model
from .sampling import sample_of

_VIEWS = 12
_RADII_IN_MM = (9, 300)
"""The RMS radii, from an adrenal gland's to a spine's, of which the model has learnt what they mean."""
_LEAST_CREDIBLE = 0.4
LEAST_TO_NAME = 0.65
_LIKE_A_STUMP = ("adrenal_gland", "bladder", "gallbladder", "prostate", "stomach")
"""What the scrap of a bowel or of a muscle is taken for."""
_MOST_CUT = 0.12
_LEAST_HANDEDNESS = 0.15
_SURE_OF_LEVELS, _MOST_LEVELS = 0.9, 5


@dataclass(frozen=True, eq=False)
class Reading:
    """`handedness` runs from -1 for a left structure to 1 for a right one. `levels` are probabilities: see `LEVELS`.

    Where the model had a name in mind that was not credible enough, the reading with that name is `withheld`.
    """

    probabilities: dict[str, float]
    handedness: float = 0.0
    levels: np.ndarray | None = None
    withheld: "Reading | None" = None

    @property
    def name(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def side(self) -> str:
        shown = self.name in SIDED_BY_SHAPE and abs(self.handedness) > _LEAST_HANDEDNESS
        return ("left", "right")[self.handedness > 0] * shown

    @property
    def likely_levels(self) -> tuple[str, ...]:
        """The shortest run of levels that the shape allows, if that is a short one."""
        places = spinal_levels(self.name)
        if self.levels is None or not places or self.levels[-1] > 0.5:
            return ()
        probabilities = self.levels[list(places.values())]
        for length in range(1, _MOST_LEVELS + 1):
            runs = np.convolve(probabilities / probabilities.sum(), np.ones(length), "valid")
            if runs.max() > _SURE_OF_LEVELS:
                return tuple(places)[runs.argmax() :][:length]
        return ()


def reading_of(model: Model, cloud: Cloud, wary: bool = True) -> Reading:
    """Unless `wary`, a stump or a shape that lies between two classes is not called unknown: it is anatomy."""
    points = cloud.points[sample_of(cloud, 2 * DENSE_POINTS)]
    views, axes = zip(*shape_inputs(model, cloud, points, _VIEWS if model.config.compact else 1), strict=True)
    outputs = model.infer(*batched(views, model.device)).cpu()
    logits, more = outputs.split([len(model.class_names), model.config.regressions], dim=1)
    probabilities = (logits / model.temperature).softmax(-1).mean(0)
    reading = Reading(dict(zip(model.class_names, probabilities.tolist(), strict=True)))
    if model.config.regressions:
        directions = (more[:, :DIRECTIONS].view(-1, 3, 3).numpy() @ np.array(axes)).mean(0)
        levels = more[:, DIRECTIONS:].softmax(-1).mean(0).numpy()
        reading = Reading(reading.probabilities, float(np.linalg.det(directions)), levels)
    best = reading.name
    # A shape unlike all that the model has met, made-up objects included, spreads its votes thinly.
    strange = reading.probabilities[best] < (LEAST_TO_NAME if wary and best != SEVERAL else _LEAST_CREDIBLE)
    if UNKNOWN in reading.probabilities and (
        strange or (wary and class_of(best) in _LIKE_A_STUMP and _cut_share(points) > _MOST_CUT)
    ):
        probabilities = {name: p * 0.45 + 0.55 * (name == UNKNOWN) for name, p in reading.probabilities.items()}
        return Reading(probabilities, withheld=reading if class_of(best) else None)
    return reading


def _cut_share(points: np.ndarray) -> float:
    """The share of the points that lie in one plane at the shape's end, as those do where a scan's edge has cut it."""
    from scipy.spatial import ConvexHull

    points = Placement.by_spread(points).apply(points[:1024])
    hull = ConvexHull(points, qhull_options="QJ")
    return float((points @ hull.equations[:, :3].T + hull.equations[:, 3] > -0.02).mean(0).max())


def shape_inputs(model: Model, cloud: Cloud, points: np.ndarray, count: int) -> list[tuple[View, np.ndarray]]:
    """`count` views of the cloud's shuffled sample `points`, each of other points, and their axes.

    The first begins the sample.
    """
    rng, size = np.random.default_rng(0), model.config.input_points
    placement = Placement.by_spread(points).turned(to_ras(cloud.frame or "RAS"))
    upright = placement.apply(points)
    rolled = [np.roll(upright, -size * number, axis=0)[:DENSE_POINTS] for number in range(count)]
    if not model.config.compact:
        return [(plain_view(dense[:size], Placement.in_box(upright)), np.eye(3)) for dense in rolled]
    # An undeclared unit is taken for the millimetre. The size goes to only some views, in case that is wrong.
    radius = placement.size * cloud.space.mm
    telling = _RADII_IN_MM[0] < radius < _RADII_IN_MM[1]
    return [shape_view(dense, size, radius if telling and n % 3 else None, rng) for n, dense in enumerate(rolled)]
