"""The shipped shape models, and which of them a bone is."""

from functools import cache

import numpy as np

from ....resources import ROOT
from ...geometry.booleans import to_manifold
from ...geometry.gaussian_process import Scales
from ...geometry.nonrigid_icp import Bend, Template
from ...geometry.oriented import Oriented
from ...geometry.registration import Registration, poses
from ...geometry.sampling import triangle_areas

FOLDER = ROOT / "shapes"
NAMES = ("hip", "mandible", "femur")
SYMMETRIC = ("mandible",)
STRETCH = 0.03
LARGEST_RATIO = 1.3

_TRIAL = ((300, 4.0), (300, 3.0), (300, 2.0), (300, 1.5), (300, 1.5))
_SURE_MM, _MOST_MISFIT_MM, _MOST_MISSED_MM = 2.5, 3.3, 1.3
_LEAST_SHARE = 0.2


def between_people(vertices: np.ndarray) -> Scales:
    """How two people's bones differ. A large bone bends further, and over a greater length."""
    size = _size(vertices)
    return (0.035 * size, size), (0.9, 20.0), (0.35, 6.0)


@cache
def model(name: str) -> Template:
    with np.load(FOLDER / f"{name}.npz") as stored:
        mean, modes = stored["mean"].astype(float), stored["modes"].astype(float)
        return Template(mean, stored["triangles"].astype(np.int64), between_people(mean), STRETCH, modes)


def least_volume(name: str) -> float:
    """Of an adult's whole bone."""
    return to_manifold(model(name).vertices, model(name).triangles).volume() / LARGEST_RATIO**3


def recognised(intact: Oriented) -> tuple[str, Template] | None:
    """The model that fits this surface, posed on it, if any does."""
    found = []
    for name in sorted(NAMES, key=lambda name: abs(np.log(_size(model(name).vertices) / _size(intact.points)))):
        shape = model(name)
        if not 0.2 < _size(intact.points) / _size(shape.vertices) < 1.1 * LARGEST_RATIO:
            continue
        target = Oriented.on((shape.vertices, shape.triangles), 1.0, 20_000)
        fits = poses(intact, target, (1,) if name in SYMMETRIC else (1, -1), LARGEST_RATIO)
        if fits[0].misfit < _MOST_MISFIT_MM:
            trial = likeliest(intact, shape, fits)[1]
            # A small part must fit more closely: loosely, a collarbone is the body of a jaw, and any rod is a shaft.
            share = len(intact) * intact.area / triangle_areas(trial.shape.vertices, trial.shape.triangles).sum()
            if share > _LEAST_SHARE and trial.misses.mean() < _MOST_MISSED_MM * min(share, 1) ** 0.5:
                found.append((trial.solution.surprise, name, trial.shape))
        if found and fits[0].misfit < _SURE_MM:
            break
    return min(found, key=lambda each: each[0])[1:] if found else None


def likeliest(intact: Oriented, shape: Template, fits: list[Registration]) -> tuple[Registration, Bend]:
    """The pose from which the shape has least to bend. Unbent, a femur without its head fits either hand."""
    close = [pose for pose in fits if pose.misfit <= 1.4 * fits[0].misfit]
    trials = [(pose, Bend(shape.moved(pose.affine), intact, _TRIAL)) for pose in close]
    return min(trials, key=lambda trial: trial[1].solution.surprise)


def _size(points: np.ndarray) -> float:
    return float(np.linalg.norm(points.std(axis=0)))
