"""A worker's copy of a bandit's model. It is a cache: the checkpoint and the log behind it are the truth."""

import asyncio
import time
from functools import partial

from pullarm.core.definition import Definition
from pullarm.core.events import Decisions
from pullarm.engine.log.codec import Decoded
from pullarm.engine.log.journal import Journal
from pullarm.engine.log.model import Model
from pullarm.engine.offload import Offload
from pullarm.store.base import LogState

PAGE_BYTES = 2**18
_MAX_FOLD_BYTES = 2**22
_STALE_SECONDS = 0.09
"""A reward must move choices within 100 ms."""
_MAX_BUSY_SHARE = 1 / 4
_EAGER_BUSY_SHARE = 1 / 10
_CREDIT_A_REWARD = 1e-4
_MANY_ENTRIES = 64
_FAR_BEHIND = 500
_MAX_WAITING_DECISIONS = 20
_MAX_WAIT_MS = 3_000


class Follower:
    """Hold `lock` to touch the model: a fold may be running in another thread."""

    def __init__(self, journal: Journal, definition: Definition) -> None:
        self._journal = journal
        self.lock = asyncio.Lock()
        self._following = asyncio.Lock()
        self.model = Model(definition)
        self.known = False
        """Whether the model has ever been up to date."""
        self._folding = Offload()
        self._stale_at = 0.0
        self._eager_at = 0.0
        self._rewards_waiting = 0

    def redefine(self, definition: Definition) -> None:
        if self.model.position.seq:
            self.model.learner.redefine(definition)
        else:
            # Without data, any field may have changed.
            self.model = Model(definition)
            self._stale_at = 0.0

    def rewarded(self, count: int) -> None:
        """Notes rewards that this worker took."""
        self._rewards_waiting += count

    def is_stale(self, *, eager: bool) -> bool:
        """An eager caller also gets this worker's own rewards at once, while that costs little."""
        now = time.monotonic()
        if now >= self._stale_at:
            return True
        # Choices wait for a fold, so a long log is taken in short pieces.
        if now >= self._eager_at and self._journal.furthest.seq - self.model.position.seq > _MANY_ENTRIES:
            return True
        return (
            eager
            and self._rewards_waiting > 0
            and now + _CREDIT_A_REWARD * self._rewards_waiting >= self._eager_at
        )

    async def catch_up(self, revision: str, *, lazy: bool = False) -> LogState:
        """Folds all that was appended before the call. It takes `lock` to fold, not to wait for the store.

        If `lazy`, a few plain decisions may wait for a later fold, since they would hardly move a choice.
        """
        async with self._following:
            started, self._rewards_waiting = time.monotonic(), 0
            entries, state = await self._read(revision)
            goal = state.head.seq
            if not (lazy and self._can_wait(entries, state)):
                await self._fold(entries, state)
                while self.model.position.seq < goal:
                    entries, state = await self._read(revision)
                    await self._fold(entries, state)
            cost = self._folding.seconds
            self._stale_at = started + max(_STALE_SECONDS, cost / _MAX_BUSY_SHARE)
            self._eager_at = started + cost / _EAGER_BUSY_SHARE
            self.known = True
            return state

    async def _read(self, revision: str) -> tuple[list[Decoded], LogState]:
        seq = self.model.position.seq
        entries, state = await self._journal.read(revision, seq, PAGE_BYTES)
        reached = entries[-1].position.seq if entries else seq
        # A new worker starts from the checkpoint, whose timeline is finer than a refold's.
        saved = state.checkpoints.get(Model.KIND, 0)
        if seq < state.trimmed or saved > (reached + _FAR_BEHIND if seq else 0):
            await self._load(revision)
            return await self._read(revision)
        while reached < state.head.seq and _size(entries) < self._fold_bytes:
            more, later = await self._journal.read(revision, reached, PAGE_BYTES)
            if reached < later.trimmed:
                break
            entries += more
            reached = entries[-1].position.seq
        return entries, state

    @property
    def _fold_bytes(self) -> int:
        """A large model is solved again at each fold, so it takes more of the log at a time."""
        return min(self.model.learner.nbytes // 8, _MAX_FOLD_BYTES)

    def _can_wait(self, entries: list[Decoded], state: LogState) -> bool:
        learner = self.model.learner
        batches = [entry.event for entry in entries if isinstance(entry.event, Decisions)]
        return (
            len(batches) == state.head.seq - self.model.position.seq
            and sum(map(len, batches)) <= _MAX_WAITING_DECISIONS
            and state.now - learner.now < min(_MAX_WAIT_MS, learner.definition.window_ms / 100)
            and not (learner.definition.open_arms or any(batch.replacements for batch in batches))
        )

    async def _fold(self, entries: list[Decoded], state: LogState) -> None:
        now = entries[-1].position.time if entries and entries[-1].position != state.head else state.now
        async with self.lock:
            try:
                await self._folding.run(partial(self.model.fold, entries, now), _size(entries) // 100)
            except BaseException:
                # Half a fold cannot be undone, and folding its entries again would count them twice.
                self.model, self.known = Model(self.model.learner.definition), False
                self._stale_at = 0.0
                raise

    async def _load(self, revision: str) -> None:
        checkpoint = await self._journal.store.load_checkpoint(self._journal.view(revision), Model.KIND)
        assert checkpoint is not None, "trim never passes the checkpoint"
        async with self.lock:
            self.model = await asyncio.to_thread(Model, self.model.learner.definition, checkpoint)


def _size(entries: list[Decoded]) -> int:
    return sum([entry.size for entry in entries])
