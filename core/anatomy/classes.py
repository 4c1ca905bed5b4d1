"""The classes that the shipped models know, and their structures by TotalSegmentator's names."""

from dataclasses import dataclass

UNKNOWN = "unknown"
VERTEBRAL_LEVELS = tuple(
    f"{region}{n}" for region, count in (("C", 7), ("T", 12), ("L", 5)) for n in range(1, count + 1)
)
"""From the skull down."""
RIB_LEVELS = tuple(map(str, range(1, 13)))


@dataclass(frozen=True)
class AnatomyClass:
    """`medpoints_ids` are the class's ids in MedPointS."""

    name: str
    colour: str
    structures: tuple[str, ...]
    medpoints_ids: tuple[int, ...] = ()
    bone: bool = False


def _pair(*stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}_{side}" for stem in stems for side in ("left", "right"))


_RIBS = tuple(f"{stem}_{level}" for stem in _pair("rib") for level in RIB_LEVELS)
_LOBES = (*_pair("lung_upper_lobe", "lung_lower_lobe"), "lung_middle_lobe_right")
_VESSELS = (
    *("pulmonary_vein", "brachiocephalic_trunk", "superior_vena_cava"),
    *_pair("subclavian_artery", "common_carotid_artery", "brachiocephalic_vein"),
)

CLASSES = (
    AnatomyClass("adrenal_gland", "#f5c518", _pair("adrenal_gland"), (1,)),
    AnatomyClass("aorta", "#e6261f", ("aorta",), (2,)),
    AnatomyClass("autochthon", "#a65e4e", _pair("autochthon"), (3,)),
    AnatomyClass("bladder", "#e8d44d", ("urinary_bladder",), (4,)),
    AnatomyClass("brain", "#f2b5c4", ("brain",), (5,)),
    AnatomyClass("calcaneus", "#d9b38c", _pair("calcaneus"), bone=True),
    AnatomyClass("clavicle", "#7fd1c7", _pair("clavicula"), (10, 43), bone=True),
    AnatomyClass("colon", "#c98a3b", ("colon",), (11,)),
    AnatomyClass("costal_cartilage", "#8fb8de", ("costal_cartilages",)),
    AnatomyClass("duodenum", "#4fb06d", ("duodenum",), (13,)),
    AnatomyClass("esophagus", "#d16ba5", ("esophagus",), (14,)),
    AnatomyClass("femur", "#9fc5a8", _pair("femur"), (16,), bone=True),
    AnatomyClass("fibula", "#9db4e0", _pair("fibula"), bone=True),
    AnatomyClass("gallbladder", "#2f8f3a", ("gallbladder",), (17,)),
    AnatomyClass("gluteus", "#b8705f", _pair("gluteus_maximus", "gluteus_medius", "gluteus_minimus"), (18,)),
    AnatomyClass("heart", "#c2185b", ("heart",), (19,)),
    AnatomyClass("hip", "#e6d7a8", _pair("hip"), (20,), bone=True),
    AnatomyClass("humerus", "#b5a1e0", _pair("humerus"), (21,), bone=True),
    AnatomyClass("iliac_artery", "#ff6347", _pair("iliac_artery"), (22,)),
    AnatomyClass("iliac_vein", "#3f6fd8", _pair("iliac_vena"), (23,)),
    AnatomyClass("iliopsoas", "#8e5a9e", _pair("iliopsoas"), (24,)),
    AnatomyClass("inferior_vena_cava", "#2a62e0", ("inferior_vena_cava",), (25,)),
    AnatomyClass("kidney", "#d9772b", _pair("kidney"), (26,)),
    AnatomyClass("liver", "#9c3f2e", ("liver",), (27,)),
    AnatomyClass("lung", "#f0a3a3", _LOBES, (28,)),
    AnatomyClass("mandible", "#a8cfd6", ("mandible",), bone=True),
    AnatomyClass("pancreas", "#f7dc8f", ("pancreas",), (30,)),
    AnatomyClass("patella", "#f0b27a", _pair("patella"), bone=True),
    AnatomyClass("portal_vein", "#21b5d6", ("portal_vein_and_splenic_vein",), (31,)),
    AnatomyClass("prostate", "#3aa79b", ("prostate",)),
    AnatomyClass("radius", "#8fcf9a", _pair("radius"), bone=True),
    AnatomyClass("rib", "#ece4cf", _RIBS, (12, 45), bone=True),
    AnatomyClass("sacrum", "#a3b86c", ("sacrum",), (42,), bone=True),
    AnatomyClass("scapula", "#c3d68b", _pair("scapula"), (46,), bone=True),
    AnatomyClass("skull", "#d8d2c0", ("skull",), bone=True),
    AnatomyClass("small_bowel", "#f29e8e", ("small_bowel",), (32,)),
    AnatomyClass("spinal_cord", "#5fe0a0", ("spinal_cord",)),
    AnatomyClass("spleen", "#7b4fb0", ("spleen",), (33,)),
    AnatomyClass("sternum", "#f2a93b", ("sternum",), bone=True),
    AnatomyClass("stomach", "#e87fb0", ("stomach",), (34,)),
    AnatomyClass("talus", "#86c5b5", _pair("talus"), bone=True),
    AnatomyClass("thoracic_vessel", "#6a5ae0", _VESSELS, (44,)),
    AnatomyClass("thyroid", "#38a169", ("thyroid_gland",), (36,)),
    AnatomyClass("tibia", "#e3cf8f", _pair("tibia"), bone=True),
    AnatomyClass("trachea", "#4fd0e8", ("trachea",), (37,)),
    AnatomyClass("ulna", "#e0b98f", _pair("ulna"), bone=True),
    AnatomyClass("vertebrae", "#cdb56a", tuple(f"vertebrae_{level}" for level in VERTEBRAL_LEVELS), (40,), bone=True),
)
CLASS_NAMES = tuple(kind.name for kind in CLASSES)
STRUCTURE_NAMES = tuple(name for kind in CLASSES for name in kind.structures)
BONES = frozenset(kind.name for kind in CLASSES if kind.bone)


def spinal_levels(kind: str) -> dict[str, int]:
    """The levels that a class has, each with its place along the spine. A rib's is that of its vertebra."""
    places = {level: place for place, level in enumerate(VERTEBRAL_LEVELS)}
    return {"vertebrae": places, "rib": {level: places[f"T{level}"] for level in RIB_LEVELS}}.get(kind, {})
