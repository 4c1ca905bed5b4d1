"""A cloud's structures piece by piece, with what the segmenter takes each piece for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...analysis.findings import Finding, Move, Problem
from ...analysis.pieces import surrounding
from ...anatomy.identity import Identity, identity_of, standard_name
from ...convert.sampling import POINTS_FOR_MANY_STRUCTURES
from ...data.cloud import Cloud
from ...data.space import Space
from ...geometry.components import rows_by_value
from ...geometry.frames import to_ras
from ...geometry.mask_sampling import sample_masks
from ...geometry.masks import Mask
from ...geometry.neighbours import most_central, spacing_of
from ...geometry.voxelising import on_grid
from ...networks.models import ModelChoice
from ...progress import Progress
from ...runtime.devices import DeviceChoice
from ..segment.segmentation import segment_points

_SPECK_ML = 0.05
_PROBES = 200
_BORDER_VOXELS = 3
"""Image models often leave the outermost voxels of a scan unlabelled."""
_ENOUGH_POINTS = 0.8
"""Of a full sample. If the known structures have fewer, they are sampled again."""


@dataclass(frozen=True, eq=False)
class Piece:
    """Connected voxels of one label or, in a cloud that has none, all of a label. The survey's `rows` lie on it.

    `places` are positions within it, since a small piece may have no row.
    """

    label: int
    mask: Mask | None
    ml: float
    rows: np.ndarray
    places: np.ndarray

    @property
    def edges(self) -> set[int]:
        """Which of the scan's six sides it reaches."""
        if self.mask is None:
            return set()
        low, high = self.mask.bounds
        return {side for side, gap in enumerate((*low, *(self.mask.grid.shape - high - 1))) if gap <= _BORDER_VOXELS}


