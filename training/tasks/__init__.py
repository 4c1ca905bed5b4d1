"""For each task: how a sample is drawn, its loss, and its score on `val`."""

from .base import Task
from .bones import BoneFinding
from .classification import Classification
from .completion import Completion
from .frame import FrameFinding
from .holes import RimFinding
from .segmentation import Segmentation
from .solids import SolidDrawing

TASKS: dict[str, type[Task]] = {
    "classify": Classification,
    "segment": Segmentation,
    "complete": Completion,
    "frame": FrameFinding,
    "holes": RimFinding,
    "bones": BoneFinding,
    "solid": SolidDrawing,
}
