"""The tree of classes and their structures, as a Qt model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

from PyQt6.QtCore import QAbstractItemModel, QModelIndex, Qt, pyqtSignal
from PyQt6.QtWidgets import QWidget

from ...core.anatomy.identity import class_of
from ...core.anatomy.names import natural
from ..document.structures import ListedStructure, Volume, volume_text
from .parts import RIGHT, swatch

HEADINGS = ("Structure", "Points", "Dice", "ml")
CUT_OFF = "The edge of the scan cuts it off, so its whole volume is larger."
_Role, _Check = Qt.ItemDataRole, Qt.CheckState
_ROOT = QModelIndex()


@dataclass(frozen=True)
class Branch:
    """One structure, or a class with its several `children`."""

    name: str
    members: tuple[ListedStructure, ...]
    children: tuple[Branch, ...] = ()

    @property
    def labels(self) -> frozenset[int]:
        return frozenset(member.label for member in self.members)


class StructureRows(QAbstractItemModel):
    """An index's id is 0 at the top of the tree, and under a class it is one more than that class's row."""

    toggled = pyqtSignal(frozenset)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.branches: list[Branch] = []
        self.hidden: frozenset[int] = frozenset()
        self.dice: dict[int, float] = {}
        self.volumes: dict[int, Volume] = {}

    @property
    def structures(self) -> list[ListedStructure]:
        return [member for branch in self.branches for member in branch.members]

    def arranged(self, structures: list[ListedStructure], column: int, descending: bool) -> list[Branch]:
        def in_order(branches: list[Branch]) -> list[Branch]:
            return sorted(branches, key=lambda branch: self._values(branch)[column], reverse=descending)

        classes: dict[str | int, list[Branch]] = {}
        for each in structures:
            classes.setdefault(class_of(each.name) or each.label, []).append(Branch(each.name, (each,)))
        branches = []
        for name, leaves in classes.items():
            leaves = in_order(leaves)
            members = tuple(leaf.members[0] for leaf in leaves)
            branches.append(Branch(str(name), members, tuple(leaves)) if len(leaves) > 1 else leaves[0])
        return in_order(branches)

    def branch(self, index: QModelIndex) -> Branch:
        above = index.internalId()
        return (self.branches[above - 1].children if above else self.branches)[index.row()]

    def indexes(self) -> Iterator[QModelIndex]:
        for place, branch in enumerate(self.branches):
            yield (top := self.index(place, 0))
            yield from (self.index(child, 0, top) for child in range(len(branch.children)))

    def index(self, row: int, column: int, parent: QModelIndex = _ROOT) -> QModelIndex:
        return self.createIndex(row, column, parent.row() + 1) if self.hasIndex(row, column, parent) else _ROOT

    def parent(self, child: QModelIndex) -> QModelIndex:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.createIndex(child.internalId() - 1, 0, 0) if child.isValid() and child.internalId() else _ROOT

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        if not parent.isValid():
            return len(self.branches)
        return 0 if parent.column() else len(self.branch(parent).children)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return len(HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.TextAlignmentRole and section:
            return RIGHT
        return HEADINGS[section] if role == _Role.DisplayRole else None

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsUserCheckable

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        branch = self.branch(index)
        if role == _Role.DisplayRole:
            _, count, dice, _ = self._values(branch)
            name = branch.name + f" ({len(branch.children)})" * bool(branch.children)
            volume = volume_text([self.volumes[label] for label in branch.labels & self.volumes.keys()])
            return (name, f"{count:,}", f"{dice:.2f}" * (dice <= 1), volume)[index.column()]
        if index.column():
            if role == _Role.ToolTipRole and index.data().startswith(">"):
                return CUT_OFF
            return RIGHT if role == _Role.TextAlignmentRole else None
        if role == _Role.CheckStateRole:
            hidden = branch.labels & self.hidden
            return (
                _Check.Unchecked if hidden == branch.labels else _Check.PartiallyChecked if hidden else _Check.Checked
            )
        if role == _Role.ToolTipRole:
            return f"<p>{escape(branch.name)}</p>"
        return swatch(branch.members[0].colour) if role == _Role.DecorationRole else None

    def setData(self, index: QModelIndex, value: Any, role: int = _Role.EditRole) -> bool:
        self.toggled.emit(self.branch(index).labels)
        return True

    def _values(self, branch: Branch) -> tuple[list[str], int, float, float]:
        """What each column is sorted by. A class has its structures' mean Dice, and one that is not scored has 2."""
        scores = [self.dice[label] for label in branch.labels & self.dice.keys()]
        volumes = [self.volumes[label].ml for label in branch.labels & self.volumes.keys()]
        count = sum(member.count for member in branch.members)
        return natural(branch.name), count, sum(scores) / len(scores) if scores else 2, sum(volumes)
