"""Clouds, file formats, networks and the three tasks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.cloud import Cloud
from .data.image import Image
from .data.label_map import LabelMap
from .data.labelling import Labelling, Origin
from .data.mesh import Mesh
from .data.regions import Paint, Plane, Sphere, Wedge
from .data.results import Completion, Prediction, Ranking
from .data.space import Space
from .errors import MedPointsError

if TYPE_CHECKING:
    from .analysis.findings import Finding, Findings
    from .analysis.islands import remove_islands
    from .analysis.measurements import Measurement
    from .formats import load, save
    from .tasks.audit.auditing import Repair, audit, repair
    from .tasks.classify.classification import classify
    from .tasks.complete.completion import complete
    from .tasks.implant.implanting import implant
    from .tasks.implant.mirroring import mirror_and_register
    from .tasks.implant.results import Implant
    from .tasks.measuring import measure
    from .tasks.segment.segmentation import segment
    from .tasks.shapes.alignment import Alignment, register
    from .tasks.shapes.embedding import embed
    from .tasks.teach.teaching import teach

__all__ = [
    "Alignment",
    "Cloud",
    "Completion",
    "Finding",
    "Findings",
    "Image",
    "Implant",
    "LabelMap",
    "Labelling",
    "Measurement",
    "MedPointsError",
    "Mesh",
    "Origin",
    "Paint",
    "Plane",
    "Prediction",
    "Ranking",
    "Repair",
    "Space",
    "Sphere",
    "Wedge",
    "audit",
    "classify",
    "complete",
    "embed",
    "implant",
    "load",
    "measure",
    "mirror_and_register",
    "register",
    "remove_islands",
    "repair",
    "save",
    "segment",
    "teach",
]

# Imported on first use: reading a file must not wait for torch, and training must not need the file libraries.
_HOMES = {
    "Finding": ".analysis.findings",
    "Findings": ".analysis.findings",
    "audit": ".tasks.audit.auditing",
    "remove_islands": ".analysis.islands",
    "repair": ".tasks.audit.auditing",
    "Repair": ".tasks.audit.auditing",
    "Measurement": ".analysis.measurements",
    "measure": ".tasks.measuring",
    "load": ".formats",
    "save": ".formats",
    "classify": ".tasks.classify.classification",
    "complete": ".tasks.complete.completion",
    "Implant": ".tasks.implant.results",
    "implant": ".tasks.implant.implanting",
    "mirror_and_register": ".tasks.implant.mirroring",
    "segment": ".tasks.segment.segmentation",
    "Alignment": ".tasks.shapes.alignment",
    "register": ".tasks.shapes.alignment",
    "embed": ".tasks.shapes.embedding",
    "teach": ".tasks.teach.teaching",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
