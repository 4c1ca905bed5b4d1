import pickle

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from medpoints.core import MedPointsError
from medpoints.core.networks.models import Model, load_model, task_of
from medpoints.core.networks.presets import preset
from medpoints.resources import WEIGHTS

CPU = torch.device("cpu")


@pytest.fixture
def weights(tmp_path):
    model = Model.untrained(preset("miniature", "classify"), ("ä", "b"))
    model.temperature = 1.5
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def rewrite(path, tensors=None, **changes):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    save_file(
        {name: tensor.clone() for name, tensor in load_file(path).items()} | (tensors or {}), path, metadata | changes
    )


def test_a_model_survives_its_file_and_is_read_once(weights):
    model = load_model("classify", weights, CPU)
    assert (model.config, model.class_names, model.temperature) == (preset("miniature", "classify"), ("ä", "b"), 1.5)
    assert load_model("classify", str(weights), CPU) is model


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps({"a": 1})), "not a safetensors"),
        (lambda path: path.unlink(), "cannot be read"),
        (lambda path: save_file({"w": torch.zeros(1)}, path), "not a MedPoints model"),
        (lambda path: rewrite(path, version="99"), "newer"),
        (lambda path: rewrite(path, class_names='["a"]'), "damaged"),
        (lambda path: rewrite(path, config="{}"), "damaged"),
        (lambda path: rewrite(path, {"head.1.bias": torch.full((2,), torch.nan)}), "not finite"),
    ],
)
def test_a_bad_weights_file_is_named_with_its_cause(weights, damage, cause):
    damage(weights)
    with pytest.raises(MedPointsError, match=rf"model\.safetensors.*{cause}"):
        load_model("classify", weights, CPU)


def test_a_model_for_another_task_is_refused(weights):
    with pytest.raises(MedPointsError, match="trained to classify, not to segment"):
        load_model("segment", weights, CPU)


@pytest.mark.parametrize("task", ["classify", "segment", "complete", "frame", "holes", "bones", "solid"])
def test_the_shipped_weights_open_and_are_small(task):
    path = WEIGHTS / f"{task}.safetensors"
    assert task_of(path) == task and path.stat().st_size < 12e6
