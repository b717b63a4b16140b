"""A learner's visits: which writes bring one, and when a quiet bandit is let go of after it."""

import asyncio
from time import monotonic
from unittest import mock

from pullarm.engine.learning import runners
from pullarm.engine.learning.agenda import Visit
from pullarm.engine.learning.scheduler import Scheduler
from tests.support.engine import NAME, LocalEngine


def test_a_bandit_that_is_unloaded_after_each_visit_learns_the_same(monkeypatch):
    async def run(room):
        monkeypatch.setattr(runners, "_ROOM_FOR_QUIET", room)
        monkeypatch.setattr(runners, "_QUIET_SECONDS", 0)
        async with LocalEngine() as site:
            await site.define(["a", "b"])
            scheduler = Scheduler(site.store)
            for number in range(6):
                choices = await site.choose([{"arms": ["ab"[number % 2]], "context": {"n": number}}] * 200)
                await site.reward([{"decision_id": each["decision_id"]} for each in choices[: 9 * number]])
                scheduler._visits[NAME] = None
                await scheduler._visit(Visit(NAME, maintains=number == 3))
                assert scheduler._runners.peek(NAME).is_loaded == bool(room)
                site.wait(1)
            return [(arm["decisions"], arm["mean_reward"]) for arm in (await site.stats())["arms"]]

    assert asyncio.run(run(0)) == asyncio.run(run(2**30))


async def test_a_large_bandit_is_unloaded_after_its_very_first_maintenance(monkeypatch):
    monkeypatch.setattr(runners, "_ROOM_FOR_QUIET", 50_000)
    async with LocalEngine() as site:
        await site.define(["a", "b"])
        await site.choose([{"context": {"n": number}} for number in range(300)])
        scheduler = Scheduler(site.store)
        scheduler._visits[NAME] = None
        await scheduler._visit(Visit(NAME, maintains=True))
        runner = scheduler._runners.peek(NAME)
        assert runner.footprint > 50_000
        assert not runner.is_loaded


async def test_another_workers_reward_is_news_although_this_one_wrote_too():
    async with LocalEngine() as site:
        await site.define(["a", "b"])
        holder, other = Scheduler(site.store), Scheduler(site.store)

        async def next_visit():
            holder.notify({NAME: 100}, (), 0.0)
            await holder._sync()
            return holder._agenda.take(started + 0.1)

        started = monotonic()
        with mock.patch("pullarm.engine.learning.scheduler.monotonic", return_value=started):
            assert not isinstance(await next_visit(), Visit)
            other.notify({NAME: 1}, {NAME}, 0.0)
            await other._sync()
            assert await next_visit() == Visit(NAME, maintains=False)
