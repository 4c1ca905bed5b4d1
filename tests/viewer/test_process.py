"""What can only be seen from outside the viewer's process."""

import os
import shutil
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import numpy as np
import pytest

from medpoints.core import Cloud, load, save

# Runs `main` with a script that acts once the file is open. The models are not loaded unless it asks for them.
HARNESS = """
import sys, time
from medpoints.app.viewer import launch
launch.prepare_process()
from PyQt6.QtCore import QPoint, Qt, QTimer
from PyQt6.QtTest import QTest
from medpoints.app.viewer.models import Models
from medpoints.app.workers.models import Engine

def script(window):
{script}

Models.start = lambda self: script(self._stage.window())
sys.exit(launch.main(sys.argv[1:]))
"""


def run(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)


def viewer(script, path, home, **environment):
    code = HARNESS.format(script=textwrap.indent(textwrap.dedent(script), "    "))
    return run(code, path, XDG_STATE_HOME=str(home), XDG_CONFIG_HOME=str(home), **environment)


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a test move the user's folders")


@pytest.mark.parametrize("scale", ["1", "1.5", "2"])
def test_the_pick_lands_under_the_cursor_at_any_scale(scale, tmp_path):
    """The red point is found in the rendered picture, not by the picker's own arithmetic."""
    points = np.mgrid[0:20, 0:1, 0:20].reshape(3, -1).T
    colours = np.where(np.arange(400)[:, None] == 67, (255, 0, 0), (0, 0, 255))
    save(Cloud(points, colours=colours), tmp_path / "grid.npz")
    script = """
        import numpy as np
        window.clouds.point_size.setValue(30)
        pane = window.stage.panes[0]
        image = pane.canvas.grabFramebuffer()
        image = image.convertToFormat(image.Format.Format_RGBX8888)
        pixels = np.frombuffer(image.bits().asstring(image.sizeInBytes()), np.uint8).reshape(image.height(), -1, 4)
        y, x = np.argwhere((pixels[..., 0] > 100) & (pixels[..., 2] < 30)).mean(axis=0) * pane.width() / image.width()
        QTest.mouseMove(window.windowHandle(), pane.mapTo(window, QPoint(round(x), round(y))))
        print(window.devicePixelRatioF(), window.status.position.text())
        window.close()
    """
    result = viewer(script, tmp_path / "grid.npz", tmp_path, QT_SCALE_FACTOR=scale)
    assert result.stdout == f"{float(scale)} grid, point 67: 3, 0, 7\n", result.stderr


@pytest.mark.parametrize("wait", ["progress(0.5, 'Thinking')", "pass"], ids=["cancellable", "stuck"])
def test_closing_the_window_during_inference_exits_with_0(wait, balls, tmp_path):
    save(balls, tmp_path / "balls.ply")
    script = f"""
        def never_ends(engine, cloud, progress):
            print("running", flush=True)
            while True:
                time.sleep(0.01)
                {wait}
        Engine.segment = never_ends
        window.run("segment")
        QTimer.singleShot(500, window.close)
    """
    result = viewer(script, tmp_path / "balls.ply", tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "running\n", "")


def test_an_error_in_a_slot_is_logged_and_a_kill_loses_no_work(balls, tmp_path):
    save(balls, tmp_path / "balls.ply")
    script = """
        import os
        window.clouds.unit.select(10.0)
        window.clouds.unit.activated.emit(0)
        QTimer.singleShot(0, lambda: 1 / 0)
        while not window.recovery.path.exists():
            QTest.qWait(50)
        print(window.messages.cards[-1].text, flush=True)
        os.kill(os.getpid(), 9)
    """
    assert "ZeroDivisionError" in viewer(script, tmp_path / "balls.ply", tmp_path).stdout
    assert "ZeroDivisionError" in (tmp_path / "medpoints" / "log" / "viewer.log").read_text("utf-8")
    script = """
        print([layer.cloud.mm_per_unit for layer in window.context.document.layers])
        window.shut_down()
    """
    code = HARNESS.format(script=textwrap.indent(textwrap.dedent(script), "    "))
    agree = "from medpoints.app.widgets import dialogs; dialogs.ask = lambda *given: given[3]\nModels.start ="
    result = run(code.replace("Models.start =", agree), XDG_STATE_HOME=str(tmp_path), XDG_CONFIG_HOME=str(tmp_path))
    assert result.stdout == "[10.0]\n", result.stderr


def test_a_german_locale_still_reads_one_and_a_half(tmp_path):
    made = shutil.which("localedef") and subprocess.run(
        ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"]
    )
    if not made or made.returncode:
        pytest.skip("The German locale cannot be built here")
    header = "# vtk DataFile Version 3.0\npoints\nASCII\nDATASET POLYDATA\nPOINTS 2 float\n"
    (tmp_path / "points.vtk").write_text(header + "1.5 0 0\n0 2.5 0\n")
    script = f"""
        import locale, pathlib
        print(locale.setlocale(locale.LC_TIME), locale.localeconv()["decimal_point"])
        window.exports.save_cloud(window.context.document.active.cloud, pathlib.Path({str(tmp_path / "out.csv")!r}))
        window.close()
    """
    result = viewer(script, tmp_path / "points.vtk", tmp_path, LOCPATH=str(tmp_path), LC_ALL="de_DE")
    assert result.stdout == "de_DE .\n", result.stderr
    assert load(tmp_path / "out.csv").points.tolist() == [[1.5, 0, 0], [0, 2.5, 0]]


def test_torch_comes_before_qt_on_windows_and_after_the_window_elsewhere():
    code = """
        import sys
        from medpoints.app.viewer import launch
        launch.import_module = lambda name: print(name, any(module.startswith("PyQt") for module in sys.modules))
        platform, sys.platform = sys.platform, "win32"
        launch.prepare_process()
        sys.platform = platform
        import medpoints.app.viewer.window
        print("torch" in sys.modules)
    """
    assert run(textwrap.dedent(code)).stdout == "torch False\nFalse\n"


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
def test_triton_loads_after_opengl_has(balls, tmp_path):
    save(balls, tmp_path / "balls.ply")
    result = viewer("import triton; print('loaded'); window.close()", tmp_path / "balls.ply", tmp_path)
    assert (result.returncode, result.stdout) == (0, "loaded\n")


def test_kernels_are_cached_in_a_frozen_build_with_nowhere_to_write(tmp_path):
    """A frozen build has no source file beside which a cache could go."""
    code = f"""
        import sys
        from medpoints.core.kernels.cpu.launch import kernel
        sys.frozen = True
        exec(compile("def double(x): return 2 * x", {str(tmp_path / "bundle" / "module.py")!r}, "exec"))
        print(kernel(double)(21))
    """
    result = run(textwrap.dedent(code), XDG_CACHE_HOME=str(tmp_path / "cache"), NUMBA_CACHE_DIR="")
    assert result.stdout == "42\n", result.stderr
    assert list((tmp_path / "cache").rglob("*.nbc"))
    assert not (tmp_path / "bundle").exists()


def test_the_self_test_passes_in_a_windowed_build_with_no_streams(tmp_path):
    code = "import sys; sys.stdout = sys.stderr = None; from medpoints.app.viewer import main; sys.exit(main())"
    result = run(code, "--self-test", XDG_STATE_HOME=str(tmp_path))
    log = (tmp_path / "medpoints" / "log" / "viewer.log").read_text("utf-8")
    assert result.returncode == 0, log
    assert "Reading ball.dcm" in log
    assert log.endswith("Self-test passed\n")
