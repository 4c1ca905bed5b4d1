"""Anatomical frames, named by where +x, +y and +z point: RAS, LPS, or LSA for glTF's Y-up."""

from itertools import permutations, product

import numpy as np

from ..errors import MedPointsError

_DIRECTIONS = {"R": (1, 0, 0), "L": (-1, 0, 0), "A": (0, 1, 0), "P": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}

FRAMES = tuple("".join(letters) for axes in permutations(("RL", "AP", "SI")) for letters in product(*axes))


def checked_frame(frame: str) -> str:
    code = str(frame).strip().upper()
    if code not in FRAMES:
        raise MedPointsError(
            f"{frame!r} is not a frame. Name the directions of +x, +y and +z with one letter each of R/L, A/P and S/I, "
            "such as RAS or LPS."
        )
    return code


def to_ras(frame: str) -> np.ndarray:
    """The (3, 3) matrix M for which `points @ M.T` is in RAS."""
    return np.array([_DIRECTIONS[letter] for letter in checked_frame(frame)], dtype=float).T


TURNS = np.array([to_ras(frame) for frame in FRAMES])
"""`to_ras` of each of `FRAMES`. Half are rotations, and half are mirrored."""


def change_of_frame(old: str, new: str, scale: float = 1.0) -> np.ndarray:
    """The (4, 4) matrix that takes coordinates in one frame to those in another, `scale` times as large."""
    affine = np.eye(4)
    affine[:3, :3] = scale * to_ras(new).T @ to_ras(old)
    return affine


def transformed(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return points @ affine[:3, :3].T + affine[:3, 3]
