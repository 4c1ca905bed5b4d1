import os
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from medpoints.app.viewer.launch import prepare_process

# Before Qt, Mesa and matplotlib are loaded, since each of them reads these once and then writes there.
_HOME = tempfile.TemporaryDirectory(prefix="medpoints-tests-")
for _kind in ("CONFIG", "CACHE", "DATA", "STATE"):
    os.environ[f"XDG_{_kind}_HOME"] = f"{_HOME.name}/{_kind}"
prepare_process()

import nibabel  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
from PyQt6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl  # noqa: E402
from PyQt6.QtGui import QColor, QDragEnterEvent, QDropEvent, QKeySequence  # noqa: E402
from PyQt6.QtTest import QTest  # noqa: E402
from PyQt6.QtWidgets import QApplication, QColorDialog, QComboBox, QFileDialog, QInputDialog, QLineEdit  # noqa: E402

from medpoints.app.document.layer import Layer  # noqa: E402
from medpoints.app.viewer.folders import Folders  # noqa: E402
from medpoints.app.viewer.window import Window  # noqa: E402
from medpoints.app.workers.models import Engine, Machine  # noqa: E402
from medpoints.core import Cloud, Completion, Findings, Labelling, Prediction, Ranking  # noqa: E402
from medpoints.core.convert.fills import filled  # noqa: E402
from medpoints.core.data.forward_pass import ForwardPass, LevelView  # noqa: E402
from medpoints.core.tasks.segment.relabelling import with_prediction  # noqa: E402

