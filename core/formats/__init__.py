"""Reading and writing files. Importing this is cheap: a format's library is imported when the format is used."""

from ..geometry.alignment import to_frame
from .checks import FileError, IntensityImageError
from .loading import load
from .points import npz
from .saving import save, save_colour_table, save_structures, save_surface, structure_paths
from .suffixes import READ_SUFFIXES, WRITE_SUFFIXES, stem_of

__all__ = [
    "READ_SUFFIXES",
    "WRITE_SUFFIXES",
    "FileError",
    "IntensityImageError",
    "load",
    "npz",
    "save",
    "save_colour_table",
    "save_structures",
    "save_surface",
    "stem_of",
    "structure_paths",
    "to_frame",
]
