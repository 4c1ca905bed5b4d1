"""Choosing a threshold, on three slices that show what it takes."""

import numpy as np
from PyQt6.QtGui import QImage, QPixmap
from PyQt6.QtWidgets import QDoubleSpinBox, QLabel, QWidget

from ...core.data.image import Image
from ...core.geometry.resampling import upright
from ...core.geometry.voxels import Voxels
from . import dialogs
from .parts import form, label, row, set_quietly, slider

_SIDE, _STEPS = 256, 1000
_TINT = np.array([255, 170, 40])


def middle_sections(image: Image) -> list[np.ndarray]:
    """Axial, coronal and sagittal, with square pixels, as radiologists read them."""
    voxels = Voxels(image.values, image.grid.affine)
    step = float((voxels.steps * image.values.shape).max()) / _SIDE
    values = np.nan_to_num(upright(voxels, image.grid.frame or "RAS", step).values, posinf=0, neginf=0)
    return [values.take(values.shape[axis] // 2, axis).T[::-1, ::-1] for axis in (2, 1, 0)]


def ask_threshold(parent: QWidget, name: str, sections: list[np.ndarray], suggested: float) -> float | None:
    low, high = np.quantile(np.concatenate([each.ravel() for each in sections]), [0.001, 0.999]).tolist()
    span, views, box = (high - low) or 1.0, [QLabel() for _ in sections], QDoubleSpinBox()

    def show() -> None:
        set_quietly(position, int(np.clip((box.value() - low) / span, 0, 1) * _STEPS))
        for view, values in zip(views, sections, strict=True):
            grey = (255 * (values[..., None] - low) / span).clip(0, 255)
            pixels = np.where(values[..., None] >= box.value(), 0.3 * grey + 0.7 * _TINT, grey).astype(np.uint8)
            rows, columns = values.shape
            view.setPixmap(
                QPixmap(QImage(pixels.tobytes(), columns, rows, 3 * columns, QImage.Format.Format_RGB888).copy())
            )

    position = slider(0, _STEPS, 0, lambda: box.setValue(low + span * position.value() / _STEPS))
    box.setDecimals(3 if span < 50 else 0)
    box.setRange(-1e9, 1e9)
    box.setSingleStep(span / 100)
    box.setValue(suggested)
    box.valueChanged.connect(show)
    show()
    fields = form({"At or above": row(position, box)})
    fields.insertRow(0, row(*views))
    fields.insertRow(0, label(f"The surface of the tinted voxels of {name} will be opened."))
    return box.value() if dialogs.ask_form(parent, "Choose a threshold", fields) else None
