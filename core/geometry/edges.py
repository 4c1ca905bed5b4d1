"""How a mesh's triangles hang together along their edges."""

import numpy as np

from .components import connected


class Edges:
    """Each triangle has three sides, in its own order. `edge_of` and `signs` say which edge each runs along, and how.

    `ends` are each edge's two vertices, and `uses` the number of its sides.
    """

    def __init__(self, triangles: np.ndarray) -> None:
        starts, ends = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
        count = int(triangles.max(initial=0)) + 1
        codes = np.minimum(starts, ends) * count + np.maximum(starts, ends)
        order = np.argsort(codes)
        is_first = np.diff(codes[order], prepend=-1) > 0
        firsts = np.flatnonzero(is_first)
        self.triangles, self.signs, self.edge_of = triangles, np.sign(ends - starts), np.empty(len(codes), np.int64)
        self.edge_of[order] = np.cumsum(is_first) - 1
        self.ends = np.stack(np.divmod(codes[order[firsts]], count), axis=1)
        self.uses = np.diff(firsts, append=len(codes))
        self._twins = order[firsts[self.uses == 2] + np.arange(2)[:, None]]

    def may_repeat(self) -> bool:
        """False if every triangle is there once, which is quicker to tell than which ones are not."""
        return bool((self.uses > 2).any() or np.equal(*self.triangles.sum(axis=1)[self._twins // 3]).any())

    def rim(self) -> np.ndarray:
        """The (n, 2) edges that no triangle runs back along."""
        surplus = np.bincount(self.edge_of, self.signs).astype(int)
        return np.repeat(np.where(surplus[:, None] > 0, self.ends, self.ends[:, ::-1]), np.abs(surplus), axis=0)

    def patches(self) -> np.ndarray:
        """Each triangle's patch. One ends at a rim, and where more than two triangles meet."""
        return connected(len(self.triangles), *self._twins // 3)

    def shells(self) -> np.ndarray:
        """Each triangle's shell: its patch, with any others that it needs in order to be closed."""
        patches = self.patches()
        count, sides = int(patches.max()) + 1, np.flatnonzero(self.uses[self.edge_of] > 2)
        meetings, index = np.unique(self.edge_of[sides] * count + patches[sides // 3], return_inverse=True)
        edge, patch = np.divmod(meetings[np.bincount(index, self.signs[sides]) != 0], count)
        same = edge[1:] == edge[:-1]
        return connected(count, patch[1:][same], patch[:-1][same])[patches]

    def against_the_grain(self) -> np.ndarray:
        """The triangles that face the other way from most of their patch."""
        count, (one, other) = len(self.triangles), self._twins // 3
        if not (clashes := np.equal(*self.signs[self._twins])).any():
            return np.zeros(count, bool)
        # Each triangle is two nodes, as it is and turned over. A patch's two ways of facing are two components.
        starts, ends = np.r_[one, one + count], np.r_[other + count * clashes, other + count * ~clashes]
        kept, turned = connected(2 * count, starts, ends).reshape(2, -1)
        votes = np.bincount(kept, minlength=2 * count)
        return (votes[turned] > votes[kept]) | ((votes[turned] == votes[kept]) & (turned < kept))
