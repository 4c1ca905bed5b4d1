"""Making the names on a CT's bones possible together: one body, in which a bone is one piece with one name."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...anatomy.identity import Identity, identity_of
from ...anatomy.proportions import depths_mm
from ...geometry.components import connected, rows_by_value
from ...geometry.neighbours import distances_to, tree_of
from ...geometry.oriented import principal_axes

NO_NAME = -1

_SLACK_MM = 60
_LIMBS = (
    ("clavicle", "scapula", "humerus", "radius", "ulna"),
    ("femur", "patella", "tibia", "fibula", "talus", "calcaneus"),
)
_LEAST_CONFIDENCE = 0.5
_THINNEST_FEMUR_MM, _THINNEST_HUMERUS_MM = 25.0, 15.0
_TOUCH_MM, _FRAGMENT_MM = 8.0, 20.0
_ONE_BONES_CONTACT = 0.05
"""Two sides' names are on one bone if this share of the smaller touches the other. Two ankles may touch too."""


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Points, even by area, in RAS millimetres. Each has a code, which indexes `names` or is `NO_NAME`.

    `confidence` is in its class. `cuts` (n, 6) marks the points at each face of the image.
    """

    xyz: np.ndarray
    codes: np.ndarray
    confidence: np.ndarray
    cuts: np.ndarray
    names: tuple[str, ...]
    links: np.ndarray
    """(2, m): the pairs of named points that touch."""

    @classmethod
    def of(
        cls, xyz: np.ndarray, codes: np.ndarray, confidence: np.ndarray, cuts: np.ndarray, names: tuple[str, ...]
    ) -> "Skeleton":
        named = np.flatnonzero(codes != NO_NAME)
        links = named[tree_of(xyz[named]).query_pairs(_TOUCH_MM, output_type="ndarray").T]
        return cls(xyz, codes, confidence, cuts, names, links)

    @cached_property
    def pieces(self) -> list[np.ndarray]:
        """The rows of each connected run of one name, the weightiest first."""
        alike = self.links[:, np.equal(*self.codes[self.links])]
        groups = rows_by_value(connected(len(self.xyz), *alike)).values()
        return sorted((rows for rows in groups if self.codes[rows[0]] != NO_NAME), key=self.weight, reverse=True)

    @cached_property
    def contacts(self) -> np.ndarray:
        """(pieces, pieces): how many points of the one touch the other."""
        count, piece_of = len(self.pieces), np.zeros(len(self.xyz), np.int64)
        for piece, rows in enumerate(self.pieces):
            piece_of[rows] = piece
        across = self.links[:, np.not_equal(*piece_of[self.links])]
        rows, others = np.divmod(np.unique(across.ravel() * count + piece_of[across[::-1].ravel()]), max(count, 1))
        return np.bincount(piece_of[rows] * count + others, minlength=count**2).reshape(count, count)

    @cached_property
    def identities(self) -> list[Identity]:
        return [identity_of(self.names[self.codes[rows[0]]]) or Identity("") for rows in self.pieces]

    def weight(self, rows: np.ndarray) -> float:
        return float(self.confidence[rows].sum())


def possible_codes(skeleton: Skeleton) -> np.ndarray:
    """A piece whose name is impossible or unlikely joins a far larger bone that it touches, or else gets `NO_NAME`."""
    if not skeleton.pieces:
        return skeleton.codes
    skeleton = replace(skeleton, codes=_one_side_a_limb(skeleton))
    possible = _at_a_possible_height(skeleton)
    possible &= [skeleton.weight(rows) > _LEAST_CONFIDENCE * len(rows) for rows in skeleton.pieces]
    possible &= ~_repeats_a_name(skeleton, possible)
    codes, sizes = skeleton.codes.copy(), np.array([len(rows) for rows in skeleton.pieces])
    for piece in np.flatnonzero(~possible):
        contacts = skeleton.contacts[piece] * (possible & (sizes > 3 * sizes[piece]))
        codes[skeleton.pieces[piece]] = codes[skeleton.pieces[contacts.argmax()][0]] if contacts.any() else NO_NAME
    return codes


def is_one_limb(names: set[str]) -> bool:
    """Then nothing but the shape of these bones shows their side."""
    bones = [identity for name in names if (identity := identity_of(name))]
    return len({bone.side for bone in bones}) == 1 and any(
        {bone.kind for bone in bones} <= set(limb) for limb in _LIMBS
    )


def lone_shaft(xyz: np.ndarray, mm3: float) -> str | None:
    """The class of a tube of bone with no other beside it. A forearm and a lower leg have two, so it is neither."""
    along, *across = principal_axes(xyz) @ (xyz - xyz.mean(0)).T
    radius = np.sqrt(mm3 / np.ptp(along) / np.pi)
    if np.ptp(along) < 5 * radius or not 0.7 < np.median(np.hypot(*across)) / radius < 1.3:
        return None
    return "femur" if radius > _THINNEST_FEMUR_MM / 2 else "humerus" if radius > _THINNEST_HUMERUS_MM / 2 else None


def _one_side_a_limb(skeleton: Skeleton) -> np.ndarray:
    """Bones that are jointed share their side. A lone limb has that of most of its points. Two go by position."""
    codes, pieces, identities = skeleton.codes.copy(), skeleton.pieces, skeleton.identities
    kinds, sizes = np.array([each.kind for each in identities]), np.array([len(rows) for rows in pieces])
    jointed = skeleton.contacts > _ONE_BONES_CONTACT * sizes[:, None] * (kinds == kinds[:, None])
    for bones in _LIMBS:
        own = np.flatnonzero(np.isin(kinds, bones))
        groups = rows_by_value(connected(len(own), *np.nonzero(jointed[np.ix_(own, own)]))).values()
        limbs = sorted((own[group] for group in groups), key=lambda limb: -sizes[limb].sum())
        sides = [_likelier_side(skeleton, limb) for limb in limbs]
        if len(limbs) > 1 and _are_a_pair(
            *({kind: sizes[e][kinds[e] == kind].sum() for kind in bones} for e in limbs[:2])
        ):
            first, second = (np.concatenate([skeleton.xyz[pieces[p], 0] for p in limb]).mean() for limb in limbs[:2])
            sides[:2] = ("left", "right") if first < second else ("right", "left")
        for limb, side in zip(limbs, sides, strict=True):
            for piece in limb:
                codes[pieces[piece]] = skeleton.names.index(replace(identities[piece], side=side).name)
    return codes


def _likelier_side(skeleton: Skeleton, limb: np.ndarray) -> str:
    def support(side: str) -> float:
        return sum(skeleton.weight(skeleton.pieces[piece]) for piece in limb if skeleton.identities[piece].side == side)

    return max(("left", "right"), key=support)


def _are_a_pair(larger: dict[str, int], smaller: dict[str, int]) -> bool:
    """Of two limbs' sizes by bone: whether they have much in common, as two parts of one limb do not."""
    return sum(min(larger[kind], smaller[kind]) for kind in larger) > sum(larger.values()) / 4


