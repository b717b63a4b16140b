"""A whole learner: it asks the store for work, and visits each bandit when the agenda says.

In the service it has a process to itself, so that no choice waits for it.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from math import inf
from time import monotonic, process_time
from typing import Any

from pullarm.core.errors import Problem
from pullarm.engine.data.room import Room
from pullarm.engine.learning.agenda import BUSY, MIN_PERIOD, Agenda, Visit
from pullarm.engine.learning.leases import HOLD_SECONDS, Leases
from pullarm.engine.learning.maintenance import SOONEST_MS, maintain
from pullarm.engine.learning.runner import Runner
from pullarm.engine.learning.runners import Runners
from pullarm.engine.supervision import supervise
from pullarm.store.base import SERVING, START, Finished, StoreUnavailable
from pullarm.store.protocols import Store

_SYNC_SECONDS, _SYNC_WHEN_BUSY, _SYNC_WITHOUT_LEASES = 0.02, 0.1, 0.5
"""How often the store is asked. The first is what another replica's reward may wait, of its 100 ms."""
_BUDGET_SECONDS = 0.2
"""Pacing overspends on stale figures, so a bandit with a budget waits no longer than this."""
_RETRY_SECONDS, _RETRY_AFTER_FAULT_SECONDS = 0.25, 5.0
_MAX_TIMERS = 100
"""Fired timers are taken only a few at a time, so that other learners get their share."""
_VISITS_AT_ONCE, _SLOW_VISIT_SECONDS = 4, 0.02
"""A slow visit goes on beside the next ones, so that one large model holds up no other bandit."""
_FOLD_SECONDS = 0.0005
"""About the fixed cost of a fold, which is timed together with its rows."""
_REST_FOR_EACH_PUBLISH = 3
"""A model that takes long to solve waits so many times as long before its next solve."""
log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, store: Store) -> None:
        self._store, self._room = store, Room(store)
        self._agenda, self._leases, self._runners = Agenda(), Leases(store), Runners(store)
        self._on_published: Callable[[str], None] = lambda _name: None
        self._written, self._urgent = Counter[str](), set[str]()
        self._visits: dict[str, asyncio.Task[None]] = {}
        self._has_news, self._has_work = asyncio.Event(), asyncio.Event()
        self._loops: list[asyncio.Task[None]] = []

    async def start(self, on_published: Callable[[str], None]) -> None:
        self._on_published = on_published
        loops = {
            "leases": self._keep_syncing,
            "learning": self._keep_visiting,
            "tidying": self._keep_tidying,
            "room": self._room.watch,
        }
        self._loops = [supervise(name, loop) for name, loop in loops.items()]

    async def stop(self) -> None:
        tasks = [*self._loops, *self._visits.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._loops:
            with suppress(StoreUnavailable):
                await self._sync()
                await self._leases.resign()

    def notify(self, written: Mapping[str, int], urgent: Collection[str], load: float) -> None:
        self._agenda.load = load
        self._written.update(written)
        self._urgent.update(urgent)
        if load <= BUSY:
            self._has_news.set()

    async def learn_now(self, name: str) -> None:
        runner = self._runners.use(name)

        async def learn() -> None:
            await runner.publish()
            summary, _ = await maintain(runner)
            await self._store.finish("", [Finished(name, summary, 0, False)])

        await runner.run(learn)
        self._on_published(name)

    async def read(
        self, name: str, reader: Callable[..., Awaitable[Any]], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        runner = self._runners.use(name)

        async def read() -> Any:
            # Whoever has read the figures expects the next choice to agree with them.
            if runner.state.checkpoints.get(SERVING, START).seq < runner.projections.progress.position.seq:
                await runner.publish()
                self._on_published(name)
            return await reader(runner, *args, **kwargs)

        return await runner.run(read)

    async def _keep_syncing(self) -> None:
        while True:
            self._has_news.clear()
            holds_any = False
            with suppress(StoreUnavailable):
                holds_any = await self._sync()
            is_busy = self._agenda.load > BUSY
            await _wait(
                self._has_news,
                _SYNC_WHEN_BUSY if is_busy else _SYNC_SECONDS if holds_any else _SYNC_WITHOUT_LEASES,
            )

    async def _sync(self) -> bool:
        written, urgent, self._written, self._urgent = self._written, self._urgent, Counter(), set()
        try:
            work = await self._leases.sync(written, max(_MAX_TIMERS - len(self._agenda), _MAX_TIMERS // 10))
        except StoreUnavailable:
            self._written.update(written)
            self._urgent.update(urgent)
            raise
        agenda, now = self._agenda, monotonic()
        agenda.in_a_hurry = self._room.is_tight
        for name in work.lost:
            agenda.drop(name)
        for name in work.names:
            runner, events = self._runners.peek(name), written.get(name, 1)
            agenda.add(name, now)
            # Another worker's write may be a reward, and a timer may stand for one.
            if name in urgent or name not in written or name in work.shared:
                agenda.add_news(name, now, events / (events + (runner.events if runner else 0)))
            if runner and runner.has_budgets:
                agenda.add_deadline(Visit(name, False), now, _BUDGET_SECONDS)
            if runner and runner.is_erasing:
                agenda.add_deadline(Visit(name, True), now, MIN_PERIOD)
        self._has_work.set()
        return work.holds_any

    async def _keep_tidying(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._runners.evict(monotonic())
            self._agenda.tidy(monotonic())
            self._leases.release_idle({*self._visits, *self._agenda})

    async def _keep_visiting(self) -> None:
        while True:
            self._has_work.clear()
            visit = self._agenda.take(monotonic()) if len(self._visits) < _VISITS_AT_ONCE else inf
            if isinstance(visit, Visit):
                task = self._visits[visit.name] = asyncio.create_task(self._visit(visit))
                await asyncio.wait([task], timeout=_SLOW_VISIT_SECONDS)
            else:
                await _wait(self._has_work, min(visit - monotonic(), _SYNC_WITHOUT_LEASES))

    async def _visit(self, visit: Visit) -> None:
        name, agenda, runner = visit.name, self._agenda, self._runners.use(visit.name)
        started, on_rows, rest = process_time(), runner.seconds_on_rows, 0.0
        try:
            await runner.run(lambda: self._learn(runner, visit.maintains))
            fixed = process_time() - started - (runner.seconds_on_rows - on_rows)
            agenda.charge(visit, monotonic(), _FOLD_SECONDS + min(max(fixed, 0), _SLOW_VISIT_SECONDS))
            rest = _REST_FOR_EACH_PUBLISH * runner.offload.seconds.get("publish", 0.0)
        except StoreUnavailable:
            agenda.add_deadline(visit, monotonic(), 0)
            rest = _RETRY_SECONDS
        except Exception as error:
            if not (isinstance(error, Problem) and error.code == "bandit_not_found"):
                log.exception("learning failed for bandit %s, and will be tried again", name)
            self._runners.drop(name)
            agenda.drop(name)
            self._leases.finish(name, None, round(1000 * _RETRY_AFTER_FAULT_SECONDS), release=True)
            rest = 0 if isinstance(error, Problem) else _RETRY_AFTER_FAULT_SECONDS
        finally:
            agenda.hold_back(name, monotonic() + rest)
            del self._visits[name]
            self._has_work.set()

    async def _learn(self, runner: Runner, maintains: bool) -> None:
        await runner.publish()
        self._on_published(runner.name)
        name = runner.name
        # Maintenance rides along where it would otherwise take a second visit: after a timer, which leaves
        # nothing new in the log, and before the bandit is unloaded.
        if maintains or not runner.found_entries or self._runners.is_surplus(runner):
            is_quiet = runner.state.now - runner.state.head.time >= 1000 * HOLD_SECONDS
            summary, delay_ms = await maintain(runner)
            self._agenda.note_maintained(name)
            self._leases.finish(name, summary, max(delay_ms, SOONEST_MS), release=is_quiet and delay_ms > 0)
            if not delay_ms:
                self._agenda.add_deadline(Visit(name, True), monotonic(), 0)
        elif runner.is_erasing:
            self._agenda.add_deadline(Visit(name, True), monotonic(), MIN_PERIOD)
        # Asked anew, since a bandit's size is known only from its checkpoint.
        if self._runners.is_surplus(runner):
            await runner.unload()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
