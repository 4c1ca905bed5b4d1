"""What a cloud's points were drawn from, and its surface with their labels."""

import numpy as np

from ..geometry.isosurfaces import Surface, joined
from ..geometry.neighbours import nearest_alike
from ..threads import threaded
from .label_map import LabelMap, Segment
from .mesh import Mesh
from .point_set import PointSet

Source = LabelMap | Mesh


def labelled_mesh(source: Source, cloud: PointSet) -> Mesh:
    """Its vertices have the cloud's names, colours and space, and the confidence and the reference of its points."""
    if isinstance(source, LabelMap):
        surfaces, flags = zip(*threaded(Segment.traced, source.segments.values()), strict=True)
        mesh = mesh_of_structures(cloud, list(source.segments), list(surfaces), list(flags))
        return _with_values_of(cloud, mesh) if cloud.labelling.predicted else mesh
    own, mesh = source.vertices, source.with_vertices(space=cloud.space, name=cloud.name, notices=())
    pairs = (own.labelling, cloud.labelling), (own.reference, cloud.reference)
    if source.corrected is None and all((bool(a), a.predicted) == (bool(b), b.predicted) for a, b in pairs):
        labelling, reference = (
            a.replace(names=b.names, colours=b.colours, private_names=b.private_names) for a, b in pairs
        )
        return mesh.with_vertices(labelling=labelling, reference=reference)
    return _with_values_of(cloud, mesh.replace(face_labels=source.labels if cloud.labelling else None))


def mesh_of_structures(
    cloud: PointSet, labels: list[int], surfaces: list[Surface], generated: list[np.ndarray | None]
) -> Mesh:
    """Some of a cloud's structures, each with vertices of its own, of which those flagged are `generated`."""
    (vertices, triangles), sizes, own = joined(surfaces), [len(each) for each, _ in surfaces], cloud.labelling
    labelling = own.replace(
        ids=np.repeat(labels, sizes),
        origins=np.repeat(np.array(list(map(own.origin_of, labels)), np.uint8), sizes),
        confidence=None,
        names={label: name for label, name in own.names.items() if label in labels or label not in own.counts},
        colours={label: own.palette[label] for label in labels if label in own.palette and label},
    )
    flags = [np.zeros(size, bool) if each is None else each for each, size in zip(generated, sizes, strict=True)]
    flagged = np.concatenate(flags) if any(each is not None for each in generated) else None
    points = PointSet(vertices, labelling=labelling, generated=flagged, space=cloud.space, name=cloud.name)
    return Mesh.of_triangles(points, triangles)


def _with_values_of(cloud: PointSet, mesh: Mesh) -> Mesh:
    labels = mesh.vertices.labelling.ids
    nearest = nearest_alike(cloud.points, cloud.labelling.ids, mesh.vertices.points, labels)
    labelling, reference = cloud.labelling.subset(nearest).replace(ids=labels), cloud.reference.subset(nearest)
    if mesh.reference:
        reference = reference.replace(ids=mesh.reference.vertices.labelling.ids)
    return mesh.with_vertices(labelling=labelling, reference=reference)
