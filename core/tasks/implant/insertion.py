"""The direction in which a piece leaves its seat with the least undercut."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize

from ...geometry.neighbours import tree_of
from ...geometry.oriented import Oriented, even_directions, unit

TRAVEL_MM = 20.0
"""The path must be free this far ahead of the piece, after which it can be turned by hand."""
_COARSE, _FINE = (1.6, 2000), (0.8, 6000)
"""The width of a ray in mm, and the number of rays."""
_DIRECTIONS, _STARTS = 160, 3
_TURNS = (0.16, 0.16, 0.08, 0.08, 0.04)
_BLIND_ALLEY = 0.25
"""The cost of a path that ends in bone further on, as one into the cranial cavity does, beside that of an undercut."""
_SEAT_MM, _BUFFER_ERROR = 2.0, 0.01


def way_out(inside: np.ndarray, bone: Oriented) -> np.ndarray:
    """The unit vector along which the fewest of the piece's `inside` points would meet the bone."""
    centre = inside.mean(axis=0)
    inside = np.random.default_rng(0).permutation(inside - centre).astype(np.float32)
    points = (bone.points - centre).astype(np.float32)
    apart = np.linalg.norm(points, axis=1) - np.linalg.norm(inside, axis=1).max()

    def rays(width: float, count: int, reach: float) -> tuple[np.ndarray, np.ndarray, float]:
        # The sample is in no order, so its first points are as even as all.
        enough = int(2 * len(points) * bone.area / width**2)
        return inside[:count], points[:enough][apart[:enough] < reach], width

    distant = rays(2 * _COARSE[0], _COARSE[1], np.inf)
    coarse, fine = (partial(_blocked, *rays(*each, TRAVEL_MM), TRAVEL_MM) for each in (_COARSE, _FINE))

    def alley(direction: np.ndarray) -> float:
        return _BLIND_ALLEY * (_blocked(*distant, np.inf, direction) - _blocked(*distant, TRAVEL_MM, direction))

    directions = even_directions(_DIRECTIONS)
    costs = np.array([coarse(each) + alley(each) for each in directions])
    found = []
    for _ in range(_STARTS):
        start = directions[costs.argmin()]
        costs[directions @ start > 0.7] = np.inf
        found.append(_descended(coarse, start, _TURNS))
    best = _descended(fine, min(found, key=lambda each: fine(each) + alley(each)), _TURNS[2:])
    near = apart < _SEAT_MM
    shadow, across = _shadow_of_seat(inside[:20_000], points[near], bone.normals[near], best), frame_along(best)[:2]
    options = {"initial_simplex": 0.05 * np.eye(3, 2, -1), "xatol": 1e-3, "fatol": np.inf}
    tilt = minimize(lambda tilt: shadow(unit(best + tilt @ across)), (0, 0), method="Nelder-Mead", options=options).x
    exact = unit(best + tilt @ across)
    return exact if fine(exact) < fine(best) + _BUFFER_ERROR else best


def frame_along(direction: np.ndarray) -> np.ndarray:
    """A rotation whose last row is this unit vector."""
    # Duff et al., Building an Orthonormal Basis, Revisited, 2017.
    x, y, z = direction.tolist()
    sign = 1.0 if z >= 0 else -1.0
    a = -1 / (sign + z)
    return np.array([(1 + sign * x * x * a, sign * x * y * a, -sign * x), (x * y * a, sign + y * y * a, -y), (x, y, z)])


def _descended(cost: Callable[[np.ndarray], float], best: np.ndarray, turns: tuple[float, ...]) -> np.ndarray:
    """A pattern search, in steps of so many radians."""
    least = cost(best)
    for turn in turns:
        across = frame_along(best)[:2]
        for tried in unit(best + turn * np.concatenate([across, -across])):
            if (own := cost(tried)) < least:
                best, least = tried, own
    return best


def _blocked(inside: np.ndarray, bone: np.ndarray, width: float, travel: float, direction: np.ndarray) -> float:
    """The share of the inside points that have bone ahead of them, by a depth buffer."""
    turn = (frame_along(direction) / [[width], [width], [1]]).astype(np.float32)
    own, other = turn @ inside.T, turn @ bone.T
    low = own[:2].min(axis=1, keepdims=True)
    cells, places = (own[:2] - low).astype(np.int32), other[:2] - low
    shape = cells.max(axis=1) + 1
    seen = (places[0] >= 0) & (places[0] < shape[0]) & (places[1] >= 0) & (places[1] < shape[1])
    seen = np.flatnonzero(seen & (other[2] < own[2].max() + travel))
    rows, columns = places[:, seen].astype(np.int32)
    tops = np.full(shape.prod(), -np.inf, np.float32)
    np.maximum.at(tops, rows * shape[1] + columns, other[2, seen])
    return float((tops[cells[0] * shape[1] + cells[1]] > own[2]).mean())


def _shadow_of_seat(
    inside: np.ndarray, points: np.ndarray, normals: np.ndarray, rough: np.ndarray
) -> Callable[[np.ndarray], float]:
    """The undercut for directions near a `rough` one, from the seat's slopes, which a depth buffer is too coarse for.

    Each bit of seat that faces backwards shades as much of the piece as lies behind it.
    """
    seat = np.isfinite(tree_of(inside).query(points, eps=0.5, distance_upper_bound=_SEAT_MM)[0])
    points, normals, turn = points[seat], normals[seat], frame_along(rough)
    beside = tree_of(inside @ turn[:2].T).query(points @ turn[:2].T, 16)[1].clip(None, len(inside) - 1)
    behind = (points @ rough - (inside @ rough)[beside].min(axis=1)).clip(0)
    return lambda direction: float(behind @ (normals @ -direction).clip(0))
