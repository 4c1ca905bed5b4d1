"""Which structure a mask applies to. It needs no model, so the viewer can ask at every move of the mouse."""

import numpy as np
from numpy.typing import ArrayLike

from ...anatomy.identity import identity_of
from ...data.cloud import Cloud
from ...data.regions import Plane, Sphere
from ...errors import MedPointsError


def structure_under(cloud: Cloud, centre: ArrayLike, structure: str | int | None = None) -> np.ndarray:
    """The points of the structure that is nearest to a mask's centre. In a cloud with no labels, that is all."""
    return cloud.labelling.ids == label_under(cloud, centre, structure)


def label_under(cloud: Cloud, centre: ArrayLike, structure: str | int | None = None) -> int:
    """The nearest structure's label. Given a `structure`, only those with that name or label count."""
    ids, distances = cloud.labelling.ids, Sphere(centre, 1).distances(cloud.points)
    distances[~np.isin(ids, labels_of(cloud, structure))] = np.inf
    return int(ids[distances.argmin()])


def labels_of(cloud: Cloud, structure: str | int | None) -> list[int]:
    """Those with this name, or this one, or all. In a label map, points whose voxels were erased are no structure."""
    present = [label for label in cloud.labelling.used if not cloud.label_map or label in cloud.label_map.segments]
    if structure is None:
        return present
    wanted = [structure] if isinstance(structure, int | np.integer) else cloud.require_named(structure)
    if not (labels := [label for label in present if label in wanted]):
        raise MedPointsError(f"{cloud.name} has no structure with the label {structure}.")
    return labels


def scan_edge(cloud: Cloud, structure: str | int) -> tuple[int, Plane]:
    """The label of the one structure of this name that is cut off, and the edge of its image that cuts it most."""
    labels, label_map = labels_of(cloud, structure), cloud.label_map
    if label_map is None:
        raise MedPointsError(f"{cloud.name} is no label map, so it has no edge. Give the plane at which it was cut.")
    cut = [label for label in labels if label_map.is_cut_off(label)]
    if len(cut) != 1:
        names = " and ".join(map(cloud.labelling.name_of, cut or labels))
        raise MedPointsError(
            f"{names} are cut off. Name one." if cut else f"The image's edge does not cut off {names}."
        )
    return cut[0], label_map.edges_of(cut[0])[0]


def is_tried_beyond_planes(name: str) -> bool:
    """Whether it is one of the organs on which fills beyond a scan's edge were measured. "kidney" may be both."""
    organ = identity_of(name)
    return bool(
        organ and not organ.part and (organ.kind in ("liver", "spleen") or (organ.kind == "kidney" and organ.side))
    )
