"""What a name stands for, however it is written."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from .classes import BONES, CLASSES, STRUCTURE_NAMES, VERTEBRAL_LEVELS
from .names import words_of

_OTHER_SIDE = {"left": "right", "right": "left"}


@dataclass(frozen=True)
class Identity:
    """A class, and as much as the name says of which one: its `part`, such as "upper_lobe", its side and its level."""

    kind: str
    part: str = ""
    side: str = ""
    level: str = ""

    @property
    def is_bone(self) -> bool:
        return self.kind in BONES

    @property
    def structure(self) -> str | None:
        """The shipped structure that this is or lies in: a kidney's cyst counts as that kidney. None for "rib"."""
        holders = [name for name, other in _structures()[self.kind].items() if other.includes(self)]
        return holders[0] if holders else None

    @property
    def name(self) -> str:
        """The one spelling of this identity, which is TotalSegmentator's where it has one."""
        same = [name for name, other in _structures()[self.kind].items() if other == self]
        return same[0] if same else "_".join(filter(None, (self.kind, self.part, self.side, self.level)))

    def mirrored(self) -> Identity:
        return replace(self, side=_OTHER_SIDE.get(self.side, ""))

    def includes(self, other: Identity) -> bool:
        """Whether `other` is this, or says more: "rib" includes "rib_left_3", which does not include "rib_left"."""
        details = (self.part, other.part), (self.side, other.side), (self.level, other.level)
        return self.kind == other.kind and all(ours in ("", theirs) for ours, theirs in details)


@lru_cache(maxsize=4096)
def identity_of(name: str) -> Identity | None:
    """None unless every word is understood, since a word more makes another thing: liver_tumor is not the liver."""
    words = words_of(_TOOLS_PREFIX.sub("", name))
    text = " ".join(_SPELLINGS.get(word, word) for word in words if word not in _FILLERS)
    # A level goes first: the L of L3 is no side.
    text, vertebra = _taken(r"\b([ctls]) (\d+)\b", text) if "rib" not in text.split() else (text, None)
    text, side = _taken(r"\b(left|right|l|r)\b", text)
    text, number = _taken(r"\b(\d+)(?: (?:st|nd|rd|th))?\b", text)
    side = {"l": "left", "r": "right"}.get(side[1][0], "") if side else ""
    rest = frozenset(text.split())
    if number and (region := rest & _REGIONS.keys()):
        return _vertebra(_REGIONS[min(region)], number[1], rest - region)
    if vertebra:
        named = rest or _BARE_LEVEL.search(name)
        return _vertebra(vertebra[1].upper(), vertebra[2], rest) if named and not number else None
    if (found := _stems().get(rest)) is None:
        return None
    if number and not (found.kind == "rib" and 1 <= int(number[1]) <= 13):
        return None
    return replace(found, side=side, level=number[1] if number else found.level)


def class_of(name: str) -> str | None:
    """The class of a structure such as "rib_left_3" or "Left Kidney", or None if no class covers it."""
    identity = identity_of(name)
    return identity and identity.kind


def is_bone(name: str) -> bool:
    return class_of(name) in BONES


def standard_name(name: str) -> str:
    """The same for two spellings of one thing. A name that is not understood loses only its case and separators."""
    identity = identity_of(name)
    return identity.name if identity else "_".join(words_of(name)) or name


def covers(general: str, name: str) -> bool:
    """Whether `name` is the structure that `general` names, or one of those that it names."""
    ours, theirs = identity_of(general), identity_of(name)
    return ours.includes(theirs) if ours and theirs else standard_name(general) == standard_name(name)


def _taken(pattern: str, text: str) -> tuple[str, re.Match[str] | None]:
    return re.sub(pattern, "", text, count=1), re.search(pattern, text)


def _vertebra(region: str, number: str, rest: frozenset[str]) -> Identity | None:
    level = f"{region}{number}"
    if not rest <= {"vertebrae", "spine"}:
        return None
    if region == "S":
        return Identity("sacrum", level) if 1 <= int(number) <= 5 else None
    return Identity("vertebrae", level=level) if level in (*VERTEBRAL_LEVELS, "T13", "L6") else None


