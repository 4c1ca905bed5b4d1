"""Clouds, file formats, networks and the three tasks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.cloud import Cloud, Mesh
from .data.regions import Sphere
from .data.results import Completion, Prediction, Ranking
from .errors import MedPointsError

if TYPE_CHECKING:
    from .formats import load, save
    from .tasks.classification import classify
    from .tasks.completion import complete
    from .tasks.segmentation import segment

__all__ = [
    "Cloud",
    "Completion",
    "MedPointsError",
    "Mesh",
    "Prediction",
    "Ranking",
    "Sphere",
    "classify",
    "complete",
    "load",
    "save",
    "segment",
]

# Imported on first use: reading a file must not wait for torch, and training must not need the file libraries.
_HOMES = {
    "load": ".formats",
    "save": ".formats",
    "classify": ".tasks.classification",
    "complete": ".tasks.completion",
    "segment": ".tasks.segmentation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
