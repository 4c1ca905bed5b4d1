"""The only door from the viewer to the models. Each call imports torch, so none belongs on the GUI thread."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.analysis.findings import Findings
from ...core.data.cloud import Cloud
from ...core.data.forward_pass import ForwardPass
from ...core.data.image import Image
from ...core.data.regions import Plane, Sphere
from ...core.data.results import Completion, Marks, Ranking
from ...core.progress import Progress
from .. import garbage

TASKS = {"segment": "Segmentation", "classify": "Identification", "complete": "Completion"}


@dataclass(frozen=True)
class Machine:
    devices: dict[str, str]
    """A description of each, by name."""
    in_use: str
    notice: str | None


@dataclass(frozen=True)
class Engine:
    """A weights file, or None for the shipped one, on a device, or None for the best."""

    model: str | None = None
    device: str | None = None
    by: str = "structure"
    """How the shipped segmenter names things. Any other has the names that it was trained on."""

    def classify(self, cloud: Cloud, progress: Progress) -> Ranking:
        from ...core import classify

        return classify(cloud, progress=progress, **self._options)

    def segment(self, cloud: Cloud | Image, progress: Progress) -> Cloud:
        from ...core import segment

        return segment(cloud, by=None if self.model else self.by, progress=progress, **self._options)

    def audit(self, cloud: Cloud, progress: Progress) -> Findings:
        from ...core import audit

        return audit(cloud, progress=progress, **self._options)

    def complete(
        self, cloud: Cloud, region: Sphere | Plane | None, progress: Progress, structure: int | None = None
    ) -> Completion:
        from ...core import complete

        return complete(cloud, region, structure=structure, progress=progress, **self._options)

    def hierarchy(self, cloud: Cloud) -> ForwardPass:
        from ...core.tasks.hierarchy import hierarchy

        return hierarchy(cloud, **self._options)

    def teach(
        self, cases: Iterable[Cloud | Path], path: Path, progress: Progress, watch: Callable[[Marks], bool]
    ) -> str:
        """Save a taught model, and say what it has learnt."""
        from ...core.formats.saving import failing_as
        from ...core.tasks.teach.teaching import summary_of, teach

        model = teach(cases, progress=progress, watch=watch)
        with failing_as(path):
            model.save(path)
        return summary_of(model)

    def task(self) -> str:
        from ...core.networks.models import task_of

        assert self.model is not None
        return task_of(self.model)

    def machine(self) -> Machine:
        from ...core.runtime.devices import available_devices, describe_device, unused_card_notice

        devices = {name: describe_device(name) for name in available_devices()}
        return Machine(devices, devices.get(self.device or "") or describe_device(), unused_card_notice())

    def warm_up(self) -> None:
        from ...core.tasks.warm_up import warm_up

        warm_up(self.device)
        garbage.leave_out_what_is_loaded()

    @property
    def _options(self) -> dict[str, Any]:
        return {"model": self.model, "device": self.device}
