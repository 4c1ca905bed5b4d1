"""Putting a prediction on a cloud without losing what its file or a person said."""

from collections.abc import Collection
from itertools import count

import numpy as np

from ...anatomy.identity import class_of, covers, identity_of, standard_name
from ...data.cloud import Cloud
from ...data.labelling import Labelling, Origin


def unknown_to(outputs: Collection[str], cloud: Cloud, by_class: bool) -> list[int]:
    """The source's structures that a model with these outputs could only misname, such as a tumour or a cyst."""
    own = cloud.labelling
    named = [label for label in own.used if label and own.has_meaning(label)]

    def is_known(name: str) -> bool:
        if (identity := identity_of(name)) and by_class and identity.part != "cyst":
            name = identity.kind
        # A chamber of the heart lies in a structure that the model has, but that name would lose it.
        is_part = bool(identity and identity.part)
        return any(covers(name, other) or (covers(other, name) and not is_part) for other in outputs)

    unknown = [label for label in named if not is_known(own.name_of(label))]
    # Modelling tools have too many names for a mesh's parts to list, so those are trusted only beside known ones.
    return unknown if cloud.label_map or (cloud.source and len(unknown) < len(named)) else []


def rows_to_show(own: Labelling, unknown: Collection[int]) -> np.ndarray:
    """The model has never seen a tumour or a skin-tight label, and does better without them."""
    return np.flatnonzero(~np.isin(own.ids, [label for label in unknown if class_of(own.name_of(label)) is None]))


def with_prediction(cloud: Cloud, predicted: Labelling, left: Collection[int] = ()) -> Cloud:
    """Labels that came with the cloud become its reference, and a person's stay, as do those that are `left`.

    An earlier prediction is dropped. A structure keeps the number and the colour that the file gives it.
    """
    earlier, reference = cloud.labelling, cloud.reference
    if not earlier.predicted and earlier.ids.any() and not reference:
        reference = earlier.replace(ids=np.where(cloud.is_generated, 0, earlier.ids))
    listed = cloud.label_map.listed_names if cloud.label_map and (reference or not earlier.predicted) else {}
    own = earlier.by_person | np.isin(earlier.ids, list(left))
    kept = {label: earlier.name_of(label) for label in np.unique(earlier.ids[own]).tolist() if label}
    taken = listed | dict.fromkeys(reference.used, "") | reference.names | kept
    number_of = {standard_name(name): label for label, name in reversed(taken.items()) if label > 0 and name}
    spare = (label for label in count(1) if label not in taken and label not in predicted.names)
    numbers = {0: 0}
    for label, name in predicted.names.items():
        numbers[label] = number_of.get(standard_name(name)) or (next(spare) if label in taken else label)
    ids = np.array([numbers[label] for label in predicted.used], np.int64)[predicted.places]
    ids[own] = earlier.ids[own]
    given = set(np.unique(ids[~own]).tolist())
    names = {
        numbers[k]: name for k, name in predicted.names.items() if numbers[k] in given or k not in predicted.counts
    }
    names |= kept
    chosen = {label: colour for label, colour in earlier.colours.items() if label in kept}
    labelling = Labelling(
        ids,
        np.where(own, earlier.origins, np.uint8(Origin.MODEL)),
        dict(sorted(names.items())),
        {label: colour for label, colour in (reference.colours | chosen).items() if label in names},
        None if predicted.confidence is None else np.where(own, np.float32(1), predicted.confidence),
        private_names=earlier.private_names,
    )
    return cloud.replace(labelling=labelling, reference=reference)
