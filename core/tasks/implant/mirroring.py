"""Mirror and register: one bone laid on another, and how far apart they then are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.cloud import Cloud
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.frames import transformed
from ...geometry.oriented import Oriented, dot
from .bones import Bones
from .template_fit import guide_poses

DISTANCE = "distance_mm"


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
    """Lay `guide` on `bone` from any pose, mirrored if that fits better, and neither bent nor resized.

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
    pose = guide_poses(sample, (vertices, triangles), hands=(-1,) if guide is None else (1, -1))[0]
    vertices = transformed(vertices, pose.affine)
    apart, nearest = sample.tree.query(vertices, eps=0.05)
    heights = dot(vertices - sample.points[nearest], sample.normals[nearest])
    # Close up, the gap to the nearest point is mostly the sample's own spacing, and the height over it is truer.
    distances = np.where(apart < 2 * sample.area**0.5, np.abs(heights), apart).astype(np.float32)
    surface, flags = (vertices, triangles[:, ::-1] if pose.mirrored else triangles), np.ones(len(vertices), bool)
    cloud = bones.as_cloud(surface, label, f"{guides.cloud.name} registered", flags, fields={DISTANCE: distances})
    to_own, to_mm = (np.diag([scale] * 3 + [1]) for scale in (1 / bones.unit, guides.unit))
    return Overlay(cloud, to_own @ pose.affine @ to_mm, pose.mirrored)
