"""What one pane shows, as plain data: points for the scene to draw, and marks to lay over them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ...core.anatomy.colours import Colour
from .placement import WorldPoints
from .skin import Surface


@dataclass(frozen=True, eq=False)
class Dots:
    """`colours` is (N, 4) uint8, with an alpha of 0 for a hidden point. Only dots with a `layer` can be picked.

    `rows` gives each dot's row in that layer's cloud, where they are not all of its points. With a `surface`, that is
    drawn and picked in place of the points that lie on it, in their colours, and their alpha is its opacity.
    """

    placement: WorldPoints
    colours: np.ndarray
    layer: int | None = None
    rows: np.ndarray | None = None
    size: float = 1.0
    backdrop: bool = False
    """Picked only where nothing else is under the cursor."""
    surface: Surface | None = None
    blended: bool = False
    """The colours are a ramp's, and have no borders between them."""

    @property
    def discs(self) -> Dots | None:
        """Those that are drawn as points."""
        return None if self.surface else self

    def showing(self, shown: np.ndarray) -> Dots:
        colours = self.colours.copy()
        colours[:, 3] = np.where(colours[:, 3], colours[:, 3], np.uint8(255)) * shown
        return replace(self, colours=colours)

    def as_backdrop(self, shown: np.ndarray) -> Dots:
        """Specks, dulled towards a grey that stands back in either theme."""
        colours = with_alpha(self.colours[:, :3] // 3 + 48, shown)
        return replace(self, colours=colours, size=0.1, backdrop=True, surface=None)


@dataclass(frozen=True, eq=False)
class Segments:
    """(n, 2, 3) ends in the world, and (n, 3) colours."""

    ends: np.ndarray
    colours: np.ndarray
    width: float = 1.5


@dataclass(frozen=True, eq=False)
class Ball:
    """A sphere in the world. One that is not `placed` only follows the cursor."""

    centre: np.ndarray
    radius: float
    colour: Colour
    placed: bool = False


@dataclass(frozen=True, eq=False)
class Pins:
    """Spots at (n, 3) world positions, `size` pixels across, with `text` beside their middle."""

    positions: np.ndarray
    colour: Colour
    size: float = 8
    text: str = ""


@dataclass(frozen=True, eq=False)
class Outline:
    """A closed line through (n, 2) pixel positions."""

    pixels: np.ndarray


Mark = Segments | Ball | Pins | Outline


@dataclass(frozen=True)
class Key:
    """What the colours mean: a ramp between two captions, named swatches, or both."""

    title: str = ""
    ramp: str | None = None
    low: str = ""
    high: str = ""
    swatches: tuple[tuple[str, Colour], ...] = ()


@dataclass(frozen=True, eq=False)
class Picture:
    dots: dict[str, Dots] = field(default_factory=dict)
    marks: tuple[Mark, ...] = ()
    caption: str = ""
    key: Key | None = None


def with_alpha(colours: np.ndarray | Colour, shown: np.ndarray) -> np.ndarray:
    """The `colours` of `Dots`, from one colour or (N, 3) of them."""
    result = np.empty((len(shown), 4), np.uint8)
    result[:, :3] = colours
    result[:, 3] = shown * np.uint8(255)
    return result


def solid(colours: np.ndarray | Colour, count: int) -> np.ndarray:
    return with_alpha(colours, np.ones(count, bool))
