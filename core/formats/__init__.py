"""Reading and writing files. Importing this is cheap: a format's library is imported when the format is used."""

from ..convert.alignment import to_frame
from .checks import FileError, IntensityImageError
from .loading import load
from .registry import READ_SUFFIXES, WRITE_SUFFIXES, stem_of
from .saving import save, save_colour_table, save_surface, save_table
from .splitting import save_structures, structure_paths

__all__ = [
    "READ_SUFFIXES",
    "WRITE_SUFFIXES",
    "FileError",
    "IntensityImageError",
    "load",
    "save",
    "save_colour_table",
    "save_structures",
    "save_surface",
    "save_table",
    "stem_of",
    "structure_paths",
    "to_frame",
]
