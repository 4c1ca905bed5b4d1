"""What the classifier makes of a cloud. Identifying asks it, and so does segmenting, when in doubt."""

import numpy as np
from scipy.spatial import ConvexHull

from ..anatomy.classes import UNKNOWN
from ..anatomy.identity import class_of
from ..data.cloud import Cloud
from ..data.frames import to_ras
from ..inputs.geometry import Placement
from ..inputs.shapes import DENSE_POINTS, SEVERAL, shape_view
from ..inputs.views import View, batched, plain_view
from ..models import Model
from .sampling import sample_of

_VIEWS = 12
_RADII_IN_MM = (9, 300)
"""The RMS radii, from an adrenal gland's to a spine's, of which the model has learnt what they mean."""
_LEAST_CREDIBLE = 0.65
_LIKE_A_STUMP = ("adrenal_gland", "bladder", "gallbladder", "prostate", "stomach")
"""What the scrap of a bowel or of a muscle is taken for."""
_MOST_CUT = 0.12


def shape_probabilities(model: Model, cloud: Cloud) -> dict[str, float]:
    points = cloud.points[sample_of(cloud, 2 * DENSE_POINTS)]
    views = shape_inputs(model, cloud, points, _VIEWS if model.config.compact else 1)
    probabilities = (model.network(*batched(views, model.device)) / model.temperature).softmax(-1).mean(0).cpu()
    chances = dict(zip(model.class_names, probabilities.tolist(), strict=True))
    best = max(chances, key=chances.__getitem__)
    # A shape unlike all that the model has met, made-up objects included, spreads its votes thinly.
    strange = chances[best] < (_LEAST_CREDIBLE if best != SEVERAL else _LEAST_CREDIBLE / 2)
    if UNKNOWN in chances and (strange or (class_of(best) in _LIKE_A_STUMP and _cut_share(points) > _MOST_CUT)):
        return {name: chance * 0.45 + 0.55 * (name == UNKNOWN) for name, chance in chances.items()}
    return chances


def _cut_share(points: np.ndarray) -> float:
    """The share of the points that lie in one plane at the shape's end, as those do where a scan's edge has cut it."""
    points = Placement.by_spread(points).apply(points[:1024])
    hull = ConvexHull(points, qhull_options="QJ")
    return float((points @ hull.equations[:, :3].T + hull.equations[:, 3] > -0.02).mean(0).max())


def shape_inputs(model: Model, cloud: Cloud, points: np.ndarray, count: int) -> list[View]:
    """`count` views of the cloud's shuffled sample `points`, each of other points. The first begins the sample."""
    rng, size = np.random.default_rng(0), model.config.input_points
    placement = Placement.by_spread(points).turned(to_ras(cloud.frame or "RAS"))
    upright = placement.apply(points)
    rolled = [np.roll(upright, -size * number, axis=0)[:DENSE_POINTS] for number in range(count)]
    if not model.config.compact:
        return [plain_view(dense[:size], Placement.in_box(upright)) for dense in rolled]
    # An undeclared unit is taken for the millimetre. The size goes to only some views, in case that is wrong.
    radius = placement.size * (cloud.mm_per_unit or 1)
    telling = _RADII_IN_MM[0] < radius < _RADII_IN_MM[1]
    return [shape_view(dense, size, radius if telling and n % 3 else None, rng) for n, dense in enumerate(rolled)]
