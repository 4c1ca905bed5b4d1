"""NumPy arrays: points with their extra columns, or a label map with no geometry. Nothing is unpickled."""

import math
from pathlib import Path
from typing import IO

import numpy as np

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ..checks import check_count, check_holds, check_voxels
from ..columns import Columns, take_points, to_cloud
from ..unnamed_columns import name_extras
from ..volumes.voxels import Volume, layers_of

# The most values that a point is taken to have. A longer axis counts points or voxels.
_WIDEST_POINT = 16


def read(path: Path) -> Cloud | Volume:
    with path.open("rb") as file:
        array = read_array(file, path.stat().st_size)
    if array.ndim == 3 and min(array.shape) > 1 and (array.dtype.kind in "biu" or min(array.shape) > _WIDEST_POINT):
        notices = ("An array has no voxel size or orientation, so the coordinates are voxel indices.",)
        return Volume(layers_of(array, np.eye(4)), None, None, notices=notices)
    notices = []
    columns = point_columns(array, notices)
    return to_cloud(take_points(columns), columns, {"notices": notices})


def read_array(file: IO[bytes], available: int) -> np.ndarray:
    """One array, whose header is checked against the `available` bytes before memory is taken."""
    if file.read(6) != np.lib.format.MAGIC_PREFIX:
        raise MedPointsError("This is not an NPY file: it lacks NumPy's mark.")
    first_version = file.read(2)[:1] == b"\x01"
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        raise MedPointsError("It holds pickled Python objects, which could run code. Save plain arrays instead.")
    check_count(max(shape, default=0), "values along an axis")
    if math.prod(shape):
        check_voxels(shape or (1,))
    check_holds(math.prod(shape) * dtype.itemsize, available - file.tell(), f"an array of shape {shape}")
    file.seek(0)
    array = np.lib.format.read_array(file, allow_pickle=False)
    return array.astype(str) if dtype.kind == "S" else array


def point_columns(array: np.ndarray, notices: list[str]) -> Columns:
    """The columns of a structured array, or of one with a point in each row, or in each column."""
    if array.dtype.names:
        columns = {name: array.ravel()[name] for name in array.dtype.names}
        return {name: column.astype(str) if column.dtype.kind == "S" else column for name, column in columns.items()}
    if array.dtype.kind not in "iuf":
        raise MedPointsError(f"Points must be real numbers, and this array holds {array.dtype}.")
    table = array[0] if array.ndim == 3 and len(array) == 1 else array
    if table.ndim == 3:
        raise MedPointsError(f"The shape {array.shape} is a batch of {len(array):,} clouds. Save one cloud a file.")
    if table.ndim == 2 and 3 <= len(table) <= _WIDEST_POINT < table.shape[1]:
        notices.append(f"The array has the shape {array.shape}, so each column was read as a point.")
        table = table.T
    if table.ndim != 2 or table.shape[1] < 3:
        raise MedPointsError(f"Points need the shape (N, 3), or more columns, and this array has {array.shape}.")
    if not len(table):
        raise MedPointsError("The file holds no points.")
    return dict(zip("xyz", table.T, strict=False)) | name_extras(list(table.T[3:]), 4, notices)
