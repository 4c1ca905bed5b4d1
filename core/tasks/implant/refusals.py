"""Why what looks like a defect gets no piece."""

from ...geometry.isosurfaces import Surface
from .carving import Blank
from .defects import Defect, Estimate
from .fields import occupancy

FRACTURE = (
    "The {} seems to be fractured or deformed: some of it lies where an intact bone has none. It gets no piece, which "
    "would double a displaced fragment. Put the fragments back first, or resect them."
)
_SHOWN = (
    "The labels lack {:.1f} ml in which the CT shows bone, so that is no defect. To replace that bone, resect it, or "
    "do not use the CT."
)
_UNFOUNDED = (
    "No clear cut face lies in the mark, and what could be added there would only follow the mark's size. Have the "
    "mark hold the whole defect, paint the cut faces, or give a guide."
)
_MOST_SHOWN = 0.3


def refusal(defect: Defect, estimate: Estimate, blank: Blank, shown: Surface | None) -> str | None:
    """`shown` is the bone that a CT has there beyond the labelled one."""
    if shown and occupancy(shown, blank.grid)[blank.lacking].mean() > _MOST_SHOWN:
        return _SHOWN.format(blank.volume / 1000)
    if not defect.sure and estimate.cautions and blank.is_stopped:
        return _UNFOUNDED
    return None
