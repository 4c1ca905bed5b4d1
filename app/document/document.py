"""The open clouds, with undo."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from weakref import WeakSet

import numpy as np

from ...core.data.cloud import Cloud
from .layer import Layer
from .picture import Picture

HISTORY_BYTES = 2 << 30
"""The oldest steps are forgotten once undo holds this much that the open clouds do not."""


@dataclass(frozen=True)
class _Step:
    title: str
    layers: tuple[Layer, ...]
    active_key: int | None
    restyled: frozenset[int]
    """The layers whose look the step itself changed. The others keep the look that they have when it is undone."""


class Document:
    """Clouds never change in place, so a step of undo is the layers as they were, sharing every untouched array."""

    def __init__(self) -> None:
        self.layers: tuple[Layer, ...] = ()
        self._active_key: int | None = None
        self._undo: list[_Step] = []
        self._redo: list[_Step] = []
        self._on_disk: WeakSet[Cloud] = WeakSet()
        self._keys = count()
        self.resets = 0
        """Keys start again at each, so a key names one layer only while this stays the same."""
        self._listeners: list[Callable[[], None]] = []

    def watch(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    @property
    def active(self) -> Layer | None:
        return self.layer(self._active_key)

    def layer(self, key: int | None) -> Layer | None:
        return next((layer for layer in self.layers if layer.key == key), None)

    def activate(self, key: int) -> None:
        if key != self._active_key:
            self._show(self.layers, key)

    def picture(self) -> Picture:
        dots = {str(layer.key): layer.drawing[0] for layer in self.layers if layer.look.visible}
        dots |= {f"sure {each.key}": each.sure_points for each in self.layers if each.look.visible and each.sure_points}
        return Picture(dots, key=self.active.drawing[1] if self.active and self.active.look.visible else None)

    @property
    def unsaved(self) -> list[Layer]:
        """The layers whose cloud, as it is now, is in no file."""
        return [layer for layer in self.layers if layer.cloud not in self._on_disk]

    def mark_saved(self, clouds: Iterable[Cloud]) -> None:
        self._on_disk.update(clouds)
        self._show(self.layers, self._active_key)

    def reset(self, layers: Iterable[Layer], active: int = 0, *, saved: bool = True) -> None:
        """Start afresh with these layers, and nothing to undo."""
        self._undo.clear()
        self._redo.clear()
        self._keys, self.resets = count(), self.resets + 1
        fresh = self._admit(layers, saved)
        self._show(fresh, fresh[active].key if fresh else None)

    def add(self, title: str, layers: Iterable[Layer], *, saved: bool = True, choose: bool = True) -> None:
        fresh = self._admit(layers, saved)
        self._commit(title, (*self.layers, *fresh), fresh[-1].key if choose else self._active_key)

    def remove(self, key: int) -> None:
        rest = tuple(layer for layer in self.layers if layer.key != key)
        self._commit("Close cloud", rest, self._active_key if key != self._active_key or not rest else rest[-1].key)

    def edit(self, title: str, layer: Layer) -> None:
        """Put `layer` in place of the one with its key, as one step of undo."""
        before = self.layer(layer.key)
        restyled = frozenset({layer.key} if before and before.look != layer.look else ())
        self._commit(title, self._with(layer), self._active_key, restyled)

    def restyle(self, layer: Layer) -> None:
        """The same for a layer whose cloud is unchanged. How things are shown is not a step of undo."""
        self._show(self._with(layer), self._active_key)

    @property
    def undo_title(self) -> str | None:
        return self._undo[-1].title if self._undo else None

    @property
    def redo_title(self) -> str | None:
        return self._redo[-1].title if self._redo else None

    def undo(self) -> None:
        self._travel(self._undo, self._redo)

    def redo(self) -> None:
        self._travel(self._redo, self._undo)

    def _admit(self, layers: Iterable[Layer], saved: bool) -> tuple[Layer, ...]:
        fresh = tuple(replace(layer, key=next(self._keys)) for layer in layers)
        if saved:
            self._on_disk.update(layer.cloud for layer in fresh)
        return fresh

    def _with(self, changed: Layer) -> tuple[Layer, ...]:
        return tuple(changed if layer.key == changed.key else layer for layer in self.layers)

    def _now(self, title: str, restyled: frozenset[int]) -> _Step:
        # These copies leave the skin and the cached colours behind, which would be most of the history's size.
        return _Step(title, tuple(replace(layer, skin=None) for layer in self.layers), self._active_key, restyled)

    def _commit(
        self, title: str, layers: tuple[Layer, ...], active_key: int | None, restyled: frozenset[int] = frozenset()
    ) -> None:
        self._undo.append(self._now(title, restyled))
        self._redo.clear()
        self._forget_oldest(layers)
        self._show(layers, active_key)

    def _forget_oldest(self, layers: tuple[Layer, ...]) -> None:
        seen, held = {id(array) for array in _arrays(layers)}, 0
        for age, step in enumerate(reversed(self._undo)):
            own = {id(array): array.nbytes for array in _arrays(step.layers) if id(array) not in seen}
            seen |= own.keys()
            held += sum(own.values())
            if held > HISTORY_BYTES and age:
                del self._undo[:-age]
                return

    def _travel(self, source: list[_Step], target: list[_Step]) -> None:
        if not source:
            return
        step = source.pop()
        target.append(self._now(step.title, step.restyled))
        looks = {layer.key: layer.look for layer in self.layers if layer.key not in step.restyled}
        skins = {layer.key: layer.skin for layer in self.layers}
        layers = (replace(old, look=looks.get(old.key, old.look)).with_skin(skins.get(old.key)) for old in step.layers)
        self._show(tuple(layers), step.active_key)

    def _show(self, layers: tuple[Layer, ...], active_key: int | None) -> None:
        self.layers, self._active_key = layers, active_key
        for listener in self._listeners:
            listener()


def _arrays(layers: Iterable[Layer]) -> Iterator[np.ndarray]:
    for layer in layers:
        cloud = layer.cloud
        masks = [mask for segment in cloud.label_map.segments.values() for mask in segment] if cloud.label_map else []
        holders = (cloud, cloud.labelling, cloud.reference, layer.placement, cloud.source or cloud, *masks)
        values = (*cloud.fields.values(), *(value for holder in holders for value in vars(holder).values()))
        yield from (value for value in values if isinstance(value, np.ndarray))
