"""From a segmenter's probabilities to one label a point."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ...anatomy.classes import RIB_LEVELS, VERTEBRAL_LEVELS
from ...anatomy.identity import class_of
from ...geometry.components import rows_by_value
from ...inputs.scenes import BACKGROUND
from ...kernels.cpu.neighbours import nearest
from .inference import Beliefs
from .vertebra_levels import Votes, number

NUMBERING_GUESSED = (
    "Too little of the spine is shown to count from, so the numbers of the vertebrae and ribs may all be off by one or "
    "more. Correct one, and the rest follow."
)
_VERTEBRAE = [f"vertebrae_{level}" for level in VERTEBRAL_LEVELS]
_RIBS = [[f"rib_{side}_{level}" for level in RIB_LEVELS] for side in ("left", "right")]
_FEWEST_LINED = 5
_STRAY_MM, _DISC_MM = 30.0, 16.0


@dataclass(frozen=True, eq=False)
class Outputs:
    """A segmenter's outputs, by name. One of them may be `BACKGROUND`."""

    names: tuple[str, ...]

    @cached_property
    def classes(self) -> list[str]:
        return [class_of(name) or name for name in self.names]

    @cached_property
    def class_codes(self) -> np.ndarray:
        return np.unique(self.classes, return_inverse=True)[1]

    @cached_property
    def background(self) -> int:
        """The code of no structure, which follows the outputs' own if the model has none for it."""
        return self.names.index(BACKGROUND) if BACKGROUND in self.names else len(self.names)

    def columns(self, names: list[str]) -> list[int]:
        return [self.names.index(name) for name in names] if set(names) <= set(self.names) else []


@dataclass(frozen=True, eq=False)
class Decision:
    """For each point: the output that it is given, how likely that is, and how likely that output's class is."""

    codes: np.ndarray
    confidence: np.ndarray
    class_confidence: np.ndarray
    doubt: tuple[str, ...] = ()


outputs_of = lru_cache(maxsize=8)(Outputs)


def decide(beliefs: Beliefs, outputs: Outputs, numbered: bool) -> Decision:
    """The class first and then the structure in it, so that a rib of uncertain number is not taken for lung."""
    codes, confidence, class_confidence = _likeliest(beliefs.probabilities, outputs.class_codes)
    reach = np.linalg.norm((beliefs.xyz.take(beliefs.neighbours[:, 3], axis=0) - beliefs.xyz).T.copy(), axis=0)
    strays = reach > max(_STRAY_MM, 6 * float(np.median(reach)))
    doubt = _number(beliefs, outputs, codes, confidence, class_confidence) if numbered else ()
    codes[strays] = outputs.background
    return Decision(codes, confidence, class_confidence, doubt)


def _likeliest(chances: Tensor, class_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The likeliest output of each point's likeliest class, its probability and that of the class."""
    members = one_hot(torch.from_numpy(class_codes)).float().to(chances.device)
    confidence, codes = chances.max(1)
    class_confidence, split = confidence.clone(), (confidence < 0.97).nonzero()[:, 0]
    doubtful = chances.index_select(0, split)
    best, classes = (doubtful @ members).max(1)
    within = (doubtful * members.T.index_select(0, classes)).max(1)
    codes[split], confidence[split], class_confidence[split] = within.indices, within.values, best
    return codes.cpu().numpy(), confidence.cpu().numpy(), class_confidence.cpu().numpy()


def _number(
    beliefs: Beliefs, outputs: Outputs, codes: np.ndarray, confidence: np.ndarray, class_confidence: np.ndarray
) -> tuple[str, ...]:
    """Number the spine and the ribs in `codes` and `confidence`, and return any doubt."""
    groups = [outputs.columns(names) for names in (_VERTEBRAE, *_RIBS)]
    if not beliefs.offsets.size or not all(groups):
        return ()
    rows = [np.flatnonzero(np.isin(codes, columns)) for columns in groups]
    chances = [beliefs.among(own, columns) + 1e-9 for own, columns in zip(rows, groups, strict=True)]
    to_centre, to_centreline, *_ = (*beliefs.offsets.swapaxes(0, 1), np.zeros_like(beliefs.xyz))
    spine, *sides = (
        Votes(beliefs.xyz[own], beliefs.xyz[own] + offsets[own], p / p.sum(1, keepdims=True))
        for own, p, offsets in zip(rows, chances, (to_centre, to_centreline, to_centreline), strict=True)
    )
    sacrum = beliefs.xyz[np.isin(codes, outputs.columns(["sacrum"]))]
    on_sacrum = bool(len(sacrum) > len(spine.xyz) / 50 > 0) and _gap(sacrum, spine.xyz) < _DISC_MM
    vertebrae, ribs, sure = number(spine, sides, on_sacrum)
    for own, columns, found in zip(rows, groups, (vertebrae, *ribs), strict=True):
        codes[own], confidence[own] = np.array(columns)[found.levels], class_confidence[own] * found.confidence
    return () if sure or len(rows[0]) < len(codes) / 500 else (NUMBERING_GUESSED,)


def _gap(points: np.ndarray, others: np.ndarray) -> float:
    """Between two structures, whatever a few stray points say."""
    return float(np.quantile(np.linalg.norm(others[nearest(others, points, 1)[:, 0]] - points, axis=1), 0.03))


def by_surfaces(codes: np.ndarray, pieces: np.ndarray, each_is_a_structure: bool) -> np.ndarray:
    """Codes with the knowledge of which separate surface each point lies on. Touching ones coincide, and get mixed up.

    A surface that is mostly one structure takes back its points from any that has its own surface elsewhere. One that
    the file says is a structure is named as a whole, unless the model divides it. One that only lines many
    others, as a label for the rest of the body does, gets 0: its voxels are none of theirs.
    """
    tallies = {piece: (rows, np.bincount(codes[rows])) for piece, rows in rows_by_value(pieces).items()}
    at_home = np.zeros(codes.max() + 1)
    for rows, counts in tallies.values():
        at_home[counts.argmax()] += counts.max() * (counts.max() > len(rows) / 2)
    result = codes.copy()
    for rows, counts in tallies.values():
        foreign = (at_home[: len(counts)] > counts) & (counts < counts.max())
        own = counts[~foreign].sum()
        if counts.max() > 0.75 * own and each_is_a_structure:
            result[rows] = counts.argmax()
        elif each_is_a_structure and _lines_others(counts, at_home[: len(counts)] > 0):
            result[rows] = 0
        elif counts.max() > len(rows) / 2:
            result[rows[foreign[codes[rows]]]] = counts.argmax()
    return result


def _lines_others(counts: np.ndarray, has_a_home: np.ndarray) -> bool:
    """Of a surface with so many points of each code, of which 0 is none."""
    named, lined = counts[1:], counts[1:][has_a_home[1:]]
    divided = named.max(initial=0) < counts.sum() / 2 and np.count_nonzero(lined) >= _FEWEST_LINED
    return bool(divided and counts[0] + lined.sum() > 0.85 * counts.sum())
