"""Paints what lies over the points: marks, the colour key, the scale bar and the orientation marker.

Qt paints these, not VTK, so that they are sharp on any display, cost no render, and can never be picked.
"""

from __future__ import annotations

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QLinearGradient, QPainter, QPen, QPolygonF, QRadialGradient

from ..document.colouring import ramp_colours
from ..document.layer import Layer
from ..document.picture import Ball, Key, Mark, Outline, Pins, Segments
from ..document.placement import anatomical_axes, length_text
from ..scene.camera import STANDARD_VIEWS, Camera, Size
from .theme import Theme

MARKER_SPOT = 11
_MARKER_ARM = 34
_MARGIN = 12
_SIDE_COLOURS = dict(zip("RLAPSI", ("#d9484d",) * 2 + ("#2f9e5b",) * 2 + ("#3579de",) * 2, strict=True))
_AXIS_NAMES = dict(zip("RLAPSI", ("+x", "−x", "+y", "−y", "+z", "−z"), strict=True))
_PLAIN = Qt.TextFlag.TextSingleLine


def marker_spots(camera: Camera, size: Size, layer: Layer) -> list[tuple[str, QPointF]]:
    """Where the orientation marker shows each side of the patient, the farthest first."""
    anatomy = anatomical_axes(layer.cloud)
    turn = camera.axes if anatomy is None else camera.axes @ anatomy.T
    arms = sorted(((side, turn @ near) for side, (near, _) in STANDARD_VIEWS.items()), key=lambda arm: arm[1][2])
    return [(side, _marker_centre(size) + QPointF(arm[0], -arm[1]) * _MARKER_ARM) for side, arm in arms]


def _marker_centre(size: Size) -> QPointF:
    inset = _MARGIN + _MARKER_ARM + MARKER_SPOT
    return QPointF(size[0] - inset, size[1] - inset)


