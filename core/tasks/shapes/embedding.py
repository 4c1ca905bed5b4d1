"""A shape as one vector, for finding its like, clustering a cohort or fitting a model of one's own."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from ...convert.sampling import with_enough_points
from ...data.cloud import Cloud
from ...formats.objects import as_cloud
from ...geometry.oriented import principal_axes
from ...inputs.geometry import Placement
from ...inputs.shapes import DENSE_POINTS, view_on_axes
from ...inputs.views import batched, plain_view
from ...networks.models import ModelChoice, load_model
from ...runtime.devices import DeviceChoice, run_on
from ..sampling import sample_of

_SAMPLES = 2


def embed(cloud: Any, *, model: ModelChoice = None, device: DeviceChoice = None) -> np.ndarray:
    """The classifier's latent vector, of length 1. It is the same at any place, turn and size, and in a mirror."""
    return run_on(device, partial(_embed, with_enough_points(as_cloud(cloud)), model))[0]


def _embed(cloud: Cloud, choice: ModelChoice, device: torch.device) -> np.ndarray:
    model = load_model("classify", choice, device)
    points, count = cloud.points[sample_of(cloud, _SAMPLES * DENSE_POINTS)], model.config.input_points
    points = Placement.by_spread(points).turned(principal_axes(points)[::-1]).apply(points)
    views = []
    # A principal axis has no sign, so the mean is over every choice of them.
    for number, signs in product(range(_SAMPLES), product((1, -1), repeat=3)):
        dense, axes = np.roll(points, -count * number, axis=0)[:DENSE_POINTS], np.diag(np.array(signs, float))
        if model.config.compact:
            views.append(view_on_axes(dense, count, None, axes))
        else:
            views.append(plain_view(dense[:count], Placement.in_box(dense).turned(axes)))
    network: Any = model.network
    latent = network.latent(network.encoder(*batched(views, device))).float()
    return normalize(latent.mean(0), dim=0).cpu().numpy()
