"""Backup and restore at the level of the store's contents."""

import asyncio
import gzip
import io
import itertools
import json
import random

import pytest
from typer.testing import CliRunner

from pullarm.cli.main import app
from pullarm.store.backup.archive import BackupError
from pullarm.store.backup.restoring import restore
from pullarm.store.backup.saving import back_up
from pullarm.store.base import START, Checkpoint, MarkWrite, StoreRefused, StoreUnavailable, View
from tests.support.stores import (
    EVERYTHING,
    HOUR,
    add,
    create,
    marks_of,
    new_record,
    read_all,
    state_of,
    trim_all,
)

KEYS = [b"k%d" % n for n in range(40)]


async def fill(store, name="hero"):
    await store.check()
    view, rng = await create(store, name), random.Random(name)
    for n in range(1, 61):
        writes = [
            MarkWrite(key, b"%d" % n, None, rng.choice([0, HOUR]), n % 2 == 0) for key in rng.sample(KEYS, 2)
        ]
        position = await add(store, view, rng.randbytes(n), *writes, hold_ms=HOUR if n == 45 else 0)
        if n == 40:
            await store.save_checkpoint(view, "model", Checkpoint(position, rng.randbytes(600_000)))
    await trim_all(store, view, EVERYTHING._replace(limit=30))
    return view


async def contents(store, name="hero"):
    record = await store.load(name)
    view = View(name, record.revision, START)
    return (
        record,
        await read_all(store, view),
        (await state_of(store, view))[1:],
        await marks_of(store, view, *KEYS),
        [(hold_ms, sorted(marks)) for _, hold_ms, marks in (await store.export(view, 0))[0]],
        await store.load_checkpoint(view, "model"),
    )


async def backup_of(store):
    file = io.BytesIO()
    await back_up(store, file)
    return file


@pytest.fixture
async def source(connect, tmp_path):
    store = connect(None, tmp_path / "source")
    await fill(store)
    await store.put("keys", "id", b"hash")
    return store


async def test_a_round_trip_through_another_store_changes_nothing(source, store, connect, tmp_path):
    await create(source, "unused")
    emptied = await create(source, "emptied")
    await add(source, emptied, b"x", MarkWrite(KEYS[0], b"unit", 0, HOUR))
    await trim_all(source, emptied)
    back = connect(None, tmp_path / "back")
    await restore(store, await backup_of(source))
    await restore(back, await backup_of(store))
    for name in ("hero", "unused", "emptied"):
        assert await contents(source, name) == await contents(store, name) == await contents(back, name)
    assert await back.table("keys") == {"id": b"hash"}
    assert len((await store.sync("learner", {}, 5, HOUR)).names) == 3

    view = View("hero", (await source.load("hero")).revision, START)
    for each in (source, store, back):
        await trim_all(each, view)
    assert (await state_of(store, view)).trimmed == 44
    assert await contents(source) == await contents(store) == await contents(back)


async def test_a_backup_under_writes_updates_and_trims_is_of_one_instant(store, other, connect, tmp_path):
    await store.check()
    view = await create(store)
    generation = (await store.load("hero")).generation

    async def churn():
        nonlocal view
        for n in itertools.count(1):
            position = await add(other, view, b"x", MarkWrite(KEYS[n % len(KEYS)], b"%d" % n, None, HOUR))
            if n % 10 == 0:
                await other.save_checkpoint(view, "model", Checkpoint(position, b"%d" % n))
                await trim_all(other, view, EVERYTHING._replace(limit=n - 15))
            if n % 7 == 0:
                record = new_record(generation=generation)
                await other.save("hero", record, view.revision)
                view = view._replace(revision=record.revision)

    churning = asyncio.create_task(churn())
    files = []
    for _ in range(5):
        await asyncio.sleep(0.03)
        files.append(await backup_of(store))
    assert churning.cancel()
    for number, file in enumerate(files):
        copy = connect(None, tmp_path / str(number))
        await restore(copy, file)
        _, entries, (head, trimmed, *_), marks, _, checkpoint = await contents(copy)
        assert [entry.position.seq for entry in entries] == list(range(trimmed + 1, head.seq + 1))
        assert trimmed <= (checkpoint.position.seq if checkpoint else 0) <= head.seq
        latest = range(max(head.seq - len(KEYS), 0) + 1, head.seq + 1)
        assert sorted(filter(None, marks)) == [(n, b"%d" % n) for n in latest]


