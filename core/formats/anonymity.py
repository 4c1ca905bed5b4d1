"""Keeping an input's file name, which is often a patient's name or number, out of what is exported."""

from ..anatomy.identity import identity_of
from ..anatomy.names import name_of
from ..data.cloud import Cloud
from ..data.labelling import Labelling


def anonymous(cloud: Cloud) -> Cloud:
    """Without its name, its notices, which may quote files, and any label's name that was its file's."""
    labelling, reference = _without_private_names(cloud.labelling), _without_private_names(cloud.reference)
    return cloud.replace(labelling=labelling, reference=reference, name="cloud", notices=())


def _without_private_names(labelling: Labelling) -> Labelling:
    """Of 4711_liver, the liver stays."""
    if not labelling.private_names:
        return labelling
    names = dict(labelling.names)
    for label, name in labelling.names.items():
        if name in labelling.private_names:
            identity = identity_of(name)
            names[label] = identity.name if identity else name_of(label, {})
    return labelling.replace(names=names, private_names=frozenset())
