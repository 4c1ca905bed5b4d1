"""Connected components."""

import numpy as np


def connected(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The component, numbered from 0, of each of `count` nodes that these links join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)
