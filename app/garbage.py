"""Importing torch, numba and Qt makes a million objects that are never freed. A search of them takes 0.2 seconds."""

import gc

_OBJECTS_BETWEEN_SEARCHES = 20_000


def search_less_often() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_SEARCHES)


def leave_out_what_is_loaded() -> None:
    """Of every later search, such as the one at exit. Reference counting still frees any of it that is in no cycle."""
    gc.freeze()
