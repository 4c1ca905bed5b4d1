"""A GPU's trial before its first use: does each whole task give the CPU's result there, and is it any faster?"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...resources import WEIGHTS
from ..atomic import atomic_path
from ..kernels.backends import backends_on
from .compiling import are_compiled, cache_file

_CPU = torch.device("cpu")
_under_way = ContextVar("under_way", default=False)


@dataclass(frozen=True)
class Verdict:
    """`seconds` are those of the GPU and of the CPU for all the tasks, if they were timed."""

    fault: str | None = None
    seconds: tuple[float, float] | None = None

    @property
    def is_slower(self) -> bool:
        return self.seconds is not None and self.seconds[0] > self.seconds[1]


class Exercise(NamedTuple):
    """A task on a fixed input. The `difference` of two results is 0 if they are the same, and about 1 if unrelated."""

    run: Callable[[torch.device], Any]
    difference: Callable[[Any, Any], float]
    tolerance: float


@contextmanager
def under_way() -> Iterator[None]:
    """A block in which a task runs on the device that it is given, untried and with no falling back."""
    token = _under_way.set(True)
    try:
        yield
    finally:
        _under_way.reset(token)


def is_under_way() -> bool:
    return _under_way.get()


@cache
def verdict_on(device: torch.device) -> Verdict:
    """The last trial's, if it was held in the same circumstances. A device's errors are raised, and not remembered."""
    try:
        stored = json.loads(_record(device).read_text("utf-8"))
        card, cpu = map(float, stored["seconds"] or (0, 0))
        return Verdict(stored["fault"], (card, cpu) if cpu else None)
    except (OSError, ValueError, KeyError, TypeError):
        return _held(device)


def try_again(device: torch.device) -> Verdict:
    with suppress(OSError):
        _record(device).unlink()
    verdict_on.cache_clear()
    return verdict_on(device)


def _held(device: torch.device) -> Verdict:
    # By name, as the registry finds a format: the tasks stand above this module, and ask it where to run.
    tasks = import_module("...tasks.exercises", __name__).exercises()
    with under_way():
        fault = next(_faults(tasks, device), None)
        if not (fault or are_compiled()):
            return Verdict()  # the CPU is not yet at its own speed, so the timing is left to a later run
        verdict = Verdict(fault, None if fault else (_seconds(tasks, device), _seconds(tasks, _CPU)))
    with suppress(OSError), atomic_path(_record(device)) as temporary:
        temporary.write_text(json.dumps(asdict(verdict)), "utf-8")
    return verdict


def _faults(tasks: dict[str, Exercise], device: torch.device) -> Iterator[str]:
    for name, task in tasks.items():
        if not (difference := task.difference(task.run(device), task.run(_CPU))) <= task.tolerance:
            yield f"`{name}` gave another result there than on the CPU (by {difference:.0%})"


def _seconds(tasks: dict[str, Exercise], device: torch.device) -> float:
    """The better of two runs. A task ends by fetching its result, so there is no more to wait for."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        for task in tasks.values():
            task.run(device)
        times.append(time.perf_counter() - start)
    return min(times)


def _record(device: torch.device) -> Path:
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    software = torch.__version__, [backend.name for backend in backends_on(device).values()]
    weights = [path.stat().st_mtime_ns for path in sorted(WEIGHTS.glob("*.safetensors"))]
    return cache_file("trial", card, software, weights, _rounds_products(), torch.get_num_threads())


def _rounds_products() -> bool:
    """Whether the caller has allowed TF32. Once its newer setting is used, torch refuses to tell the older."""
    matmul: Any = torch.backends.cuda.matmul
    return matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
