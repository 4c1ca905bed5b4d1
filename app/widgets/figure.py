"""The view as a picture for a paper or a slide: at a chosen size, on a chosen ground, with a legend."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QFont, QImage, QPainter
from PyQt6.QtWidgets import QCheckBox, QSpinBox

from ...core.anatomy.names import natural
from ...core.errors import MedPointsError
from ...core.formats.saving import writing
from ..document.layer import Layer
from ..document.picture import Picture
from ..document.scans import OrderedPoints
from ..document.structures import ListedStructure, structures_in
from ..scene.camera import Size
from ..scene.scene import Viewpoint
from . import dialogs
from .overlay import OverlayPainter
from .pane import Pane
from .parts import Choice, form
from .stage import Stage
from .theme import THEMES, Theme

Draw = Callable[[Picture, Viewpoint, Size, str], np.ndarray]
"""Gives (rows, columns, 3) pixels, on a ground of the named colour."""

_FRAMES, _FRAME_MS = 40, 120
_GROUNDS = {None: "Transparent", "white": "White", "black": "Black"}
_SMALLEST, _LARGEST = 200, 4096
"""Pixels along a side, which any OpenGL 3.2 driver in use can draw."""
_LAYOUT_HEIGHT = 700
"""Text and marks are as large as they would be in a pane of this height."""


@dataclass(frozen=True)
class FigureOptions:
    width: int = 2400
    height: int = 1800
    ground: str | None = None
    legend: bool = True

    def __post_init__(self) -> None:
        if self.ground not in _GROUNDS:
            raise MedPointsError(f'The background is "white", "black" or None for transparent, not {self.ground!r}.')
        if not _SMALLEST <= min(self.width, self.height) <= max(self.width, self.height) <= _LARGEST:
            raise MedPointsError(f"Each side of a picture is from {_SMALLEST} to {_LARGEST:,} pixels.")


def ask_figure_options(stage: Stage, last: FigureOptions) -> FigureOptions | None:
    width, height, ground, legend = QSpinBox(), QSpinBox(), Choice(lambda: None, _GROUNDS), QCheckBox()
    for box, value in ((width, last.width), (height, last.height)):
        box.setRange(_SMALLEST, _LARGEST)
        box.setSuffix(" pixels")
        box.setValue(value)
    ground.select(last.ground)
    legend.setChecked(last.legend)
    fields = form({"Width": width, "Height": height, "Background": ground, "Legend and scale": legend})
    if not dialogs.ask_form(stage, "Save a picture", fields):
        return None
    return FigureOptions(width.value(), height.value(), ground.value, legend.isChecked())


@dataclass(frozen=True)
class Figure:
    picture: Picture
    view: Viewpoint
    layer: Layer | None
    font: QFont


def figure_on(stage: Stage, picture: Picture | None = None) -> Figure:
    """Of the first pane, or of another picture from where that pane looks."""
    picture = picture or stage.panes[0].picture
    picture = replace(picture, marks=(*picture.marks, *stage.tool.cursor_marks(None)))
    return Figure(picture, stage.view, stage.document.active, stage.font())


def painted(figure: Figure, options: FigureOptions, draw: Draw) -> QImage:
    picture, layer = figure.picture, figure.layer
    image = QImage(options.width, options.height, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(QColor(options.ground or "transparent"))
    theme, scale = THEMES["dark" if options.ground == "black" else "light"], options.height / _LAYOUT_HEIGHT
    listed = []
    if options.legend and layer and layer.look.visible and not (picture.key and picture.key.title):
        listed = [each for each in structures_in(layer.labelling) if each.label not in layer.hidden]
    with QPainter(image) as painter:
        painter.setFont(figure.font)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.scale(scale, scale)
        width = options.width / scale
        size = round(width - _legend(painter, listed, width, theme)), _LAYOUT_HEIGHT
        view, pixels = replace(figure.view, moving=False, every_point=True), (round(size[0] * scale), options.height)
        grounds = [options.ground] if options.ground else ["black", "white"]
        painter.drawImage(QRectF(0, 0, *size), _image_of([draw(picture, view, pixels, ground) for ground in grounds]))
        overlay = OverlayPainter(painter, view.camera, size, theme)
        for mark in picture.marks:
            overlay.mark(mark)
        if options.legend and picture.caption:
            overlay.caption(picture.caption)
        if options.legend and layer:
            overlay.scale_bar(layer)
            overlay.orientation(layer)
        # Even without a legend, a picture must say what a model made up.
        if picture.key and (options.legend or "generated" in dict(picture.key.swatches)):
            overlay.key(picture.key)
    return image


def scan_frames(figure: Figure, scan: OrderedPoints, options: FigureOptions, draw: Draw) -> list[Image.Image]:
    """The scan from its first point to its last. An animation has no transparency, so that is white."""
    options = replace(options, ground=options.ground or "white")
    pictures = (scan.picture(position) for position in np.linspace(0, 1, _FRAMES).tolist())
    images = (painted(replace(figure, picture=picture), options, draw) for picture in pictures)
    return [Image.fromarray(_pixels_of(image)[..., :3]) for image in images]


def save_frames(frames: list[Image.Image], path: Path) -> None:
    if path.suffix.lower() != ".gif":
        raise MedPointsError(f"{path}: An animation is saved as GIF, so the name must end in .gif.")
    with writing(path) as temporary:
        pauses = [_FRAME_MS] * (len(frames) - 1) + [1500]
        frames[0].save(temporary, save_all=True, append_images=frames[1:], duration=pauses, loop=0)


def save_image(image: QImage, path: Path) -> None:
    with writing(path) as temporary:
        if not image.save(str(temporary)):
            raise MedPointsError("It could not be saved. Choose a .png file in a writable folder.")


@contextmanager
def drawing_like(stage: Stage) -> Iterator[Draw]:
    """Draws in a pane that is never shown, since in a Qt program the OpenGL context must be Qt's."""
    pane = Pane(stage, stage)

    def draw(picture: Picture, view: Viewpoint, size: Size, ground: str) -> np.ndarray:
        pane.resize(*(math.ceil(side / pane.devicePixelRatioF()) for side in size))
        pane.fixed = ground, view
        pane.set_picture(picture)
        pane.show()
        return _pixels_of(pane.canvas.grabFramebuffer())[..., :3]

    try:
        pane.setWindowFlag(Qt.WindowType.Window)
        pane.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        pane.setMinimumSize(1, 1)
        yield draw
    finally:
        pane.canvas.close()
        pane.close()
        pane.deleteLater()


