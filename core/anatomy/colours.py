"""The colours of structures, the same in the viewer and in exports."""

import colorsys
import zlib

import numpy as np

from ..data.cloud import Cloud, Colour
from .classes import CLASSES
from .identity import class_of
from .names import natural, plain_name

UNLABELLED: Colour = (160, 160, 160)
GENERATED: Colour = (255, 0, 255)

_CLASS_COLOURS = {kind.name: tuple(bytes.fromhex(kind.colour[1:])) for kind in CLASSES}
_GOLDEN_RATIO = (5**0.5 - 1) / 2
# Shifts of hue and factors of brightness. Consecutive entries differ strongly, as consecutive ribs touch.
_SHADES = ((0, 1), (0.03, 0.68), (-0.05, 0.92), (0.07, 0.58), (0.05, 0.95), (-0.04, 0.64), (-0.09, 0.84), (0.11, 0.72))


def label_colours(cloud: Cloud) -> dict[int, Colour]:
    """A colour for each label that the cloud names or uses, and for 0."""
    used = [] if cloud.labels is None else np.unique(cloud.labels).tolist()
    colours = {0: UNLABELLED}
    siblings: dict[str, list[int]] = {}
    for label in sorted({*used, *cloud.label_names} - {0}):
        name = cloud.label_names.get(label)
        if name is not None and (kind := class_of(name)):
            siblings.setdefault(kind, []).append(label)
        else:
            colours[label] = _distinct(label if name is None else _number_of(name))
    for kind, labels in siblings.items():
        labels.sort(key=lambda label: (plain_name(cloud.label_names[label]) != kind, natural(cloud.label_names[label])))
        colours |= {label: _shade(_CLASS_COLOURS[kind], rank) for rank, label in enumerate(labels)}
    return dict(sorted((colours | cloud.label_colours).items()))


def point_colours(cloud: Cloud) -> np.ndarray:
    """(N, 3) bytes: each point in the colour of its label."""
    colours = label_colours(cloud)
    labels = np.zeros(len(cloud), np.int64) if cloud.labels is None else cloud.labels
    return np.array(list(colours.values()), np.uint8)[np.searchsorted(list(colours), labels)]


def _number_of(name: str) -> int:
    """Names that differ only in their last number get consecutive numbers, and so hues far apart."""
    stem = name.rstrip("0123456789")
    return zlib.crc32(stem.encode(errors="replace")) % 9973 + int(name[len(stem) :][-6:] or 0)


def _distinct(number: int) -> Colour:
    return _from_hsv(number * _GOLDEN_RATIO, (0.75, 0.5, 0.62)[number % 3], (0.92, 0.76)[number % 2])


def _shade(colour: tuple[int, ...], rank: int) -> Colour:
    hue, saturation, value = colorsys.rgb_to_hsv(*(channel / 255 for channel in colour))
    turn, shade = divmod(rank, len(_SHADES))
    shift, brightness = _SHADES[shade]
    return _from_hsv(hue + shift, saturation + (1 - saturation) * (turn * 0.12 % 0.6), value * brightness)


def _from_hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue
