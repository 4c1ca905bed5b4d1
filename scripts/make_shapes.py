"""Build resources/shapes, the shape models of `implant`, from the `train` subjects of an anatomy folder.

    python scripts/make_shapes.py ANATOMY [hip] [mandible] [femur]

ANATOMY has a subjects.csv of `file` and `split`, and label maps with a labels.json beside them or folders of meshes.
"""

import csv
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array

from medpoints import load
from medpoints.core.geometry.closing import closed_surface
from medpoints.core.geometry.frames import transformed
from medpoints.core.geometry.isosurfaces import Surface, isosurface, volume_gradient
from medpoints.core.geometry.neighbours import tree_of
from medpoints.core.geometry.nonrigid_icp import Bend, Template
from medpoints.core.geometry.oriented import Oriented, dot, unit
from medpoints.core.geometry.registration import poses
from medpoints.core.geometry.voxels import Voxels
from medpoints.core.tasks.implant import atlas
from medpoints.core.tasks.implant.fields import depth_in, grid_around, traced

VERTICES, MOST_MODES = 5000, 30
STEPS = ((300, 4.0), (300, 3.0), (400, 2.0), (400, 1.5), (700, 1.0), (700, 0.7))
LEAST_HEIGHT_MM = {"hip": 165, "mandible": 40, "femur": 85}
"""Less than this is a bone that the scan cut short."""
FIRST = {"hip": "s0004", "mandible": "0522c0014", "femur": "bodyparts3d"}
"""The subject whose mesh the others are matched to."""
UNBROKEN = {"001": "hip_right", "002": "hip_right", "003": "hip_right", "004": "hip_right", "005": "hip_left"}
"""The side of each fractured pelvis that shows no displaced fragment."""
WORST_FIT_MM = 1.2


def examples(folder: Path, name: str) -> Iterator[tuple[str, Surface, Oriented, bool]]:
    """Each bone's subject, its surface, points on that away from the scan's edge, and whether it is all there."""
    with (folder / "subjects.csv").open() as lines:
        files = [folder / row["file"] for row in csv.DictReader(lines) if row["split"] == "train"]
    for path in files:
        # The meshes' two sides are mirror copies.
        if (file := path / f"{name}_left.ply").is_file() and (mesh := load(file).mesh):
            surface = closed_surface(mesh.vertices.points, mesh.triangles())[0]
            yield path.name, surface, Oriented.on(surface, 1.0, 30_000), True
        elif path.is_file():
            names = json.loads((path.parent / "labels.json").read_text())
            labels = [int(label) for label, title in names.items() if title.split("_")[0] == name]
            if path.parent.name == "fractured-pelves":
                labels = [label for label in labels if names[str(label)] == UNBROKEN[path.name[:3]]]
            if labels:
                yield from _traced(path, labels, name)


def _traced(path: Path, labels: list[int], name: str) -> Iterator[tuple[str, Surface, Oriented, bool]]:
    image = nibabel.Nifti1Image.load(path)
    values = np.asarray(image.dataobj)
    for label in labels:
        voxels = Voxels(values == label, np.array(image.affine))
        if (box := voxels.occupied_box()) is None:
            continue
        voxels = voxels.within(box)
        pieces = ndimage.label(voxels.values)[0]
        surface = isosurface(Voxels(pieces == np.bincount(pieces.ravel())[1:].argmax() + 1, voxels.affine))
        points, heights = Oriented.on(surface, 1.0, 30_000), surface[0][:, 2]
        if np.ptp(heights) > LEAST_HEIGHT_MM[name]:
            whole = name == "mandible" or (name == "hip" and box[2].start > 1)
            yield path.name, surface, points if whole else points[points.points[:, 2] > heights.min() + 8], whole


def remeshed(surface: Surface) -> Surface:
    """Even triangles: traced on a coarse grid, and relaxed."""
    area = Oriented.on(surface, 1.0, 2000).area * 2000
    grid = grid_around(surface[0], 8.0, step=(1.45 * area / VERTICES) ** 0.5)
    vertices, triangles = traced(depth_in(surface, grid) + 0.3, grid)
    for _ in range(3):
        vertices = relaxed(vertices, triangles)
    return vertices, triangles


