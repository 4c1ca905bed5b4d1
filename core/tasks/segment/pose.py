"""Finding how a cloud lies in RAS millimetres, and whether it is anatomy at all."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
import torch

from ...anatomy.classes import UNKNOWN
from ...data.cloud import Cloud
from ...data.space import Basis
from ...geometry.frames import FRAMES, TURNS, to_ras
from ...inputs.frame import DENSE_POINTS, frame_view, read_guess
from ...inputs.geometry import Placement, mean
from ...inputs.shapes import SEVERAL
from ...inputs.views import batched
from ...networks.models import load_model
from ..naming import LEAST_TO_NAME, reading_of

_UNITS = {1.0: 1.8, 10.0: 1.5, 1000.0: 1.6}
"""Millimetres, centimetres and metres, each with the factor by which the estimated size may be off."""
_MIRRORED = np.linalg.det(TURNS) < 0
# Log-odds. Of the mirrored frames, users meet z, y, x order and a flipped image axis.
_PRIORS = np.where(_MIRRORED, -2.0, 0) + [{"RAS": 1.5, "LPS": 1.5, "SPL": 2.2, "SAR": 2.2}.get(f, 0) for f in FRAMES]
_TAG_PRIOR = 3.0
_VIEWS = TURNS[::3] * np.where(np.arange(16) % 2, -1, 1)[:, None, None]
_MOST_CANDIDATES = 3
_CANDIDATE_MARGIN = 2.5
_FIT_WEIGHT = 40.0
_SURE_OF_THE_SIDES = 4.0
_CLEAR_LEAD = 0.035
_LEAST_STRETCH = np.log(1.35)
_LEAST_TILT = np.radians(17)
_SMALL = 1.45
"""The segmenter knows adults. A body that seems this many times too small is no adult, even in a short scan."""
_FAR_OFF = 4.0
"""A declared unit is doubted if the anatomy is this many times too large or too small for it. A newborn is not."""

_OBLIQUE = "The cloud lies obliquely, so the model was shown it upright. The coordinates are unchanged."
_STRETCHED = (
    "The axes are on different scales, as voxel indices are: one step is about {} mm. The model was shown the true "
    "shape. Multiply by the voxel size before you measure."
)
_ENLARGED = (
    "The anatomy has about {:.0%} of an adult's size, so the model was shown it enlarged. Unless it is a child's, "
    "check the unit or the voxel size before you measure."
)
_MIRROR = "The anatomy is a mirror image in these coordinates, as columns in z, y, x order are. The frame is {}."
_SIDES_GUESSED = (
    "The shape does not show its left from its right, so it was taken to be {}. If it is not, give the frame."
)
_SIDES_UNCERTAIN = (
    "Left and right are in doubt. Bones do not show them, so they were taken from the file, though its other axes are "
    "wrong. Check them against an organ, and give the frame."
)


@dataclass(frozen=True, eq=False)
class Pose:
    """`matrix` takes offsets in the cloud to RAS millimetres.

    `frame` is None for an oblique cloud, and `mm_per_unit` for one whose size was only estimated from its anatomy.
    `side_notices` are what to tell someone who relies on left and right.
    """

    matrix: np.ndarray = field(default_factory=lambda: np.eye(3))
    frame: str | None = "RAS"
    mm_per_unit: float | None = 1.0
    anatomy: bool = True
    notices: tuple[str, ...] = ()
    side_notices: tuple[str, ...] = ()

    def placement(self, points: np.ndarray, unit_mm: float) -> Placement:
        return Placement(mean(points), unit_mm, self.matrix)

    def mirrored(self) -> "Pose":
        frame = self.frame and self.frame.translate(str.maketrans("LR", "RL"))
        return replace(self, matrix=self.matrix * [[-1], [1], [1]], frame=frame)


class _Guess(NamedTuple):
    axes: np.ndarray
    anatomy: bool
    mm_per_unit: float
    log_stretch: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        """The log-likelihood of each of `FRAMES`, up to a constant."""
        return np.einsum("ij,fij->f", self.axes, TURNS)

    @property
    def turn(self) -> np.ndarray:
        """The likeliest orthogonal matrix. A shape that does not show its handedness is taken not to be mirrored."""
        left, _, right = np.linalg.svd(self.axes * [[0], [1], [1]])
        forward, up = (left[:, :2] @ right[:2])[1:]
        across = np.cross(forward, up)
        return np.array([across * (1 if 2 * self.axes[0] @ across > -2 else -1), forward, up])


class Judge(Protocol):
    """The segmenter's opinion of a pose, for where the frame model hesitates."""

    def confidence(self, pose: Pose) -> float: ...

    def sees_organs(self, pose: Pose) -> bool:
        """Whether there are organs that lie to one side. Nothing else shows a mirror image."""
        ...

    def lead(self, pose: Pose, mirror_image: Pose) -> float:
        """How much surer it is of those organs in the one pose than in the other."""
        ...


