"""A bounded, weighted sample of the decisions and their rewards, to which the model is fitted.

New rows wait as they came, which costs almost nothing. `take_waiting` then joins rewards to decisions, and
keeps every decision that earned something but only a share of the rest: case-control sampling (Prentice and
Pyke 1979). Of a context it keeps the encoder's columns and a hash, and so no names and no ids.
"""

import math
from collections.abc import Collection
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pullarm.numerics.arrays import Bools, Floats, Ints
from pullarm.numerics.features import NO_FEATURES, Features
from pullarm.numerics.position import MAX_SLOTS_TOLD_APART
from pullarm.policies.features.encoder import Encoder, marks_of, sources
from pullarm.policies.features.scaling import scattered
from pullarm.policies.inputs import Issued, Outcomes
from pullarm.policies.memory import Memory

ROW = np.dtype(
    [
        ("time", "<i8"),
        ("context", "<u4"),  # A hash.
        ("arm_features", "<u4"),  # A hash.
        ("arm", "<i4"),
        ("slot", "u1"),
        ("reported", "?"),
        ("predicted", "<f4"),  # The rate that was expected at the time.
        ("fitted", "<f4"),  # The rate by the latest fit.
        ("merged", "?"),  # Then its weight allows for the level and the slot.
    ]
)
Rows = NDArray[np.void]

_SILENT_FOR_EACH_REWARD = 6
"""So many controls for each case keep six sevenths of the information."""
_ENOUGH_SILENT = 2500
"""With more than this at a time, data is plentiful and a fit's time is what counts."""
_KEPT_WHOLE = 500
"""So many of the first decisions cost too little to thin."""
_MOST_COLUMNS, _MOST_CELLS = 256, 2_200_000
"""Arms x columns squared stays under the second, so that many arms still make a small and quick model."""
_SKIMMED = 48
"""About so many contexts are studied at a time while there is no model."""
_MOST_OPEN_ROWS = 16_384
"""No more rows than this wait for their rewards."""