class Survey:
    """Only the structures whose names are understood take part. The model is shown their surfaces and no label.

    `claims` are what the file calls them, and `actual` what they are found to be. `seen` is the model's name for each
    of the `points`. A check that deals with a piece takes it out of `pieces`, which are the largest first.
    """

    def __init__(self, cloud: Cloud, model: ModelChoice, device: DeviceChoice, progress: Progress) -> None:
        self.cloud, self.name_of = cloud, cloud.labelling.name_of
        self.claims = {k: identity for k in cloud.labelling.used if k and (identity := identity_of(self.name_of(k)))}
        self.masks, self.specks, parts = self._masks(), {}, {}
        for label, mask in self.masks.items():
            piece_of, volumes = mask.pieces()
            kept = (volumes * cloud.space.ml >= _SPECK_ML) | (volumes == volumes.max())
            self.specks[label] = mask.runs(~kept[piece_of])
            parts[label] = mask.runs(kept[piece_of]), piece_of[kept[piece_of]]
        self.points, self.labels = self._sample({label: mask for label, (mask, _) in parts.items()})
        self.opinion, self.is_guessed, self.seen = self._best_opinion(model, device, progress)
        rows_of = rows_by_value(self.labels)
        self.pieces = {k: self._pieces(k, rows_of[k], parts.get(k)) for k in self.claims if k in rows_of}
        self.claims = {label: self.claims[label] for label in self.pieces}
        self.actual = dict(self.claims)
        self._taken: dict[int, list[Mask]] = {label: [] for label in self.claims}

    @property
    def mm(self) -> float:
        return self.cloud.mm_per_unit or self.opinion.space.mm

    @cached_property
    def to_ras(self) -> np.ndarray | None:
        """In millimetres, as the anatomy lies. None if that is not known."""
        return to_ras(self.opinion.frame) * self.mm if self.opinion.frame else None

    def tally(self, rows: np.ndarray) -> Counter[Identity]:
        """The share of these points that the model gives each name."""
        return Counter({seen: count / len(rows) for seen, count in Counter(self.seen[rows]).items() if seen})

    def rows_of(self, label: int) -> np.ndarray:
        return np.flatnonzero(self.labels == label)

    def total_ml(self, label: int) -> float:
        return sum(piece.ml for piece in self.pieces[label])

    def remaining(self, label: int) -> Mask:
        """Its voxels that no finding moves."""
        return self.masks[label].without(Mask.union([Mask.empty(self.masks[label].grid), *self._taken[label]]))

    def is_cut_off(self, label: int) -> bool:
        return any(piece.edges for piece in self.pieces[label])

    def is_cut_across(self, label: int) -> bool:
        """Whether it reaches the top or the bottom of the scan."""
        if self.to_ras is None or label not in self.masks:
            return self.is_cut_off(label)
        upright = np.abs(self.to_ras[2] @ self.masks[label].grid.affine[:3, :3]).argmax()
        return any(side % 3 == upright for piece in self.pieces[label] for side in piece.edges)

    def name_for(self, identity: Identity) -> str:
        """The file's own spelling, if it has one."""
        listed = self.cloud.label_map.listed_names.values() if self.cloud.label_map else ()
        names = (*map(self.name_of, self.claims), *listed)
        return next((name for name in names if standard_name(name) == identity.name), identity.name)

    def heir_of(self, mask: Mask, label: int) -> tuple[int, float]:
        """The known structure that these voxels touch most, and the share of their faces that do so. Else 0 and 0."""
        contacts = {k: mask.contacts(other).sum() for k, other in self._near(mask) if k != label and k in self.claims}
        heir = max(contacts, key=contacts.__getitem__, default=0)
        return (heir, contacts[heir] / (6 * mask.count - mask.contacts(mask).sum())) if contacts.get(heir) else (0, 0.0)

    def nowhere(self, mask: Mask) -> str:
        """The name for voxels that are no structure: none, or that of the rest of the body if they lie in it."""
        return next(
            (self.name_of(k) for k, other in self._near(mask) if k in self._around and mask.contacts(other).any()), ""
        )

    def finding(
        self,
        problem: Problem,
        message: str,
        pieces: Sequence[Piece],
        heirs: Iterable[str] | None = None,
        remedy: str = "",
    ) -> Finding:
        """About these pieces. With voxels and an heir for each, it can be mended, and no other finding moves them."""
        worst, masks = max(pieces, key=lambda piece: piece.ml), [piece.mask for piece in pieces if piece.mask]
        moves = tuple(map(Move, (piece.label for piece in pieces), masks, heirs)) if heirs and masks else ()
        for move in moves:
            self._taken[move.label].append(move.mask)
        position, ml = tuple(most_central(worst.places).tolist()), sum(piece.ml for piece in pieces)
        return Finding(
            self.name_of(worst.label), worst.label, problem, message, position, ml, remedy * bool(moves), moves
        )

    def piece_of(self, label: int, mask: Mask, rows: np.ndarray | None = None) -> Piece:
        firsts, lasts = mask.runs(np.arange(0, len(mask.starts), len(mask.starts) // _PROBES + 1)).run_cells()
        places = mask.grid.positions((firsts + lasts) / 2)
        rows = np.empty(0, np.int64) if rows is None else rows
        return Piece(label, mask, mask.volume * self.cloud.space.ml, rows, places)

    def _best_opinion(
        self, model: ModelChoice, device: DeviceChoice, progress: Progress
    ) -> tuple[Cloud, bool, np.ndarray]:
        """The model can be wrong about the frame too. It overrules the header only if the labels then fit better."""

        def opinion_in(space: Space) -> tuple[Cloud, bool, np.ndarray]:
            bare = Cloud(self.points, space=space)
            cloud, is_guessed = segment_points(bare, by="structure", choice=model, device=device, progress=progress)
            identities = [identity_of(cloud.labelling.name_of(label)) for label in cloud.labelling.used]
            return cloud, is_guessed, np.array(identities, object)[cloud.labelling.places]

        def fit(opinion: tuple[Cloud, bool, np.ndarray]) -> int:
            pairs = Counter(zip(self.labels.tolist(), opinion[2], strict=True))
            return sum(count for (label, seen), count in pairs.items() if seen and self.claims[label].includes(seen))

        space = self.cloud.space
        first = opinion_in(space)
        if space.declared_frame in (None, first[0].frame):
            return first
        return max(first, opinion_in(space.with_frame(space.frame)), key=fit)

    @cached_property
    def _around(self) -> list[int]:
        return surrounding(self.cloud)

    def _near(self, mask: Mask) -> Iterable[tuple[int, Mask]]:
        assert self.cloud.label_map
        for label, segment in self.cloud.label_map.segments.items():
            other = self.masks.get(label) or on_grid(segment.mask, mask.grid)
            if (
                other
                and (other.bounds[0] <= mask.bounds[1] + 1).all()
                and (mask.bounds[0] <= other.bounds[1] + 1).all()
            ):
                yield label, other

    def _masks(self) -> dict[int, Mask]:
        """All on one grid."""
        if (label_map := self.cloud.label_map) is None or (grid := label_map.grid) is None:
            return {}
        return {label: on_grid(each.mask, grid) for label, each in label_map.segments.items() if label in self.claims}

    def _sample(self, masks: dict[int, Mask]) -> tuple[np.ndarray, np.ndarray]:
        points, labels = self.cloud.points, self.cloud.labelling.ids
        kept = np.isin(labels, list(self.claims))
        for label in (label for label, specks in self.specks.items() if specks):
            kept[labels == label] = masks[label].touches(points[labels == label])
        if masks and (
            kept.sum() < _ENOUGH_POINTS * POINTS_FOR_MANY_STRUCTURES or set(masks) - set(labels[kept].tolist())
        ):
            points, places = sample_masks(list(masks.values()), POINTS_FOR_MANY_STRUCTURES, np.random.default_rng(0))
            return points, np.array(list(masks))[places]
        return points[kept], labels[kept]

    def _pieces(self, label: int, rows: np.ndarray, voxels: tuple[Mask, np.ndarray] | None) -> list[Piece]:
        if voxels is None:
            # As much as a cube with that surface holds, which is enough to rank a finding.
            side = np.sqrt(len(rows) / 6) * self._spacing * self.mm
            return [Piece(label, None, float(side**3 / 1000), rows, self.points[rows])]
        mask, piece_of = voxels
        own = piece_of[mask.run_beside(self.points[rows])]
        pieces = [self.piece_of(label, mask.runs(runs), rows[own == k]) for k, runs in rows_by_value(piece_of).items()]
        return sorted(pieces, key=lambda piece: -piece.ml)

    @cached_property
    def _spacing(self) -> float:
        return spacing_of(self.points)
