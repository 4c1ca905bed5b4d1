"""Parting the jaw from the skull. The segmenter learnt from labels that count the two as one bone."""

import numpy as np
from scipy import ndimage
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation
from skimage.segmentation import watershed

from ...geometry.isosurfaces import isosurface
from ...geometry.nonrigid_icp import Bend
from ...geometry.oriented import Oriented
from ...geometry.registration import poses
from ...geometry.voxels import Voxels
from ..implant import atlas
from .bone_finding import FoundBone
from .pose import Pose

_TOWARDS_THE_CHIN = np.array([0, 0.6, -0.8])
_NODS = Rotation.from_euler("x", np.arange(-45, 46, 15)[:, None], degrees=True).as_matrix()
_SMALLEST_JAW = 1.5
"""A child's is this many times smaller than the shape model."""
_MOST_MISFIT_MM = 2.6
_BENDS = ((400, 3.0), (400, 2.0), (600, 1.5))
_TEETH_MM, _SLACK_MM = 9.0, 3.0
"""The shape model has no teeth, which reach so far above it, and misses the bone elsewhere by up to so much."""


def part_mandible(labels: np.ndarray, skull: int, jaw: int, found: FoundBone, pose: Pose, present: set[str]) -> None:
    """Give the label `jaw` to the jaw's voxels, in a scan that has the bones that are `present`."""
    if (box := Voxels((labels == skull) | (labels == jaw), np.eye(4)).occupied_box()) is None:
        return
    own, hounsfield = labels[box], found.hounsfield.within(box)
    hounsfield = Voxels(hounsfield.values, block_diag(pose.matrix, 1) @ hounsfield.affine)
    head = (own == skull) | (own == jaw)
    solid = Voxels(head & (found.logits[box] > 0), hounsfield.affine)
    if solid.values.any() and (fitted := _fitted(Oriented.on(isosurface(solid), 3.0, 30_000))):
        own[head] = skull
        own[_jaw_voxels(head, hounsfield, fitted)] = jaw
    elif "vertebrae_C7" in present and "vertebrae_C1" not in present:  # of the head, only the chin reaches so low
        own[head] = jaw


def _fitted(head: Oriented) -> Oriented | None:
    """The shape model's surface as it lies on a skull's, in RAS millimetres. None if the skull has no whole jaw."""
    template = atlas.model("mandible")
    jaw = Oriented.on((template.vertices, template.triangles), 1.0, 2000)
    from_chin = jaw.points.mean(0) - jaw.points[np.argmax(jaw.points @ _TOWARDS_THE_CHIN)]
    chins = head.points[np.argmax(head.points @ (_NODS @ _TOWARDS_THE_CHIN).T, axis=0)]
    face = head[np.linalg.norm(head.points - np.median(chins, axis=0), axis=1) < 150]
    pose = poses(jaw, face, (1,), _SMALLEST_JAW, starts=(_NODS, chins + _NODS @ from_chin))[0]
    if pose.misfit > _MOST_MISFIT_MM:
        return None
    posed = template.moved(np.linalg.inv(pose.affine))
    beside = Oriented.on((posed.vertices, posed.triangles), 1.0, 5000).distances(face.points, 4) < 4
    return Bend(posed, face[beside], _BENDS).surface_points(len(template.vertices))


def _jaw_voxels(skull: np.ndarray, hounsfield: Voxels, jaw: Oriented) -> np.ndarray:
    """Which of the `skull`'s voxels are the jaw's. At the joints, the two part where the CT is darkest."""
    corners = hounsfield.indices(jaw.points)
    box = tuple(slice(max(int(a) - 12, 0), int(b) + 13) for a, b in zip(corners.min(0), corners.max(0), strict=True))
    near = hounsfield.within(box)
    cells = np.argwhere(skull[box])
    positions = near.positions(cells)
    gaps, nearest = jaw.tree.query(positions)
    depths = np.einsum("nd,nd->n", jaw.points[nearest] - positions, jaw.normals[nearest])
    template = atlas.model("mandible")
    _, forward, up = template.vertices[template.triangles[jaw.faces[nearest], 0]].T
    # The fit may put a condyle's top in its socket, so the image decides there.
    in_body, in_condyle = (forward > -5) & (up < 15), (forward < -20) & (up > 35)
    is_jaws = np.where(in_body, gaps < _TEETH_MM, (depths > 1) & ~in_condyle)
    seeds = np.zeros(near.values.shape, np.uint8)
    seeds[*cells.T] = np.select([is_jaws, (gaps > _SLACK_MM) & (depths < 0)], [2, 1])
    pieces = np.empty(seeds.shape, np.int32)
    ndimage.label(watershed(-near.values, seeds, mask=skull[box]) == 2, output=pieces)
    result = np.zeros_like(skull)
    result[box] = pieces == np.bincount(pieces[pieces > 0], minlength=2)[1:].argmax() + 1
    return result
