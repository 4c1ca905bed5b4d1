"""The viewer's pictures, from Python and with no window."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import MedPointsError
from ..core.formats.objects import as_cloud
from ..core.geometry.orders import MORTON, SCAN_ORDERS
from .viewer.launch import prepare_process

prepare_process()  # before Qt and OpenGL are loaded

import pyvista  # noqa: E402
from PyQt6.QtGui import QGuiApplication  # noqa: E402
from pyvista.plotting.utilities.regression import image_from_window  # noqa: E402

from .document.layer import Layer  # noqa: E402
from .document.picture import Picture  # noqa: E402
from .document.placement import anatomical_axes  # noqa: E402
from .document.scans import Cells, OrderedPoints  # noqa: E402
from .scene.camera import STANDARD_VIEWS, Camera, Size  # noqa: E402
from .scene.scene import Scene, Viewpoint  # noqa: E402
from .widgets.figure import Draw, Figure, FigureOptions, painted, save_frames, save_image, scan_frames  # noqa: E402
from .workers.models import Engine  # noqa: E402


def save_picture(
    cloud: Any,
    path: str | os.PathLike[str],
    *,
    side: str = "A",
    size: Size = (2400, 1800),
    background: str | None = None,
    legend: bool = True,
) -> None:
    """A PNG of the cloud from the patient's `side`: A, P, L, R, S or I. With no `background`, it is transparent."""
    options, figure = FigureOptions(*size, background, legend), _figure(cloud, side)
    with _drawing() as draw:
        save_image(painted(figure, options, draw), Path(path))


def save_scan_animation(
    cloud: Any,
    path: str | os.PathLike[str],
    *,
    order: str = "z",
    side: str = "A",
    size: Size = (720, 720),
    background: str = "white",
    legend: bool = True,
) -> None:
    """A GIF of the points as the shipped segmenter reads them, in one of its orders."""
    if order not in (orders := (*SCAN_ORDERS, MORTON)):
        raise MedPointsError(f"The order is one of {', '.join(orders)}, not {order!r}.")
    options, figure = FigureOptions(*size, background, legend), _figure(cloud, side)
    assert figure.layer
    level = next(level for level in Engine().hierarchy(figure.layer.cloud).levels if level.scans)
    scan = OrderedPoints(Cells(figure.layer, level.points), level, order)
    with _drawing() as draw:
        save_frames(scan_frames(figure, scan, options, draw), Path(path))


def _figure(thing: Any, side: str) -> Figure:
    if side.upper() not in STANDARD_VIEWS:
        raise MedPointsError(f"The side is one of {', '.join(STANDARD_VIEWS)}, not {side!r}.")
    layer = Layer.of(as_cloud(thing))
    layer = replace(layer, placement=layer.placement.with_normals(layer.cloud))
    camera = Camera().facing(side.upper(), anatomical_axes(layer.cloud)).fitted([(layer.placement, layer.shown)])
    dots, key = layer.drawing
    return Figure(Picture({"cloud": dots}, key=key), Viewpoint(camera), layer, _application().font())


@cache
def _application() -> Any:
    """Qt sets the text. On Linux it can do that with no display."""
    platform = ["-platform", "offscreen"] * (sys.platform == "linux")
    return QGuiApplication.instance() or QGuiApplication(["medpoints", *platform])


@contextmanager
def _drawing() -> Iterator[Draw]:
    plotter: Any = pyvista.Plotter(off_screen=True, lighting="none")
    plotter.render_window.SetMultiSamples(0)
    scene = Scene(plotter.renderer)

    def draw(picture: Picture, view: Viewpoint, size: Size, ground: str) -> np.ndarray:
        plotter.window_size = size
        plotter.set_background(ground)
        scene.show(picture, view, size, 1.0)
        plotter.render_window.Render()
        return np.asarray(image_from_window(plotter.render_window))[..., :3]

    try:
        yield draw
    finally:
        plotter.close()
