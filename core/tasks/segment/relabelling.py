"""Putting a prediction on a cloud without losing what its file or a person said."""

from itertools import count

import numpy as np

from ...anatomy.identity import standard_name
from ...data.cloud import Cloud
from ...data.labelling import Labelling, Origin


def with_prediction(cloud: Cloud, predicted: Labelling) -> Cloud:
    """Labels that came with the cloud become its reference, and a person's stay as they are.

    An earlier prediction is dropped. A structure keeps the number and the colour that the file gives it.
    """
    earlier, reference = cloud.labelling, cloud.reference
    if not earlier.predicted and earlier.ids.any() and not reference:
        reference = earlier.replace(ids=np.where(cloud.is_generated, 0, earlier.ids))
    listed = (
        cloud.source.outline.listed_names
        if cloud.source and not cloud.source.outline.vertices.labelling.predicted
        else {}
    )
    own = earlier.by_person if earlier else np.zeros(len(cloud), bool)
    kept = {label: earlier.name_of(label) for label in np.unique(earlier.ids[own]).tolist() if label}
    taken = listed | dict.fromkeys(reference.used, "") | reference.names | kept
    number_of = {standard_name(name): label for label, name in reversed(taken.items()) if label > 0 and name}
    spare = (label for label in count(1) if label not in taken and label not in predicted.names)
    numbers = {0: 0}
    for label, name in predicted.names.items():
        numbers[label] = number_of.get(standard_name(name)) or (next(spare) if label in taken else label)
    ids = np.array([numbers[label] for label in predicted.used], np.int64)[predicted.places]
    ids[own] = earlier.ids[own]
    names = {numbers[label]: name for label, name in predicted.names.items()} | kept
    chosen = {label: colour for label, colour in earlier.colours.items() if label in kept}
    labelling = Labelling(
        ids,
        np.where(own, np.uint8(Origin.PERSON), np.uint8(Origin.MODEL)),
        dict(sorted(names.items())),
        {label: colour for label, colour in (reference.colours | chosen).items() if label in names},
        None if predicted.confidence is None else np.where(own, np.float32(1), predicted.confidence),
        private_names=earlier.private_names,
    )
    return cloud.replace(labelling=labelling, reference=reference)