@lru_cache(maxsize=1)
def _stems() -> dict[frozenset[str], Identity]:
    """By the words of a name, in any order, once its side and level are taken out."""
    stems = {kind.name: Identity(kind.name) for kind in CLASSES}
    stems |= {name: Identity(kind) for kind, names in _SYNONYMS.items() for name in names.split(", ")}
    for kind, parts in _PARTS.items():
        for part in parts.split(", "):
            stems |= dict.fromkeys((part, f"{kind} {part}"), Identity(kind, part.replace(" ", "_")))
    stems |= {f"{kind} {part}": Identity(kind, part) for kind, part in _NAMED_WITH_THEIR_CLASS}
    stems |= {"atlas": Identity("vertebrae", level="C1"), "axis": Identity("vertebrae", level="C2")}
    return {
        frozenset(_SPELLINGS.get(w, w) for w in words_of(name) if w not in _FILLERS): v for name, v in stems.items()
    }


@lru_cache(maxsize=1)
def _structures() -> dict[str, dict[str, Identity]]:
    by_class: dict[str, dict[str, Identity]] = {kind.name: {} for kind in CLASSES}
    for name in STRUCTURE_NAMES:
        identity = identity_of(name)
        assert identity, name
        by_class[identity.kind][name] = identity
    return by_class


# 3D Slicer's Model_3_liver and Segmentation_liver, and a number that only orders files: 03_liver, but not 3rd_rib.
_TOOLS_PREFIX = re.compile(
    r"(?i)^((model|segment|label)[\W_]*\d+|\d+(?![\W_]*(st|nd|rd|th|rib|left.rib|right.rib)))[\W_]+"
)
# With no word for a vertebra beside it, s0001 or C01 is a subject's id.
_BARE_LEVEL = re.compile(r"(?i)(?<![a-z])[ctl][1-9]")
_FILLERS = {"the", "of", "and", "bone", "os", "gland", "muscle", "model", "segmentation", "seg", "mask", "mesh"}
_REGIONS = {"cervical": "C", "thoracic": "T", "lumbar": "L", "sacral": "S"}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_SPELLINGS = {
    **{word: str(number) for number, word in enumerate(_ORDINALS.split(), 1)},
    **{f"{word}s": word for word in ("kidney", "lung", "rib", "hip", "femur", "clavicle", "cartilage", "vessel")},
    **dict.fromkeys(("vertebra", "vertebras", "vert"), "vertebrae"),
    "lt": "left",
    "rt": "right",
    "vena": "vein",
    "costa": "rib",
    "superior": "upper",
    "inferior": "lower",
}
_SYNONYMS = {
    "adrenal_gland": "adrenalgland, suprarenal",
    "autochthon": "erector spinae",
    "bladder": "urinary bladder",
    "calcaneus": "heel",
    "clavicle": "clavicula",
    "colon": "large bowel, large intestine",
    "esophagus": "oesophagus",
    "gallbladder": "gall bladder",
    "hip": "coxae, coxal, innominate, hemipelvis",
    "iliac_artery": "iliacartery, common iliac artery",
    "iliac_vein": "iliacvena, common iliac vein",
    "inferior_vena_cava": "inferiorvenacava, ivc, postcava",
    "mandible": "mandibula, lower jaw",
    "portal_vein": "portal vein and splenic vein, portalveinandsplenicvein",
    "skull": "cranium",
    "small_bowel": "smallbowel, small intestine",
    "spinal_cord": "spinalcord",
    "vertebrae": "spine",
}
_PARTS = {
    "colon": "rectum",
    "gluteus": "gluteus maximus, gluteus medius, gluteus minimus",
    "heart": "myocardium, atrium, atrial appendage",
    "lung": "upper lobe, middle lobe, lower lobe",
    "thoracic_vessel": "pulmonary vein, pulmonary artery, brachiocephalic trunk, brachiocephalic vein, "
    "subclavian artery, common carotid artery, superior vena cava",
}
# The brain has ventricles too, and any organ may have a cyst.
_NAMED_WITH_THEIR_CLASS = (("heart", "ventricle"), ("kidney", "cyst"))
