"""The bookkeeping of CUDA graphs, with a recorder played on the CPU. `benchmarks/devices.py` replays real ones."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch

from medpoints.core.kernels.cuda_graphs import Replayed


def on_the_cpu(function, graph, monkeypatch):
    played = {"graph": graph, "CUDAGraph": SimpleNamespace, "graph_pool_handle": tuple, "device_of": nullcontext}
    for name, stand_in in (played | {"Stream": lambda device: None}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return Replayed(function, torch.device("cpu"))


def test_a_capture_that_fails_is_tried_once(monkeypatch):
    captures = []

    @contextmanager
    def graph(*arguments, **options):
        captures.append(arguments)
        yield
        raise RuntimeError("operation not permitted when stream is capturing")

    replayed = on_the_cpu(torch.neg, graph, monkeypatch)
    assert [int(replayed(torch.ones(size)).sum()) for size in (2, 2, 2, 3, 3)] == [-2, -2, -2, -3, -3]
    assert len(captures) == 1


def test_each_shape_is_recorded_once_and_no_result_is_overwritten(monkeypatch):
    calls, recording = [], []

    def doubled(x):
        calls.append((len(x), bool(recording)))
        y = 2 * x
        if recording:
            recording[0].replay = lambda: torch.mul(x, 2, out=y)
        return {"y": y}

    @contextmanager
    def graph(recorder, *arguments, **options):
        recording.append(recorder)
        yield
        recording.clear()

    replayed = on_the_cpu(doubled, graph, monkeypatch)
    inputs = [torch.full((size,), float(number)) for number, size in enumerate((2, 2, 3, 2, 3, 3, 2))]
    results = [replayed(x)["y"] for x in inputs]
    torch.testing.assert_close(results, [2 * x for x in inputs])
    assert calls == [(2, False), (2, True), (3, False), (3, True)]
