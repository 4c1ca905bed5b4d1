"""`medpoints-viewer --self-test`: shows that an installation or a bundle can draw, read, infer and write."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PyQt6.QtCore import QEventLoop, QPointF, QTimer

from ...core import formats
from ...core.errors import MedPointsError
from ..document.layer import Layer
from ..widgets.context import log
from .window import Window

_STEP_SECONDS = 600


def self_test(window: Window, scratch: Path) -> int:
    """The exit status. Each step is printed, and logged too, since a windowed build has nowhere to print."""
    errors: list[str] = []
    window.context.told.connect(lambda text, is_error: errors.append(text) if is_error else None)
    sys.excepthook = lambda kind, error, trace: window.context.report(error)
    window.show()
    try:
        for step in _steps(window, scratch):
            _say(step)
            wait_for_jobs(window)
            _require(not errors, "\n".join(errors))
    except Exception as error:
        log.exception("Self-test failed")
        print(f"Self-test failed: {error}", file=sys.stderr)
        return 1
    finally:
        window.shut_down()
    _say("Self-test passed")
    return 0


def _steps(window: Window, scratch: Path) -> Iterator[str]:
    """Starts a step and yields its name; resumes when its jobs have ended, to check what came of it."""
    from .trial_files import write_trial_files

    document, pane = window.context.document, window.stage.panes[0]

    def active() -> Layer:
        _require(document.active is not None, "No cloud is open.")
        assert document.active is not None
        return document.active

    yield "Opening the window"
    empty = pane.canvas.grabFramebuffer()
    for path in write_trial_files(scratch / "formats"):
        window.files.open([path])
        yield f"Reading {path.name}"
        _require(active().file == str(path), f"{path.name} did not open.")
        document.reset([])
    window.run("open_sample")
    yield "Drawing the sample"
    drawn = pane.canvas.grabFramebuffer()
    middle = drawn.rect().center()
    _require(drawn.pixelColor(middle).lightness() > empty.pixelColor(middle).lightness(), "OpenGL drew no points.")
    window.run("identify")
    yield "Identifying"
    _require(window.identified.isVisible(), "Nothing was identified.")
    window.run("segment")
    yield "Segmenting"
    _require(active().prediction and np.any(active().cloud.labels), "No point was labelled.")
    window.run("fill")
    window.stage.tool.click(pane.pointer(QPointF(pane.rect().center())))
    yield "Completing"
    window.run("accept")
    cloud = active().cloud
    _require(cloud.generated is not None and cloud.generated.any(), "No points were generated.")
    window.exports.save_cloud(cloud, scratch / "export.ply")
    window.exports.save_surface(cloud, scratch / "patch.stl")
    yield "Exporting"
    exported = formats.load(scratch / "export.ply")
    _require(np.array_equal(exported.points, cloud.points), "The exported points differ.")
    _require(np.array_equal(np.asarray(exported.labels), np.asarray(cloud.labels)), "The exported labels differ.")


def wait_for_jobs(window: Window) -> None:
    loop, deadline = QEventLoop(), time.monotonic() + _STEP_SECONDS
    while True:
        QTimer.singleShot(30, loop.quit)
        loop.exec()
        if not any(worker.jobs for worker in window.context.workers):
            return
        _require(time.monotonic() < deadline, "The step did not end.")


def _require(condition: object, failure: str) -> None:
    if not condition:
        raise MedPointsError(failure)


def _say(words: str) -> None:
    log.info(words)
    print(words, flush=True)
