"""Joins action sets that overlap, so that one query can answer the requests of them all."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from pullarm.core.arms import ArmIndex
from pullarm.core.events import ActionSet
from pullarm.core.subsets import pick
from pullarm.numerics.arrays import Ints
from pullarm.numerics.features import NO_FEATURES

T = TypeVar("T")


def unions(
    action_sets: list[ActionSet], arm_index: ArmIndex, spare: int
) -> Iterator[tuple[ActionSet, dict[ActionSet, Ints]]]:
    """Each union, and the columns that its action sets have in it. A lone set needs none.

    A union ends before it has `spare` more columns than twice its smallest set.
    """
    if len(action_sets) <= 1:
        yield from [(each, {}) for each in action_sets]
        return
    cells = _Cells(action_sets, arm_index)
    seen = np.zeros(cells.keys.max(initial=0) + 1, bool)
    first = width = smallest = 0
    for at, (start, end) in enumerate(pairwise(cells.edges)):
        keys = cells.keys[start:end]
        width += end - start - int(np.count_nonzero(seen[keys]))
        smallest = min(smallest, end - start) if at else end - start
        if width > 2 * smallest + spare:
            yield cells.union(first, at)
            seen[:], first, width, smallest = False, at, end - start, end - start
        seen[keys] = True
    yield cells.union(first, len(action_sets))


class _Cells:
    """The arms of all the action sets, end to end. Those that can share a column have the same key."""

    def __init__(self, action_sets: list[ActionSet], arm_index: ArmIndex) -> None:
        self._action_sets = action_sets
        self.edges = edges_of(action_sets)
        self._ids = self._joined([each.ids for each in action_sets], "")
        self._features = self._joined([each.features for each in action_sets], NO_FEATURES)
        self._values = self._joined([each.values for each in action_sets], 1.0)
        self.keys = arm_index.rows_of(self._ids)
        # An arm takes several columns where requests give it different features or values.
        if described := [each for each in (self._features, self._values) if each]:
            examples = np.empty(arm_index.size, np.int64)
            examples[self.keys] = np.arange(len(self.keys))
            if any(pick(each, examples[self.keys].tolist()) != tuple(each) for each in described):
                variants: dict[object, int] = {}
                cells = zip(self._ids, *described, strict=True)
                self.keys = np.array([variants.setdefault(cell, len(variants)) for cell in cells])

    def _joined(self, columns: list[tuple[T, ...]], absent: T) -> list[T]:
        """Empty if no action set has the column."""
        joined: list[T] = []
        if any(columns):
            for column, action_set in zip(columns, self._action_sets, strict=True):
                joined += column or (absent,) * len(action_set.ids)
        return joined

    def union(self, first: int, end: int) -> tuple[ActionSet, dict[ActionSet, Ints]]:
        """Of the action sets in this range."""
        if end - first == 1:
            return self._action_sets[first], {}
        start = self.edges[first]
        keys = self.keys[start : self.edges[end]]
        places = np.full(keys.max() + 1, -1)
        places[keys] = np.arange(start, start + len(keys))
        is_used = places >= 0
        used, columns = places[is_used].tolist(), (is_used.cumsum() - 1)[keys]
        union = ActionSet(pick(self._ids, used), pick(self._features, used), pick(self._values, used))
        return union, {
            self._action_sets[at]: columns[self.edges[at] - start : self.edges[at + 1] - start]
            for at in range(first, end)
        }


def edges_of(action_sets: list[ActionSet]) -> list[int]:
    """Where each begins when they are laid end to end, and where the last ends."""
    return [0, *accumulate([len(each.ids) for each in action_sets])]
