"""One set of labels over a cloud's points, and where each label came from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from ..anatomy.colours import Colour, palette
from ..anatomy.identity import identity_of
from ..anatomy.names import is_placeholder, name_of
from ..errors import MedPointsError

_TABLE_LIMIT = 1 << 20


class Origin(IntEnum):
    """Exports store these numbers."""

    FILE = 0
    MODEL = 1
    PERSON = 2


@dataclass(frozen=True, eq=False)
class Labelling:
    """An id and an `Origin` for each point, with the ids' names and colours. 0 is unlabelled.

    One that is not `assigned` is false, and all its ids are 0: its cloud has no labels.
    `private_names` were taken from a file's name, which may be a patient's, and so are left out of exports.
    """

    ids: np.ndarray
    origins: np.ndarray
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    confidence: np.ndarray | None = None
    assigned: bool = True
    private_names: frozenset[str] = frozenset()

    @classmethod
    def blank(cls, count: int) -> Labelling:
        return cls(np.broadcast_to(np.int64(0), count), np.broadcast_to(np.uint8(0), count), assigned=False)

    @classmethod
    def of(cls, ids: np.ndarray, origin: Origin = Origin.FILE, **details: Any) -> Labelling:
        return cls(ids, np.broadcast_to(np.uint8(origin), len(ids)), **details)

    @classmethod
    def given(cls, count: int, ids: Any, confidence: Any, title: str = "labels", **table: Any) -> Labelling:
        """From a user's or a file's arrays, either of which may be None. Labels with a confidence are a model's."""
        confidence = None if confidence is None else per_point("confidence", confidence, np.float32, count)
        if ids is None:
            return cls.blank(count).replace(confidence=confidence, **table)
        origin = Origin.FILE if confidence is None else Origin.MODEL
        return cls.of(per_point(title, ids, np.int64, count), origin, confidence=confidence, **table)

    def __bool__(self) -> bool:
        return self.assigned

    def replace(self, **changes: Any) -> Labelling:
        return replace(self, **changes)

    @cached_property
    def predicted(self) -> bool:
        """Whether this is a model's labelling, however much of it a person has corrected."""
        return self.assigned and (self.confidence is not None or bool((self.origins == Origin.MODEL).any()))

    @property
    def by_person(self) -> np.ndarray:
        return self.origins == Origin.PERSON

    @property
    def used(self) -> list[int]:
        """The ids that have points, ascending."""
        return self._index[0].tolist()

    @property
    def places(self) -> np.ndarray:
        """For each point, the place of its id in `used`."""
        return self._index[1]

    @cached_property
    def counts(self) -> dict[int, int]:
        return dict(zip(self.used, np.bincount(self.places).tolist(), strict=True))

    @cached_property
    def palette(self) -> dict[int, Colour]:
        """A colour for each id that is named or used, and for 0."""
        return palette({*self.used, *self.names}, self.names, self.colours)

    def name_of(self, label: int) -> str:
        return name_of(label, self.names)

    def has_meaning(self, label: int) -> bool:
        """Whether its name says what it is. One that a program made up does not, and nor does its file's name."""
        name = self.name_of(label)
        return not is_placeholder(name) and (name not in self.private_names or identity_of(name) is not None)

    def point_colours(self) -> np.ndarray:
        return np.array([self.palette[label] for label in self.used], np.uint8).reshape(-1, 3)[self.places]

    def origin_of(self, label: int) -> Origin:
        """For formats that hold one origin a structure. One that a person has touched is theirs."""
        return Origin(int(self.origins[self.ids == label].max(initial=Origin.FILE)))

    def subset(self, chosen: np.ndarray) -> Labelling:
        confidence = None if self.confidence is None else self.confidence[chosen]
        return replace(self, ids=self.ids[chosen], origins=self.origins[chosen], confidence=confidence)

    def extended(self, ids: np.ndarray) -> Labelling:
        """With these ids for further points, of which no model has said how sure it is."""
        origins = np.full(len(ids), Origin.MODEL if self.predicted else Origin.FILE, np.uint8)
        confidence = None if self.confidence is None else np.pad(self.confidence, (0, len(ids)), constant_values=np.nan)
        ids, origins = np.concatenate([self.ids, ids * self.assigned]), np.concatenate([self.origins, origins])
        return replace(self, ids=ids, origins=origins, confidence=confidence)

    def corrected(self, ids: np.ndarray, names: dict[int, str], confirmed: np.ndarray | None = None) -> Labelling:
        """With a person's `ids` and `names`. They own, and are sure of, what they changed or `confirmed`."""
        changed = ids != self.ids
        if self.predicted:
            changed |= np.isin(ids, [label for label, name in names.items() if self.names.get(label, name) != name])
        if confirmed is not None:
            changed[confirmed] = True
        confidence = None if self.confidence is None else np.where(changed, np.float32(1), self.confidence)
        origins = np.where(changed, np.uint8(Origin.PERSON), self.origins)
        return replace(self, ids=ids, names=names, origins=origins, confidence=confidence, assigned=True)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        if not len(self.ids) or self.ids.min() < 0 or self.ids.max() >= _TABLE_LIMIT:
            return np.unique(self.ids, return_inverse=True)
        # Counting is linear, where sorting five million labels would stall every stroke of the brush.
        present = np.bincount(self.ids) > 0
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[self.ids]


def per_point(name: str, values: Any, dtype: type, *shape: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != shape:
        raise MedPointsError(f"{name} must have the shape {shape} to match the points, not {array.shape}.")
    if array.dtype.kind not in "biuf":
        raise MedPointsError(f"{name} must be numbers, not {array.dtype}.")
    if dtype is np.int64 and array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.rint(array))).all():
        raise MedPointsError(f"{name} must be whole numbers.")
    return array.astype(dtype, copy=False)
