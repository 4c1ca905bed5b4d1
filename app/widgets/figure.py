"""The view as a picture for a paper or a slide: at a chosen size, on a chosen ground, with a legend."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QImage, QPainter
from PyQt6.QtWidgets import QCheckBox, QSpinBox

from ...core.anatomy.names import natural
from ..document.structures import ListedStructure, structures_in
from . import dialogs
from .overlay import OverlayPainter
from .pane import Pane
from .parts import Choice, form
from .stage import Stage
from .theme import THEMES, Theme

_GROUNDS = {None: "Transparent", "white": "White", "black": "Black"}
_LARGEST = 4096
"""Pixels along a side, which any OpenGL 3.2 driver in use can draw."""
_LAYOUT_HEIGHT = 700
"""Text and marks are as large as they would be in a pane of this height."""


@dataclass(frozen=True)
class FigureOptions:
    width: int = 2400
    height: int = 1800
    ground: str | None = None
    legend: bool = True


def ask_figure_options(stage: Stage, last: FigureOptions) -> FigureOptions | None:
    width, height, ground, legend = QSpinBox(), QSpinBox(), Choice(lambda: None, _GROUNDS), QCheckBox()
    for box, value in ((width, last.width), (height, last.height)):
        box.setRange(200, _LARGEST)
        box.setSuffix(" pixels")
        box.setValue(value)
    ground.select(last.ground)
    legend.setChecked(last.legend)
    fields = form({"Width": width, "Height": height, "Background": ground, "Legend and scale": legend})
    if not dialogs.ask_form(stage, "Save a picture", fields):
        return None
    return FigureOptions(width.value(), height.value(), ground.value, legend.isChecked())


def figure_of(stage: Stage, options: FigureOptions) -> QImage:
    """Of the first pane."""
    picture, layer = stage.panes[0].picture, stage.document.active
    image = QImage(options.width, options.height, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(QColor(options.ground or "transparent"))
    theme, scale = THEMES["dark" if options.ground == "black" else "light"], options.height / _LAYOUT_HEIGHT
    listed = []
    if options.legend and layer and layer.look.visible and not (picture.key and picture.key.title):
        listed = [each for each in structures_in(layer.labelling) if each.label not in layer.hidden]
    with QPainter(image) as painter:
        painter.setFont(stage.font())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.scale(scale, scale)
        width = options.width / scale
        size = round(width - _legend(painter, listed, width, theme)), _LAYOUT_HEIGHT
        pixels = round(size[0] * scale), options.height
        painter.drawImage(QRectF(0, 0, *size), _rendered(stage, *pixels))
        overlay = OverlayPainter(painter, stage.view.camera, size, theme)
        for mark in (*picture.marks, *stage.tool.cursor_marks(None)):
            overlay.mark(mark)
        if options.legend and layer:
            overlay.scale_bar(layer)
            overlay.orientation(layer)
        # Even without a legend, a picture must say what a model made up.
        if picture.key and (options.legend or "generated" in dict(picture.key.swatches)):
            overlay.key(picture.key)
    return image


def _rendered(stage: Stage, width: int, height: int) -> QImage:
    """Drawn on black and on white, since the difference gives each pixel's opacity however VTK blended it."""
    pane, passes = Pane(stage, stage), []
    try:
        pane.setWindowFlag(Qt.WindowType.Window)
        pane.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        pane.setMinimumSize(1, 1)
        pane.resize(*(math.ceil(side / pane.devicePixelRatioF()) for side in (width, height)))
        pane.set_picture(stage.panes[0].picture)
        pane.show()
        for ground in ("black", "white"):
            pane.fixed = ground, replace(stage.view, moving=False, every_point=True)
            drawn = pane.canvas.grabFramebuffer().convertToFormat(QImage.Format.Format_RGBX8888)
            pixels = np.frombuffer(drawn.constBits().asstring(drawn.sizeInBytes()), np.uint8)
            passes.append(pixels.reshape(drawn.height(), drawn.width(), 4).astype(np.int16))
    finally:
        pane.canvas.close()
        pane.close()
        pane.deleteLater()
    dark, light = passes
    dark[..., 3] = np.maximum(255 - (light - dark)[..., 1].clip(0, 255), dark[..., :3].max(axis=2))
    data, (rows, columns, _) = dark.astype(np.uint8).tobytes(), dark.shape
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
