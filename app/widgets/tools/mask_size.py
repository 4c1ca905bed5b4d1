"""The size of the mask, as a share of the points or as a radius."""

from __future__ import annotations

import math

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QDoubleSpinBox, QWidget

from ....core.data.regions import PAPER_SHARE, Sphere
from ...document.fill import Masks
from ...document.layer import Layer
from ..parts import Choice, column, form, row, set_quietly, slider

_STEPS = 300
_SHARES = (0.1, 90.0)


class MaskSize(QWidget):
    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._masks: Masks | None = None
        self._layer: Layer | None = None
        self._percent = 100 * PAPER_SHARE
        self._radius: float | None = None
        """In the cloud's own units."""
        self.measure = Choice(self._switch, {True: "Share of the points", False: "Radius"})
        self.number = QDoubleSpinBox()
        self.number.setKeyboardTracking(False)
        self.number.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        self.number.valueChanged.connect(self._set)
        self.slider = slider(0, _STEPS, 0, self._slide)
        column(self, form({"Mask size": self.measure}), row(self.slider, self.number), margin=0)

    def follow(self, layer: Layer) -> None:
        if self._layer is None or self._layer.key != layer.key:
            self._radius = None
        self._layer = layer
        self._show()

    def sphere(self, layer: Layer, centre: np.ndarray, row: int) -> Sphere:
        """The mask about `centre`, on the structure of the point in `row`."""
        if self.measure.value or self._radius is None:
            return self._masks_of(layer).holding(centre, row, self._percent / 100)
        return Sphere(centre, self._radius)

    def match(self, layer: Layer, sphere: Sphere, row: int) -> None:
        """Bring the other measure into line with a placed mask, so that switching keeps its size."""
        if self.measure.value:
            self._radius = sphere.radius
        else:
            self._percent = float(np.clip(100 * self._masks_of(layer).share_in(sphere, row), *_SHARES))

    def scale_by(self, factor: float) -> None:
        # A share grows with the area, so it takes the square to move the radius by as much.
        self._set(self._value * (factor**2 if self.measure.value else factor))

    def _masks_of(self, layer: Layer) -> Masks:
        if self._masks is None or self._masks.cloud is not layer.cloud:
            self._masks = Masks(layer.cloud)
        return self._masks

    @property
    def _unit(self) -> float:
        return self._layer.cloud.space.mm if self._layer else 1.0

    @property
    def _range(self) -> tuple[float, float]:
        if self.measure.value or self._layer is None:
            return _SHARES
        placement = self._layer.placement
        size = (placement.radius + placement.spacing) / placement.scale * self._unit
        return size / 200, size * 1.5

    @property
    def _value(self) -> float:
        return self._percent if self.measure.value or self._radius is None else self._radius * self._unit

    def _switch(self) -> None:
        self._show()
        self.changed.emit()

    def _slide(self) -> None:
        low, high = self._range
        self._set(low * (high / low) ** (self.slider.value() / _STEPS))

    def _set(self, value: float) -> None:
        value = float(np.clip(value, *self._range))
        if self.measure.value:
            self._percent = value
        else:
            self._radius = value / self._unit
        self._show()
        self.changed.emit()

    def _show(self) -> None:
        low, high = self._range
        if not self.measure.value and self._radius is None:
            self._radius = high / 6 / self._unit
        known = self._layer is not None and self._layer.cloud.mm_per_unit is not None
        self.number.blockSignals(True)
        self.number.setSuffix(" %" if self.measure.value else " mm" if known else " units")
        self.number.setDecimals(max(1, 2 - math.floor(math.log10(high))))
        self.number.setRange(low, high)
        self.number.setValue(self._value)
        self.number.blockSignals(False)
        if not self.slider.isSliderDown():
            set_quietly(self.slider, round(_STEPS * math.log(self._value / low) / math.log(high / low)))
