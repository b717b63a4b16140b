"""A worker's engine: its desks, and the loops that run beside the requests."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from pullarm.core.errors import Problem
from pullarm.engine.admin.catalogue import Catalogue
from pullarm.engine.admin.keys import Keys
from pullarm.engine.bandit import Bandit
from pullarm.engine.desk import Desk
from pullarm.engine.health import Health
from pullarm.engine.upkeep import visit
from pullarm.store.base import Store, StoreUnavailable, Visit

T = TypeVar("T")
_TICK_SECONDS = 0.6
_VISITS_A_CLAIM = 8
_LEASE_MS = 10_000
_MAX_DESKS = 1_200
_MAX_DESKS_FOR_UPKEEP = 100
_MAX_MODEL_BYTES = 2**29
_EVICT_SECONDS = 60
log = logging.getLogger(__name__)


class Engine:
    def __init__(self, store: Store, admin_keys: Sequence[str] = ()) -> None:
        self.store = store
        self.keys = Keys(store, admin_keys)
        self.health = Health(store)
        self.written: set[str] = set()
        """Bandits that have changed since upkeep was last asked for."""
        self.catalogue = Catalogue(store, self.written)
        self._desks: dict[str, Desk] = {}
        self._loops: list[asyncio.Task[None]] = []
        self._kept, self._evict_at = 0, 0.0

    def start(self) -> None:
        loops = self.health.watch(), self.keys.watch(), self._ask_for_visits(), self._make_visits()
        self._loops = [asyncio.create_task(loop) for loop in loops]

    async def stop(self) -> None:
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, return_exceptions=True)
        if self.health.down_since is None:
            await self._request_visits()
        await self.store.close()

    def desk(self, name: str) -> Desk:
        desk = self._desks.get(name)
        if desk is None:
            desk = self._desks[name] = Desk(self.store, name, self.health, self.written)
        return desk

    async def run(self, name: str, work: Callable[[Bandit], Awaitable[T]]) -> T:
        """For all but the hot path. The work may be started again, so it must be safe to repeat."""
        desk = self.desk(name)
        desk.used_at = time.monotonic()
        return await desk.run(work)

    async def _ask_for_visits(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._evict()
            await self._request_visits()

    async def _request_visits(self) -> None:
        names = list(self.written)
        self.written.clear()
        try:
            if names:
                await self.store.request_visits(names)
        except StoreUnavailable:
            self.written.update(names)

    async def _make_visits(self) -> None:
        while True:
            try:
                visits = await self.store.claim_visits(_VISITS_A_CLAIM, _LEASE_MS)
                for claimed in visits:
                    await self._visit(claimed)
            except StoreUnavailable:
                visits = []
            if not visits:
                await asyncio.sleep(_TICK_SECONDS / 4)

    async def _visit(self, claimed: Visit) -> None:
        started, desk = time.monotonic(), self.desk(claimed.name)
        try:
            await self.store.finish_visit(claimed, *await desk.run(partial(visit, desk)))
        except Problem as problem:
            if problem.code == "bandit_not_found":
                await self.store.finish_visit(claimed, b"", _LEASE_MS)
        except StoreUnavailable:
            # On a cluster, the other bandits' shards may be well.
            self.health.suspect()
        except Exception:
            log.exception("upkeep of %s failed", claimed.name)
        if len(self.written) > 1:
            # With many busy bandits, visits would crowd out the requests that cause them.
            await asyncio.sleep(min(4 * (time.monotonic() - started), 0.05))

    def _evict(self) -> None:
        """Drops desks that a wrong name opened, and the least used when there are too many."""
        if len(self._desks) == self._kept and time.monotonic() < self._evict_at:
            return
        room, desks = _MAX_MODEL_BYTES, sorted(self._desks.items(), key=lambda item: -item[1].used_at)
        for rank, (name, desk) in enumerate(desks):
            if desk.bandit and not desk.bandit.follower.lock.locked():
                room -= desk.bandit.follower.model.learner.nbytes
            crowded = rank >= (_MAX_DESKS if desk.used_at else _MAX_DESKS_FOR_UPKEEP) or (rank and room < 0)
            if desk.idle and (desk.bandit is None or crowded):
                # A desk and its lanes refer to each other, so the model would wait for a full collection.
                self._desks.pop(name).bandit = None
        self._kept, self._evict_at = len(self._desks), time.monotonic() + _EVICT_SECONDS
