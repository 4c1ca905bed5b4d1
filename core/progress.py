"""How long jobs report progress, and how they are cancelled."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share done, from 0 to 1, and the step under way. An exception that it raises ends the job."""


class Cancelled(BaseException):
    """Raised by a `Progress` callback to stop a job. Not an `Exception`, so that no handler takes it for a fault."""


def silent(done: float, step: str) -> None:
    """The `Progress` of a caller who does not watch."""
