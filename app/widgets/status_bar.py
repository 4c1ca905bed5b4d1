"""The status bar: the point under the cursor, the job under way, and the device."""

from __future__ import annotations

from PyQt6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar, QToolButton

from ..scene.picking import Hit
from .context import Context, weights_title
from .parts import RIGHT, label

_BEGUN_PERCENT = 4


class StatusBar(QStatusBar):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._device_name = "starting…"
        self.position, self.job, self.device = (label(kind=kind, wrap=False) for kind in ("hint", "", "hint"))
        self.job.setAlignment(RIGHT)
        for long in (self.position, self.job):
            long.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.progress = QProgressBar()
        self.progress.setFixedSize(130, 10)
        self.progress.setTextVisible(False)
        self.cancel = QToolButton()
        self.cancel.setText("Cancel")
        self.cancel.clicked.connect(self.cancel_jobs)
        # Or the view would shift under the cursor whenever a job starts.
        self.position.setMinimumHeight(self.cancel.sizeHint().height() + 2)
        self.position.setIndent(6)
        self.addWidget(self.position, 1)
        self.addPermanentWidget(self.job, 1)
        for widget in (self.progress, self.cancel, self.device):
            self.addPermanentWidget(widget)
        for worker in context.workers:
            worker.changed.connect(self._show_jobs)
        context.models_changed.connect(self._show_device)
        self._show_jobs()
        self._show_device()

    def name_device(self, name: str) -> None:
        self._device_name = name
        self._show_device()

    def show_point(self, hit: Hit | None) -> None:
        layer = self._context.document.layer(hit.layer) if hit else None
        if hit is None or layer is None:
            self.position.clear()
            return
        coordinates = ", ".join(f"{value:.10g}" for value in layer.cloud.points[hit.row].round(5))
        self.position.setText(f"{layer.cloud.name}, point {hit.row:,}: {coordinates}")

    def cancel_jobs(self) -> None:
        for worker in self._context.workers:
            worker.interrupt()

    def _show_jobs(self) -> None:
        jobs = [job for worker in self._context.workers for job in worker.jobs if job.title]
        self.progress.setVisible(bool(jobs))
        self.cancel.setVisible(any(job.cancellable for job in jobs))
        if not jobs:
            self.job.clear()
            return
        job, waiting = jobs[0], f" (then: {jobs[1].title})" if len(jobs) > 1 else ""
        self.job.setText(f"{job.step or job.title}…{waiting}")
        # Never Qt's busy animation: each frame composes the whole window, which in software OpenGL takes a core.
        self.progress.setValue(max(round(100 * job.share), _BEGUN_PERCENT))

    def _show_device(self) -> None:
        own = [f"{task}: {weights_title(path)}" for task, path in self._context.chosen_weights.items() if path]
        self.device.setText("  ·  ".join([*own, f"Device: {self._device_name} "]))
