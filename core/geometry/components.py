"""Connected components, and other ways to group rows."""

import numpy as np


def connected(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The component, numbered from 0, of each of `count` nodes that these links join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)


def compacted(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that the triangles use, and the triangles as indices into those."""
    lowest = triangles.min(initial=np.iinfo(triangles.dtype).max)
    is_used = np.bincount(triangles.ravel() - lowest) > 0
    return np.flatnonzero(is_used) + lowest, (np.cumsum(is_used) - 1)[triangles - lowest]


def rows_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    if not len(values):
        return {}
    # A stable sort takes one pass over values that are in order already, as a traced mesh's are.
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    return dict(zip(ordered[starts].tolist(), np.split(order, starts[1:]), strict=True))
