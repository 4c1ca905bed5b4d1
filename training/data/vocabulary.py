"""The classes of a data set, and which structures each one takes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from ...core.anatomy.classes import CLASS_NAMES
from ...core.anatomy.identity import class_of
from ...core.anatomy.names import plain_name
from ...core.errors import MedPointsError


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
                (plain_name(prefix), kind)
                for kind, (name, rule) in enumerate(zip(table, rules, strict=True))
                for prefix in ([rule] if isinstance(rule, str) else rule or [name])
            ]
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise MedPointsError(f"{path}: the class list cannot be read: {error}") from error
        if not prefixes:
            raise MedPointsError(f"{path}: the class list is empty.")
        return cls(tuple(table), tuple(sorted(prefixes, key=lambda pair: -len(pair[0]))))

    def kind_of(self, structure: str) -> int:
        """The index of the class with the longest prefix that begins the structure's name, or -1."""
        if not self.prefixes:
            name = class_of(structure)
            return -1 if name is None else self.names.index(name)
        return next((kind for prefix, kind in self.prefixes if plain_name(structure).startswith(prefix)), -1)
