"""Lining up clouds and images that come in different frames and units."""

from dataclasses import replace

import numpy as np

from ..data.cloud import Cloud
from ..data.image import Image
from ..data.space import Space
from ..geometry.frames import change_of_frame, checked_frame


def to_frame(cloud: Cloud, frame: str, mm_per_unit: float | None = None) -> Cloud:
    """The same anatomy, with its source and normals, in another frame and unit. What is unknown is left as it is."""
    frame, space = checked_frame(frame), cloud.space
    if cloud.frame is None:
        cloud = cloud.with_notice(f"It declares no frame, so it was not turned to {frame}, and may not line up.")
    unit = mm_per_unit if cloud.mm_per_unit and mm_per_unit else cloud.mm_per_unit
    scale = space.mm / unit if unit else 1.0
    if cloud.frame in (None, frame) and scale == 1:
        return cloud
    space = space.with_frame(cloud.frame and frame, space.frame_basis).with_unit(unit, space.unit_basis)
    return cloud.moved(change_of_frame(cloud.frame or frame, frame, scale)).replace(space=space)


def beside(other: Cloud, cloud: Cloud) -> Cloud:
    """In the `cloud`'s frame and unit. Where either file does not say, their coordinates are taken to agree."""
    ours, theirs = cloud.space, other.space
    if theirs.declared_frame and ours.declared_frame:
        other = to_frame(other, ours.declared_frame)
    if theirs.declared_unit and ours.declared_unit:
        other = other.moved(change_of_frame("RAS", "RAS", theirs.mm / ours.mm))
    return other.replace(mm_per_unit=cloud.mm_per_unit)


def over_image(cloud: Cloud, image: Image) -> Cloud | None:
    """The cloud with the scan that its label map was drawn on. None unless they have the same voxels.

    Their headers decide, since a frame that was given or inferred since then has moved neither of them.
    """
    if cloud.label_map is None or (own := cloud.label_map.grid) is None:
        return None
    theirs = image.grid
    assert own.header is not None and theirs.header is not None
    scale = Space(mm_per_unit=theirs.mm_per_unit).mm / Space(mm_per_unit=own.mm_per_unit).mm
    turn = change_of_frame(theirs.frame, own.frame, scale) if theirs.frame and own.frame else np.eye(4)
    placed = own.affine @ np.linalg.inv(own.header) @ turn @ theirs.header
    image = replace(image, grid=replace(theirs, affine=placed), space=cloud.space)
    if own.reindexing(image.grid) is None:
        return None
    # Two patients' scans can share a lattice, and then do not share their place in it.
    if any(image.grid.holding(each.mask.corners()) is not image.grid for each in cloud.label_map.segments.values()):
        return None
    return cloud.replace(source=cloud.label_map.replace(image=image))
