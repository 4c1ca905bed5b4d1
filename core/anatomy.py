"""The classes that the shipped models know."""

import re
from dataclasses import dataclass

UNKNOWN = "unknown"


@dataclass(frozen=True)
class AnatomyClass:
    """`prefixes` begin the TotalSegmentator names that the class merges; `medpoints_ids` are its ids in MedPointS."""

    name: str
    colour: str
    prefixes: tuple[str, ...]
    medpoints_ids: tuple[int, ...]
    bone: bool = False


CLASSES = (
    AnatomyClass("adrenal_gland", "#f5c518", ("adrenal_gland",), (1,)),
    AnatomyClass("aorta", "#e6261f", ("aorta",), (2,)),
    AnatomyClass("autochthon", "#a65e4e", ("autochthon",), (3,)),
    AnatomyClass("bladder", "#e8d44d", ("urinary_bladder",), (4,)),
    AnatomyClass("brain", "#f2b5c4", ("brain",), (5,)),
    AnatomyClass("clavicle", "#7fd1c7", ("clavicula",), (10, 43), bone=True),
    AnatomyClass("colon", "#c98a3b", ("colon", "rectum"), (11,)),
    AnatomyClass("costal_cartilage", "#8fb8de", ("costal_cartilages",), ()),
    AnatomyClass("duodenum", "#4fb06d", ("duodenum",), (13,)),
    AnatomyClass("esophagus", "#d16ba5", ("esophagus",), (14,)),
    AnatomyClass("femur", "#9fc5a8", ("femur",), (16,), bone=True),
    AnatomyClass("gallbladder", "#2f8f3a", ("gallbladder",), (17,)),
    AnatomyClass("gluteus", "#b8705f", ("gluteus",), (18,)),
    AnatomyClass("heart", "#c2185b", ("heart", "atrial_appendage"), (19,)),
    AnatomyClass("hip", "#e6d7a8", ("hip",), (20,), bone=True),
    AnatomyClass("humerus", "#b5a1e0", ("humerus",), (21,), bone=True),
    AnatomyClass("iliac_artery", "#ff6347", ("iliac_artery",), (22,)),
    AnatomyClass("iliac_vein", "#3f6fd8", ("iliac_vena",), (23,)),
    AnatomyClass("iliopsoas", "#8e5a9e", ("iliopsoas",), (24,)),
    AnatomyClass("inferior_vena_cava", "#2a62e0", ("inferior_vena_cava",), (25,)),
    AnatomyClass("kidney", "#d9772b", ("kidney",), (26,)),
    AnatomyClass("liver", "#9c3f2e", ("liver",), (27,)),
    AnatomyClass("lung", "#f0a3a3", ("lung",), (28,)),
    AnatomyClass("pancreas", "#f7dc8f", ("pancreas",), (30,)),
    AnatomyClass("portal_vein", "#21b5d6", ("portal_vein",), (31,)),
    AnatomyClass("prostate", "#3aa79b", ("prostate",), ()),
    AnatomyClass("rib", "#ece4cf", ("rib_",), (12, 45), bone=True),
    AnatomyClass("sacrum", "#a3b86c", ("sacrum", "vertebrae_S1"), (42,), bone=True),
    AnatomyClass("scapula", "#c3d68b", ("scapula",), (46,), bone=True),
    AnatomyClass("skull", "#d8d2c0", ("skull",), (), bone=True),
    AnatomyClass("small_bowel", "#f29e8e", ("small_bowel",), (32,)),
    AnatomyClass("spinal_cord", "#5fe0a0", ("spinal_cord",), ()),
    AnatomyClass("spleen", "#7b4fb0", ("spleen",), (33,)),
    AnatomyClass("sternum", "#f2a93b", ("sternum",), (), bone=True),
    AnatomyClass("stomach", "#e87fb0", ("stomach",), (34,)),
    AnatomyClass(
        "thoracic_vessel",
        "#6a5ae0",
        ("pulmonary_", "brachiocephalic", "subclavian", "common_carotid", "superior_vena_cava"),
        (44,),
    ),
    AnatomyClass("thyroid", "#38a169", ("thyroid_gland",), (36,)),
    AnatomyClass("trachea", "#4fd0e8", ("trachea",), (37,)),
    AnatomyClass("vertebrae", "#cdb56a", ("vertebrae_C", "vertebrae_T", "vertebrae_L"), (40,), bone=True),
)
CLASS_NAMES = tuple(kind.name for kind in CLASSES)


def plain_name(structure: str) -> str:
    """A name without the differences of case and separator that people type: "Left Kidney" is "left_kidney"."""
    return re.sub(r"[\W_]+", "_", structure).strip("_").lower()


def class_of(structure: str) -> str | None:
    """The class of a structure such as "rib_left_3" or "Left Kidney", or None if no class covers it."""
    name = re.sub(r"^(left|right)_(.+)", r"\2_\1", plain_name(structure))
    for kind in CLASSES:
        if name == kind.name or name.startswith((f"{kind.name}_", *(prefix.lower() for prefix in kind.prefixes))):
            return kind.name
    return None
