"""Starting and ending the process."""

from __future__ import annotations

import argparse
import ctypes
import faulthandler
import locale
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from logging.handlers import RotatingFileHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ...resources import ROOT
from .. import garbage
from .folders import Folders

if TYPE_CHECKING:
    from PyQt6.QtWidgets import QApplication

    from .window import Window

_PARTING_SECONDS = 2


def main(arguments: Sequence[str] | None = None) -> int:
    prepare_process()
    parser = argparse.ArgumentParser("medpoints-viewer", description="View, name, segment and complete anatomy.")
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="files, folders or a workspace (default: the sample)"
    )
    parser.add_argument("--self-test", action="store_true", help="try every format and task in the window, then exit")
    options = parser.parse_args(arguments)
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        parser.exit(1, "There is no display to open a window on. The `medpoints` command works without one.\n")
    folders = Folders.of_user()
    _start_log(folders.log)
    application = start_application()
    from .window import Window

    if options.self_test:
        from .self_test import self_test

        with TemporaryDirectory() as scratch:
            window = Window(Folders.under(Path(scratch)))
            status = self_test(window, Path(scratch))
        return _finish(window, status)
    return _run(application, Window(folders), options.files)


def _run(application: QApplication, window: Window, files: Sequence[Path]) -> int:
    # Without a hook of its own, PyQt aborts the process on any exception in a slot.
    sys.excepthook = lambda kind, error, trace: window.context.report(error)
    # Python only sees Ctrl+C when it next runs, which in an idle window is never.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    window.ended.connect(application.exit)
    window.start(files)
    return _finish(window, application.exec())


def prepare_process() -> None:
    garbage.search_less_often()
    # A windowed build has no streams, and libraries that print would fail on None.
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:
            setattr(sys, stream, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    # pyvistaqt and qtawesome would otherwise take whichever other Qt binding they find first.
    os.environ["QT_API"] = "pyqt6"
    if sys.platform == "win32":
        # Qt brings an older C++ runtime, against which torch's libraries fail to load if it comes first.
        import_module("torch")
    elif sys.platform == "linux" and (triton := find_spec("triton")) and triton.origin:
        # Triton holds its own LLVM. Loaded after Mesa's OpenGL drivers, it binds to theirs and crashes the process.
        # A broken installation is for the kernels to report, when they fall back from it.
        with suppress(OSError):
            ctypes.CDLL(str(Path(triton.origin).parent / "_C" / "libtriton.so"))


def start_application() -> QApplication:
    from PyQt6.QtGui import QIcon
    from PyQt6.QtWidgets import QApplication

    application = QApplication(["medpoints-viewer"])
    # Qt has just adopted the user's locale, in which a C library may read 1.5 as 1.
    locale.setlocale(locale.LC_NUMERIC, "C")
    application.setApplicationName("MedPoints")
    application.setDesktopFileName("medpoints")
    application.setWindowIcon(QIcon(str(ROOT / "icons" / "medpoints.png")))
    return application


def _start_log(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(
            path, maxBytes=2_000_000, backupCount=1, encoding="utf-8", errors="backslashreplace"
        )
    except OSError as error:
        print(f"No log will be kept: {error}", file=sys.stderr)
        return
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("medpoints").setLevel(logging.INFO)
    logging.captureWarnings(True)
    faulthandler.enable(handler.stream or sys.stderr)


def _finish(window: Window, status: int) -> int:
    if not window.join(_PARTING_SECONDS):
        # Every save is on disk. What still runs, such as a kernel being compiled, cannot be stopped or waited for.
        logging.shutdown()
        sys.stdout.flush()
        os._exit(status)
    return status
