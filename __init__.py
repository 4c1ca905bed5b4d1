"""Name, segment, measure and complete anatomy. These are the names of `medpoints.core`, and none waits for torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core import *  # noqa: F403


def __getattr__(name: str) -> Any:
    core = import_module(".core", __name__)
    if name not in (*core.__all__, "__all__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(core, name)


def __dir__() -> list[str]:
    return __getattr__("__all__")
