"""The `medpoints` command. It never imports Qt, and imports torch only for the commands that run a model."""

import gc
import io
import sys

from .application import application

__all__ = ["application", "main"]
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A name that the terminal's encoding lacks must not end a batch.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Importing torch and numba makes a million objects that are never freed. Looking through them for garbage, again
    # and again and once more at exit, would take a third of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        application(prog_name="medpoints")
    finally:
        gc.freeze()
