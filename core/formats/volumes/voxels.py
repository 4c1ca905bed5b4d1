"""What every reader of voxels returns, and the parts that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...anatomy.colours import Colour
from ...data.labelling import Origin
from ...data.space import Space
from ...errors import MedPointsError
from ...geometry.voxels import Grid
from ..checks import check_voxels, truncated

_BYTES_AT_ONCE = 1 << 22


@dataclass
class VoxelLayer:
    """Voxels in which no structures overlap. `labels` maps their values to labels; without it, they are the labels."""

    voxels: np.ndarray
    affine: np.ndarray
    labels: dict[int, int] | None = None


@dataclass
class Volume:
    """An image. Unless its header says that it is a segmentation or a CT, its voxels tell. `layers` may be lazy."""

    layers: Iterable[VoxelLayer]
    frame: str | None
    mm_per_unit: float | None = 1.0
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    is_segmentation: bool = False
    is_ct: bool = False
    notices: tuple[str, ...] = ()
    contour_points: int | None = None
    origins: dict[int, Origin] = field(default_factory=dict)
    generated: set[int] = field(default_factory=set)

    @property
    def space(self) -> Space:
        return Space(self.frame, self.mm_per_unit).as_tagged()

    def grid_of(self, layer: VoxelLayer) -> Grid:
        header = layer.affine if self.contour_points is None else None
        return Grid(layer.voxels.shape, layer.affine, header, self.frame, self.mm_per_unit)

    def note_status(self, label: int, status: str) -> None:
        """Take in what `status_of` said of a segment."""
        words = status.upper().split()
        self.origins[label] = next((origin for origin in Origin if origin.name in words), Origin.FILE)
        self.generated |= {label} if "GENERATED" in words else set()


def status_of(origin: Origin, generated: bool) -> str:
    return origin.name.lower() + " generated" * generated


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


def layers_of(voxels: np.ndarray, affine: np.ndarray) -> list[VoxelLayer]:
    """The layers of an array whose first three axes are spatial. Along a fourth, each mask is one structure."""
    if voxels.dtype.kind not in "biuf":
        raise MedPointsError("This is a colour or complex image, not a label map.")
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise MedPointsError("The header is damaged: its voxels have no size.")
    if voxels.ndim < 3:
        raise MedPointsError("This is a 2D image, and a label map has three dimensions.")
    stack = voxels.reshape(*voxels.shape[:3], -1, order="F")
    if stack.shape[3] == 1:
        return [VoxelLayer(stack[..., 0], affine)]
    if _has_channels_first(stack):
        raise MedPointsError(
            f"Its axes are {' × '.join(map(str, voxels.shape))}: the channels come first, as in PyTorch, where the "
            "header places them in space. Save it with the three spatial axes first and the channels last."
        )
    if stack.min() < 0 or stack.max() > 1:
        raise MedPointsError(f"It holds {stack.shape[3]} volumes that are not masks. Save the one that you want.")
    # In a one-hot array, the first channel is the background: it alone has all eight corners.
    first = int(stack[..., 0][np.ix_([0, -1], [0, -1], [0, -1])].all())
    return [VoxelLayer(stack[..., i], affine, {1: i + 1 - first}) for i in range(first, stack.shape[3])]


def _has_channels_first(stack: np.ndarray) -> bool:
    """A structure goes on from one slice to the next, and seldom from one channel to the next."""
    if len(stack) >= stack.shape[3]:
        return False
    inside = stack[:, :: 1 + stack.shape[1] // 32, :: 1 + stack.shape[2] // 32] != 0
    along_first, along_last = inside[1:] & inside[:-1], inside[..., 1:] & inside[..., :-1]
    return bool(np.count_nonzero(along_first) < np.count_nonzero(along_last))
