"""The main job from end to end, with the shipped models and the real sample."""

import numpy as np

from medpoints.app.document.picture import Pins
from medpoints.core import load


def test_open_segment_fill_and_export(user, tmp_path):
    user.window.start([])
    user.until(lambda: user.document.active)
    sample = user.cloud
    assert np.ptp(user.drawn()[100:-100, 150:-150], axis=2).max() < 40, "the sample opens uncoloured"

    user.press("O")
    user.wait()
    assert [pane.picture.caption for pane in user.stage.panes] == ["z-order", "inside-out"]
    user.press("Esc", "S")
    user.wait()
    layer = user.document.active
    assert (layer.cloud.labels > 0).mean() > 0.98
    assert np.array_equal(layer.cloud.reference_labels, sample.labels)
    assert np.ptp(user.drawn()[100:-100, 150:-150], axis=2).max() > 80
    assert {"liver", "rib_left_7", "lung_upper_lobe_right"} <= {
        each.name for each in user.window.structures.rows.structures
    }

    spot = user.pixel_of("liver")
    user.press("M")
    user.click(spot)
    user.wait()
    fill = user.window.fill_tool.fill
    assert {layer.prediction.name_of(label) for label in layer.cloud.labels[fill.completion.is_removed]} == {"liver"}
    assert fill.error.mean < fill.region.radius / 3
    assert user.cloud is layer.cloud, "a preview changes nothing"
    user.press("Return")

    user.answering(lambda: user.press("Ctrl+E"), tmp_path / "chest.ply")
    assert b" scalar_label\n" in (tmp_path / "chest.ply").read_bytes()[:20_000]
    exported = load(tmp_path / "chest.ply")
    assert np.array_equal(exported.points[~exported.generated], sample.points[~fill.completion.is_removed])
    assert np.array_equal(exported.points[exported.generated], fill.completion.generated)
    assert {exported.label_names[label] for label in exported.labels[exported.generated]} == {"liver"}
    assert not user.window.isWindowModified()

    user.press("Esc")
    user.click(spot)
    user.press("/", "I", "H")
    user.wait()
    assert all(name.text() for name, _, _ in user.window.identified.rows)
    user.click(spot)
    *neighbours, chosen = (len(mark.positions) for mark in user.pane.picture.marks if isinstance(mark, Pins))
    assert (min(neighbours) >= 8, chosen) == (True, 1)
    assert user.pane.picture.key.title == "Neighbours by position"
    assert "starting" not in user.window.status.device.text()
