"""The bones of a cloud as closed surfaces in millimetres, and the way back to a cloud."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...anatomy.identity import identity_of, is_bone
from ...convert.sampling import POINTS_FOR_ONE_STRUCTURE, sample_mesh
from ...convert.solids import Solid, flags_near, solids_of
from ...data.cloud import Cloud
from ...data.labelling import Labelling
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ...geometry.isosurfaces import Surface, joined
from ...geometry.neighbours import tree_of
from ...geometry.voxels import Grid
from .ct_bone import Scan
from .marking import Marking

_SIZES_MM = (8.0, 2500.0)
_MOST_SEARCHED = 12


class Bones:
    """Each structure is closed when it is first asked for, as a body has a hundred that do not matter."""

    def __init__(self, cloud: Cloud, title: str = "bone", use_ct: bool = False) -> None:
        if not len(cloud):
            raise MedPointsError(f"The {title} has no points.")
        self.cloud, self.title, self.unit = cloud, title, cloud.space.mm
        self._solids: dict[int, Solid] = {}
        self._scan = Scan.of(cloud) if use_ct else None
        self._fine: dict[int, Surface] = {}
        size = self.unit * float(np.ptp(cloud.points, axis=0).max())
        if not _SIZES_MM[0] < size < _SIZES_MM[1]:
            raise MedPointsError(f"The {title} would be {size:.3g} mm long. Say how many millimetres one unit is.")

    def solid(self, label: int) -> Solid:
        if label not in self._solids:
            self._solids[label] = next(solids_of(self.cloud, [label]))
        return self._solids[label]

    def surface(self, label: int) -> Surface:
        solid = self.solid(label)
        return solid.vertices * self.unit, solid.triangles

    def fine_surface(self, label: int) -> Surface:
        """As the CT shows it, if there is one."""
        if label not in self._fine:
            surface = self.surface(label)
            if self._scan and len(surface[1]):
                surface = self._scan.refined(surface, partial(self._is_another, label))
            self._fine[label] = surface
        return self._fine[label]

    def shown_besides(self, label: int, box: np.ndarray, marking: Marking | None) -> Surface | None:
        """The bone that a CT shows in a box, other than this one and what is resected with it."""
        resected = marking.touches if marking and marking.resect else None
        return self._scan and self._scan.other_bone(self.fine_surface(label), box[0], box[1], resected)

    def scan_grid(self, label: int) -> Grid | None:
        """The grid of the structure's image, in millimetres."""
        image, mask = self.cloud.image, self.solid(label).mask
        grid = image.grid if image else mask.grid if mask and mask.grid.header is not None else None
        return grid and grid.moved(np.diag([self.unit] * 3 + [1]))

    def name_of(self, label: int) -> str:
        return self.cloud.labelling.names.get(label, "")

    def candidates(self, marking: Marking | None, structure: str | None) -> list[int]:
        """The structures that may have the defect."""
        labelling = self.cloud.labelling
        labels = labelling.used
        if structure is not None:
            labels = self._named(structure)
            if not labels:
                raise MedPointsError(f"No structure is called {structure!r}.")
        if marking:
            shares = marking.claims(self.cloud.points * self.unit, labelling.ids)
            labels = sorted((label for label in labels if label in shares), key=lambda label: -shares[label])
            if not labels:
                raise MedPointsError(f"The {marking.title} holds none of the bone. It must reach the cut faces.")
        labels = [label for label in labels if is_bone(labelling.name_of(label))] or labels
        if marking and marking.names_one_bone:
            return labels[:1]
        if len(labels) > _MOST_SEARCHED:
            raise MedPointsError(
                f"Any of {len(labels)} structures could have the defect. Name one, or mark it with a small sphere."
            )
        return labels

    def other_side(self, name: str) -> int | None:
        identity = identity_of(name)
        return next(iter(self._named(identity.mirrored().name)), None) if identity and identity.side else None

    def example_of(self, name: str) -> Surface:
        """In a guide of several structures, the one that is this bone's other side or namesake. Failing that, all."""
        other = self.other_side(name)
        labels = [other] if other is not None else self._named(name)[:1] or self.cloud.labelling.used
        surface = joined([self.surface(label) for label in labels])
        if not len(surface[1]):
            raise MedPointsError(f"The {self.title} has too few points to make a surface of.")
        return surface

    def neighbours(self, label: int | None, low: np.ndarray, high: np.ndarray) -> list[Surface]:
        """The structures other than `label` that come near a box, which is in millimetres."""
        points = self.cloud.points * self.unit
        near = np.unique(self.cloud.labelling.ids[((points > low - 10) & (points < high + 10)).all(axis=1)])
        return [surface for other in near.tolist() if other != label and len((surface := self.surface(other))[1])]

    def measured_at(self, label: int, vertices: np.ndarray) -> np.ndarray:
        """Which of these vertices, in millimetres, are the structure's own and were not generated earlier."""
        own = np.isfinite(tree_of(self.fine_surface(label)[0]).query(vertices, distance_upper_bound=1e-6)[0])
        if (earlier := self.solid(label).generated) is not None:
            own[own] = ~flags_near(vertices[own], self.surface(label)[0], earlier)
        return own

    def as_cloud(self, surface: Surface, label: int, name: str, generated: np.ndarray, **details: Any) -> Cloud:
        """A surface in millimetres, as a cloud of one structure in this one's coordinates."""
        own, count = self.cloud.labelling, len(surface[0])
        labelling = None
        if own and label:
            names = {label: own.names[label]} if label in own.names else {}
            table = {"names": names, "colours": {label: own.palette[label]}, "private_names": own.private_names}
            labelling = Labelling.of(np.full(count, label), own.origin_of(label), **table)
        vertices = Cloud(
            surface[0] / self.unit,
            labelling=labelling,
            generated=generated,
            name=name,
            space=self.cloud.space,
            **details,
        )
        return sample_mesh(Mesh.of_triangles(vertices, surface[1]), POINTS_FOR_ONE_STRUCTURE)

    def _is_another(self, label: int, positions: np.ndarray) -> np.ndarray:
        """Whether another bone, or metal, lies at each position. Soft tissue that is as bright was labelled loosely."""
        taken, labelling = np.zeros(len(positions), bool), self.cloud.labelling
        for other, segment in self.cloud.label_map.segments.items() if self.cloud.label_map else ():
            name = labelling.name_of(other)
            if other != label and (is_bone(name) or identity_of(name) is None):
                cells, (low, high) = np.rint(segment.grid.indices(positions / self.unit)), segment.mask.bounds
                near = ((cells >= low) & (cells <= high)).all(axis=1)
                taken[near] |= segment.mask.run_at(cells[near].astype(np.int64)) >= 0
        return taken

    def _named(self, name: str) -> list[int]:
        labelling, identity = self.cloud.labelling, identity_of(name)
        names = {label: labelling.name_of(label) for label in labelling.used}
        return [label for label, own in names.items() if own == name or (identity and identity_of(own) == identity)]
