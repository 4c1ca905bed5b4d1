"""Laying one surface on another from any pose, mirrored or not: point-to-plane ICP from many starts at once."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from .oriented import Oriented, dot, principal_axes

_ROUNDS = ((64, 1500, 6, 20), (250, 5000, 10, 6), (700, 20_000, 8, 0))
"""Points moved, points of the target, iterations, and the starts of each hand that go on, if any do."""
_WORST_MM = 5.0
_SLIDING = 0.05
"""The weight of point-to-point distance, without which a shaft slides freely along itself."""


@dataclass(frozen=True, eq=False)
class Registration:
    """`affine` takes the target onto the points. `misfit` is a mean distance in mm, with a fine for facing away."""

    affine: np.ndarray
    misfit: float

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.affine) < 0)


def poses(
    part: Oriented,
    target: Oriented,
    hands: tuple[int, ...] = (1, -1),
    stretch: float = 1.0,
    each: int = 1,
    starts: tuple[np.ndarray, np.ndarray] | None = None,
    two_sided: bool = False,
) -> list[Registration]:
    """`each` poses a hand, where -1 mirrors, the best first. `part` may cover only some of the `target`.

    The size may change by a factor of up to `stretch`. `starts` are turns of the part, and places for its centre.
    If `two_sided`, the normals may point either way.
    """
    centre = part.points.mean(axis=0)
    turns, shifts = starts or _starts(part.points[:4000] - centre, target.points[:4000], hands)
    sizes, misfits = np.ones(len(turns)), np.zeros(len(turns))
    for count, target_count, iterations, survivors in _ROUNDS:
        points, normals, onto = part.points[:count] - centre, part.normals[:count], target[:target_count]
        for _ in range(iterations):
            arms = sizes[:, None, None] * points @ turns.mT
            nearest = onto.tree.query(arms + shifts[:, None], eps=0.5)[1]
            gaps, facing = onto.points[nearest] - arms - shifts[:, None], onto.normals[nearest]
            agreement = dot(facing, normals @ turns.mT)
            agreement = np.abs(agreement) if two_sided else agreement
            apart = np.sqrt(dot(gaps, facing) ** 2 + _SLIDING * dot(gaps, gaps)) / sizes[:, None]
            misfits = np.minimum(apart + 2 * (1 - agreement), _WORST_MM).mean(axis=1)
            typical = 2.5 * np.median(apart, axis=1, keepdims=True) + 0.1
            step = _step(arms, gaps, facing, agreement.clip(0.1) / (1 + (apart / typical) ** 2), stretch > 1)
            turns, shifts = Rotation.from_rotvec(step[:, :3]).as_matrix() @ turns, shifts + step[:, 3:6]
            sizes = (sizes * (1 + step[:, 6])).clip(1 / stretch, stretch)
        order = np.argsort(misfits)
        if each > 1:  # of starts that have come to one pose, the best stands for all
            alike = np.einsum("aij,bij->ab", turns[order], turns[order]) > 2.9
            order = order[~np.tril(alike, -1).any(axis=1)]
        survivors = survivors or each
        kept = np.concatenate([order[np.linalg.det(turns[order]) * hand > 0][:survivors] for hand in hands])
        turns, shifts, sizes, misfits = turns[kept], shifts[kept], sizes[kept], misfits[kept]
    found = []
    for best in range(len(turns)):
        forward = np.eye(4)
        forward[:3, :3] = sizes[best] * turns[best]
        forward[:3, 3] = shifts[best] - forward[:3, :3] @ centre
        found.append(Registration(np.linalg.inv(forward), float(misfits[best])))
    return sorted(found, key=lambda pose: pose.misfit)


def _starts(points: np.ndarray, target: np.ndarray, hands: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes laid on each other in every order, since a defect can change which is the longest."""
    own, between = principal_axes(points), Rotation.create_group("O").as_matrix()
    # A long bone's two short axes are too alike to go by.
    along = between[np.abs(between[:, 0, 0]) > 0.5] @ Rotation.from_euler("x", 45, degrees=True).as_matrix()
    between, parts = np.concatenate([between, along]), [target]
    lengths, own_length = target @ principal_axes(target)[0], np.ptp(points @ own[0])
    if own_length < 0.7 * np.ptp(lengths):  # one end of a bone, as a scan often has
        ends = target[lengths < lengths.min() + own_length], target[lengths > lengths.max() - own_length]
        parts += [end for end in ends if len(end) > 3]
    turns = [principal_axes(part).T @ between @ np.diag([1, 1, hand]) @ own for part in parts for hand in hands]
    return np.concatenate(turns), np.repeat([part.mean(axis=0) for part in parts], len(hands) * len(between), axis=0)


def _step(arms: np.ndarray, gaps: np.ndarray, facing: np.ndarray, weights: np.ndarray, grows: bool) -> np.ndarray:
    """For each start, the Gauss-Newton step: a rotation vector, a shift and a growth."""
    left, right = 1e-6 * np.eye(7), 0.0
    for direction, share in ((facing, 1.0), *((np.broadcast_to(axis, arms.shape), _SLIDING) for axis in np.eye(3))):
        rows = np.concatenate([np.cross(arms, direction), direction, grows * dot(arms, direction)[..., None]], axis=-1)
        weighted = (rows * (share * weights)[..., None]).mT
        left, right = left + weighted @ rows, right + weighted @ dot(gaps, direction)[..., None]
    step = np.linalg.solve(left, right)[..., 0]
    # While the pose is far off, shrinking to a dot is the quickest way to fit.
    step[:, 6] = step[:, 6].clip(-0.02, 0.02)
    return step
