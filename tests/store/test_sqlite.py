"""What is particular to the SQLite file."""

import asyncio
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from pullarm.store.base import START, Checkpoint, MarkWrite, StoreFault, StoreRefused, StoreUnavailable, View
from pullarm.store.sqlite import database, leases
from pullarm.store.sqlite.store import FILE_NAME
from tests.support.stores import add, create, marks_of, raw_bytes, read_all, state_of, trim_all

WRITER = """
import asyncio, os, pathlib, sys
from pullarm.store.base import START, Append, Record, View
from pullarm.store.opening import open_store

async def main():
    store = open_store(None, pathlib.Path(sys.argv[1]))
    await store.save("hero", Record("g", "r", b""), None)
    for turn in range(1, 51):
        await store.append(View("hero", "r", START), Append(str(os.getpid()), turn, b"x"))
    os._exit(0)

asyncio.run(main())
"""

FILL_THE_DISK = """
import asyncio, contextlib, pathlib, sys
from pullarm.store.base import Checkpoint, StoreUnavailable
from pullarm.store.opening import open_store
from tests.support.stores import add, create, trim_all

async def main():
    store = open_store(None, pathlib.Path(sys.argv[1]))
    view = await create(store)
    for _ in range(3):
        with contextlib.suppress(StoreUnavailable):
            while True:
                position = await add(store, view, bytes(200_000))
        assert await store.save_checkpoint(view, "model", Checkpoint(position, bytes(100_000)))
        assert await trim_all(store, view) is None
        print(position.seq)

asyncio.run(main())
"""


def outside(directory):
    return closing(sqlite3.connect(directory / FILE_NAME, isolation_level=None, timeout=30))


async def test_processes_that_start_together_share_one_log_and_need_no_clean_exit(connect, tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(await read_all(connect(None, tmp_path), View("hero", "r", START))) == 150


async def test_a_held_lock_is_an_outage_that_ends_by_itself(connect, tmp_path):
    store = connect(None, tmp_path)
    view = await create(store)
    with outside(tmp_path) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailable):
            await add(store, view)
    await add(store, view)


async def test_a_write_that_fails_leaves_its_group_alone(connect, tmp_path):
    store = connect(None, tmp_path)
    view = await create(store)
    broken = add(store, view, b"x", MarkWrite(b"a", [1], 0), writer="broken")
    outcomes = await asyncio.gather(add(store, view), broken, add(store, view), return_exceptions=True)
    assert isinstance(outcomes[1], StoreFault)
    assert (await state_of(store, view)).head == outcomes[2]
    assert outcomes[2].seq == 2


async def test_a_deleted_bandit_is_freed_in_the_background(connect, tmp_path):
    store = connect(None, tmp_path)
    view = await create(store)
    position = await add(store, view, b"x", *(MarkWrite(b"%d" % n, b"", 0) for n in range(2500)))
    await store.save_checkpoint(view, "model", Checkpoint(position, b"state"))
    await store.delete("hero", view.revision)
    with outside(tmp_path) as db:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN (?, ?)"
        tables = [name for (name,) in db.execute(query, ("sqlite_sequence", "scrubbing"))]
        async with asyncio.timeout(60):
            while any(db.execute(f"SELECT 1 FROM {table}").fetchall() for table in tables):
                await asyncio.sleep(0.01)


async def test_a_newer_format_or_a_foreign_file_is_refused_untouched(connect, tmp_path):
    with outside(tmp_path) as db:
        db.execute("PRAGMA user_version = 3")
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(StoreRefused, match="format version 3"):
        await connect(None, tmp_path).check()
    assert (tmp_path / FILE_NAME).read_bytes() == before
    (tmp_path / FILE_NAME).write_text("something else entirely " * 20)
    with pytest.raises(StoreRefused, match="not a SQLite database"):
        await connect(None, tmp_path).check()


