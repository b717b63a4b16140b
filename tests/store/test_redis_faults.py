"""What goes wrong between the store and a real Redis."""

import asyncio
import secrets
import time
from contextlib import suppress

import pytest

from pullarm.store.base import (
    Append,
    Archived,
    Checkpoint,
    Entry,
    Finished,
    KeptMark,
    LogTruncated,
    Mark,
    MarkWrite,
    Position,
    StoreFault,
    StoreRefused,
    StoreUnavailable,
)
from pullarm.store.redis import keys, link, replicas
from pullarm.store.redis.link import Link
from tests.support.proxy import LossyProxy
from tests.support.redis_servers import HOST, RedisCluster, RedisServer, SentinelGroup, free_port, wait_until
from tests.support.stores import add, create, marks_of, new_record, read_all, state_of, trim_all


async def eventually(operation):
    async with asyncio.timeout(60):
        while True:
            with suppress(StoreUnavailable):
                return await operation()
            await asyncio.sleep(0.02)


async def test_a_write_whose_reply_is_lost_counts_once(server, connect):
    with LossyProxy(server.port) as proxy:
        store = connect(proxy.url)
        view = await create(store)
        await add(store, view)
        proxy.lose(1)
        assert (await add(store, view, b"x", MarkWrite(b"claim", b"", 0))).seq == 2
        append = Append("other", 1, b"y")
        proxy.lose(100)
        with pytest.raises(StoreUnavailable):
            await store.append(view, append)
        proxy.lose(0)
        assert (await store.append(view, append)).position.seq == 3
        assert proxy.lost >= 4
        assert len(await read_all(store, view)) == 3


async def test_a_cancelled_call_does_not_shift_the_replies(server, connect):
    store = connect(server.url)
    for name in "ab":
        await store.put(name, "key", name.encode())
    first, second = asyncio.create_task(store.table("a")), asyncio.create_task(store.table("b"))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == {"key": b"b"}


async def test_flushed_scripts_and_a_restart_need_no_help(server, connect):
    store = connect(server.url)
    view = await create(store)
    await add(store, view)
    server.command("SCRIPT", "FLUSH")
    await add(store, view)
    server.kill()
    with pytest.raises(StoreUnavailable, match=f"{HOST}:{server.port} cannot be reached"):
        await add(store, view)
    server.start()
    assert (await add(store, view)).seq == 3


async def test_a_hung_redis_is_given_up_but_a_stalled_worker_blames_nobody(server, connect):
    store = connect(server.url + "?socket_timeout=0.5")
    view = await eventually(lambda: create(store))
    await eventually(lambda: add(store, view))
    waiting = asyncio.create_task(add(store, view))
    await asyncio.sleep(0)
    time.sleep(0.7)
    await waiting
    server.pause()
    append = Append("late", 1, b"x")
    with pytest.raises(StoreUnavailable, match="did not answer"):
        await store.append(view, append)
    server.resume()
    assert (await eventually(lambda: store.append(view, append))).position == (
        await state_of(store, view)
    ).head
    assert len(await read_all(store, view)) == 3


async def test_a_full_redis_refuses_appends_whole_and_can_still_be_freed(server, connect):
    store = connect(server.url)
    view, doomed = await create(store), await create(store, "doomed")
    position = await add(store, view, b"x", MarkWrite(b"a", b"", 0))
    server.command("CONFIG", "SET", "maxmemory", 1)
    for refused in (add(store, view, b"y", MarkWrite(b"b", b"", 0)), create(store, "new")):
        with pytest.raises(StoreUnavailable, match="OOM"):
            await refused
    assert await store.check() == []
    assert await marks_of(store, view, b"a", b"b") == [(1, b""), None]
    assert (await store.sync("learner", {"hero": 1}, 1, 1000)).names == ["hero"]
    assert await store.save_checkpoint(view, "model", Checkpoint(position, bytes(1 << 20)))
    assert await trim_all(store, view) is None
    await store.finish("learner", [Finished("hero", b"summary", 1000, False)])
    assert await store.delete("doomed", doomed.revision)
    assert await store.save("hero", new_record(), view.revision)


async def test_no_key_has_a_ttl_and_a_large_bandit_is_freed_in_the_background(server, connect):
    store = connect(server.url)
    view = await create(store)
    await add(store, view, b"x", *(MarkWrite(b"%d" % n, b"", 0, 1000) for n in range(1000)))
    assert server.command("INFO")["db0"]["expires"] == 0
    await store.delete("hero", view.revision)
    wait_until(lambda: server.command("INFO")["lazyfreed_objects"] >= 1)


