"""The corrections that take one gesture, on the chosen cloud. Each is one step of undo."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ...core.anatomy.renaming import other_side, renumbered
from ..document import edits
from ..document.colouring import CONFIDENCE
from ..document.doubt import doubtful_regions
from ..document.layer import Layer
from . import dialogs
from .context import Context
from .stage import Stage

_DOUBT = 0.7


class Corrections:
    def __init__(self, context: Context, stage: Stage) -> None:
        self._context, self._document, self._stage = context, context.document, stage
        self._visited: set[bytes] = set()
        """A point of each doubtful region that has been shown. An edit changes the rows, but moves no point."""

    def rename(self, chosen: Collection[int]) -> None:
        if (layer := self._document.active) is None:
            return
        labels, own = sorted(chosen), layer.editable
        question = "New name. The name of another structure merges them."
        if (name := dialogs.ask_text(self._stage, question, own.name_of(labels[0]))) is None:
            return
        names = {label: own.name_of(label) for label in own.used}
        following = renumbered(names, labels[0], name) if len(labels) == 1 else {}
        if len(following) > 1:
            detail = f"{names[labels[0]]} becomes {following[labels[0]]}, and {len(following) - 1} more can follow it."
            answer = dialogs.ask(self._stage, "Renumber the spine and ribs?", detail, "Renumber all", "Only this one")
            if answer is None:
                return
            if answer == "Renumber all":
                if now := self._context.unchanged(layer):
                    self._document.edit("Renumber", edits.reassigned(now, following))
                return
        if now := self._context.unchanged(layer):
            for each in labels:
                now = edits.renamed(now, each, name)
            self._document.edit("Rename", now)

    def recolour(self, chosen: Collection[int]) -> None:
        layer = self._document.active
        colour = layer and dialogs.ask_colour(self._stage, layer.editable.palette[min(chosen)])
        if layer and colour and (now := self._context.unchanged(layer)):
            recoloured = edits.recoloured(now, chosen, colour)
            if recoloured.editable.palette[min(chosen)] == colour:
                self._document.edit("Colour", recoloured)
            else:
                self._context.tell("Magenta is kept for what a model generated. Choose another colour.")

    def swap_names(self, chosen: Collection[int]) -> None:
        if (layer := self._document.active) is None or len(chosen) != 2:
            self._context.tell("Choose two structures in the list, the second with Ctrl+click.")
            return
        names = [layer.editable.name_of(label) for label in chosen]
        self._document.edit("Swap the names", edits.reassigned(layer, dict(zip(chosen, names[::-1], strict=True))))
        self._context.tell(f"Swapped {names[0]} and {names[1]}.")

    def swap_sides(self, chosen: Collection[int] | None = None) -> None:
        """Of these structures and their partners, or of all."""
        if (layer := self._document.active) is None:
            return
        own = layer.editable
        names = {label: name for label in own.used if (name := other_side(own.name_of(label)))}
        if chosen is not None:
            pairs = {*chosen, *(edits.label_for(layer, names[label]) for label in chosen if label in names)}
            names = {label: name for label, name in names.items() if label in pairs}
        if names:
            self._document.edit("Swap the sides", edits.reassigned(layer, names))
        self._context.tell(f"Changed the side of {_counted(len(names), 'structure')}.")

    def remove_islands(self) -> None:
        def done(now: Layer, result: Layer) -> None:
            if result.cloud.notices:
                self._document.edit("Remove small islands", edits.rebased(result, now))
            self._context.tell(*result.cloud.notices or ["There is no small island."])

        self._context.work_on("Finding the islands", self._document.active, edits.without_islands, done)

    def rename_cloud(self) -> None:
        layer = self._document.active
        name = layer and dialogs.ask_text(self._stage, "The cloud's name, which a workspace keeps.", layer.cloud.name)
        if layer and name and name.strip() and (now := self._context.unchanged(layer)):
            self._document.edit("Rename the cloud", edits.cloud_renamed(now, name.strip()))

    def next_doubtful(self) -> None:
        def work(layer: Layer) -> list[np.ndarray]:
            return doubtful_regions(layer.cloud, layer.look.doubt_below or _DOUBT)

        self._context.work_on("Finding the doubtful regions", self._document.active, work, self._visit)

    def _visit(self, layer: Layer, regions: list[np.ndarray]) -> None:
        if not regions:
            self._context.tell("No point is doubtful.")
            return
        points, seen = layer.cloud.points, self._visited
        waiting = [place for place, rows in enumerate(regions) if seen.isdisjoint(map(bytes, points[rows]))]
        place = waiting[0] if waiting else 0
        rows = regions[place]
        middle = int(rows[np.square(points[rows] - points[rows].mean(axis=0)).sum(axis=1).argmin()])
        self._visited = (seen if waiting else set()) | {bytes(points[middle])}
        layer = layer.with_look(colouring=CONFIDENCE)
        words = (
            f"{place + 1} of {len(regions)} doubtful regions: {_counted(len(rows), 'point')}, {layer.describe(middle)}"
        )
        self._stage.reveal(layer, {int(layer.editable.ids[middle])}, points[middle], words)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