def _at_a_possible_height(skeleton: Skeleton) -> np.ndarray:
    """For each piece. The head is put where most of the bone agrees that it is.

    A child is shorter and a knee may be bent, so a bone also fits if it touches one that fits and can lie beside it.
    """
    least, most = np.array([depths_mm(each) for each in skeleton.identities]).T
    heights = np.array([skeleton.xyz[rows, 2].mean() for rows in skeleton.pieces])
    lowest, highest = heights + least - _SLACK_MM, heights + most + _SLACK_MM
    tops = np.arange(lowest.min(), highest.max(), 10)[:, None]
    agreeing = (lowest <= tops) & (tops <= highest)
    support = agreeing @ [skeleton.weight(rows) for rows in skeleton.pieces]
    fits = agreeing[support > 0.99 * support.max()].any(0)
    beside = (skeleton.contacts > 0) & (least[:, None] < most + _SLACK_MM / 2)
    chains = connected(len(fits), *np.nonzero(beside & beside.T))
    return np.isin(chains, chains[fits])


def _repeats_a_name(skeleton: Skeleton, possible: np.ndarray) -> np.ndarray:
    """For each piece: whether a weightier one has its name, and neither a fracture nor the image's edge parts them.

    A rib is let be, since a scanner's round field of view cuts it too.
    """
    repeats, mains = np.zeros(len(possible), bool), {}
    for piece in np.flatnonzero(possible):
        rows = skeleton.pieces[piece]
        main = mains.setdefault(skeleton.codes[rows[0]], rows)
        if main is not rows and skeleton.identities[piece].kind != "rib":
            cut_apart = (skeleton.cuts[rows].any(0) & skeleton.cuts[main].any(0)).any()
            repeats[piece] = not cut_apart and distances_to(skeleton.xyz[main], skeleton.xyz[rows]).min() > _FRAGMENT_MM
    return repeats
