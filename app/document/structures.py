"""A labelling's structures, as they are listed."""

from dataclasses import dataclass

from ...core.anatomy.colours import Colour
from ...core.data.cloud import Cloud
from ...core.data.labelling import Labelling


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
