"""Mirror and register: one bone laid on another, and how far apart they then are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.frames import transformed
from ...geometry.oriented import Oriented
from ...geometry.registration import poses
from .bones import Bones

DISTANCE = "distance_mm"
_CLEARLY_BETTER = 0.9


@dataclass(frozen=True, eq=False)
class Overlay:
    """`cloud` is the guide's surface in the bone's coordinates, flagged as generated, since it was not measured there.

    Its field `distance_mm` is to the bone's surface. `affine` took the guide there.
    """

    cloud: Cloud
    affine: np.ndarray
    mirrored: bool

    @property
    def distances(self) -> np.ndarray:
        return self.cloud.fields[DISTANCE]


def mirror_and_register(bone: Any, guide: Any = None, *, structure: str | None = None) -> Overlay:
    """Lay `guide` on `bone` from any pose, neither bent nor resized.

    It is mirrored if it is named as the other side, or if that fits clearly better.
    With no guide, it is the other side in the same cloud or else the bone's own mirror image.
    """
    bones = Bones(as_cloud(bone))
    label, *rest = bones.candidates(None, structure)
    if rest:
        raise MedPointsError(f"The cloud has {len(rest) + 1} structures. Name the one to lay the guide on.")
    name, own = bones.cloud.labelling.name_of(label), bones.surface(label)
    if not len(own[1]):
        raise MedPointsError("The bone has too few points to make a surface of.")
    guides = bones if guide is None else Bones(as_cloud(guide), "guide")
    vertices, triangles = guides.example_of(name)
    sample = Oriented.on(own, 0.5, 300_000)
    fits = poses(sample, Oriented.on((vertices, triangles), 1.0, 20_000), (-1,) if guide is None else (1, -1))
    # A jaw fits its own mirror image, so a near tie goes to what the names say.
    expected = guides.other_side(name) is not None
    pose = min(fits, key=lambda fit: fit.misfit * (_CLEARLY_BETTER if fit.mirrored == expected else 1))
    vertices = transformed(vertices, pose.affine)
    distances = sample.gaps(vertices).astype(np.float32)
    surface, flags = (vertices, triangles[:, ::-1] if pose.mirrored else triangles), np.ones(len(vertices), bool)
    cloud = bones.as_cloud(surface, label, f"{guides.cloud.name} registered", flags, fields={DISTANCE: distances})
    to_own, to_mm = (np.diag([scale] * 3 + [1]) for scale in (1 / bones.unit, guides.unit))
    return Overlay(cloud, to_own @ pose.affine @ to_mm, pose.mirrored)
