"""Which arms a bandit knows, their rows in its arrays, and which of them are live."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import TypeVar

import numpy as np
import xxhash
from msgspec import Struct

from pullarm.core.definition import Definition
from pullarm.core.events import ActionSet, Decisions, Replacement
from pullarm.core.subsets import Subset, subset_of
from pullarm.numerics.arrays import Arrays, Ints
from pullarm.numerics.features import NO_FEATURES, Features
from pullarm.policies.base import MAX_LIVE_ARMS

T = TypeVar("T")
Replaced = dict[str, tuple[Features, int]]
"""Features that requests gave, by arm, each with a hash of the defined features that it replaced."""


class Layout(Struct, array_like=True):
    """What a worker needs of the learner's index, apart from the features."""

    rows: dict[str, int]
    spare_rows: list[int]
    size: int
    last_listed: bytes


class ArmIndex:
    """The log names arms by id. Rows belong to one copy of a model, and to what was published from it."""

    def __init__(self, definition: Definition, arrays: Arrays) -> None:
        self._arrays = arrays
        self.rows: dict[str, int] = arrays.notes.setdefault("rows", {})
        self._spare: list[int] = arrays.notes.setdefault("spare_rows", [])
        self.replaced: Replaced = arrays.notes.setdefault("features", {})
        self._default_positions: tuple[ActionSet | None, dict[str, int]] = None, {}
        self._now = 0
        self.capacity = MAX_LIVE_ARMS
        """Replicas can together admit more open arms than this. Then the latest listed stay live."""
        self.redefine(definition)

    @classmethod
    def of_layout(cls, definition: Definition, layout: Layout, replaced: Replaced) -> "ArmIndex":
        arrays = Arrays()
        arrays.rows = layout.size
        arrays.notes.update(rows=dict(layout.rows), spare_rows=[*layout.spare_rows], features=dict(replaced))
        if layout.last_listed:
            arrays.per_arm("last_offered", dtype=np.int64)[:] = np.frombuffer(layout.last_listed, "<i8")
        return cls(definition, arrays)

    def layout(self) -> Layout:
        last_listed = self._last_listed.astype("<i8").tobytes() if self.definition.open_arms else b""
        return Layout(self.rows, self._spare, self.size, last_listed)

    @property
    def size(self) -> int:
        """How many rows the arrays have. Some may be spare."""
        return self._arrays.rows

    @property
    def control(self) -> str | None:
        return self.definition.control

    def redefine(self, definition: Definition) -> None:
        self.definition = definition
        self._features = dict(definition.features)
        for arm, (features, over) in self.replaced.items():
            if over == self._defined_hash(arm):
                self._features[arm] = features
        self.feature_bytes = sum(map(len, self._features.values()))
        self.paused = definition.paused
        self._default_action_set: ActionSet | None = None
        self.rows_of(definition.arms_by_id)
        self.live: dict[str, object] = dict(definition.arms_by_id)
        """The defined arms, then those that requests have listed lately."""
        self._live_mask = np.zeros(0, bool)
        self.advance(self._now)

    def adopt(self, other: "ArmIndex") -> None:
        """Takes over what requests told another index."""
        self.replaced.clear()
        self.replaced.update(other.replaced)
        rows = self.rows_of(other.rows)
        self._last_listed[rows] = other._last_listed[list(other.rows.values())]
        self.redefine(self.definition)

    def rows_of(self, ids: Iterable[str]) -> Ints:
        """Gives a row to each arm that has none. `ids` may be read twice."""
        try:
            return np.fromiter(map(self.rows.__getitem__, ids), np.int64)
        except KeyError:
            for arm in ids:
                if arm not in self.rows:
                    self.rows[arm] = self._spare.pop() if self._spare else len(self.rows)
            needed = len(self.rows)
            if needed > self._arrays.rows:
                self._arrays.rows = needed + (needed // 8 if needed > 64 and self.definition.open_arms else 0)
            return self.rows_of(ids)

    def features(self, arm: str) -> Features:
        return self._features.get(arm, NO_FEATURES)

    def action_set(
        self,
        ids: Sequence[str],
        features: dict[str, Features] | None = None,
        values: dict[str, float] | None = None,
        *,
        listed: bool = True,
    ) -> ActionSet:
        """The arms with the features and values given here, or else those that they have."""
        return ActionSet(
            tuple(ids),
            _column(ids, features, self._features, NO_FEATURES),
            _column(ids, values, self.definition.values, 1.0),
            listed,
        )

    def subset(self, ids: Sequence[str]) -> Subset | None:
        """A quicker `action_set`. None unless the ids are two or more distinct arms of the default one."""
        default = self.default_action_set
        if self._default_positions[0] is not default:
            self._default_positions = default, {arm: at for at, arm in enumerate(default.ids)}
        if not 1 < len(ids) == len(set(ids)):
            return None
        try:
            positions = itemgetter(*ids)(self._default_positions[1])
        except KeyError:
            return None
        return subset_of(default, positions)

    @property
    def default_action_set(self) -> ActionSet:
        """What a request that lists no arms chooses from. It may be empty."""
        if self._default_action_set is None:
            ids = [arm for arm in self.live if arm not in self.paused]
            self._default_action_set = self.action_set(ids, listed=False)
        return self._default_action_set

    def replacement(self, arm: str, features: Features) -> Replacement:
        return Replacement(arm, features, self._defined_hash(arm))

    def note(self, time: int, batch: Decisions) -> None:
        """Takes in the arms and features that requests brought. Doing so twice changes nothing."""
        if self.definition.open_arms:
            for action_set in batch.action_sets:
                if action_set.listed:
                    self.note_listed(self.rows_of(action_set.ids), time)
        self.replace_features(batch.replacements)

    def note_listed(self, rows: Ints, time: int) -> None:
        self._last_listed[rows] = time

    def replace_features(self, replacements: Iterable[Replacement]) -> None:
        for each in replacements:
            if each.over == self._defined_hash(each.arm):
                self.feature_bytes += len(each.features) - len(self.features(each.arm))
                self.replaced[each.arm] = (each.features, each.over)
                self._features[each.arm] = each.features
                self._default_action_set = None

    def restore_features(self, arms: Iterable[str]) -> None:
        """These arms go back to their defined features."""
        if [arm for arm in arms if self.replaced.pop(arm, None)]:
            self.redefine(self.definition)

    def withdraw(self, arm: str) -> None:
        if arm in self.rows:
            self._last_listed[self.rows[arm]] = 0

    def advance(self, now: int) -> None:
        """Puts aside the open arms that no request has listed lately."""
        self._now = now
        if not self.definition.open_arms:
            return
        last_listed = self._last_listed
        mask = last_listed > max(0, now - self.definition.arm_idle_seconds * 1000)
        if np.array_equal(mask, self._live_mask):
            return
        defined, recent = self.definition.arms_by_id, mask.tolist()
        listed = [arm for arm, row in self.rows.items() if recent[row] and arm not in defined]
        room = max(self.capacity - len(defined) + len(self.paused), 0)
        if len(listed) > room:
            times = last_listed.tolist()
            listed = sorted(listed, key=lambda arm: (-times[self.rows[arm]], arm))[:room]
        self.live = {**defined, **dict.fromkeys(listed)}
        self._live_mask, self._default_action_set = mask, None

    def surplus(self, kept: int, busy: Iterable[bool]) -> list[str]:
        """The arms to forget so that `kept` arms stay aside: the longest unused, with no open decision."""
        is_busy, last_listed = list(busy), self._last_listed.tolist()
        aside = [arm for arm in self.rows if arm not in self.live and arm != self.control]
        idle = sorted(
            (arm for arm in aside if not is_busy[self.rows[arm]]), key=lambda arm: last_listed[self.rows[arm]]
        )
        return idle[: max(0, len(aside) - kept)]

    def forget(self, arms: Sequence[str]) -> None:
        for arm in arms:
            self._spare.append(self.rows.pop(arm))
            self.replaced.pop(arm, None)
            self.feature_bytes -= len(self._features.pop(arm, NO_FEATURES))

    @property
    def _last_listed(self) -> Ints:
        return self._arrays.per_arm("last_offered", dtype=np.int64)

    def _defined_hash(self, arm: str) -> int:
        return xxhash.xxh32_intdigest(self.definition.features.get(arm, NO_FEATURES))


def _column(ids: Sequence[str], given: dict[str, T] | None, known: dict[str, T], absent: T) -> tuple[T, ...]:
    if given:
        column = tuple([given[arm] if arm in given else known.get(arm, absent) for arm in ids])
    else:
        column = tuple(map(known.get, ids, repeat(absent))) if known else ()
    return column if column and (column[0] != absent or column.count(absent) < len(column)) else ()
