"""The one reader of a bandit's log. It feeds the projections, and publishes the serving model from them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf
from time import monotonic, process_time
from typing import TypeVar

import msgspec

from pullarm.core.errors import Problem
from pullarm.engine.bandit import Bandit, BanditLoader
from pullarm.engine.data.erasing import Eraser
from pullarm.engine.data.retention import LogKeeper
from pullarm.engine.learning.exposure import counts_unshown
from pullarm.engine.learning.offload import Offload
from pullarm.engine.learning.projections import STATE, Projections
from pullarm.engine.learning.rebuild import Rebuild
from pullarm.engine.learning.settling import settle
from pullarm.engine.log.codec import Decoded
from pullarm.engine.log.journal import PAGE_BYTES, Journal
from pullarm.engine.migration.checkpoints import OLD_KINDS, migrate
from pullarm.engine.serving.published import FEATURES, Published
from pullarm.store.base import SERVING, START, Checkpoint, LogState, LogTruncated, Position
from pullarm.store.protocols import Store

T = TypeVar("T")
_LARGE_BYTES = 2**22
_MAX_FOLD_BYTES = 2**22
_OBJECT_BYTES, _GROWTH_WHEN_LOADED = 30_000, 3
"""Loaded projections take about the first, plus the second times their checkpoint."""


class Runner:
    """What it holds is a cache: the checkpoint and the log behind it are the truth.

    So any learner can make one, to answer a read. Only the holder of the lease keeps it up to date.
    """

    bandit: Bandit
    projections: Projections
    state: LogState
    """As of the last read."""

    def __init__(self, store: Store, name: str) -> None:
        self.name, self._loader = name, BanditLoader(store, name)
        self.lock = asyncio.Lock()
        self.offload = Offload()
        self.keeper, self.eraser = LogKeeper(), Eraser()
        self.rebuild: Rebuild | None = None
        self.used_at = self.saved_at = 0.0
        self.seconds_unused = inf
        """Before the last work began."""
        self.saved_bytes = self.nbytes = self.events = 0
        self.has_budgets = self.is_erasing = False
        self.found_entries = False
        """Whether the log had anything new when the last work began."""
        self.seconds_on_rows = 0.0
        """The CPU time of work that grows with the traffic, and so cannot be saved by waiting."""
        self._journal: Journal | None = None
        self._saved = START
        """The checkpoint that the projections came from, or went into."""

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Folds all that was appended before the call, and then does the work. It may be started again."""

        async def caught_up(bandit: Bandit) -> T:
            self.bandit = bandit
            self.found_entries = await self.catch_up()
            return await work()

        async with self.lock:
            self.seconds_unused, self.used_at = monotonic() - self.used_at, monotonic()
            return await self._loader.run(caught_up)

    @property
    def is_loaded(self) -> bool:
        return self._journal is not None

    @property
    def footprint(self) -> int:
        """About how much memory `unload` would free."""
        return _OBJECT_BYTES + _GROWTH_WHEN_LOADED * self.saved_bytes

    async def unload(self) -> None:
        """Lets go of the projections, unless the next work would be slow to get them back."""
        if self.rebuild or self.offload.always:
            return
        if not self.is_saved:
            await self.save()
        self._journal = None
        del self.projections

    async def change(self, kind: str, work: Callable[[], T]) -> T:
        """Changes the projections. Half a change cannot be undone, so a failure loads them anew."""
        journal, self._journal = self._journal, None
        result = await self.offload.run(kind, work)
        self._journal = journal
        return result

    @contextmanager
    def on_rows(self) -> Iterator[None]:
        started = process_time()
        try:
            yield
        finally:
            self.seconds_on_rows += process_time() - started

    async def settle(self, max_pages: int | None = None) -> bool:
        """Returns whether every outcome that is final is now in the report."""
        with self.on_rows():
            return await settle(self.bandit, self.projections, partial(self.change, "settle"), max_pages)

    async def publish(self) -> None:
        bandit, progress = self.bandit, self.projections.progress
        if not progress.position.seq:
            return
        learner = self.projections.policy.learner
        if progress.features_seq > self.state.checkpoints.get(FEATURES, START).seq:
            features = Checkpoint(
                Position(progress.features_seq, 0), msgspec.msgpack.encode(learner.arm_index.replaced)
            )
            await bandit.store.save_checkpoint(bandit.view, FEATURES, features)
        model = Checkpoint(
            Position(progress.position.seq, learner.now), await self.offload.run("publish", self._model)
        )
        await bandit.store.save_checkpoint(bandit.view, SERVING, model, replace=True)

    @property
    def is_saved(self) -> bool:
        return self.projections.rank <= self._saved

    async def save(self) -> None:
        bandit, checkpoint = self.bandit, await self.offload.run("save", self.projections.checkpoint)
        if await bandit.store.save_checkpoint(bandit.view, STATE, checkpoint, replace=True):
            self._saved = checkpoint.position
        self.saved_at, self.saved_bytes = monotonic(), len(checkpoint.data)
        self.state = await bandit.journal.state(bandit.revision)

    def _model(self) -> bytes:
        projections = self.projections
        policy, progress = projections.policy, projections.progress
        return msgspec.msgpack.encode(
            Published(
                policy.policy_text,
                policy.learner.arm_index.layout(),
                policy.serving().pack(),
                progress.features_seq,
                projections.spend.forecasts(policy.learner),
                counts_unshown(projections),
            )
        )

    async def catch_up(self) -> bool:
        """Returns whether there was any entry to fold."""
        bandit, journal = self.bandit, self.bandit.journal
        if self._journal is not journal:
            await self._load(await journal.state(bandit.revision))
        goal: int | None = None
        found = False
        while True:
            seq = self.projections.progress.position.seq
            entries, state = await journal.read(bandit.revision, seq, PAGE_BYTES)
            if state.checkpoints.get(STATE, START) != self._saved:
                # Another learner has been at work, and may have trimmed, erased or rebuilt.
                await self._load(state)
                continue
            if seq < state.trimmed:
                raise Problem(
                    "internal_error", "the bandit's checkpoint is missing from the store; restore or reset it"
                )
            # A large model costs as much for a few rows as for many, so it takes more of the log at a time.
            while entries and entries[-1].position.seq < state.head.seq and self._has_room(entries):
                more, later = await journal.read(bandit.revision, entries[-1].position.seq, PAGE_BYTES)
                if later.trimmed > entries[-1].position.seq:
                    raise LogTruncated
                entries += more
            goal, self.state = goal or state.head.seq, state
            now = entries[-1].position.time if entries and entries[-1].position != state.head else state.now
            with self.on_rows():
                await self.change("fold", partial(self._fold, entries, now))
            found = found or bool(entries)
            if self.projections.progress.position.seq >= goal:
                return found

    def _has_room(self, entries: list[Decoded]) -> bool:
        return sum(entry.size for entry in entries) < min(self.nbytes // 8, _MAX_FOLD_BYTES)

    def _fold(self, entries: list[Decoded], now: int) -> None:
        self.projections.redefine(self.bandit.record)
        self.projections.fold(entries, now)
        self.nbytes = max(self.projections.policy.learner.nbytes, self.saved_bytes)
        self.events = int(self.projections.policy.learner.tallies.of("decisions").sum())
        self.is_erasing = bool(self.projections.progress.erasures)
        self.has_budgets = bool(self.bandit.definition.budgets)
        self.offload.always = self.nbytes > _LARGE_BYTES

    async def _load(self, state: LogState) -> None:
        bandit = self.bandit
        self._journal = self.rebuild = None
        checkpoint = (
            await bandit.store.load_checkpoint(bandit.view, STATE) if STATE in state.checkpoints else None
        )
        self._saved = checkpoint.position if checkpoint else START
        if checkpoint:
            self.saved_bytes = len(checkpoint.data)
            self.offload.always = self.saved_bytes > _LARGE_BYTES
            self.projections = await self.offload.run(
                "load", partial(Projections.load, bandit.record, checkpoint)
            )
        elif OLD_KINDS & state.checkpoints.keys():
            self.projections = await migrate(bandit)
            await self.save()
        else:
            self.projections = Projections(bandit.record)
        if self._saved != START:
            # Only now that the new checkpoint is stored, so an interrupted migration just starts again.
            for kind in OLD_KINDS & state.checkpoints.keys():
                await bandit.store.drop_checkpoint(bandit.view, kind)
        self._journal = bandit.journal
