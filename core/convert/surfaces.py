"""A cloud's whole surface, with the labels that its points have now."""

import numpy as np

from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..data.source import Source
from ..geometry.components import rows_by_value
from ..geometry.neighbours import tree_of
from .solids import solid_mesh, solids_of


def surface_of(cloud: Cloud) -> Mesh:
    """The source's own vertices and faces while the points stand for all of them and no more; else closed solids."""
    source = cloud.source
    if source and source.is_whole and (source.rows >= 0).all():
        return _relabelled(cloud, source)
    return solid_mesh(cloud, list(solids_of(cloud)))


def _relabelled(cloud: Cloud, source: Source) -> Mesh:
    """Each vertex takes the values of the nearest point of its own part, unless no label has changed."""
    mesh, own, now = source.mesh, source.mesh.vertices, cloud.labelling
    space = {name: getattr(cloud, name) for name in ("frame", "mm_per_unit", "inferred", "tagged")}
    same = np.array_equal(now.ids, source.part_of[source.rows]) and bool(now) == bool(own.labelling)
    if same and now.predicted == own.labelling.predicted and bool(cloud.reference) == bool(own.reference):
        return mesh.with_vertices(labelling=own.labelling.replace(names=now.names, colours=now.colours), **space)
    nearest = np.empty(len(own), np.int64)
    for part, vertices in rows_by_value(own.labelling.ids).items():
        sample, rows = source.codes_in(part, np.arange(len(cloud)))
        nearest[vertices] = rows[tree_of(sample).query(own.points[vertices], workers=-1)[1]]
    vertices = own.replace(labelling=now.subset(nearest), reference=cloud.reference.subset(nearest), **space)
    return mesh.replace(vertices=vertices, face_labels=None, masks={})
