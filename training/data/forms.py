"""Other surfaces of a labelled subject, as users bring them: fused or thresholded bones, and a skin around it all."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ...core.anatomy.identity import is_bone
from ...core.geometry.isosurfaces import Surface, contour, isosurface
from ...core.geometry.thresholds import closed, coarsened, thresholded
from ...core.geometry.voxelising import voxelised
from ...core.geometry.voxels import Grid, Voxels
from ...core.kernels.cpu.neighbours import nearest
from ...core.networks.bone_finder import STEP_MM
from .prepared import NO_CLASS, SKIN, Structure

_SKIN_STEP_MM = 5.0
_REACH_MM = 3.0
_THRESHOLDS = ((200, 2.0), (150, 0.0), (200, 3.0), (300, 0.0))
"""In HU, each with the radius in mm by which its mask is closed."""
_CLASSES_OF_A_WHOLE_SCAN = 8


def other_forms(structures: list[Structure], ct: Voxels | None) -> Iterator[Structure]:
    """`ct` is the subject's image, in RAS millimetres. Structures of bare points have no inside, and give no forms."""
    rng, solids = np.random.default_rng(0), [part for part in structures if part.normals.any()]
    bones, whole = [part for part in solids if is_bone(part.name)], len({part.kind for part in solids})
    if len(bones) > 1:
        cortex = _occupied([part.points - part.normals * depth / 127 for part in bones for depth in (0.4, 1.1)])
        solid = closed(cortex, 2 * STEP_MM)
        yield from _named("fused", solid, bones, False, rng)
        # Spongy bone and thin cortex fall below a threshold, in patches.
        density = 0.55 * solid.values + 0.4 * cortex.values + 0.3 * _blotches(solid.values.shape, rng) * solid.values
        worn = Voxels(density > 0.6, solid.affine)
        yield from _named("worn", closed(worn, STEP_MM), bones, False, rng)
    if ct is not None:
        image = coarsened(ct, STEP_MM)
        for threshold, radius in _THRESHOLDS:
            mask = closed(thresholded(image, threshold), radius)
            # Where only some structures were labelled, what lies near none may well be another bone.
            yield from _named(f"{threshold} HU, {radius:g} mm", mask, solids, whole >= _CLASSES_OF_A_WHOLE_SCAN, rng)
    if whole >= _CLASSES_OF_A_WHOLE_SCAN:
        inside = _occupied([part.points for part in solids], _SKIN_STEP_MM, 24)
        distance = np.asarray(ndimage.distance_transform_edt(~inside.values, _SKIN_STEP_MM))
        for number, (ball, fat) in enumerate(((70, rng.uniform(10, 20)), (rng.uniform(45, 100), rng.uniform(4, 35)))):
            depth = np.asarray(
                ndimage.distance_transform_edt(ndimage.binary_fill_holes(distance < ball), _SKIN_STEP_MM)
            )
            body = ndimage.gaussian_filter(np.pad(depth > ball - fat, 3).astype(np.float32), 2.0)
            vertices, triangles = contour(body, 0.5)
            skin = Structure.sampled(SKIN, NO_CLASS, inside.positions(vertices - 3), triangles, rng)
            yield skin.replace(form=f"{SKIN} {number}")


def voxel_arrays(surfaces: list[Surface], structures: list[Structure], ct: Voxels | None) -> dict[str, np.ndarray]:
    """What the models on voxels learn from: see `Subject.voxels`. A CT counts only if all its bones are labelled."""
    if not any(is_bone(part.name) for part in structures):
        return {}
    low, high = np.min([part.low for part in structures], axis=0), np.max([part.high for part in structures], axis=0)
    affine = np.diag([STEP_MM] * 3 + [1.0])
    affine[:3, 3] = low + STEP_MM / 2
    if ct is not None:  # on the image's own voxels, where those are of this size
        affine[:3, 3] = ct.affine[:3, 3] + np.ceil((low - ct.affine[:3, 3]) / STEP_MM) * STEP_MM
    grid = Grid(tuple(((high - affine[:3, 3]) // STEP_MM + 1).astype(int).tolist()), affine)
    labels = np.zeros(grid.shape, np.min_scalar_type(len(structures)))
    for number in sorted(range(len(structures)), key=lambda number: is_bone(structures[number].name)):
        for box, inside in voxelised(*surfaces[number], grid).boxes():
            labels[box][inside.values] = number + 1
    if ct is None or len({part.kind for part in structures}) < _CLASSES_OF_A_WHOLE_SCAN:
        return {"labels": labels}
    image = coarsened(ct, STEP_MM)
    to_image = np.linalg.inv(image.affine) @ affine
    return {
        "labels": labels,
        "ct": ndimage.affine_transform(image.values, to_image, 0, grid.shape, np.int16, 1, "nearest"),
    }


def _occupied(clouds: list[np.ndarray], step: float = STEP_MM, margin: int = 4) -> Voxels:
    points = np.concatenate(clouds)
    affine = np.diag([step, step, step, 1.0])
    affine[:3, 3] = points.min(0) - margin * step
    cells = np.rint((points - affine[:3, 3]) / step).astype(int)
    mask = np.zeros(cells.max(0) + margin + 1, bool)
    mask[*cells.T] = True
    return Voxels(mask, affine)


def _blotches(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 1.5)
    return noise / noise.std()


def _named(
    form: str, mask: Voxels, structures: list[Structure], keep_the_rest: bool, rng: np.random.Generator
) -> Iterator[Structure]:
    """The mask's surface, shared among the structures that it lies in or near. A bone has the first claim."""
    if not mask.values.any():
        return
    vertices, triangles = isosurface(mask)
    centres, owners = vertices[triangles].mean(1, np.float32), np.full(len(triangles), NO_CLASS)
    for bones in (False, True):
        if chosen := [number for number, part in enumerate(structures) if is_bone(part.name) == bones]:
            points, normals = (
                np.concatenate([getattr(structures[number], field)[:20_000] for number in chosen])
                for field in ("points", "normals")
            )
            closest = nearest(points, centres, 1)[:, 0]
            distances = np.linalg.norm(points[closest] - centres, axis=1)
            behind = np.einsum("nd,nd->n", points[closest] - centres, normals[closest]) > 64 * distances
            claimed = (distances < _REACH_MM) | (behind & (distances < 30))
            numbers = np.repeat(chosen, [len(structures[number].points[:20_000]) for number in chosen])
            owners[claimed] = numbers[closest[claimed]]
    for owner in np.unique(owners).tolist():
        if (own := triangles[owners == owner]).shape[0] >= 20 and (keep_the_rest or owner != NO_CLASS):
            name, kind = ("", NO_CLASS) if owner == NO_CLASS else (structures[owner].name, structures[owner].kind)
            yield Structure.sampled(name, kind, vertices, own, rng).replace(form=form)
