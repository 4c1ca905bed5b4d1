"""The names that follow from one correction: of a side, or of a place in the spine."""

import re
from collections.abc import Mapping
from dataclasses import replace

from .classes import VERTEBRAL_LEVELS
from .identity import Identity, identity_of

_SIDE = re.compile(r"(?i)(?<![a-z])(left|right)(?![a-z])")
_FIRST_THORACIC = VERTEBRAL_LEVELS.index("T1")
_MOST_RIBS = 13


def other_side(name: str) -> str | None:
    """The name of the same structure on the other side, spelt alike where that can be done. None if it has no side."""
    if found := _SIDE.search(name):
        word = "right" if found[0].lower() == "left" else "left"
        word = word.upper() if found[0].isupper() else word.title() if found[0].istitle() else word
        return name[: found.start()] + word + name[found.end() :]
    identity = identity_of(name)
    return identity.mirrored().name if identity and identity.side else None


def renumbered(names: Mapping[int, str], label: int, name: str) -> dict[int, str]:
    """The new names of the vertebrae and ribs if one of them is really `name`. Empty if that is no renumbering.

    One that is pushed past an end of the spine or of the rib cage loses its number.
    """
    old, new = identity_of(names[label]), identity_of(name)
    if not (old and new and old.level and new.level and old.kind == new.kind and new.side in ("", old.side)):
        return {}
    numbered = {key: each for key, text in names.items() if (each := identity_of(text)) and each.level}
    before, after = _spine(any(each.level == "T13" for each in numbered.values())), _spine(new.level == "T13")
    shift, changed = _place(new, after) - _place(old, before), {}
    for key, each in numbered.items():
        place = _place(each, before) + shift
        if each.kind == "rib":
            level = str(number) if 1 <= (number := place - _FIRST_THORACIC + 1) <= _MOST_RIBS else ""
        else:
            level = after[place] if 0 <= place < len(after) else ""
        if level != each.level:
            changed[key] = replace(each, level=level).name
    return changed if label in changed else {}


def _spine(with_t13: bool) -> list[str]:
    lumbar = VERTEBRAL_LEVELS.index("L1")
    return [*VERTEBRAL_LEVELS[:lumbar], *["T13"] * with_t13, *VERTEBRAL_LEVELS[lumbar:], "L6"]


def _place(identity: Identity, spine: list[str]) -> int:
    """A rib has that of its vertebra."""
    return _FIRST_THORACIC + int(identity.level) - 1 if identity.kind == "rib" else spine.index(identity.level)
