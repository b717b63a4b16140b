"""How learners share out the bandits, on every kind of store."""

import asyncio

import pytest

from pullarm.store.base import Finished
from tests.support.stores import HOUR, create


@pytest.fixture(autouse=True)
async def bandits(store):
    return {name: await create(store, name) for name in "abc"}


async def sync(store, learner, limit=10, lease_ms=HOUR, **written):
    work = await store.sync(learner, written, limit, lease_ms)
    return sorted(work.names), sorted(work.lost), work.holds_any


async def finish(store, learner, *names, delay_ms=HOUR, release=False):
    await store.finish(learner, [Finished(name, name.upper().encode(), delay_ms, release) for name in names])


async def due(store):
    return sorted((await store.summaries())[1])


async def test_a_written_bandit_is_handed_out_once_and_is_due_until_it_is_finished(store):
    assert await sync(store, "one") == ([], [], False)
    assert await sync(store, "one", a=1, b=1, unknown=1) == (["a", "b"], [], True)
    assert await sync(store, "one") == ([], [], True)
    await asyncio.sleep(0.003)
    await finish(store, "one", "a", "unknown")
    summaries, overdue = await store.summaries()
    assert (summaries, list(overdue), overdue["b"] >= 2) == ({"a": b"A"}, ["b"], True)
    await store.finish("one", [Finished(name, None, HOUR, True) for name in "ab"])
    assert await store.summaries_of(["a", "b", "unknown"]) == {"a": b"A"}
    assert (await sync(store, "one"), await due(store)) == (([], [], False), [])


async def test_the_holder_hears_of_others_writes_until_one_has_over_twice_its_traffic(store, other):
    await sync(store, "one", a=10)
    assert await sync(other, "two", a=20) == ([], [], False)
    assert await sync(store, "one") == (["a"], [], True)
    assert await sync(other, "two", a=21) == (["a"], [], True)
    assert await sync(store, "one") == ([], ["a"], False)
    assert await sync(store, "one") == ([], [], False)
    await finish(store, "one", "a", release=True)
    assert (await due(store), await sync(other, "two")) == (["a"], ([], [], True))


async def test_a_learners_own_write_does_not_hide_anothers(store, other):
    assert (await store.sync("one", dict.fromkeys("abc", 10), 10, HOUR)).shared == []
    assert (await other.sync("two", {"a": 1, "b": 21}, 10, HOUR)).shared == ["b"]
    assert (await store.sync("one", dict.fromkeys("abc", 10), 10, HOUR)).shared == ["a"]
    assert (await store.sync("one", dict.fromkeys("abc", 10), 10, HOUR)).shared == []


async def test_a_lease_that_is_taken_back_is_not_reported_lost(store, other):
    await sync(store, "one", a=1)
    await sync(other, "two", a=3)
    assert await sync(store, "one", a=7) == (["a"], [], True)


async def test_a_write_after_the_handing_out_survives_the_finish(store, other):
    await sync(store, "one", a=10, b=10)
    await sync(other, "two", a=1, b=1)
    await finish(store, "one", "a")
    await finish(store, "one", "b", release=True)
    assert await due(store) == ["a", "b"]
    assert await sync(other, "two") == (["b"], [], True)
    assert await sync(store, "one") == (["a"], [], True)


async def test_timers_fire_oldest_first_and_go_to_the_holder(store, other):
    await sync(store, "one", c=1)
    await finish(store, "one", "c", delay_ms=0)
    for name in "ba":
        await asyncio.sleep(0.003)
        await store.schedule([name, "unknown"])
    await store.schedule(["a"], HOUR)
    assert await due(store) == ["a", "b", "c"]
    assert await sync(other, "two", limit=0) == ([], [], False)
    assert await sync(other, "two", limit=1) == (["b"], [], True)
    assert await sync(other, "two") == (["a"], [], True)
    assert await sync(store, "one") == (["c"], [], True)
    assert await sync(store, "one") == await sync(other, "two") == ([], [], True)


async def test_a_timer_set_during_the_work_survives_the_finish(store):
    await sync(store, "one", a=1)
    await store.schedule(["a"])
    await finish(store, "one", "a")
    assert (await sync(store, "one"))[0] == ["a"]


async def test_what_a_dead_learner_left_unfinished_goes_to_another(store, other):
    await sync(store, "one", a=100, b=100, c=100)
    await finish(store, "one", "b", "c")
    await sync(store, "one", lease_ms=1, a=100)
    await asyncio.sleep(0.005)
    assert await sync(other, "two", b=1) == (["a", "b"], [], True)
    assert await sync(store, "one") == ([], ["a", "b", "c"], False)


async def test_a_learner_that_resigns_hands_over_at_once(store, other):
    await sync(store, "one", a=1, b=1)
    await finish(store, "one", "b")
    await store.resign("one")
    assert await sync(other, "two") == (["a"], [], True)


async def test_work_in_a_reply_that_never_arrived_is_handed_out_again(store):
    await sync(store, "one", a=1, b=1)
    await finish(store, "one", "b")
    abandoned = asyncio.create_task(sync(store, "one", c=1))
    await asyncio.sleep(0)
    abandoned.cancel()
    assert (await sync(store, "one"))[0] == ["a", "c"]


async def test_a_deleted_bandit_is_lost_to_its_holder(store, bandits):
    await sync(store, "one", a=1)
    await store.delete("a", bandits["a"].revision)
    await finish(store, "one", "a")
    assert await sync(store, "one", a=1) == ([], ["a"], False)
    assert await store.summaries() == ({}, {})
