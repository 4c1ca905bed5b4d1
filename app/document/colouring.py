"""The ways to colour a cloud."""

from __future__ import annotations

from functools import cache

import numpy as np
from matplotlib import colormaps

from ...core.analysis.overlap import Agreement
from ...core.anatomy.colours import UNLABELLED, as_measured
from ...core.data.cloud import Cloud
from ...core.geometry.sampling import spread_rows
from .picture import Key
from .placement import figure
from .structures import file_labelling_of, prediction_of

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


def colourings(cloud: Cloud) -> dict[str, str]:
    """The titles of the colourings that this cloud has the data for."""
    prediction, own = prediction_of(cloud), file_labelling_of(cloud)
    offered = (
        (PLAIN, "Plain", True),
        (PREDICTION, "Prediction", prediction),
        (FILE_LABELS, "File's labels", own),
        (DISAGREEMENT, "Disagreement", prediction and own),
        (CONFIDENCE, "Confidence", cloud.confidence is not None),
        (FILE_COLOURS, "File's colours", cloud.colours is not None),
    )
    fields = {FIELD + name: f"Field: {name}" for name, values in cloud.fields.items() if values.dtype.kind in "biuf"}
    return {name: title for name, title, available in offered if available} | fields


def first_colouring(cloud: Cloud) -> str:
    return next(name for name in (PREDICTION, FILE_LABELS, FILE_COLOURS, PLAIN) if name in colourings(cloud))


def coloured(cloud: Cloud, colouring: str, judged: Agreement | None, number: int) -> tuple[np.ndarray, Key | None]:
    """(N, 3) colours, and what they mean where the list of structures does not say. `number` picks a plain one."""
    if labelling := {PREDICTION: prediction_of(cloud), FILE_LABELS: file_labelling_of(cloud)}.get(colouring):
        return labelling.point_colours(), None
    if colouring == DISAGREEMENT and judged:
        swatches = (("not compared", _NOT_COMPARED), ("agrees", _AGREES), ("differs", _DIFFERS))
        kinds = judged.compared.astype(np.uint8) + judged.differs
        colours = np.array([colour for _, colour in swatches], np.uint8)[kinds]
        return colours, Key("Prediction against the file's labels", swatches=swatches[::-1])
    if colouring == CONFIDENCE and cloud.confidence is not None:
        return ramp_colours(cloud.confidence, "RdYlBu"), Key("Confidence", "RdYlBu", "0%", "100%")
    if colouring == FILE_COLOURS and cloud.colours is not None:
        return as_measured(cloud.colours), None
    if colouring.startswith(FIELD):
        return _field_colours(colouring.removeprefix(FIELD), cloud.fields[colouring.removeprefix(FIELD)])
    return np.broadcast_to(np.array(_PLAIN_COLOURS[number % len(_PLAIN_COLOURS)], np.uint8), (len(cloud), 3)), None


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
