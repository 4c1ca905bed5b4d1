"""The colours of structures, the same in the viewer and in exports. A name has one colour, however it is spelt."""

import colorsys
import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from .classes import CLASSES
from .identity import identity_of, standard_name
from .names import name_of

Colour = tuple[int, int, int]

UNLABELLED: Colour = (160, 160, 160)
GENERATED: Colour = (255, 0, 255)
_INSTEAD_OF_GENERATED: Colour = (170, 110, 215)

_CLASSES = {kind.name: kind for kind in CLASSES}
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# Shifts of hue and factors of brightness. Consecutive entries differ strongly, as consecutive ribs touch.
_SHADES = ((0, 1), (0.03, 0.68), (-0.05, 0.92), (0.07, 0.58), (0.05, 0.95), (-0.04, 0.64), (-0.09, 0.84), (0.11, 0.72))


def palette(labels: Iterable[int], names: Mapping[int, str], chosen: Mapping[int, Colour]) -> dict[int, Colour]:
    """A colour for each of the labels, and for 0. A `chosen` one wins, unless it would pass for generated."""
    own = {label: colour for label, colour in chosen.items() if not _looks_generated(np.array(colour))}
    return {0: own.get(0, UNLABELLED)} | {k: own.get(k) or colour_of(name_of(k, names)) for k in sorted(labels) if k}


def colour_of(name: str) -> Colour:
    identity, standard = identity_of(name), standard_name(name)
    if identity is None:
        number = _number_of(standard)
        # The hues leave out magenta.
        hue = 0.9 + 0.86 * (number * _GOLDEN_RATIO % 1)
        return _from_hsv(hue, (0.75, 0.5, 0.62)[number % 3], (0.92, 0.76)[number % 2])
    kind = _CLASSES[identity.kind]
    if standard in kind.structures:
        return _shade(kind.colour, kind.structures.index(standard))
    return _shade(kind.colour, 0 if standard == kind.name else 1 + _number_of(standard) % 23)


def as_measured(colours: np.ndarray) -> np.ndarray:
    """A file's own (N, 3) colours, with none that would pass for generated."""
    return np.where(_looks_generated(colours)[:, None], np.array(_INSTEAD_OF_GENERATED, np.uint8), colours)


def _looks_generated(colours: np.ndarray) -> np.ndarray:
    return (colours[..., 0] > 200) & (colours[..., 1] < 70) & (colours[..., 2] > 200)


def _number_of(name: str) -> int:
    """Names that differ only in their last number get consecutive numbers, and so hues far apart."""
    stem = name.rstrip("0123456789")
    return zlib.crc32(stem.encode(errors="replace")) % 9973 + int(name[len(stem) :][-6:] or 0)


def _shade(colour: str, rank: int) -> Colour:
    hue, saturation, value = colorsys.rgb_to_hsv(*(channel / 255 for channel in bytes.fromhex(colour[1:])))
    turn, shade = divmod(rank, len(_SHADES))
    shift, brightness = _SHADES[shade]
    hue = (hue + shift) % 1
    if saturation > 0.5 and 0.77 < hue < 0.93:  # too near the magenta of what is generated
        hue = 0.76 if hue < 0.85 else 0.94
    return _from_hsv(hue, saturation + (1 - saturation) * (turn * 0.12 % 0.6), value * brightness)


def _from_hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue
