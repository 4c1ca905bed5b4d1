"""Lining up clouds that come in different frames and units."""

from ..data.cloud import Cloud
from ..geometry.frames import change_of_frame, checked_frame


def to_frame(cloud: Cloud, frame: str, mm_per_unit: float | None = None) -> Cloud:
    """The same anatomy, with its source and normals, in another frame and unit. What is unknown is left as it is."""
    frame = checked_frame(frame)
    if cloud.frame is None:
        cloud = cloud.with_notice(f"It declares no frame, so it was not turned to {frame}, and may not line up.")
    unit = mm_per_unit if cloud.mm_per_unit and mm_per_unit else cloud.mm_per_unit
    scale = cloud.mm_per_unit / unit if cloud.mm_per_unit and unit else 1.0
    if cloud.frame in (None, frame) and scale == 1:
        return cloud
    moved = cloud.moved(change_of_frame(cloud.frame or frame, frame, scale))
    return with_space(
        moved, frame=cloud.frame and frame, mm_per_unit=unit, inferred=cloud.inferred, tagged=cloud.tagged
    )


def with_space(cloud: Cloud, **changes: object) -> Cloud:
    """The cloud and its mesh's vertices, both with these changes to what their coordinates mean."""
    if cloud.source is None:
        return cloud.replace(**changes)
    return cloud.replace(source=cloud.source.with_mesh(lambda mesh: mesh.with_vertices(**changes)), **changes)


def beside(other: Cloud, cloud: Cloud) -> Cloud:
    """In the `cloud`'s frame and unit. Where either file does not say, their coordinates are taken to agree."""
    if other.declared_frame and cloud.declared_frame:
        other = to_frame(other, cloud.declared_frame)
    if other.declared_unit and cloud.declared_unit:
        other = other.moved(change_of_frame("RAS", "RAS", other.declared_unit / cloud.declared_unit))
    return with_space(other, mm_per_unit=cloud.mm_per_unit)