def room_for(arms: int) -> int:
    """How many columns a context may have."""
    return min(math.isqrt(_MOST_CELLS // max(arms, 1)), _MOST_COLUMNS) - 1


def short_marks(features: Any) -> NDArray[np.uint32]:
    return marks_of(features).astype(np.uint32)


class Sample:
    """A view of the memory. Rows are in the order of their decisions."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        blank = {"waiting": [[], []], "bytes": 0, "decisions": 0, "earning": 0, "arms": 0, "closed": 0}
        blank |= {"moment": 0, "unanswered": 0}
        self._state: dict[str, Any] = memory.notes.setdefault("auto.sample", blank)
        self.encoder = Encoder.of(memory, "auto.context")

    @property
    def rows(self) -> Rows:
        return self._rows("auto.rows")

    @property
    def weights(self) -> Floats:
        """How many decisions each row stands for."""
        return self._sums("auto.rows")[:, 0]

    @property
    def gains(self) -> Floats:
        return self._sums("auto.rows")[:, 1]

    @property
    def waiting_bytes(self) -> int:
        return int(self._state["bytes"])

    def _rows(self, name: str) -> Rows:
        return self._memory.shared(name, (0,), dtype=np.uint8).view(ROW)

    def _sums(self, name: str) -> Floats:
        return self._memory.shared(f"{name}.sums", (0, 2), fades=True)

    def _put(self, name: str, rows: Rows, sums: Floats) -> None:
        self._sums(name)
        self._memory.put(name, rows.view(np.uint8))
        self._memory.put(f"{name}.sums", sums)

    def add(self, events: Issued, arm_features: list[int] | int, weights: Floats, gains: Floats) -> None:
        """Decisions and rewards wait apart, so that their order does not depend on how the log was cut."""
        rows, rewards = np.zeros(len(events), ROW), isinstance(events, Outcomes)
        rows["time"], rows["arm"], rows["reported"] = events.times, events.arms, rewards
        rows["context"], rows["arm_features"] = short_marks(events.contexts), arm_features
        rows["slot"] = np.minimum(events.slots, MAX_SLOTS_TOLD_APART)
        self._follow_arms(events.arms)
        if not rewards and (moment := int(events.times.max())) > self._state["moment"]:
            self._state.update(moment=moment, unanswered=0)
        self._state["unanswered"] += (1 - 2 * rewards) * int((events.times == self._state["moment"]).sum())
        name = f"auto.waiting.{int(rewards)}"
        sums = np.concatenate([self._sums(name), np.array([weights, gains]).T])
        self._put(name, _joined(self._rows(name), rows), sums)
        self._state["waiting"][rewards] += events.contexts
        self._state["bytes"] += sum(map(len, events.contexts)) + len(rows) * (ROW.itemsize + 16)

    def _follow_arms(self, arms: Ints) -> None:
        """Drops the rows of arms that were forgotten, since a new arm may take the place of one."""
        known = self._memory.per_arm("auto.sampled", dtype=bool)
        if np.count_nonzero(known) < self._state["arms"]:
            self.keep(known[self.rows["arm"]])
            for number in range(2):
                self._keep_waiting(number, known[self._rows(f"auto.waiting.{number}")["arm"]])
        known[arms] = True
        self._state["arms"] = int(np.count_nonzero(known))

    def _keep_waiting(self, number: int, kept: Bools) -> None:
        name, contexts = f"auto.waiting.{number}", self._state["waiting"][number]
        self._put(name, self._rows(name)[kept], self._sums(name)[kept])
        contexts[:] = compress(contexts, kept)

    def take_waiting(self, *, skim: bool = False, study: bool = True) -> None:
        """Moves the waiting rows into the sample.

        With `study`, the columns follow them. With `skim`, they follow only a few, and fewer are kept.
        """
        self._follow_arms(np.zeros(0, np.int64))
        state, held, readings = self._state, len(self.rows), self._readings()
        decided, rewarded = state["waiting"]
        names = "auto.rows", "auto.waiting.0", "auto.waiting.1"
        rows, sums = _joined(*map(self._rows, names)), np.concatenate([self._sums(name) for name in names])
        for name in names[1:]:
            self._put(name, np.zeros(0, ROW), np.zeros((0, 2)))
        state.update(waiting=[[], []], bytes=0)

        firsts, rows, sums = _join_rewards(rows, sums)
        # A reward that comes after its decision was merged or dropped has nothing to be compared with.
        sums[(sums[:, 0] == 0) & (rows["time"] < state["closed"])] = 0.0
        is_open = (rows["time"] == state["moment"]) & (self.unanswered > 1)
        kept = self._thin(sums, (firsts >= held) & ~is_open, skim=skim)
        kept = kept[np.argsort(rows["time"][kept], kind="stable")]
        self._put("auto.rows", rows[kept], sums[kept])

        before, room, origins = self.encoder.keys, room_for(state["arms"]), firsts[kept]
        studied = (decided or rewarded)[:: 1 + skim * len(decided or rewarded) // _SKIMMED]
        if study:
            self.encoder.observe(studied, room - min(self.encoder.vector, room // 2))
        if before != self.encoder.keys:
            columns = sources(before, self.encoder.keys)
            readings = np.pad(readings, ((0, 0), (0, 1)))[:, columns]
            readings[:, columns < 0] = self.encoder.read([NO_FEATURES])[:, columns < 0]
        contexts, new = decided + rewarded, origins >= held
        fresh = self.encoder.read([contexts[at - held] for at in origins[new].tolist()])
        origins[new] = held + np.arange(len(fresh))
        self._put_readings(np.concatenate([readings, fresh], dtype=np.float32)[origins])

    def start_with(self, rows: Rows, weights: Floats, gains: Floats, readings: Floats) -> None:
        """For rows that were made up. `readings` are their contexts as the encoder reads them."""
        self._put("auto.rows", rows, np.array([weights, gains]).T.copy())
        self._put_readings(readings.astype(np.float32))
        self._follow_arms(rows["arm"].astype(np.int64))

    def _thin(self, sums: Floats, new: Bools, *, skim: bool) -> Ints:
        """Picks the rows to keep, and raises their weights to stand for the others."""
        state, (weights, gains) = self._state, sums.T
        silent = np.flatnonzero(new & (gains == 0))
        ordinals = state["decisions"] + np.arange(len(silent))
        state["decisions"] += int(new.sum())
        state["earning"] += int(new.sum()) - len(silent)
        needed = max(_SILENT_FOR_EACH_REWARD * state["earning"], _KEPT_WHOLE)
        if skim:
            needed = min(needed, 2 * _KEPT_WHOLE + state["earning"])
        most = max(_ENOUGH_SILENT, int(new.sum()) - len(silent))
        share = min(needed / max(state["decisions"], 1), most / max(len(silent), 1), 1.0)
        weights[silent] *= (scattered(ordinals) < share) / share
        return np.flatnonzero((weights > 0) | (gains != 0))

    def table(self, rows: Ints) -> NDArray[np.float32]:
        """These rows' contexts, as the encoder gives them."""
        return self.encoder.scale(self._readings(rows))

    def _readings(self, rows: Ints | slice = slice(None)) -> NDArray[np.float32]:
        """Numbers are kept as they were sent, since their scales may yet move. A flag takes one bit."""
        if "auto.numbers" not in self._memory:
            return np.zeros((0, len(self.encoder.keys)), np.float32)
        numbers, flags = self._memory["auto.numbers"][rows], self.encoder.flags
        bits = np.unpackbits(self._memory["auto.flags"][rows], axis=1, count=flags.stop - flags.start)
        return np.hstack([numbers[:, : flags.start], bits, numbers[:, flags.start :]], dtype=np.float32)

    def _put_readings(self, readings: NDArray[np.float32]) -> None:
        flags = self.encoder.flags
        self._memory.put("auto.numbers", np.hstack([readings[:, : flags.start], readings[:, flags.stop :]]))
        self._memory.put("auto.flags", np.packbits(readings[:, flags] > 0, axis=1))

    def keep(self, kept: Bools) -> None:
        if not kept.all():
            self._put("auto.rows", self.rows[kept], self._sums("auto.rows")[kept])
            for name in ("auto.numbers", "auto.flags"):
                self._memory.put(name, self._memory[name][kept])

    @property
    def pending(self) -> float:
        """How many decisions may still be rewarded. Rounded, so that no decision rests on the last digit."""
        evidence = self._memory.evidence
        return (
            0.0 if self._memory.silence is None else round(float((evidence.issued - evidence.count).sum()), 3)
        )

    @property
    def moment(self) -> int:
        """When the latest decision was made."""
        return int(self._state["moment"])

    @property
    def unanswered(self) -> int:
        """How many decisions of the latest moment lack a reward. A step may end before those come."""
        return max(int(self._state["unanswered"]), 0)

    def replace(self, places: Ints, weights: Floats | float, gains: Floats | float) -> None:
        """Makes these rows merged ones, and drops those that are left with no weight."""
        rows, kept = self.rows, np.ones(len(self.rows), bool)
        self._state["closed"] = max(self._state["closed"], int(rows["time"][places].max()))
        self.weights[places], self.gains[places], kept[places] = weights, gains, weights > 0
        rows["merged"][places], rows["slot"][places] = True, 0
        self.keep(kept)

    def drop_surplus(self, most: int) -> None:
        """Keeps about so many complete rows that are not merged. The busiest arms lose some at random."""
        rows, kept = self.rows, np.ones(len(self.rows), bool)
        free = np.flatnonzero(~rows["merged"][: self.complete()])
        if len(free) > most:
            sizes = np.bincount(rows["arm"][free])
            ordered = np.sort(sizes)
            level = ((most - ordered.cumsum() + ordered) / np.arange(len(sizes), 0, -1)).max()
            draws = scattered(self._state["decisions"] + np.arange(len(free)))
            kept[free] = draws * sizes[rows["arm"][free]] < level
            self._state["closed"] = max(self._state["closed"], int(rows["time"][free[-1]]))
            self.keep(kept)

    def ripe(self) -> int:
        """How many rows come before the decisions whose rewards are still awaited."""
        return self._before(self.pending)

    def complete(self) -> int:
        """How many rows are three mean delays old, and so have nearly all their rewards."""
        return self._before(3 * self.pending)

    def _before(self, decisions: float) -> int:
        if not len(rows := self.rows):
            return 0
        silent = ~(rows["reported"] | rows["merged"])
        unreported = (self.weights * silent)[::-1].cumsum()
        awaited = int(unreported.searchsorted(min(decisions, unreported[-1]) - 0.5)) + (decisions > 0.5)
        # The latest moment's rewards come in order. A row for several decisions cannot say how far they got.
        now = rows["time"] == rows["time"][-1]
        is_unclear = self.unanswered and self.weights[now].mean() > 2 and not rows["merged"][-1]
        latest = np.logical_and.accumulate((now & (silent | bool(is_unclear)))[::-1]).sum()
        return max(len(rows) - min(max(awaited, int(latest)), _MOST_OPEN_ROWS), 0)

    def erase(self, contexts: Collection[Features]) -> bool:
        """Returns whether any row of the sample had one of these contexts."""
        marks = short_marks(list(contexts))
        for number, waiting in enumerate(self._state["waiting"]):
            self._keep_waiting(number, np.array([each not in contexts for each in waiting], bool))
        self.encoder.erase(contexts)
        found = np.isin(self.rows["context"], marks)
        self.keep(~found)
        return bool(found.any())


def _joined(*parts: Rows) -> Rows:
    """As bytes, which numpy joins ten times faster than records."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(ROW)


def _join_rewards(rows: Rows, sums: Floats) -> tuple[Ints, Rows, Floats]:
    """Adds up the rows with one time, arm, slot and features. Also returns where each first occurred."""
    keys = rows["time"].astype(np.uint64)
    for field in ("context", "arm_features", "arm", "slot", "merged"):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + rows[field].astype(np.uint64)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    order = firsts.argsort()
    totals = np.array([np.bincount(places, column) for column in (*sums.T, rows["reported"])], float).T[order]
    joined = rows[firsts[order]]
    joined["reported"] = totals[:, 2] > 0
    return firsts[order], joined, totals[:, :2].copy()
