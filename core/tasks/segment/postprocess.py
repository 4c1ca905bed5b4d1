"""From a segmenter's probabilities to one label a point."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ...anatomy.classes import CLASS_NAMES, RIB_LEVELS, STRUCTURE_NAMES, VERTEBRAL_LEVELS
from ...anatomy.identity import class_of
from ...geometry.components import rows_by_value
from ...inputs.scenes import BACKGROUND
from ...kernels.cpu.neighbours import nearest
from .inference import DensePrediction
from .vertebra_levels import Votes, number

_SIXTH_LUMBAR = "vertebrae_L6"
_VERTEBRAE = [f"vertebrae_{level}" for level in VERTEBRAL_LEVELS]
_RIBS = [[f"rib_{side}_{level}" for level in RIB_LEVELS] for side in ("left", "right")]
_FEWEST_LINED = 5
_STRAY_MM, _DISC_MM = 30.0, 16.0


class Guess(Enum):
    """Why sides or numbers may well be wrong. The value is what to tell the user."""

    NO_LANDMARK = (
        "Too little of the spine is shown to count from, so the numbers of the vertebrae and ribs may all be off by "
        "one or more. Correct one, and the rest follow."
    )
    ALONE = "With nothing around it, a structure's side and number are a guess from its shape. Check them."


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
    def coded(self) -> tuple[str, ...]:
        """What a point's code stands for: an output, or what only the steps after the network can give."""
        return tuple(dict.fromkeys((*self.names, BACKGROUND, _SIXTH_LUMBAR)))

    @property
    def background(self) -> int:
        return self.coded.index(BACKGROUND)

    def labels(self, by: str | None, shipped: bool) -> tuple[np.ndarray, dict[int, str]]:
        """The label of each code, and the labels' names."""
        wanted = [class_of(name) or name for name in self.coded] if by == "class" else self.coded
        ours = CLASS_NAMES if by == "class" else (*STRUCTURE_NAMES, _SIXTH_LUMBAR)
        vocabulary = tuple(dict.fromkeys((*ours, *(n for n in wanted if n != BACKGROUND)) if shipped else wanted))
        ids = [vocabulary.index(name) + 1 if name in vocabulary and name != BACKGROUND else 0 for name in wanted]
        return np.array(ids), dict(enumerate(vocabulary, 1))

    def columns(self, names: list[str]) -> list[int]:
        return [self.names.index(name) for name in names] if set(names) <= set(self.names) else []


@dataclass(frozen=True, eq=False)
class Decision:
    """For each point: its code, how likely that is, and how likely its class is."""

    codes: np.ndarray
    confidence: np.ndarray
    class_confidence: np.ndarray
    guess: Guess | None = None


outputs_of = lru_cache(maxsize=8)(Outputs)


def decide(prediction: DensePrediction, outputs: Outputs, numbered: bool) -> Decision:
    """The class first and then the structure in it, so that a rib of uncertain number is not taken for lung."""
    codes, confidence, class_confidence = _likeliest(prediction.probabilities, outputs.class_codes)
    reach = np.linalg.norm((prediction.xyz.take(prediction.neighbours[:, 3], axis=0) - prediction.xyz).T.copy(), axis=0)
    strays = reach > max(_STRAY_MM, 6 * float(np.median(reach)))
    guess = _number(prediction, outputs, codes, confidence, class_confidence) if numbered else None
    codes[strays] = outputs.background
    return Decision(codes, confidence, class_confidence, guess)


def _likeliest(probabilities: Tensor, class_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The likeliest output of each point's likeliest class, its probability and that of the class."""
    members = one_hot(torch.from_numpy(class_codes)).float().to(probabilities.device)
    confidence, codes = probabilities.max(1)
    class_confidence, split = confidence.clone(), (confidence < 0.97).nonzero()[:, 0]
    uncertain = probabilities.index_select(0, split)
    best, classes = (uncertain @ members).max(1)
    within = (uncertain * members.T.index_select(0, classes)).max(1)
    codes[split], confidence[split], class_confidence[split] = within.indices, within.values, best
    return codes.cpu().numpy(), confidence.cpu().numpy(), class_confidence.cpu().numpy()


def _number(
    prediction: DensePrediction,
    outputs: Outputs,
    codes: np.ndarray,
    confidence: np.ndarray,
    class_confidence: np.ndarray,
) -> Guess | None:
    """Number the spine and the ribs, in `codes` and `confidence`."""
    groups = [outputs.columns(names) for names in (_VERTEBRAE, *_RIBS)]
    if not prediction.offsets.size or not all(groups):
        return None
    rows = [np.flatnonzero(np.isin(codes, columns)) for columns in groups]
    probabilities = [prediction.among(own, columns) + 1e-9 for own, columns in zip(rows, groups, strict=True)]
    to_centre, to_centreline, *_ = (*prediction.offsets.swapaxes(0, 1), np.zeros_like(prediction.xyz))
    spine, *sides = (
        Votes(prediction.xyz[own], prediction.xyz[own] + offsets[own], p / p.sum(1, keepdims=True))
        for own, p, offsets in zip(rows, probabilities, (to_centre, to_centreline, to_centreline), strict=True)
    )
    sacrum = prediction.xyz[np.isin(codes, outputs.columns(["sacrum"]))]
    on_sacrum = bool(len(sacrum) > len(spine.xyz) / 50 > 0) and _gap(sacrum, spine.xyz) < _DISC_MM
    vertebrae, ribs, counted = number(spine, sides, on_sacrum)
    groups[0].append(outputs.coded.index(_SIXTH_LUMBAR))
    for own, columns, found in zip(rows, groups, (vertebrae, *ribs), strict=True):
        codes[own], confidence[own] = np.array(columns)[found.levels], class_confidence[own] * found.confidence
    return None if counted or len(rows[0]) < len(codes) / 500 else Guess.NO_LANDMARK


def _gap(points: np.ndarray, others: np.ndarray) -> float:
    """Between two structures, whatever a few stray points say."""
    return float(np.quantile(np.linalg.norm(others[nearest(others, points, 1)[:, 0]] - points, axis=1), 0.03))


def by_surfaces(codes: np.ndarray, surfaces: np.ndarray, each_is_a_structure: bool) -> np.ndarray:
    """Codes with the knowledge of which separate surface each point lies on. Touching ones coincide, and get mixed up.

    A surface that is mostly one structure takes back its points from any that has its own surface elsewhere. One that
    the file says is a structure is named as a whole, unless the model divides it. One that only lines many
    others, as a label for the rest of the body does, gets 0: its voxels are none of theirs.
    """
    tallies = [(rows, np.bincount(codes[rows])) for rows in rows_by_value(surfaces).values()]
    at_home = np.zeros(codes.max() + 1)
    for rows, counts in tallies:
        at_home[counts.argmax()] += counts.max() * (counts.max() > len(rows) / 2)
    result = codes.copy()
    for rows, counts in tallies:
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
