"""A labelling's structures, as they are listed."""

from dataclasses import dataclass
from typing import NamedTuple

from ...core.analysis.measurements import measure
from ...core.anatomy.colours import Colour
from ...core.data.cloud import Cloud
from ...core.data.edits import Selection
from ...core.data.labelling import Labelling
from ...core.progress import Progress, silent
from .placement import figure


@dataclass(frozen=True)
class ListedStructure:
    label: int
    name: str
    colour: Colour
    count: int


def structures_in(labelling: Labelling | None) -> list[ListedStructure]:
    if not labelling:
        return []
    return [ListedStructure(k, labelling.name_of(k), labelling.palette[k], n) for k, n in labelling.counts.items()]


def prediction_of(cloud: Cloud) -> Labelling | None:
    """A model's labels, with any corrections made to them."""
    return cloud.labelling if cloud.labelling and (cloud.labelling.predicted or cloud.reference) else None


def file_labelling_of(cloud: Cloud) -> Labelling | None:
    return cloud.reference or (None if prediction_of(cloud) else cloud.labelling or None)


def amount_text(cloud: Cloud, chosen: Selection) -> str:
    """Such as "12 voxels (0.04 ml) are"."""
    if isinstance(chosen, dict):
        count, ml = sum(mask.count for mask in chosen.values()), sum(mask.volume for mask in chosen.values()) / 1000
        noun, volume = "voxel", f" ({figure(ml * cloud.space.mm**3)} ml)" * bool(cloud.mm_per_unit)
    else:
        count, noun, volume = len(chosen), "face" if cloud.source else "point", ""
    return f"1 {noun}{volume} is" if count == 1 else f"{count:,} {noun}s{volume} are"


class Volume(NamedTuple):
    ml: float
    estimated: bool = False
    cut_off: bool = False


def volumes_in(cloud: Cloud, progress: Progress = silent) -> dict[int, Volume]:
    """It is instant for a label map, whose voxels need only be counted."""
    if label_map := cloud.label_map:
        ml, segments = cloud.space.ml, label_map.segments
        return {k: Volume(each.mask.volume * ml, cut_off=label_map.is_cut_off(k)) for k, each in segments.items()}
    rows = measure(cloud, progress=progress)
    return {row.label: Volume(row.volume_ml, row.basis == "reconstructed") for row in rows if row.pieces}


def volume_text(volumes: list[Volume]) -> str:
    """Of them all together."""
    mark = "≈ " if any(each.estimated for each in volumes) else "> " * any(each.cut_off for each in volumes)
    return mark + figure(sum(each.ml for each in volumes)) if volumes else ""