async def test_writers_are_forgotten_after_an_hour(server, connect):
    store = connect(server.url)
    view = await create(store)
    await add(store, view, writer="recent")
    await add(store, view, writer="old")
    with server.client() as client:
        key = keys.bandit("hero")[1].bandit
        client.hset(key, "Wold", bytes(24))
        await trim_all(store, view)
        assert [field for field in client.hkeys(key) if field.startswith(b"W")] == [b"Wrecent"]
        assert client.hget(key, "writers") == b"\0\6recent"


async def test_the_index_heals_after_a_crash_between_its_writes(server, connect):
    store = connect(server.url)
    await create(store, "half-deleted")
    await store.schedule(["half-deleted"])
    server.command("ZADD", keys.INDEX.doubted, 0, "half-deleted")
    server.command("DEL", *keys.bandit("half-deleted")[1])
    await create(store, "unlisted")
    server.command("ZREMRANGEBYLEX", keys.INDEX.listed, "[u", "+")
    assert await store.records("", 5) == []

    async with asyncio.timeout(60):
        while "unlisted" not in (await store.sync("learner", {"unlisted": 1}, 5, 60_000)).names:
            await asyncio.sleep(0.01)
        while list((await store.summaries())[1]) != ["unlisted"]:
            await store.sync("learner", {}, 5, 60_000)
    assert [name for name, _ in await store.records("", 5)] == ["unlisted"]
    assert server.command("ZCARD", keys.INDEX.listed) == 1


