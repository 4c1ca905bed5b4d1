"""`medpoints-viewer`. Nothing here imports Qt until `main` has prepared the process for it."""

from .launch import main

__all__ = ["main"]
