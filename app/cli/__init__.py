"""The `medpoints` command. It never imports Qt, and imports torch only for the commands that run a model."""

import io
import sys

from .. import garbage
from .application import application

__all__ = ["application", "main"]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A name that the terminal's encoding lacks must not end a batch.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    garbage.search_less_often()
    try:
        application(prog_name="medpoints")
    finally:
        # Triton, which torch's optimisers load, prints a page about any of its objects that are not collected.
        if "triton" not in sys.modules:
            garbage.leave_out_what_is_loaded()
