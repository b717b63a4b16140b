"""The learners' leases, the bandits' timers and their summaries on Redis."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pullarm.store.base import Finished, StoreFault, StoreUnavailable, Work
from pullarm.store.redis import keys, scripts
from pullarm.store.redis.client import Client
from pullarm.store.redis.encoding import as_dict
from pullarm.store.redis.index import Index
from pullarm.store.redis.scripts import MAX_LIST
from pullarm.store.rules import STEP_ENTRIES, pieces


class RedisLeases:
    def __init__(self, client: Client, index: Index) -> None:
        self._client = client
        self._index = index
        self._answered: dict[str, int] = {}
        """The number of each learner's last sync whose reply arrived."""
        self._repair: asyncio.Task[None] | None = None

    async def sync(self, learner: str, written: Mapping[str, int], limit: int, lease_ms: int) -> Work:
        answered = self._answered.get(learner, 0)
        names, lost, held, shared, unlisted, doubted = await self._index.run(
            scripts.SYNC,
            learner=learner,
            turn=answered + 1,
            answered=answered,
            limit=limit,
            lease_ms=lease_ms,
            written=dict(written),
        )
        self._answered[learner] = answered + 1
        # In the background, so that a shard that is down does not hold up the bandits on the others.
        if (unlisted or doubted) and (self._repair is None or self._repair.done()):
            self._repair = asyncio.create_task(self._repair_index(_texts(unlisted), _texts(doubted)))
        return Work(_texts(names), _texts(lost), bool(held), _texts(shared))

    async def finish(self, learner: str, done: Sequence[Finished]) -> None:
        for some in pieces(done, MAX_LIST // 5):
            flat: list[str | bytes | int] = []
            for name, summary, delay_ms, release in some:
                flat += name, delay_ms, int(release), int(summary is not None), summary or b""
            await self._index.run(scripts.FINISH, learner=learner, done=flat)

    async def resign(self, learner: str) -> None:
        await self._index.run(scripts.RESIGN, learner=learner)
        self._answered.pop(learner, None)

    async def schedule(self, names: Sequence[str], delay_ms: int = 0) -> None:
        for some in pieces(names, STEP_ENTRIES):
            for name in _texts(await self._index.run(scripts.SCHEDULE, delay_ms=delay_ms, names=some)):
                # The index's shard can lose a listing in a failover while the bandit's shard loses nothing.
                if generation := await self._index.generation(name):
                    await self._index.enlist(name, generation)
                    await self._index.run(scripts.SCHEDULE, delay_ms=delay_ms, names=[name])

    async def summaries(self) -> tuple[dict[str, bytes], dict[str, int]]:
        summaries: dict[str, bytes] = {}
        cursor = None
        while cursor != b"0":
            command = ("HSCAN", keys.INDEX.summaries, cursor or b"0", "COUNT", STEP_ENTRIES)
            cursor, page = await self._client.call(keys.SHARED_SLOT, command)
            summaries |= as_dict(page)
        now, fired, unfinished = await self._index.run(scripts.OVERDUE)
        due = as_dict(fired) | as_dict(unfinished)
        return summaries, {name: now - int(float(time)) for name, time in due.items()}

    async def summaries_of(self, names: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for some in pieces(names, STEP_ENTRIES):
            values = await self._client.call(keys.SHARED_SLOT, ("HMGET", keys.INDEX.summaries, *some))
            found |= {name: value for name, value in zip(some, values, strict=True) if value is not None}
        return found

    async def _repair_index(self, unlisted: list[str], doubted: list[str]) -> None:
        """What fails here comes up again in a later sync."""
        await asyncio.gather(*map(self._index.verify, doubted), return_exceptions=True)
        with suppress(StoreUnavailable, StoreFault):
            await self.schedule(unlisted)


def _texts(names: list[bytes]) -> list[str]:
    return list(map(bytes.decode, names))