PATIENCE_MS = 300_000
LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class User:
    """Works a window through the window system's events, so that they take the route that real ones do."""

    def __init__(self, qtbot, folders):
        self.qtbot, self.window = qtbot, Window(folders)
        self.stage, self.document = self.window.stage, self.window.context.document
        self.pane = self.stage.panes[0]
        self.notices, self.errors = [], []
        self.window.context.told.connect(lambda text, is_error: (self.notices, self.errors)[is_error].append(text))
        self.window.resize(1040, 620)
        self.window.show()
        self.focus()

    @property
    def cloud(self):
        return self.document.active.cloud

    def focus(self):
        self.window.activateWindow()
        self.until(self.window.isActiveWindow)

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def wait(self):
        self.until(lambda: not any(worker.jobs for worker in self.window.context.workers))

    def show(self, *clouds):
        layers = map(Layer.of, clouds)
        self.document.reset(replace(each, placement=each.placement.with_normals(each.cloud)) for each in layers)
        self.stage.fit()

    def press(self, *keys):
        for key in keys:
            combination = QKeySequence(key)[0]
            QTest.keyClick(self.window.windowHandle(), combination.key(), combination.keyboardModifiers())

    def pixel(self, world):
        return self.stage.view.camera.project(np.asarray(world, float), self.pane.extent)[:2]

    def pixel_of(self, name):
        """A pixel in the midst of those at which the named structure is in front."""
        labelling, (width, height) = self.document.active.labelling, self.pane.extent
        hits = {(x, y): self.pane.pointer(QPointF(x, y)).hit for x in range(0, width, 12) for y in range(0, height, 12)}
        pixels = [pixel for pixel, hit in hits.items() if hit and labelling.name_of(labelling.ids[hit.row]) == name]
        return min(pixels, key=lambda pixel: np.linalg.norm(pixel - np.median(pixels, axis=0)))

    def listed(self, heading):
        """One column of the list of structures, by their names."""
        rows = self.window.structures.rows
        column = [rows.headerData(place, Qt.Orientation.Horizontal) for place in range(4)].index(heading)
        return {index.data(): index.siblingAtColumn(column).data() for index in rows.indexes()}

    def click_row(self, view, index, modifier=PLAIN, across=None):
        view.scrollTo(index)
        box = view.visualRect(index)
        place = view.viewport().mapTo(self.window, QPoint(box.left() + (across or box.width() // 2), box.center().y()))
        QTest.mouseClick(self.window.windowHandle(), LEFT, modifier, place)

    def click_structure(self, text, modifier=PLAIN, across=None):
        panel = self.window.structures
        self.click_row(panel.view, next(each for each in panel.rows.indexes() if each.data() == text), modifier, across)

    def spot(self, target):
        """A widget's middle, a pixel of the pane or a position in the world, as a point in the window."""
        QApplication.processEvents()
        if hasattr(target, "rect"):
            assert target.isVisible()
            return target.mapTo(self.window, QPoint(min(target.width() // 2, 40), target.height() // 2))
        x, y = target if len(target) == 2 else self.pixel(target)
        return self.pane.mapTo(self.window, QPoint(round(x), round(y)))

    def hover(self, target):
        QTest.mouseMove(self.window.windowHandle(), self.spot(target))

    def click(self, target, modifier=PLAIN):
        self.hover(target)
        QTest.mouseClick(self.window.windowHandle(), LEFT, modifier, self.spot(target))
        self.until(lambda: not self.window.context.editing.jobs)

    def drag(self, *targets, button=LEFT):
        handle, spots = self.window.windowHandle(), [self.spot(target) for target in targets]
        QTest.mouseMove(handle, spots[0])
        QTest.mousePress(handle, button, PLAIN, spots[0])
        for spot in spots[1:]:
            QTest.mouseMove(handle, spot)
        QTest.mouseRelease(handle, button, PLAIN, spots[-1])
        self.until(lambda: not self.window.context.editing.jobs)

    def choose(self, box, text):
        assert box.findText(text) >= 0, [box.itemText(place) for place in range(box.count())]
        box.setCurrentIndex(box.findText(text))
        box.activated.emit(box.currentIndex())

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        place, rest = self.spot(self.pane), (data, LEFT, PLAIN)
        handle = self.window.windowHandle()
        QApplication.sendEvent(handle, QDragEnterEvent(place, Qt.DropAction.CopyAction, *rest))
        QApplication.sendEvent(handle, QDropEvent(QPointF(place), Qt.DropAction.CopyAction, *rest))

    def answering(self, act, *answers):
        """Do something that opens dialogs, and give each its answer: a path, a value, a button's text or a function."""
        waiting, timer = list(answers), QTimer()

        def answer():
            if (dialog := QApplication.activeModalWidget()) is None:
                return
            if not waiting:
                dialog.reject()
                pytest.fail(f"An unexpected dialog: {dialog.windowTitle()}")
            reply = waiting.pop(0)
            if isinstance(dialog, QFileDialog):
                dialog.findChild(QLineEdit, "fileNameEdit").setText(str(reply))
                QTimer.singleShot(0, dialog.accept)
            elif isinstance(dialog, QColorDialog):
                dialog.setCurrentColor(QColor(*reply))
                dialog.accept()
            elif isinstance(dialog, QInputDialog):
                (dialog.setTextValue if isinstance(reply, str) else dialog.setDoubleValue)(reply)
                dialog.accept()
            elif callable(reply):
                reply(dialog)
                dialog.accept()
            else:
                next(button for button in dialog.buttons() if button.text() == reply).click()

        timer.timeout.connect(answer)
        timer.start(20)
        try:
            act()
            self.until(lambda: not waiting and QApplication.activeModalWidget() is None)
        finally:
            timer.stop()
        self.wait()
        if self.window.isVisible():
            self.focus()

    def export(self, place, *choices):
        """Through the Export form, whose boxes are set in turn to the entries that begin with these words."""

        def fill_in(dialog):
            for box, words in zip(dialog.findChildren(QComboBox), choices, strict=False):
                self.choose(box, box.itemText(box.findText(words, Qt.MatchFlag.MatchStartsWith)))

        self.answering(lambda: self.press("Ctrl+Shift+E"), fill_in, place)

    def drawn(self):
        """The rendered points as (rows, columns, 3), without what Qt paints over them."""
        image = self.pane.canvas.grabFramebuffer()
        image = image.convertToFormat(image.Format.Format_RGBX8888)
        pixels = np.frombuffer(image.bits().asstring(image.sizeInBytes()), np.uint8)
        return pixels.reshape(image.height(), image.width(), 4)[..., :3].astype(int)


@pytest.fixture(autouse=True)
def _display():
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.fail("The viewer's tests need a display: run them under `xvfb-run -a`.", pytrace=False)


@pytest.fixture
def new_user(_display, qtbot, tmp_path):
    """Opens windows that share their settings, and fails the test if one leaves a thread, a widget or an error."""
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    threads, widgets, users = set(threading.enumerate()), set(QApplication.allWidgets()), []

    def start():
        users.append(User(qtbot, Folders.under(tmp_path / "home")))
        return users[-1]

    yield start
    for user in users:
        user.window.shut_down()
        assert user.window.join(PATIENCE_MS / 1000)
        user.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not [error for user in users for error in user.errors]
    # The kernels keep a pool of their own for the life of the process.
    assert not [t for t in set(threading.enumerate()) - threads if t.name.startswith(("medpoints-", "Thread-"))]
    assert not set(QApplication.allWidgets()) - widgets


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def balls():
    """A liver of radius 40 on the patient's right, and a spleen of radius 25 on the left."""
    steps = np.arange(1500) + 0.5
    z, angle = 1 - 2 * steps / len(steps), steps * np.pi * (3 - 5**0.5)
    ball = np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], axis=1)
    points = np.concatenate([40 * ball + (50, 0, 0), 25 * ball - (50, 0, 0)])
    return Cloud(points, np.repeat([1, 2], 1500), {1: "liver", 2: "spleen"}, frame="RAS", mm_per_unit=1, name="balls")


@pytest.fixture
def organs(tmp_path):
    """A label map of cubes where `balls` has its liver and spleen, and a tiny gallbladder between them."""
    voxels, affine = np.zeros((80, 36, 36), np.uint8), np.diag([2.0, 2, 2, 1])
    affine[:3, 3] = -69, -35, -35
    voxels[45:75, 3:33, 3:33], voxels[3:18, 10:25, 10:25], voxels[30:32, 17:19, 17:19] = 1, 2, 3
    image = nibabel.Nifti1Image(voxels, affine)
    image.header.set_xyzt_units("mm")
    (folder := tmp_path / "case").mkdir()
    nibabel.save(image, folder / "organs.nii.gz")
    (folder / "labels.json").write_text('{"1": "liver", "2": "spleen", "3": "gallbladder"}')
    return folder / "organs.nii.gz"


@pytest.fixture
def models(monkeypatch):
    """Stand-ins for the models, which wait while `gate` is closed and note their `calls`."""
    state = SimpleNamespace(gate=threading.Event(), calls=[])
    state.gate.set()

    def begin(engine, task, progress, detail=None):
        state.calls.append((task, engine, detail))
        while not state.gate.wait(0.01):
            progress(0.5, "Thinking")

    def segment(engine, cloud, progress):
        """The top of the liver is doubtful, and wrong. Another model is wrong about more of it."""
        begin(engine, "segment", progress)
        wrong = cloud.points[:, 2] > (20 if engine.model else 30)
        space = cloud.space if cloud.frame else cloud.space.as_inferred("RAS", 1)
        labels = np.where(wrong | (cloud.points[:, 0] < 0), 33, 22)
        predicted = Labelling.of(labels, names={22: "liver", 33: "spleen"}, confidence=np.where(wrong, 0.4, 0.95))
        return with_prediction(cloud, predicted).replace(space=space)

    def complete(engine, cloud, region, progress, structure=None):
        """What was removed, half a unit nearer the front."""
        begin(engine, "complete", progress, region)
        if region is None:
            none = np.empty((0, 3))
            return Completion(cloud, cloud.points, none, none, np.zeros(len(cloud), bool), ("No hole was found.",))
        removed = region.contains(cloud.points)
        generated = cloud.points[removed] + (0, 0.5, 0)
        whole = filled(cloud, removed, generated, cloud.labelling.ids[removed], [region])
        return Completion(whole, cloud.points[~removed], cloud.points[removed], generated, removed)

    def classify(engine, cloud, progress):
        begin(engine, "classify", progress, len(cloud))
        names = ["liver", "spleen", "kidney", "heart", "lung", "rib"][:: -1 if engine.model else 1]
        return Ranking(Prediction(name, 0.5**place) for place, name in enumerate(names, 1))

    def hierarchy(engine, cloud):
        levels = [np.arange(0, len(cloud), step) for step in (4, 16)]
        near = [
            {k: rows[(np.arange(len(rows))[:, None] + np.arange(k)) % len(rows)] for k in (16, 32)} for rows in levels
        ]
        views = [LevelView(rows, cloud.points[rows], near[place], place == 1) for place, rows in enumerate(levels)]
        return ForwardPass(views, None)

    def audit(engine, cloud, progress):
        begin(engine, "audit", progress)
        return Findings([])

    for function in (audit, segment, complete, classify, hierarchy):
        monkeypatch.setattr(Engine, function.__name__, function)
    devices = {"cpu": "CPU", "cuda": "A card"}
    monkeypatch.setattr(Engine, "machine", lambda engine: Machine(devices, devices[engine.device or "cuda"], None))
    monkeypatch.setattr(Engine, "warm_up", lambda engine: None)
    monkeypatch.setattr(Engine, "task", lambda engine: Path(engine.model).stem)
    return state


@pytest.fixture
def ct(organs):
    """Noise on the label map's grid, with air at one end and a bright liver."""
    labels = nibabel.load(organs)
    values = np.random.default_rng(0).normal(0, 60, labels.shape) + 1000 * (np.asarray(labels.dataobj) == 1)
    values[:2] = -1000
    nibabel.save(nibabel.Nifti1Image(values.astype(np.int16), labels.affine), path := organs.with_name("ct.nii.gz"))
    return path
