"""Label maps, whatever their format, made into labelled surfaces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...data.cloud import Cloud, Colour, Mesh
from ...errors import MedPointsError
from ...geometry.sampling import isosurface
from ...progress import Progress
from ..checks import check_voxels, truncated

_BYTES_AT_ONCE = 1 << 22


@dataclass
class Layer:
    """Voxels in which no structures overlap. `labels` maps their values to labels; without it, they are the labels."""

    voxels: np.ndarray
    affine: np.ndarray
    labels: dict[int, int] | None = None


@dataclass
class Volume:
    """An image. Unless its header says that it is a segmentation or a CT, its voxels tell. `layers` may be lazy."""

    layers: Iterable[Layer]
    frame: str | None
    mm_per_unit: float | None = 1.0
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    is_segmentation: bool = False
    is_ct: bool = False
    notices: tuple[str, ...] = ()
    contour_points: int | None = None


def read_voxels(stream: Any, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """An array whose first index runs fastest. Memory is touched only as data arrives, whatever the header claimed."""
    data = np.empty(check_voxels(shape) * dtype.itemsize, np.uint8)
    filled = 0
    while filled < len(data):
        if not (arrived := stream.readinto(data[filled : filled + _BYTES_AT_ONCE].data)):
            raise truncated(f"{' × '.join(map(str, shape))} voxels")
        filled += arrived
    # Reaching the end makes a compressed stream verify its checksum.
    stream.read(1)
    return data.view(dtype).reshape(shape, order="F")


def layers_of(voxels: np.ndarray, affine: np.ndarray) -> list[Layer]:
    """The layers of an array whose first three axes are spatial. Along a fourth, each mask is one structure."""
    if voxels.dtype.kind not in "biuf":
        raise MedPointsError("This is a colour or complex image, not a label map.")
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise MedPointsError("The header is damaged: its voxels have no size.")
    if voxels.ndim < 3:
        raise MedPointsError("This is a 2D image, and a label map has three dimensions.")
    stack = voxels.reshape(*voxels.shape[:3], -1, order="F")
    if stack.shape[3] == 1:
        return [Layer(stack[..., 0], affine)]
    if stack.min() < 0 or stack.max() > 1:
        raise MedPointsError(f"It holds {stack.shape[3]} volumes that are not masks. Save the one that you want.")
    # In a one-hot array, the first channel is the background: it alone has all eight corners.
    first = int(stack[..., 0][np.ix_([0, -1], [0, -1], [0, -1])].all())
    return [Layer(stack[..., i], affine, {1: i + 1 - first}) for i in range(first, stack.shape[3])]


def cropped(layer: Layer) -> Layer | None:
    """The box around the voxels that are not 0, or None if there are none."""
    voxels, affine = layer.voxels, layer.affine
    # The slowest axis goes first: its scan is sequential, and leaves little for the other two.
    for axis in np.argsort(np.abs(voxels.strides))[::-1]:
        used = np.flatnonzero(voxels.any(axis=tuple({0, 1, 2} - {int(axis)})))
        if not len(used):
            return None
        voxels = voxels[(slice(None),) * axis + (slice(used[0], used[-1] + 1),)]
        affine = shifted(affine, np.eye(3)[axis] * used[0])
    return Layer(voxels, affine, layer.labels)


def in_memory_order(layer: Layer) -> Layer:
    """The same layer with its last index running fastest, which SciPy walks several times faster."""
    if abs(layer.voxels.strides[0]) < abs(layer.voxels.strides[2]):
        return Layer(layer.voxels.T, layer.affine[:, [2, 1, 0, 3]], layer.labels)
    return layer


def shifted(affine: np.ndarray, start: Any) -> np.ndarray:
    """The affine of the box that begins at the voxel `start`."""
    moved = affine.astype(np.float64)
    moved[:3, 3] += moved[:3, :3] @ np.asarray(start, float)
    return moved


def structure_surfaces(volume: Volume, progress: Progress) -> Mesh | None:
    """Each structure's closed surface, in one labelled mesh. None if the volume is empty."""
    surfaces: list[tuple[int, np.ndarray, np.ndarray]] = []
    for layer in filter(None, map(cropped, volume.layers)):
        for share, value, mask, affine in _masks(layer):
            label = value if layer.labels is None else layer.labels.get(value)
            if label is not None:
                done = len(surfaces) / max(len(volume.names), len(surfaces) + 1) if layer.labels else share
                progress(done, f"Tracing {volume.names.get(label, 'surfaces')}")
                surfaces.append((label, *isosurface(mask, affine)))
    if not surfaces:
        return None
    labels, points, triangles = zip(*surfaces, strict=True)
    counts = [len(part) for part in points]
    vertices = Cloud(
        np.concatenate(points),
        np.repeat(labels, counts),
        {label: name for label, name in volume.names.items() if label in labels or volume.is_segmentation},
        label_colours={k: colour for k, colour in volume.colours.items() if k in labels or volume.is_segmentation},
        frame=volume.frame,
        mm_per_unit=volume.mm_per_unit,
        notices=volume.notices,
    )
    if empty := [name for label, name in vertices.label_names.items() if label not in labels]:
        vertices = vertices.with_notice(f"These structures enclose nothing, and have no points: {', '.join(empty)}.")
    starts = np.cumsum(counts) - counts
    corners = np.concatenate([part.ravel() + start for part, start in zip(triangles, starts, strict=True)])
    return Mesh(vertices, corners, np.full(len(corners) // 3, 3), contour_points=volume.contour_points)


def _masks(layer: Layer) -> Iterator[tuple[float, int, np.ndarray, np.ndarray]]:
    """For each positive value: the share of values done, the value, its mask cut to its box, and that box's affine."""
    from scipy import ndimage

    layer = in_memory_order(layer)
    voxels, affine = layer.voxels, layer.affine
    if voxels.dtype.kind == "f":
        voxels = np.rint(np.nan_to_num(voxels, posinf=0, neginf=0))
    highest = int(voxels.max())
    if highest < 1:
        return
    if highest > 65535:
        # Atlases number their regions in the millions, and find_objects keeps a slot for every number.
        values = np.union1d(voxels[voxels > 0], [0])
        voxels = np.searchsorted(values, voxels)
    else:
        values = np.arange(highest + 1)
        if voxels.dtype.kind != "u":
            voxels = voxels.clip(0).astype(np.min_scalar_type(highest))
    boxes = [(index, box) for index, box in enumerate(ndimage.find_objects(voxels), 1) if box is not None]
    for done, (index, box) in enumerate(boxes):
        yield done / len(boxes), int(values[index]), voxels[box] == index, shifted(affine, [s.start for s in box])