def find_pose(cloud: Cloud, sample: np.ndarray, device: torch.device, judge: Judge) -> Pose:
    """The pose of a `sample` of the cloud. The user's word on it wins, and the anatomy's over a file's tag.

    Bones look the same in a mirror, so without organs a tag's left and right stay.
    """
    guess = _guess(sample, np.eye(3), device)
    frame, unit = cloud.space.declared_frame, cloud.space.declared_unit
    odds = np.exp(guess.scores - guess.scores.max())
    # One organ hardly shows which way up it is, and nor does an object. The classifier knows single shapes better.
    sure = guess.anatomy and bool(odds.sum() < 4)
    if not sure and not _is_named(cloud, device):
        return Pose(to_ras(frame or "RAS") * (unit or 1), frame, unit, anatomy=False)

    stretch = np.ones(3)
    if unit is None and guess.anatomy:
        guess, stretch = _unstretched(sample, guess, device)
    unit, notices = _unit(cloud, guess, sure) if (stretch == 1).all() else (None, ())
    sizes = stretch * (unit or guess.mm_per_unit)
    if notices and unit == cloud.space.declared_unit and cloud.space.unit_basis is Basis.TAGGED:
        sizes = stretch * guess.mm_per_unit
    elif unit and sure and _SMALL < guess.mm_per_unit / unit < _FAR_OFF:
        sizes, notices = stretch * guess.mm_per_unit, (*notices, _ENLARGED.format(unit / guess.mm_per_unit))
    if (stretch != 1).any():
        notices += (_STRETCHED.format(" × ".join(f"{size:.2g}" for size in sizes)),)

    scores = guess.scores + _PRIORS
    if frame:
        scores[FRAMES.index(frame)] += _TAG_PRIOR - min(_PRIORS[FRAMES.index(frame)], 0)
    likely = [i for i in np.argsort(-scores)[:_MOST_CANDIDATES] if scores[i] > scores.max() - _CANDIDATE_MARGIN]
    candidates = {Pose(TURNS[i] * sizes, FRAMES[i], unit, notices=notices): scores[i] for i in likely}
    if guess.anatomy and (stretch == 1).all() and _tilt(guess.turn) > _LEAST_TILT:
        turn = _guess(sample, guess.turn, device).turn @ guess.turn
        turn = _guess(sample, turn, device).turn @ turn
        if _tilt(turn) > _LEAST_TILT:
            upright = Pose(turn * sizes, None, unit, notices=(*notices, _OBLIQUE))
            candidates[upright] = max(np.sum(guess.axes * turn), scores.max() - _CANDIDATE_MARGIN)
    best = max(
        candidates, key=lambda pose: candidates[pose] + (len(candidates) > 1 and _FIT_WEIGHT * judge.confidence(pose))
    )
    sides_guessed = bool(abs(2 * guess.axes[0] @ guess.turn[0]) < _SURE_OF_THE_SIDES)
    if frame and best.frame != frame and not judge.sees_organs(best):
        best = best.mirrored() if _swaps_sides(best, frame) else best
        best = best if best.frame == frame else replace(best, side_notices=(_SIDES_UNCERTAIN,))
    elif sides_guessed and sure and judge.sees_organs(best):
        lead = judge.lead(best, twin := best.mirrored())
        best, sides_guessed = twin if lead < -_CLEAR_LEAD else best, abs(lead) < _CLEAR_LEAD
    return _as_declared(cloud, best, sides_guessed, sure)


def _swaps_sides(pose: Pose, frame: str) -> bool:
    """Whether the pose's right is the frame's left. If it lies along another axis, whether it mirrors the frame."""
    turn = pose.matrix / np.linalg.norm(pose.matrix, axis=0) @ to_ras(frame).T
    return bool((turn[0, 0] if abs(turn[0, 0]) > 0.5 else np.linalg.det(turn)) < 0)


