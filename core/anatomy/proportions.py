"""Where each class lies along an adult's body, and how small a whole one can be. All are generous round figures."""

import numpy as np

from .classes import spinal_levels
from .identity import Identity

_CLASSES = {
    # The least and the most depth below the top of the head in mm, and the least ml of one whole structure.
    "adrenal_gland": (480, 600, 1),
    "aorta": (290, 700, 40),
    "autochthon": (100, 830, 100),
    "bladder": (750, 900, 15),
    "brain": (0, 170, 600),
    "calcaneus": (1660, 1750, 30),
    "clavicle": (230, 330, 12),
    "colon": (460, 920, 40),
    "costal_cartilage": (280, 640, 40),
    "duodenum": (510, 690, 15),
    "esophagus": (220, 520, 10),
    "femur": (780, 1300, 200),
    "fibula": (1290, 1700, 25),
    "gallbladder": (480, 660, 2),
    "gluteus": (680, 1000, 25),
    "heart": (340, 520, 250),
    "hip": (660, 900, 150),
    "humerus": (-50, 620, 70),  # an arm may be raised
    "iliac_artery": (650, 900, 5),
    "iliac_vein": (650, 900, 8),
    "iliopsoas": (530, 980, 100),
    "inferior_vena_cava": (420, 720, 20),
    "kidney": (490, 850, 40),  # a transplant lies in the pelvis
    "liver": (420, 690, 600),
    "lung": (250, 580, 100),
    "mandible": (130, 230, 25),
    "pancreas": (500, 650, 20),
    "patella": (1220, 1300, 8),
    "portal_vein": (470, 640, 3),
    "prostate": (830, 920, 8),
    "radius": (-350, 900, 20),
    "rib": (270, 700, 0),
    "sacrum": (700, 860, 80),
    "scapula": (230, 480, 40),
    "skull": (0, 200, 250),
    "small_bowel": (500, 880, 100),
    "spinal_cord": (130, 800, 10),
    "spleen": (440, 630, 30),
    "sternum": (300, 520, 25),
    "stomach": (440, 700, 60),
    "talus": (1660, 1750, 15),
    "thoracic_vessel": (170, 460, 1),
    "thyroid": (220, 300, 3),
    "tibia": (1280, 1700, 120),
    "trachea": (210, 400, 10),
    "ulna": (-350, 900, 20),
    "vertebrae": (145, 705, 5),
}
_SPINE_DEPTHS_MM = (0, 7, 19, 23), (160, 270, 550, 690)
"""Of C1, T1, L1 and L5, by their places along the spine."""
_HALF_A_VERTEBRA_MM, _RIB_FALL_MM = 15, 170


def depths_mm(identity: Identity) -> tuple[float, float]:
    """How far below the top of the head it can lie: at least, and at most."""
    if (place := spinal_levels(identity.kind).get(identity.level)) is None:
        return _CLASSES[identity.kind][:2]
    depth = float(np.interp(place, *_SPINE_DEPTHS_MM))
    return depth - _HALF_A_VERTEBRA_MM, depth + (_RIB_FALL_MM if identity.kind == "rib" else _HALF_A_VERTEBRA_MM)


def least_ml(identity: Identity) -> float:
    """0 for a part, such as a cyst, that is no structure of its own."""
    return _CLASSES[identity.kind][2] * (not identity.part or identity.name == identity.structure)
