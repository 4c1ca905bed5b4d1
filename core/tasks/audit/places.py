"""Whether a structure can lie where it does, given where the others are."""

import numpy as np

from ...anatomy.identity import Identity
from ...anatomy.proportions import depths_mm
from .survey import Piece, Survey

_SLACK_MM = 45
_STATURES = np.geomspace(0.4, 1.15, 23)
"""From a newborn's trunk to a tall adult's."""
_FEWEST_ANCHORS = 3


class Places:
    """The head is put, and the body is scaled, so that the most of the large structures lie at their usual depths."""

    def __init__(self, survey: Survey) -> None:
        self._up, self.stature = None if survey.to_ras is None else survey.to_ras[2], 1.0
        mains = [pieces[0] for pieces in survey.pieces.values()]
        if self._up is None or len(mains) < _FEWEST_ANCHORS:
            self._up = None
            return
        heights = np.array([piece.places.mean(axis=0) @ self._up for piece in mains])
        least, most = np.array([depths_mm(survey.claims[piece.label]) for piece in mains]).T
        weights, middles, spreads = np.sqrt([piece.ml for piece in mains]), (least + most) / 2, (most - least) / 2 + 20
        tops = heights + _STATURES[:, None] * middles
        misfits = np.square((tops[:, :, None] - tops[:, None]) / (_STATURES[:, None, None] * spreads)).clip(max=1)
        # Few structures, or a short scan, say nothing of stature, and then it is an adult's.
        costs = misfits @ weights / weights.sum() + 0.05 * np.abs(np.log(_STATURES))[:, None]
        best = np.unravel_index(costs.argmin(), costs.shape)
        self._top, self.stature = float(tops[best]), float(_STATURES[best[0]])

    def allow(self, identity: Identity, piece: Piece) -> bool:
        if self._up is None:
            return True
        least, most = depths_mm(identity)
        return least - _SLACK_MM < (self._top - piece.places.mean(axis=0) @ self._up) / self.stature < most + _SLACK_MM
