"""A cloud from whatever a user passes in its place."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..data.cloud import Cloud
from ..errors import MedPointsError


def as_cloud(thing: Any) -> Cloud:
    """A cloud, from itself, a path, an (N, 3) array, or a pyvista or trimesh object."""
    if isinstance(thing, Cloud):
        return thing
    if isinstance(thing, np.ndarray | list | tuple) or hasattr(thing, "__array__"):
        return Cloud(np.asarray(thing))
    from .loading import load, opened

    if isinstance(thing, str | os.PathLike):
        return load(thing)
    if hasattr(thing, "GetPointData"):
        from .meshes.vtk_reading import from_dataset

        return opened(from_dataset(thing))
    if hasattr(thing, "vertices"):
        from .meshes.glb import from_trimesh

        return opened(from_trimesh(thing))
    kinds = "a Cloud, a path, an (N, 3) array, or one pyvista or trimesh object"
    raise MedPointsError(f"This takes {kinds}, not a {type(thing).__name__}.")