async def test_the_check_refuses_eviction_and_newer_data_and_warns_without_aof(server, connect):
    store = connect(server.url)
    server.command("CONFIG", "SET", "appendonly", "no", "maxmemory-policy", "volatile-lru")
    (warning,) = await store.check()
    assert "appendonly" in warning
    server.command("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(StoreRefused, match=r"allkeys-lru.*noeviction"):
        await store.check()
    assert await store.is_in_use()
    server.command("ACL", "SETUSER", "default", "-info")
    (warning,) = await store.check()
    assert "unchecked" in warning
    server.command("SET", keys.FORMAT, 3)
    with pytest.raises(StoreRefused, match="format version 3"):
        await store.check()


def test_slots_are_those_that_the_cluster_gives(cluster):
    for name in ["hero", "a.b-c_d", "0"]:
        slot, its_keys = keys.bandit(name)
        assert {cluster.servers[0].command("CLUSTER", "KEYSLOT", key) for key in its_keys} == {slot}


async def test_a_slot_that_moves_under_traffic_loses_nothing(cluster, connect):
    store = connect(cluster.servers[0].url)  # A plain URL finds the Cluster too.
    view = await create(store, "moving")
    acknowledged = [await add(store, view)]
    for key in ("{moving}", keys.SHARED, "{moving}"):
        moving = asyncio.create_task(asyncio.to_thread(cluster.move_slot_of, key, lambda: time.sleep(0.02)))
        while not moving.done():
            append = Append("mover", len(acknowledged), b"x", [MarkWrite(b"%d" % len(acknowledged), b"", 0)])
            acknowledged.append((await eventually(lambda append=append: store.append(view, append))).position)
            await eventually(lambda: store.schedule(["moving"]))
        await moving
    assert [entry.position for entry in await read_all(store, view)] == acknowledged
    assert "moving" in dict(await store.records("", 100))


async def test_a_shard_that_fails_over_is_found_again_and_spares_the_others(connect):
    with RedisCluster() as cluster:
        master = cluster.owner(keys.bandit("hero")[0])
        assert master is not cluster.owner(keys.bandit("b")[0])
        replica = cluster.add_replica(master)
        store, careful = connect(cluster.url), connect(cluster.url + "?wait_replicas=1")
        view, spared = await create(store), await create(store, "b")
        position = (await eventually(lambda: careful.append(view, Append("careful", 1, b"x")))).position
        master.kill()
        with pytest.raises(StoreUnavailable):
            await add(store, view)
        await add(store, spared)
        replica.command("CLUSTER", "FAILOVER", "TAKEOVER")
        assert (await eventually(lambda: add(store, view._replace(position=position)))).seq == 2


async def test_sentinel_failover_loses_only_what_did_not_wait_for_the_replica(connect):
    with SentinelGroup() as group:
        hasty, careful = connect(group.url + "?wait_replicas=0"), connect(group.url)
        view = await create(hasty)
        kept = (await eventually(lambda: careful.append(view, Append("careful", 1, b"kept")))).position
        group.cut_off_replica()
        lost = await add(hasty, view, b"lost", MarkWrite(b"claim", b"", 0))
        for unconfirmed in (add(careful, view), careful.marks(view, [b"claim"])):
            with pytest.raises(StoreUnavailable, match="replicas"):
                await unconfirmed
        group.fail_over()

        assert [entry.position for entry in await eventually(lambda: read_all(hasty, view))] == [kept]
        await eventually(lambda: careful.append(view, Append("careful", 2, b"after")))
        with pytest.raises(LogTruncated):
            await add(hasty, view._replace(position=lost))


async def test_writes_go_on_once_the_replica_has_been_gone_for_a_while(server, connect, monkeypatch, caplog):
    monkeypatch.setattr(replicas, "ASK_SECONDS", 0)
    store = connect(server.url)
    with RedisServer(config=f"replicaof {HOST} {server.port}\n"):
        wait_until(lambda: server.command("INFO").get("slave0", {}).get("state") == "online")
        view = await eventually(lambda: create(store, secrets.token_hex(4)))
    with pytest.raises(StoreUnavailable, match="0 of the 1 replicas"):
        await add(store, view)
    monkeypatch.setattr(replicas, "GRACE_SECONDS", 0)
    await add(store, view)
    assert "lost its replicas" in caplog.text


async def test_a_replica_that_returns_is_waited_for_from_the_next_write(server, connect, monkeypatch):
    monkeypatch.setattr(replicas, "ASK_SECONDS", 3600)
    with RedisServer(config=f"replicaof {HOST} {server.port}\n") as replica:
        wait_until(lambda: server.command("INFO").get("slave0", {}).get("state") == "online")
        replica.kill()
        wait_until(lambda: not server.command("INFO")["connected_slaves"])
        store = connect(server.url)
        view = await create(store)
        replica.start()
        wait_until(lambda: server.command("INFO").get("slave0", {}).get("state") == "online")
        await eventually(lambda: add(store, view))
        replica.command("REPLICAOF", "NO", "ONE")
        with pytest.raises(StoreUnavailable, match="0 of the 1 replicas"):
            await add(store, view)


async def test_a_demoted_master_vouches_for_no_claim(server, connect):
    view = await create(connect(server.url))
    await add(connect(server.url), view, b"x", MarkWrite(b"claim", b"", 0))
    server.command("REPLICAOF", HOST, free_port())
    with pytest.raises(StoreUnavailable, match="no longer the master"):
        await connect(server.url).marks(view, [b"claim"])


async def test_no_command_has_more_arguments_than_elasticache_serverless_takes(server, connect, monkeypatch):
    longest, send = [], Link.send
    monkeypatch.setattr(
        Link, "send", lambda link, command, *rest: longest.append(len(command)) or send(link, command, *rest)
    )
    store, names = connect(server.url), [str(n) for n in range(5000)]
    view, marks = await create(store), [name.encode() for name in names]
    await add(store, view, b"x", *(MarkWrite(key, b"", 0) for key in marks))
    await store.marks(view, marks)
    await store.fetch(view, range(5000))
    await store.put_kept_marks(view, [KeptMark(key, Mark(1, b""), 1) for key in marks])
    await store.replay(view, [Archived(Entry(Position(seq, 1), b"", 1), 0, []) for seq in range(5000)])
    await store.finish("learner", [Finished(name, b"", 0, True) for name in names])
    await store.summaries_of(names)
    await store.sync("learner", dict.fromkeys(names, 1), 5, 1000)
    assert 1000 < max(longest) <= 3999


async def test_a_script_that_fails_on_one_bandit_is_no_outage(server, connect):
    store = connect(server.url)
    broken, view = await create(store, "broken"), await create(store)
    server.command("HSET", keys.bandit("broken")[1].bandit, "head", "junk")
    outcomes = await asyncio.gather(add(store, broken), add(store, view), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [StoreFault, Position]


async def test_silence_over_a_large_command_or_reply_is_not_taken_for_a_hang(server, connect, monkeypatch):
    monkeypatch.setattr(link, "SLOWEST_BYTES_A_SECOND", 1 << 15)
    patient, store = connect(server.url + "?socket_timeout=60"), connect(server.url + "?socket_timeout=0.2")
    view, send = await create(patient), Link.send
    await add(patient, view, bytes(2 << 20))

    def pause_on_large(link, command, reply_bytes=0):
        if reply_bytes or any(isinstance(word, bytes) and len(word) > 1 << 20 for word in command):
            server.pause()
            asyncio.get_running_loop().call_later(0.5, server.resume)
        return send(link, command, reply_bytes)

    monkeypatch.setattr(Link, "send", pause_on_large)
    assert await eventually(lambda: add(store, view, bytes(2 << 20)))
    assert len((await eventually(lambda: store.fetch(view, [1]))).entries[0].payload) == 2 << 20
