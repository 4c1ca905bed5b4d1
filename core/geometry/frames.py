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


def affine_between(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """The one (4, 4) matrix that takes these points to their other places, if there is one."""
    centre, probes = before[0], slice(None, None, len(before) // 4096 + 1)
    design = np.column_stack([before[probes] - centre, np.ones(len(before[probes]))])
    fit, _, rank, _ = np.linalg.lstsq(design, after[probes])
    affine = np.vstack([np.column_stack([fit[:3].T, fit[3] - centre @ fit[:3]]), [0, 0, 0, 1]])
    exact = np.allclose(design @ fit, after[probes], rtol=1e-6, atol=1e-6 * np.ptp(after[probes]))
    return affine if exact and rank == 4 == np.linalg.matrix_rank(affine) else None