def _as_declared(cloud: Cloud, pose: Pose, sides_guessed: bool, sure: bool) -> Pose:
    frame, sizes = cloud.space.declared_frame, np.linalg.norm(pose.matrix, axis=0)
    if frame is None:
        mirrored = np.linalg.det(pose.matrix) < 0
        notices = pose.notices + (_MIRROR.format(pose.frame),) * bool(mirrored and pose.frame and not sides_guessed)
        taken = pose.frame or "no mirror image"
        return Pose(
            pose.matrix, pose.frame, pose.mm_per_unit, True, notices, (_SIDES_GUESSED.format(taken),) * sides_guessed
        )
    if pose.frame is None:  # a patient may lie askew in a scanner whose frame is known
        return Pose(pose.matrix, frame, pose.mm_per_unit, notices=pose.notices)
    if pose.frame == frame:
        return pose
    if sure and cloud.space.frame_basis is Basis.TAGGED:
        overruled = f"The file says that its frame is {frame}, but the anatomy lies in {pose.frame}, which was used."
        notices = (*pose.notices, overruled)
        return Pose(pose.matrix, pose.frame, pose.mm_per_unit, notices=notices, side_notices=pose.side_notices)
    disagrees = f"The frame was given as {frame}, which was used, but the anatomy seems to lie in {pose.frame}."
    return Pose(to_ras(frame) * sizes, frame, pose.mm_per_unit, notices=pose.notices + (disagrees,) * sure)


def _unit(cloud: Cloud, guess: _Guess, sure: bool) -> tuple[float | None, tuple[str, ...]]:
    unit, estimate = cloud.space.declared_unit, guess.mm_per_unit
    found = next((each for each, slack in _UNITS.items() if 1 / slack < estimate / each < slack), None)
    if unit is None:
        points = cloud.points
        sizes = np.abs(points).max(), np.ptp(points, axis=0).max(), np.sqrt(np.einsum("nd,nd->n", points, points).max())
        # A normalised cloud has no unit, though a tall one could be mistaken for one in metres.
        return None if np.isclose(sizes, 1, atol=1e-4).any() else found, ()
    if not sure or 1 / _FAR_OFF < estimate / unit < _FAR_OFF:
        return unit, ()
    shown = f"the anatomy's size suggests {found or estimate:.3g} mm"
    if cloud.space.unit_basis is Basis.GIVEN:
        return unit, (f"One unit was given as {unit:g} mm, which was used, but {shown}.",)
    return found or unit, (f"The file says that one unit is {unit:g} mm, but {shown}, which the model was told.",)


def _unstretched(sample: np.ndarray, guess: _Guess, device: torch.device) -> tuple[_Guess, np.ndarray]:
    """The guess once every axis is on one scale, and the factors that put them there."""
    if np.ptp(guess.log_stretch) < _LEAST_STRETCH:
        return guess, np.ones(3)
    # Pixels are square, so only one axis differs.
    axis = np.eye(3)[np.abs(guess.log_stretch).argmax()]
    amount, better = 0.0, guess
    for _ in range(3):
        amount -= 1.5 * axis @ better.log_stretch
        better = _guess(sample, np.diag(np.exp(amount * axis)), device)
    return (better, np.exp(amount * axis)) if abs(amount) > _LEAST_STRETCH else (guess, np.ones(3))


def _tilt(turn: np.ndarray) -> float:
    """The angle to the nearest frame."""
    alike = TURNS[(np.linalg.det(turn) < 0) == _MIRRORED]
    return float(np.arccos(np.clip((np.einsum("ij,fij->f", turn, alike).max() - 1) / 2, -1, 1)))


def _guess(sample: np.ndarray, matrix: np.ndarray, device: torch.device) -> _Guess:
    """Of the sample as `matrix` turns it, pooled over views in several frames, half of them mirrored."""
    model = load_model("frame", None, device)
    points = Placement(mean(sample), Placement.by_spread(sample).size, matrix).apply(sample)
    count, first = model.config.input_points, np.arange(min(len(points), DENSE_POINTS))
    views = [
        frame_view(points.take(first + count * number, axis=0, mode="wrap") @ turn.T, count)
        for number, turn in enumerate(_VIEWS.astype(np.float32))
    ]
    guess = read_guess(model.infer(*batched(views, device)).cpu())
    # A view that was turned by T and is put right by V says that the cloud is put right by V·T.
    axes = (guess.axes.numpy() @ _VIEWS).mean(0)
    log_stretch = np.einsum("vi,vij->j", guess.log_stretch.numpy(), np.abs(_VIEWS)) / len(_VIEWS)
    radius = Placement.by_spread(points).size * Placement.by_spread(sample).size
    return _Guess(axes, bool(guess.anatomy.mean() > 0), float(guess.log_radius.mean().exp()) / radius, log_stretch)


def _is_named(cloud: Cloud, device: torch.device) -> bool:
    reading = reading_of(load_model("classify", None, device), cloud, wary=False)
    # Two or three structures may be torn between the largest one's class and being several.
    return (
        reading.name != UNKNOWN and reading.probabilities[reading.name] + reading.probabilities[SEVERAL] > LEAST_TO_NAME
    )