def neighbour_mean(values: np.ndarray, triangles: np.ndarray, times: int = 1) -> np.ndarray:
    links = coo_array((np.ones(triangles.size), (triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()))).tocsr()
    for _ in range(times):
        values = links @ values / links.sum(axis=1)[:, None]
    return values


def relaxed(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    normals, pull = unit(volume_gradient(vertices, triangles)), neighbour_mean(vertices, triangles) - vertices
    return vertices + 0.5 * (pull - normals * dot(pull, normals)[:, None])


def matched(shape: Template, bone: Oriented, whole: bool, hand: int) -> np.ndarray | None:
    """The shape's vertices on the bone, taken back to the shape's own pose and size. None if they do not fit."""
    target = Oriented.on((shape.vertices, shape.triangles), 1.0, 20_000)
    # One end of a femur says little of its length.
    pose = poses(bone, target, (hand,) if hand else (1, -1), atlas.LARGEST_RATIO if whole else 1.1)[0]
    bend = Bend(shape.moved(pose.affine), bone, STEPS)
    if bend.misses.mean() > WORST_FIT_MM:
        return None
    vertices, triangles = bend.vertices(), bend.shape.triangles
    theirs = np.c_[bone.points, 3 * bone.normals]
    tree = tree_of(theirs)
    for smoothing in (30, 15, 8, 4, 2, 1):  # pulled both ways, so that a tip is neither left out nor left over
        ours = np.c_[vertices, 3 * unit(volume_gradient(vertices, triangles))]
        far, onto = tree.query(ours, eps=0.5, distance_upper_bound=np.inf if whole else 5)
        pulls = np.c_[bone.points[onto % len(bone)] - vertices, np.ones(len(vertices))] * np.isfinite(far)[:, None]
        back = tree_of(ours).query(theirs[:VERTICES], eps=0.5)[1]
        np.add.at(pulls, back, np.c_[bone.points[:VERTICES] - vertices[back], np.ones(len(back))])
        pulls = neighbour_mean(pulls, triangles, smoothing)
        vertices = vertices + pulls[:, :3] / (pulls[:, 3:] + 0.05)
    return aligned(transformed(vertices, np.linalg.inv(pose.affine)), shape.vertices)


def aligned(vertices: np.ndarray, onto: np.ndarray) -> np.ndarray:
    ours, theirs = vertices - vertices.mean(axis=0), onto - onto.mean(axis=0)
    left, _, right = np.linalg.svd(ours.T @ theirs)
    return ours @ left @ right * np.linalg.norm(theirs) / np.linalg.norm(ours) + onto.mean(axis=0)


def build(folder: Path, name: str) -> None:
    bones = list(examples(folder, name))
    vertices, triangles = remeshed(next(bone[1] for bone in bones if bone[0].startswith(FIRST[name])))
    shape = Template(vertices - vertices.mean(axis=0), triangles, atlas.between_people(vertices), 2 * atlas.STRETCH)
    # The first round only frees the mean of its first subject's quirks.
    for chosen, hands in ((bones[:10], (0,)), (bones, (1, -1) if name in atlas.SYMMETRIC else (0,))):
        fits = [(bone[0], matched(shape, *bone[2:], hand)) for bone in chosen for hand in hands]
        stack = np.array([fit for _, fit in fits if fit is not None])
        mean = stack.mean(axis=0)
        _, sizes, modes = np.linalg.svd((stack - mean).reshape(len(stack), -1), full_matrices=False)
        modes = (sizes[:, None] * modes / (len(stack) - 1) ** 0.5)[: min(MOST_MODES, len(stack) - 1)]
        shape = Template(mean, triangles, shape.scales, shape.stretch, modes.T.reshape(len(mean), 3, -1))
        print(f"{name}: {len(stack)} of {len(fits)} fits, of", *sorted({who for who, fit in fits if fit is not None}))
    assert shape.modes is not None
    np.savez_compressed(
        atlas.FOLDER / f"{name}.npz",
        mean=shape.vertices.astype(np.float32),
        triangles=triangles.astype(np.uint16),
        modes=(np.round(shape.modes * 128) / 128).astype(np.float16),
    )


if __name__ == "__main__":
    for each in sys.argv[2:] or atlas.NAMES:
        build(Path(sys.argv[1]), each)