async def test_restore_refuses_to_overwrite_before_it_writes(source, store):
    await create(source, "another")
    file = await backup_of(source)
    await create(store, "hero")
    await store.put("keys", "id", b"other")
    before = await contents(store)
    with pytest.raises(BackupError, match="already has hero, keys/id"):
        await restore(store, file)
    assert await store.load("another") is None
    assert (await restore(store, file, skip_existing=True)).bandits == ["another"]
    assert (await contents(store), await store.table("keys")) == (before, {"id": b"other"})


async def test_a_damaged_or_newer_file_restores_nothing(source, connect, tmp_path):
    data = (await backup_of(source)).getvalue()
    target = connect(None, tmp_path / "target")
    flipped = data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]
    without_end = data[: data.rindex(b"\x1f\x8b\x08")]
    for damaged in (data[:-1], data[: len(data) // 2], without_end, flipped):
        with pytest.raises(BackupError, match="damaged or cut short"):
            await restore(target, io.BytesIO(damaged))
    for foreign in (b"", b"hello", gzip.compress(b"hello")):
        with pytest.raises(BackupError, match="not a file as"):
            await restore(target, io.BytesIO(foreign))
    with pytest.raises(StoreRefused, match="format version 99"):
        await restore(target, io.BytesIO(gzip.compress(b"pullarm backup 99\n")))
    assert not await target.is_in_use()


async def test_a_restore_that_runs_out_of_memory_leaves_no_part_of_the_bandit(source, plain_redis, connect):
    view = await create(source, "large")
    for _ in range(8):
        await add(source, view, bytes(1 << 20))
    plain_redis.command("FLUSHALL")
    target, file = connect(plain_redis.url), await backup_of(source)
    plain_redis.command("CONFIG", "SET", "maxmemory", plain_redis.command("INFO")["used_memory"] + (4 << 20))
    try:
        with pytest.raises(StoreUnavailable, match="OOM"):
            await restore(target, file, ["large"])
    finally:
        plain_redis.command("CONFIG", "SET", "maxmemory", 0)
    assert plain_redis.command("KEYS", "*") == [b"pullarm:{:}:format"]


async def test_the_commands(source, tmp_path):
    async def run(*arguments, **options):
        return await asyncio.to_thread(CliRunner().invoke, app, list(map(str, arguments)), **options)

    file, here, there = tmp_path / "backup.gz", tmp_path / "source", tmp_path / "there"
    done = await run("backup", file, "--data-dir", here, "--json", env={"PULLARM_REDIS_URL": "unused://"})
    assert json.loads(done.stdout) == {
        "bandits": ["hero"],
        "log_entries": 30,
        "tables": {"keys": 1},
        "skipped": [],
    }
    assert file.stat().st_mode & 0o777 == 0o600
    piped = await run("backup", "-", "--data-dir", here)
    assert piped.stdout_bytes == file.read_bytes()
    assert "bandits 1" in (await run("restore", "-", "--data-dir", there, input=piped.stdout_bytes)).stdout
    for arguments, message in [
        (("backup", file, "--data-dir", here), "exists"),
        (("backup", file, "--force", "--data-dir", tmp_path / "typo"), "holds no pullarm data"),
        (("backup", file, "--force", "--data-dir", here, "--bandit", "typo"), "no bandit named typo"),
        (("backup", tmp_path / "no" / "file", "--data-dir", here), "No such file"),
        (("restore", file, "--data-dir", there), "does not overwrite"),
        (("restore", file, "--data-dir", there, "--redis-url", "unused://"), "not both"),
        (("restore", file, "--data-dir", file), "Cannot make the data directory"),
    ]:
        refused = await run(*arguments)
        assert (refused.exit_code, message in refused.stderr) == (1, True), refused.output
    assert file.read_bytes() == piped.stdout_bytes
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.gz", "source", "there"]
