"""How soon the viewer shows the sample, whether a model stalls it, and how it copes with five million points.

    python benchmarks/viewer.py [launch] [stall] [large] [first]    # under `xvfb-run -a` where there is no display

Processor seconds are given beside wall seconds, since they hold on a busy machine too.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

RUNS = 3
LARGE = 5_000_000

REPORT = """
import os, time
def report():
    print(time.time(), time.process_time(), flush=True)
    os._exit(0)
"""
BARE = """
from PyQt6.QtWidgets import QApplication
from pyvistaqt import QtInteractor
application = QApplication([])
window = QtInteractor()
window.resize(1360, 860)
window.frameSwapped.connect(report)
window.show()
application.exec()
"""
VIEWER = """
import sys
from medpoints.app.viewer import launch
finish = launch._run
def watch(application, window, files):
    pane = window.stage.panes[0]
    pane.canvas.frameSwapped.connect(lambda: getattr(pane.scene, DRAWN) and report())
    return finish(application, window, files)
launch._run = watch
launch.main([])
"""
STALL = """
import os, time
from medpoints.app.viewer import launch
def watch(application, window, files):
    from medpoints.app.workers.models import Engine
    from medpoints.app.workers.worker import Job
    worker, ticks = window.context.inference, []
    window.start(files)
    while not window.stage.panes[0].scene.triangles_drawn or worker.jobs or len(ticks) < 200:
        application.processEvents()
        ticks.append(time.sleep(0.005))
    cloud, ticks = window.context.document.layers[0].cloud, []
    for _ in range(3):
        worker.submit(Job("Segmenting", lambda progress: Engine().segment(cloud, progress)))
    while worker.jobs:
        ticks.append(time.perf_counter())
        application.processEvents()
        time.sleep(0.001)
    print(max(later - earlier for earlier, later in zip(ticks, ticks[1:])), flush=True)
    os._exit(0)
launch._run = watch
launch.main([])
"""
FIRST = """
import os, time
from medpoints.app.viewer import launch
def watch(application, window, files):
    def until(condition):
        while not condition():
            application.processEvents()
            time.sleep(0.005)
    window.start(files)
    until(lambda: window.stage.panes[0].scene.triangles_drawn)
    start = time.perf_counter()
    window.run("segment")
    until(lambda: window.context.document.active.prediction)
    print(time.perf_counter() - start, flush=True)
    os._exit(0)
launch._run = watch
launch.main([])
"""
_LAUNCHES = {
    "bare pyvistaqt window": BARE,
    "the sample's points on screen": "DRAWN = 'points_drawn'" + VIEWER,
    "its surfaces on screen": "DRAWN = 'triangles_drawn'" + VIEWER,
}


def output_of(code: str, home: str, **variables: str) -> bytes:
    environment = os.environ | variables | {"XDG_CONFIG_HOME": home, "XDG_STATE_HOME": home}
    return subprocess.check_output([sys.executable, "-c", code], env=environment)


def first(home: str) -> None:
    """With no kernel compiled. It goes last, since the process that compiles them outlives it."""
    waited = float(output_of(FIRST, home, NUMBA_CACHE_DIR=str(Path(home, "kernels"))))
    print(f"{'the first segmentation ever':<34}{waited:8.2f} s")


def stall(home: str) -> None:
    longest = float(output_of(STALL, home))
    print(f"{'the longest stall while segmenting':<34}{longest:8.3f} s")


def launch(home: str) -> None:
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in _LAUNCHES}
    for _ in range(RUNS):
        for runs, code in zip(times.values(), _LAUNCHES.values(), strict=True):
            start = time.time()
            end, processor = output_of(REPORT + code, home).split()
            runs.append((float(end) - start, float(processor)))
    for name, runs in times.items():
        wall, processor = np.min(runs, axis=0)
        print(f"{name:<34}{wall:8.2f} s{processor:8.2f} s of processor")


def large(home: str) -> None:
    from medpoints.app.viewer.launch import prepare_process, start_application

    prepare_process()
    application = start_application()
    from PyQt6.QtCore import QPointF

    from medpoints.app.document import edits
    from medpoints.app.document.layer import Layer
    from medpoints.app.viewer.folders import Folders
    from medpoints.app.viewer.window import Window
    from medpoints.core import load
    from medpoints.resources import SAMPLE

    def timed(name: str, action: Callable[[], object], repeats: int = 1) -> None:
        wall, processor = time.perf_counter(), time.process_time()
        for _ in range(repeats):
            action()
        wall, processor = (time.perf_counter() - wall) / repeats, (time.process_time() - processor) / repeats
        print(f"{name:<34}{wall:8.3f} s{processor:8.3f} s of processor", flush=True)

    random, sample = np.random.default_rng(0), load(SAMPLE)
    cloud = sample.subset(random.integers(len(sample), size=LARGE))
    cloud = cloud.replace(points=cloud.points + random.normal(0, 1, cloud.points.shape))
    window = Window(Folders.under(Path(home)))
    window.show()
    application.processEvents()
    stage, document, pane, layers = window.stage, window.context.document, window.stage.panes[0], []

    def turn() -> None:
        stage.move_camera(stage.view.camera.orbited(1, 0))
        pane.canvas.grabFramebuffer()

    def point() -> object:
        return pane.pointer(QPointF(pane.rect().center())).hit

    timed(f"preparing {LARGE:,} (on a worker)", lambda: layers.append(Layer.of(cloud)))
    timed("its normals (on a worker, later)", lambda: layers[0].placement.with_normals(cloud))
    timed("putting them in the window", lambda: document.reset(layers))
    turn()
    timed("a frame while moving", turn, 3)
    stage.set_view(moving=False)
    timed("a frame at rest", pane.canvas.grabFramebuffer)
    print(f"    which drew {pane.scene.points_drawn:,} points")
    timed("the first pick after moving", point)
    timed("each later pick", point, 5)
    timed("an edit", lambda: document.edit("Brush", edits.relabelled(document.layers[0], np.arange(1000), "liver")))
    timed("undo", document.undo)
    window.shut_down()
    window.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for part in sys.argv[1:] or ("launch", "stall", "large", "first"):
            {"launch": launch, "stall": stall, "large": large, "first": first}[part](folder)
