"""The classes of a data set, and which structures each one takes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from ...core.anatomy.classes import CLASS_NAMES
from ...core.anatomy.identity import class_of, covers, identity_of, standard_name
from ...core.anatomy.names import words_of
from ...core.errors import MedPointsError
from .prepared import NO_CLASS


@dataclass(frozen=True)
class Vocabulary:
    """With no `prefixes`, these are the shipped models' classes."""

    names: tuple[str, ...] = CLASS_NAMES
    prefixes: tuple[tuple[str, int], ...] = ()

    @classmethod
    def read(cls, path: Path) -> Vocabulary:
        """Text with a class a line, or JSON: a list of names, or {name: [prefix, ...] or {"prefixes": [...]}}."""
        try:
            text = path.read_text(encoding="utf-8-sig")
            table = json.loads(text) if path.suffix.lower() == ".json" else text.splitlines()
            if not isinstance(table, dict):
                table = {name.strip(): [] for name in table if name.strip()}
            rules = [rule["prefixes"] if isinstance(rule, dict) else rule for rule in table.values()]
            prefixes = [
                (prefix, kind)
                for kind, (name, rule) in enumerate(zip(table, rules, strict=True))
                for prefix in ([rule] if isinstance(rule, str) else rule or [name])
            ]
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise MedPointsError(f"{path}: the class list cannot be read: {error}") from error
        if not prefixes:
            raise MedPointsError(f"{path}: the class list is empty.")
        return cls(tuple(table), tuple(sorted(prefixes, key=lambda pair: -len(standard_name(pair[0])))))

    def kind_of(self, structure: str) -> int:
        """The index of the class that names the structure, or else takes it by the longest prefix, or `NO_CLASS`."""
        if not self.prefixes:
            name = class_of(structure)
            return NO_CLASS if name is None else self.names.index(name)
        takers = [(prefix, kind) for prefix, kind in self.prefixes if _takes(prefix, structure)]
        return min(takers, key=lambda taker: words_of(taker[0]) != words_of(structure), default=("", NO_CLASS))[1]


def _takes(prefix: str, structure: str) -> bool:
    """Anatomy goes by its identity, so liver does not take liver_tumor. Other names go by their first whole words."""
    if identity_of(prefix):
        return covers(prefix, structure)
    words = words_of(prefix)
    return words_of(structure)[: len(words)] == words