def test_a_disk_that_the_log_has_filled_can_be_freed_and_filled_again(tmp_path, request):
    on_small_disk = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=24m none "$0" && exec "$@"',
        tmp_path,
    ]
    if sys.platform != "linux" or subprocess.run([*on_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a small disk in a private namespace")
    command = [*on_small_disk, sys.executable, "-c", FILL_THE_DISK, tmp_path]
    first, second, third = map(int, subprocess.check_output(command, cwd=request.config.rootpath).split())
    assert min(first, second - first, third - second) > 40


@pytest.mark.parametrize(
    ("version", "affected"),
    [("3.40.1", 1), ("3.44.5", 1), ("3.44.6", 0), ("3.45.1", 1), ("3.50.7", 0), ("3.51.2", 1), ("3.51.3", 0)],
)
async def test_writers_take_turns_where_sqlite_has_the_wal_reset_bug(
    connect, tmp_path, monkeypatch, version, affected
):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", tuple(map(int, version.split("."))))
    monkeypatch.setattr(database, "LOCK_TRIES", 2)
    store = connect(None, tmp_path)
    view = await create(store)
    await store.close()
    with closing(sqlite3.connect(tmp_path / f"{FILE_NAME}-lock", isolation_level=None)) as mutex:
        await store.load("hero")
        mutex.execute("BEGIN EXCLUSIVE")
        (outcome,) = await asyncio.gather(add(store, view), return_exceptions=True)
    assert isinstance(outcome, StoreUnavailable) == affected


async def test_an_idle_learner_does_not_take_the_write_lock(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "clock", lambda: 1000)
    store = connect(None, tmp_path)
    await create(store)
    await store.sync("learner", {"hero": 1}, 5, 3000)
    await store.close()  # Stops its background work.
    monkeypatch.setattr(leases, "clock", lambda: 1999)
    with outside(tmp_path) as db:
        db.execute("BEGIN IMMEDIATE")
        assert await store.sync("learner", {}, 5, 3000) == ([], [], True, [])


async def test_the_probe_names_a_file_that_was_deleted(connect, tmp_path):
    store = connect(None, tmp_path)
    await store.probe()
    (tmp_path / FILE_NAME).unlink()
    with pytest.raises(StoreUnavailable, match="deleted or replaced"):
        await store.probe()


async def test_scrubbing_clears_copies_that_rebalancing_left_and_loses_no_write(connect, tmp_path):
    store, other, rng = connect(None, tmp_path), connect(None, tmp_path), random.Random(0)
    views, written = [await create(store, name) for name in "abcdefg"], {}

    async def write(through, word, writer):
        view, payload = rng.choice(views), word + rng.randbytes(rng.choice([30, 100, 600]))
        mark = MarkWrite(payload[:16], payload[:20], None, rng.choice([0, 10**12]))
        position = await add(through, view, payload, mark, writer=writer)
        written[view, position.seq] = payload

    for _ in range(60):
        await asyncio.gather(*(write(store, b"secret" if n % 3 else b"public", str(n)) for n in range(50)))
    for view in views:
        secrets = {
            seq: old for (its, seq), old in written.items() if its == view and old.startswith(b"secret")
        }
        await store.drop_marks(view, [old[:16] for old in secrets.values()], 10**6)
        await store.rewrite(view, 0, dict.fromkeys(secrets, b""))
        written |= {(view, seq): b"" for seq in secrets}

    scrubbing = asyncio.gather(store.scrub(), other.scrub())
    while not scrubbing.done():
        await write(other, b"public", "during")
    await scrubbing
    await store.scrub()
    assert b"secret" not in raw_bytes([], tmp_path)
    for view in views:
        payloads = [payload for (its, _), payload in sorted(written.items()) if its == view]
        assert [entry.payload for entry in await read_all(store, view)] == payloads
        keys = [payload[:16] for payload in payloads if payload]
        assert all(await marks_of(store, view, *keys))
        await trim_all(store, view)
        await store.drop_marks(view, keys, 10**6)
        assert (await state_of(store, view)).stored_bytes == 0
