"""Measuring, with a model's estimate of what the scan cut off if that is asked for."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..analysis import measurements
from ..analysis.measurements import Measurement
from ..data.results import Rows
from ..formats.objects import as_cloud
from ..progress import Progress, silent
from .complete.masking import is_tried_beyond_planes

if TYPE_CHECKING:
    from ..runtime.devices import DeviceChoice

_ESTIMATED = "A whole volume is a model's estimate of a liver, a spleen or a kidney that is cut off."
_TOO_LITTLE = "Too little of {} is in the scan to estimate its whole volume."


def measure(
    cloud: Any, *, estimate: bool = False, device: "DeviceChoice" = None, progress: Progress = silent
) -> Rows[Measurement]:
    """A row for each structure, or one for all of a cloud that has no labels.

    With `estimate`, a liver, a spleen or a kidney that is cut off is also given its whole volume, with an interval.
    """
    cloud = as_cloud(cloud)
    rows = measurements.measure(cloud, progress=progress)
    wanted = [
        place for place, row in enumerate(rows) if estimate and row.cut_off and is_tried_beyond_planes(row.structure)
    ]
    notices = [*rows.notices, *[_ESTIMATED] * estimate]
    for number, place in enumerate(wanted):
        from .complete.whole_volumes import whole_volume  # plain measuring must not wait for torch

        progress(number / len(wanted), "Estimating whole volumes")
        row = rows[place]
        whole, told = whole_volume(cloud, row.label, device)
        notices += told if whole else (*told, _TOO_LITTLE.format(row.structure))
        if whole:
            rows[place] = replace(row, whole_ml=whole.ml, whole_low_ml=whole.low_ml, whole_high_ml=whole.high_ml)
    return Rows(rows, tuple(dict.fromkeys(notices)))