def _pixels_of(image: QImage) -> np.ndarray:
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    bits: Any = image.constBits()
    pixels = np.frombuffer(bits.asstring(image.sizeInBytes()), np.uint8)
    return pixels.reshape(image.height(), image.width(), 4)


def _image_of(passes: list[np.ndarray]) -> QImage:
    """The difference of a pass on black and one on white gives each pixel's opacity, however VTK blended it."""
    first, last = passes[0].astype(np.int16), passes[-1]
    opacity = np.maximum(255 - (last - first)[..., 1].clip(0, 255), first.max(axis=2))
    data, (rows, columns) = np.dstack([first, opacity]).astype(np.uint8).tobytes(), opacity.shape
    return QImage(data, columns, rows, QImage.Format.Format_RGBA8888_Premultiplied).copy()


def _legend(painter: QPainter, listed: list[ListedStructure], width: float, theme: Theme) -> float:
    """Paints it down the right side, small enough to leave the picture most of the room. Returns its width."""
    if not listed:
        return 0
    metrics = painter.fontMetrics()
    line, wide = metrics.height() + 2, max(metrics.horizontalAdvance(each.name) for each in listed) + 30
    shrink = 1.0
    while (columns := math.ceil(len(listed) * line * shrink / (_LAYOUT_HEIGHT - 40))) * wide * shrink > 0.4 * width:
        shrink *= 0.92
    taken, rows = columns * wide * shrink, math.ceil(len(listed) / columns)
    painter.save()
    painter.translate(width - taken, (_LAYOUT_HEIGHT - rows * line * shrink) / 2)
    painter.scale(shrink, shrink)
    painter.setPen(QColor(theme.text))
    for place, each in enumerate(sorted(listed, key=lambda each: natural(each.name))):
        x, y = place // rows * wide, place % rows * line
        painter.fillRect(QRectF(x, y + line / 2 - 6, 12, 12), QColor(*each.colour))
        painter.drawText(QRectF(x + 18, y, wide, line), Qt.AlignmentFlag.AlignVCenter, each.name)
    painter.restore()
    return taken
