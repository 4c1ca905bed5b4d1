import threading

import numpy as np

from medpoints.app.workers.models import Engine
from medpoints.core import load
from medpoints.core.data.results import Marks
from medpoints.resources import SAMPLE


def test_teaching_shows_its_marks_and_is_stopped_and_used(user, balls, models, monkeypatch, tmp_path):
    taught = []

    def teach(engine, cases, path, progress, watch):
        while not watch(Marks(20, 400, "balls", {"liver": 0.5, "spleen": 0.9})):
            threading.Event().wait(0.01)
        taught.extend(cases)
        return "It has learnt."

    monkeypatch.setattr(Engine, "teach", teach)
    user.show(balls, balls.replace(labels=None), balls)
    user.press("Y")
    tool, path = user.stage.tool, tmp_path / "mine.safetensors"
    user.choose(tool.cases, "The open clouds that have labels (2)")
    monkeypatch.setattr("medpoints.app.widgets.dialogs.file_to_save", lambda *_: path)
    user.click(tool.teach_button)
    user.until(lambda: tool.curve.marks)
    assert "Dice 0.70 on balls" in tool.outcome.text() and not tool.teach_button.isEnabled()
    user.click(tool.stop_button)
    user.wait()
    assert len(taught) == 2 and user.window.context.engine("segment").model == str(path)


def test_a_cloud_is_registered_and_kept_with_its_distances(user):
    heart = load(SAMPLE).without_source()["heart"]
    user.show(heart.replace(points=heart.points[:, [1, 2, 0]] + 200, name="moved"), heart)
    user.press("J")
    user.click(user.stage.tool.register_button)
    user.wait()
    assert user.pane.picture.key.title == "Distance to the fixed cloud" and len(user.document.layers) == 2
    user.press("Return")
    assert len(user.document.layers) == 3 and np.abs(user.cloud.points - heart.points).max() < 0.5
