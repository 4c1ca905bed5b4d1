"""The ways to colour a cloud."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps

from ...core.anatomy.colours import UNLABELLED
from .picture import Key
from .placement import figure
from .surface import spread_rows

if TYPE_CHECKING:
    from .layer import Layer

# Workspaces store these, so they stay as they are when their titles change.
PLAIN = "plain"
PREDICTION = "prediction"
FILE_LABELS = "file labels"
DISAGREEMENT = "disagreement"
CONFIDENCE = "confidence"
FILE_COLOURS = "file colours"
FIELD = "field:"

_PLAIN_COLOURS = ((226, 218, 203), (158, 190, 230), (232, 178, 140), (176, 212, 160), (206, 172, 222))
_AGREES, _DIFFERS, _NOT_COMPARED = (205, 212, 220), (235, 60, 60), (95, 100, 112)


def colourings(layer: Layer) -> dict[str, str]:
    """The titles of the colourings that this layer has the data for."""
    cloud = layer.cloud
    offered = (
        (PLAIN, "Plain", True),
        (PREDICTION, "Prediction", layer.prediction),
        (FILE_LABELS, "File's labels", layer.file_labelling),
        (DISAGREEMENT, "Disagreement", layer.prediction and layer.file_labelling),
        (CONFIDENCE, "Confidence", cloud.confidence is not None),
        (FILE_COLOURS, "File's colours", cloud.colours is not None),
    )
    fields = {FIELD + name: f"Field: {name}" for name, values in cloud.fields.items() if values.dtype.kind in "biuf"}
    return {name: title for name, title, available in offered if available} | fields


def first_colouring(layer: Layer) -> str:
    return next(name for name in (PREDICTION, FILE_LABELS, FILE_COLOURS, PLAIN) if name in colourings(layer))


def coloured(layer: Layer) -> tuple[np.ndarray, Key | None]:
    """(N, 3) colours for the layer's points, and what they mean where the list of structures does not say."""
    cloud, colouring = layer.cloud, layer.colouring
    if colouring in (PREDICTION, FILE_LABELS) and layer.labelling:
        return layer.labelling.colours(), None
    if colouring == DISAGREEMENT and (judged := layer.agreement):
        swatches = (("not compared", _NOT_COMPARED), ("agrees", _AGREES), ("differs", _DIFFERS))
        kinds = judged.compared.astype(np.uint8) + judged.differs
        colours = np.array([colour for _, colour in swatches], np.uint8)[kinds]
        return colours, Key("Prediction against the file's labels", swatches=swatches[::-1])
    if colouring == CONFIDENCE and cloud.confidence is not None:
        return ramp_colours(cloud.confidence, "RdYlBu"), Key("Confidence", "RdYlBu", "0%", "100%")
    if colouring == FILE_COLOURS and cloud.colours is not None:
        return cloud.colours, None
    if colouring.startswith(FIELD):
        return _field_colours(colouring.removeprefix(FIELD), cloud.fields[colouring.removeprefix(FIELD)])
    return np.broadcast_to(np.array(_PLAIN_COLOURS[layer.key % len(_PLAIN_COLOURS)], np.uint8), (len(cloud), 3)), None


def ramp_colours(shares: np.ndarray, ramp: str) -> np.ndarray:
    """(N, 3) colours for values from 0 to 1, and grey for those that are not numbers."""
    steps = np.where(np.isnan(shares), 256, np.clip(shares, 0, 1) * 255)
    return _ramp_table(ramp)[steps.astype(np.int16)]


@cache
def _ramp_table(ramp: str) -> np.ndarray:
    # The ends of most ramps are too dark to be shaded, or to be seen on the dark theme.
    colours = colormaps[ramp](np.linspace(0.08, 0.95, 256), bytes=True)[:, :3]
    return np.vstack([colours, UNLABELLED]).astype(np.uint8)


def _field_colours(name: str, values: np.ndarray) -> tuple[np.ndarray, Key]:
    values = values.reshape(len(values), -1).astype(float)
    values = values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values, axis=1)
    finite = values[np.isfinite(values)]
    # A few outliers would otherwise leave every other point one colour.
    low, high = np.percentile(finite[spread_rows(len(finite), 100_000)], [1, 99]) if len(finite) else (0, 1)
    if low == high:
        low, high = finite.min(), finite.max()
    return ramp_colours((values - low) / (high - low or 1), "viridis"), Key(name, "viridis", figure(low), figure(high))
