"""Segmenting, and the choice of model and device."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMenu

from ...core.data.cloud import Cloud
from ..document import edits
from ..document.layer import Layer
from ..document.placement import figure
from ..scene.camera import Camera
from ..widgets import dialogs
from ..widgets.context import Context, weights_title
from ..widgets.parts import menu_text
from ..widgets.stage import Stage
from ..widgets.status_bar import StatusBar
from ..workers.models import TASKS, Engine, Machine
from ..workers.worker import Job

_DEVICE, _CARD_NOTICE = "device", "card_notice"


class Models:
    def __init__(self, context: Context, stage: Stage, status: StatusBar) -> None:
        self._context, self._document, self._stage, self._status = context, context.document, stage, status
        self._devices: dict[str, str] = {}

    def start(self) -> None:
        """Load torch and the models while the user looks at the cloud."""
        self.choose_device(self._context.settings.value(_DEVICE, "", str) or None)

    def choose_device(self, device: str | None) -> None:
        context = self._context

        def found(machine: Machine) -> None:
            self._devices = machine.devices
            context.device = device if device in machine.devices else None
            context.settings.setValue(_DEVICE, context.device or "")
            self._status.name_device(machine.in_use)
            if machine.notice and machine.notice != context.settings.value(_CARD_NOTICE, "", str):
                context.settings.setValue(_CARD_NOTICE, machine.notice)
                context.told.emit(machine.notice, True)
            # A job that is already waiting loads what it needs, and sooner than if it loaded everything.
            if not context.inference.jobs:
                engine = Engine(device=context.device)
                context.inference.submit(Job("Loading the models", lambda _: engine.warm_up(), cancellable=False))

        context.inference.submit(
            Job("Loading the models", lambda _: Engine(device=device).machine(), found, cancellable=False)
        )

    def choose_weights_file(self) -> None:
        for path in dialogs.weights_to_open(self._stage, self._context.settings):
            self.open_weights(path)

    def open_weights(self, path: Path) -> None:
        def use(task: str, chosen: str) -> None:
            self._context.choose_weights(task, chosen)
            self._context.tell(f"{TASKS[task]} now uses {weights_title(chosen)}.")

        self._context.open_weights(path, use)

    def segment(self) -> None:
        layer, engine = self._document.active, self._context.engine("segment")
        if layer and not self._context.inference.is_running(kind := f"segment {id(layer.cloud)} {engine}"):
            # Without the notices that have been shown, so that all that come back are news, even if repeated.
            work, done = partial(engine.segment, layer.cloud.replace(notices=())), partial(self._segmented, layer)
            self._context.inference.submit(Job(f"Segmenting {layer.cloud.name}", work, done, kind=kind))

    def fill_device_menu(self, menu: QMenu) -> None:
        _fill(menu, {None: "The fastest", **self._devices}, self._context.device, self.choose_device)

    def fill_weights_menu(self, task: str, menu: QMenu) -> None:
        paths = (None, *(path for path, its_task in self._context.weights.items() if its_task == task))
        titles = {path: weights_title(path) for path in paths}
        _fill(menu, titles, self._context.chosen_weights[task], partial(self._context.choose_weights, task))

    def _segmented(self, before: Layer, cloud: Cloud) -> None:
        layer = self._document.layer(before.key)
        if layer is None or layer.cloud is not before.cloud:
            self._context.tell(f"{before.cloud.name} changed while it was being segmented. Press S to start again.")
            return
        if cloud.labelling is not layer.cloud.labelling:
            self._document.edit("Segment", edits.segmented(layer, cloud))
        self._context.tell(*cloud.notices)
        news, guesses = cloud.inferred - before.cloud.inferred, []
        if "frame" in news:
            guesses.append(f"the frame is {cloud.frame}")
            # A view that the user has not turned is only the file's +y, which may be the back or the feet.
            if np.array_equal(self._stage.view.camera.axes, Camera().axes):
                self._stage.face("A")
                self._stage.fit()
        if "mm_per_unit" in news and cloud.mm_per_unit:
            guesses.append(f"one unit is {figure(cloud.mm_per_unit)} mm")
        if guesses:
            self._context.tell(f"The model infers that {' and '.join(guesses)}. You can correct that under Clouds.")


def _fill(menu: QMenu, titles: dict[Any, str], current: Any, choose: Callable[[Any], None]) -> None:
    menu.clear()
    for value, title in titles.items():
        action = QAction(menu_text(title), menu)
        action.setCheckable(True)
        action.setChecked(value == current)
        action.triggered.connect(lambda _, value=value: choose(value))
        menu.addAction(action)
