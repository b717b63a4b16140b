"""A worker's copy of a bandit's serving model, with what the worker has drawn since it was published."""

import asyncio
from array import array
from bisect import bisect_right
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

import msgspec

from pullarm.core.arms import ArmIndex, Layout, Replaced
from pullarm.core.events import Decisions, Replacement
from pullarm.core.learner import Learner
from pullarm.core.pacing import Forecasts
from pullarm.core.serving import ServingModel
from pullarm.engine.bandit import Bandit
from pullarm.engine.record import stored_policy
from pullarm.engine.serving.published import FEATURES, Published, read_features, read_published
from pullarm.policies.base import MAX_LIVE_ARMS
from pullarm.policies.memory import Memory
from pullarm.policies.registry import parse_policy
from pullarm.store.base import (
    SERVING,
    START,
    Appended,
    LogTruncated,
    Position,
    StaleRevision,
    StoreFault,
    StoreUnavailable,
)

_FRESH_SECONDS = 0.04
"""A reward must move choices within 100 ms, and the learner needs the rest."""
_FRESH_SECONDS_WHEN_BUSY = 10.0
_LARGE_BYTES, _STEADY_SECONDS = 2**18, 0.09
"""While choices come this close together, a larger model is fetched in the background."""
_MOST_IN_FLIGHT = 2**15


class ModelCache:
    """It belongs to one journal. Every append says which model is the latest, so a busy bandit never asks."""

    model: ServingModel
    published: Published

    def __init__(self, bandit: Bandit, learn_now: Callable[[], Awaitable[None]]) -> None:
        self.journal, self._learn_now = bandit.journal, learn_now
        self.revision = ""
        """That of the definition which the model has. Empty before the first load."""
        self.nbytes = 0
        self._version = START
        self._checked_at = self._appended_at = 0.0
        self._memory: Memory
        self._features: tuple[int, Replaced] = 0, {}
        self._fetching = asyncio.Lock()
        self._background: asyncio.Task[None] | None = None
        # This worker's own decisions that the published model does not hold yet: their entries, and arms.
        self._seqs_in_flight = array("q")
        self._arms_in_flight: list[str] = []
        self._new_arms: dict[str, Position] = {}
        self._new_features: dict[str, tuple[int, Replacement]] = {}

    def is_fresh(self, bandit: Bandit, busy: bool) -> bool:
        if self.revision != bandit.revision or self.journal is not bandit.journal:
            return False
        return monotonic() - self._checked_at < (_FRESH_SECONDS_WHEN_BUSY if busy else _FRESH_SECONDS)

    @property
    def awaits_learner(self) -> bool:
        """Whether this worker's decisions hold something that other choices should soon reflect."""
        return bool(self._new_arms or self._new_features or self.model.definition.budgets)

    def expire(self) -> None:
        self._checked_at = 0.0

    async def refresh(self, bandit: Bandit) -> None:
        steady = monotonic() - self._appended_at < _STEADY_SECONDS
        if self.nbytes < _LARGE_BYTES or not steady or self.revision != bandit.revision:
            await self._fetch(bandit)
        elif self._background is None or self._background.done():
            self._background = asyncio.create_task(self._fetch_quietly(bandit))

    def appended(self, appended: Appended, decisions: Decisions | None, arms: list[str]) -> None:
        """Takes in this worker's own entry, so that its next request need not wait for the learner."""
        self._appended_at = now = monotonic()
        self._checked_at = 0.0 if appended.published > self._version else now
        if decisions is None:
            return
        position, index = appended.position, self.model.arm_index
        self._seqs_in_flight.extend([position.seq] * len(arms))
        self._arms_in_flight += arms
        if len(self._arms_in_flight) > _MOST_IN_FLIGHT:
            self._land(_MOST_IN_FLIGHT // 2)
        if decisions.replacements:
            self._new_features.update({each.arm: (position.seq, each) for each in decisions.replacements})
        elif not index.definition.open_arms:
            return
        for action_set in decisions.action_sets:
            if action_set.listed:
                self._new_arms.update({arm: position for arm in action_set.ids if arm not in index.live})
        index.note(position.time, decisions)
        index.advance(position.time)

    async def _fetch_quietly(self, bandit: Bandit) -> None:
        # The next request meets the same trouble, and has someone to tell.
        with suppress(StoreUnavailable, StoreFault, StaleRevision, LogTruncated):
            await self._fetch(bandit)

    async def _fetch(self, bandit: Bandit) -> None:
        async with self._fetching:
            started = monotonic()
            if not self.revision:
                state = await bandit.journal.state(bandit.revision)
                if state.head.seq and SERVING not in state.checkpoints:
                    await self._learn_now()
            is_new = await self._load(bandit)
            # Dry runs and failed appends leave rows for arms that the learner never hears of.
            if is_new or self.revision != bandit.revision or self.model.arm_index.size > 5 * MAX_LIVE_ARMS:
                self._assemble(bandit)
            else:
                self.model.arm_index.advance(bandit.journal.now)
            self._checked_at = started

    async def _load(self, bandit: Bandit) -> bool:
        checkpoint = await bandit.store.load_checkpoint(bandit.view, SERVING, self._version)
        if checkpoint is None:
            return False
        published = read_published(checkpoint.data)
        if published.features_seq > self._features[0]:
            features = await bandit.store.load_checkpoint(bandit.view, FEATURES)
            if features:
                self._features = features.position.seq, read_features(features.data)
        self.nbytes = len(checkpoint.data) + sum([len(each) for each, _ in self._features[1].values()])
        if len(published.memory) < _LARGE_BYTES:
            memory = Memory.unpack(published.memory)
        else:
            memory = await asyncio.to_thread(Memory.unpack, published.memory)
        published.memory = b""
        self._version, self.published, self._memory = checkpoint.position, published, memory
        return True

    def _assemble(self, bandit: Bandit) -> None:
        definition, seq = bandit.definition, self._version.seq
        wanted = msgspec.json.encode(stored_policy(definition.policy))
        if self._version == START:
            self._memory = Learner(definition).serving()
            self.published = Published(wanted, Layout({}, [], 0, b""), b"", 0, Forecasts(), False)
        memory = self._memory
        if self.published.policy != wanted:
            if definition.policy.statistics_key() is None:
                memory = definition.policy.serving_memory(memory.evidence_only())
            else:
                policy = parse_policy(self.published.policy.decode())
                definition = definition.with_policy(policy)
        memory.update(memory.evidence)  # What it derived for another index no longer holds.

        index = ArmIndex.of_layout(definition, self.published.layout, self._features[1])
        index.capacity = bandit.record.capacity
        self._new_arms = {arm: at for arm, at in self._new_arms.items() if at.seq > seq}
        self._new_features = {arm: each for arm, each in self._new_features.items() if each[0] > seq}
        for arm, at in self._new_arms.items():
            index.note_listed(index.rows_of([arm]), at.time)
        index.replace_features(each for _, each in self._new_features.values())
        index.advance(bandit.journal.now)

        self._land(bisect_right(self._seqs_in_flight, seq))
        self.model, self.revision = ServingModel(definition, index, memory), bandit.revision
        self.model.count_in_flight(self._arms_in_flight)

    def _land(self, count: int) -> None:
        """The oldest so many decisions are no longer in flight."""
        del self._seqs_in_flight[:count], self._arms_in_flight[:count]
