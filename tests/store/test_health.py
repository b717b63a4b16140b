"""A Redis that misbehaves is noticed, and the cause is named."""

import pytest

from pullarm.engine.health import Health
from pullarm.store.base import MarkWrite, StaleRevision, StoreUnavailable, WriteConflict
from pullarm.store.redis import keys
from tests.support.stores import add, create, new_record

CLAIM = MarkWrite(b"claim", b"", 0)


@pytest.fixture
async def store(server, connect):
    store = connect(server.url)
    await store.check()
    return store


async def problem_of(health):
    await health.look()
    assert (health.problem is None) == (health.down_since is None)
    return health.problem


async def test_any_refused_command_that_stops_appends_is_named(server, store, caplog):
    view, health, stopped = await create(store), Health(store), set()
    for command in ["time", "hmget", "hget", "hset", "zadd", "evalsha", "xadd"]:
        server.command("ACL", "SETUSER", "default", f"-{command}")
        try:
            await add(store, view, b"x", MarkWrite(b"a", b"", None, 1, expires=True), writer=command)
        except StoreUnavailable:
            stopped.add(command)
            assert command in (await problem_of(health)).lower()
            assert health.problem in caplog.text
        server.command("ACL", "SETUSER", "default", f"+{command}")
        assert await problem_of(health) is None
    assert len(stopped) == 6


@pytest.mark.parametrize(
    ("setting", "value", "named"),
    [
        ("maxmemory-policy", "allkeys-lru", "allkeys-lru"),
        ("maxmemory", 1, "OOM"),
        ("min-replicas-to-write", 1, "replica"),
    ],
)
async def test_a_setting_changed_after_the_start_is_named(server, store, setting, value, named):
    server.command("CONFIG", "SET", setting, value)
    assert named in await problem_of(Health(store))


async def test_whichever_key_is_lost_no_claim_is_taken_twice_and_a_loss_of_data_is_named(server, store):
    async def fill():
        server.command("FLUSHALL")
        await store.check()
        view = await create(store)
        await add(store, view, b"x", CLAIM)
        await store.put("keys", "id", b"hash")
        await store.sync("learner", {"hero": 1}, 1, 60_000)
        return view

    await fill()
    named = {}
    for key in server.command("KEYS", "*"):
        view = await fill()
        server.command("DEL", key)
        with pytest.raises((WriteConflict, StaleRevision)):
            await add(store, view, b"x", CLAIM)
        for loss in await store.audit():
            named[key] = loss.bandit
        assert (await store.records("", 5) == []) == (named.get(key) == "hero")
    lost = [keys.FORMAT, keys.INDEX.listed, keys.table("keys")]
    assert named == dict.fromkeys(lost) | {keys.bandit("hero")[1].bandit: "hero"}


async def test_every_worker_hears_once_that_redis_came_back_empty(server, store, connect, caplog):
    other, heard = connect(server.url), []
    await other.check()

    async def listen(loss):
        heard.append(loss.bandit)

    workers = [Health(store), Health(other)]
    for health in workers:
        health.on_loss.append(listen)
    server.command("FLUSHALL")
    for health in workers * 2:
        assert await problem_of(health) is None
    assert heard == [None, None]
    assert "all its data" in caplog.text


async def test_resets_and_deletes_are_no_losses(store):
    for name in "ab":
        view = await create(store, name)
        await store.save(name, reset := new_record(), view.revision)
        await store.put("keys", name, b"")
        assert await store.audit() == []
        await store.delete(name, reset.revision)
        await store.remove("keys", name)
        assert await store.audit() == []
