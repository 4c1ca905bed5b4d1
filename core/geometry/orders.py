"""The orders in which a cloud's points are read as a sequence."""

import numpy as np

from ..errors import MedPointsError

FORWARD_ORDERS = ("x", "y", "z", "inside-out")
SCAN_ORDERS = (*FORWARD_ORDERS, *(f"{name} reversed" for name in FORWARD_ORDERS))
"""The eight orders that the model scans. "z" is the paper's z-order: sorted by z, not the Morton curve."""
MORTON = "Morton curve"

_MORTON_BITS = 21


def scan_order(points: np.ndarray, name: str) -> np.ndarray:
    """The indices of (N, 3) `points` in the named order: one of `SCAN_ORDERS`, or `MORTON`."""
    if name == MORTON:
        return np.argsort(_morton_codes(points), kind="stable")
    if name not in SCAN_ORDERS:
        raise MedPointsError(f"{name!r} is not a scan order. Choose from: {', '.join((*SCAN_ORDERS, MORTON))}.")
    reverse, kind = divmod(SCAN_ORDERS.index(name), len(FORWARD_ORDERS))
    keys = points[:, kind] if kind < 3 else np.linalg.norm(points - points.mean(axis=0), axis=1)
    order = np.argsort(keys, kind="stable")
    return order[::-1] if reverse else order


def inverse(order: np.ndarray) -> np.ndarray:
    """Each point's place in `order`, so that `points[order][inverse(order)]` is `points`."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def _morton_codes(points: np.ndarray) -> np.ndarray:
    offsets = points - points.min(axis=0)
    cells = (offsets * ((2**_MORTON_BITS - 1) / (offsets.max() or 1))).astype(np.int64)
    codes = np.zeros(len(points), np.int64)
    for bit in range(_MORTON_BITS):
        codes |= ((cells >> bit) & 1) @ (np.array([1, 2, 4]) << 3 * bit)
    return codes