class OverlayPainter:
    def __init__(self, painter: QPainter, camera: Camera, size: Size, theme: Theme) -> None:
        self._painter, self._camera, self._size, self._theme = painter, camera, size, theme
        self._line = painter.fontMetrics().height() + 2
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def mark(self, mark: Mark) -> None:
        painter = self._painter
        match mark:
            case Segments():
                for (start, end), colour in zip(self._project(mark.ends), mark.colours.tolist(), strict=True):
                    for pen in (QPen(QColor(0, 0, 0, 150), mark.width + 2), QPen(QColor(*colour), mark.width)):
                        painter.setPen(pen)
                        painter.drawLine(QPointF(*start), QPointF(*end))
            case Pins():
                spots = self._project(mark.positions)
                painter.setPen(QPen(QColor(0, 0, 0, 200), 1))
                painter.setBrush(QColor(*mark.colour))
                for spot in spots:
                    painter.drawEllipse(QPointF(*spot), mark.size / 2, mark.size / 2)
                if mark.text:
                    self.tag(mark.text, QPointF(*spots.mean(axis=0)) + QPointF(8, 8))
            case Ball():
                self._ball(mark)
            case Outline():
                painter.setPen(QPen(QColor(self._theme.text), 1.5, Qt.PenStyle.DashLine))
                painter.setBrush(QColor(80, 150, 255, 50))
                painter.drawPolygon(QPolygonF([QPointF(*pixel) for pixel in mark.pixels]))

    def tag(self, text: str, corner: QPointF) -> None:
        metrics = self._painter.fontMetrics()
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, self._size[0] - 2 * _MARGIN - 14)
        box = QRectF(0, 0, metrics.horizontalAdvance(text) + 14, self._line + 6)
        box.moveTo(min(corner.x(), self._size[0] - box.width() - 2), min(corner.y(), self._size[1] - box.height() - 2))
        self._card(box)
        self._text(box, text, Qt.AlignmentFlag.AlignHCenter)

    def caption(self, text: str) -> None:
        self.tag(text, QPointF(_MARGIN, _MARGIN))

    def invitation(self, text: str) -> None:
        self._painter.setPen(QColor(self._theme.faint))
        self._painter.drawText(QRectF(0, 0, *self._size), Qt.AlignmentFlag.AlignCenter, text)

    def key(self, key: Key) -> None:
        """Above the scale bar."""
        painter, line, advance = self._painter, self._line, self._painter.fontMetrics().horizontalAdvance
        width = max([advance(key.title), 140 * bool(key.ramp), *(advance(name) + 18 for name, _ in key.swatches)]) + 1
        height = line * (bool(key.title) + 2 * bool(key.ramp) + len(key.swatches))
        row = QRectF(_MARGIN + 8, self._size[1] - 2 * _MARGIN - line - 14 - height, width, line)
        self._card(QRectF(row.left() - 8, row.top() - 6, width + 16, height + 12))
        if key.title:
            self._text(row, key.title)
            row.translate(0, line)
        if key.ramp:
            gradient, stops = QLinearGradient(row.topLeft(), row.topRight()), np.linspace(0, 1, 16)
            for stop, colour in zip(stops, ramp_colours(stops, key.ramp).tolist(), strict=True):
                gradient.setColorAt(stop, QColor(*colour))
            painter.fillRect(row.adjusted(0, 4, 0, -2), gradient)
            row.translate(0, line)
            self._text(row, key.low)
            self._text(row, key.high, Qt.AlignmentFlag.AlignRight)
            row.translate(0, line)
        for name, colour in key.swatches:
            painter.setPen(QColor(self._theme.faint))
            painter.setBrush(QColor(*colour))
            painter.drawEllipse(QPointF(row.left() + 6, row.center().y()), 5, 5)
            self._text(row.adjusted(18, 0, 0, 0), name)
            row.translate(0, line)

    def scale_bar(self, layer: Layer) -> None:
        shown_per_own = layer.cloud.space.mm
        pixels_per_shown = self._camera.pixels_per_unit(self._size) * layer.placement.scale / shown_per_own
        longest = 150 / pixels_per_shown
        decade = 10 ** np.floor(np.log10(longest))
        length = max((step * decade for step in (2, 5) if step * decade <= longest), default=decade)
        left, right, y = _MARGIN, _MARGIN + length * pixels_per_shown, self._size[1] - _MARGIN
        self._painter.setPen(QPen(QColor(self._theme.text), 1.5))
        corners = ((left, y - 5), (left, y), (right, y), (right, y - 5))
        self._painter.drawPolyline(QPolygonF([QPointF(*corner) for corner in corners]))
        self._text(
            QRectF(left + 6, y - self._line - 2, 200, self._line), length_text(length / shown_per_own, layer.cloud)
        )

    def orientation(self, layer: Layer) -> None:
        """R, L, A, P, S and I where the frame is known, and the file's x, y and z where it is not."""
        painter = self._painter
        spots = marker_spots(self._camera, self._size, layer)
        for side, spot in spots:
            painter.setPen(QPen(QColor(_SIDE_COLOURS[side]), 1.5))
            painter.drawLine(_marker_centre(self._size), spot)
        for side, spot in spots:
            name = side if layer.cloud.frame else _AXIS_NAMES[side]
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(_SIDE_COLOURS[side]))
            painter.drawEllipse(spot, MARKER_SPOT, MARKER_SPOT)
            painter.setPen(QColor("white"))
            painter.drawText(QRectF(spot.x() - 12, spot.y() - 12, 24, 24), Qt.AlignmentFlag.AlignCenter, name)

    def _ball(self, ball: Ball) -> None:
        centre = QPointF(*self._project(ball.centre))
        radius = min(ball.radius * self._camera.pixels_per_unit(self._size), 1e5)
        shine = QRadialGradient(centre, radius, centre - QPointF(radius, radius) * 0.3)
        for stop, alpha in ((0, 0), (0.85, 0), (1, 50)) if ball.placed else ((0, 15), (0.7, 45), (1, 120)):
            shine.setColorAt(stop, QColor(*ball.colour, alpha))
        self._painter.setBrush(shine)
        self._painter.setPen(
            QPen(QColor(*ball.colour), 1.5, Qt.PenStyle.SolidLine if ball.placed else Qt.PenStyle.DashLine)
        )
        self._painter.drawEllipse(centre, radius, radius)

    def _project(self, world: np.ndarray) -> np.ndarray:
        return np.clip(self._camera.project(world, self._size)[..., :2], -1e6, 1e6)

    def _card(self, box: QRectF) -> None:
        colour = QColor(self._theme.base)
        colour.setAlpha(215)
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(colour)
        self._painter.drawRoundedRect(box, 5, 5)

    def _text(self, box: QRectF, text: str, align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft) -> None:
        self._painter.setPen(QColor(self._theme.text))
        self._painter.drawText(box, (align | Qt.AlignmentFlag.AlignVCenter).value | _PLAIN.value, text)
