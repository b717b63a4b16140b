"""A store of format 1 opens whole.

format_1/ has the same three bandits as pullarm 0.2.0 wrote them: a DUMP of its Redis keys, its SQLite
file, and its backup. The backup is read by other code than the migrations, so it serves as the truth.
"""

import asyncio
import gzip
import io
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import pytest
import redis
from typer.testing import CliRunner

from pullarm.cli.main import app
from pullarm.store.backup.restoring import restore
from pullarm.store.base import START, View
from pullarm.store.redis.client import Client
from pullarm.store.sqlite.store import FILE_NAME
from tests.support.stores import add, marks_of, read_all, state_of, trim_all

FILES = Path(__file__).with_name("format_1")
KEYS = [b"k%d" % n for n in range(1500)]
NAMES = ["emptied", "hero", "unused"]


@pytest.fixture(autouse=True)
def format_1(backend, tmp_path):
    (tmp_path / FILE_NAME).write_bytes(gzip.decompress((FILES / "pullarm.db.gz").read_bytes()))
    dumped = msgspec.msgpack.decode(gzip.decompress((FILES / "redis.msgpack.gz").read_bytes()))
    for server in backend[1]:
        with server.client() as client:
            for key, value in dumped.items():
                with suppress(redis.exceptions.MovedError):
                    client.restore(key, 0, value)


@pytest.fixture
async def truth(connect, tmp_path):
    store = connect(None, tmp_path / "truth")
    with (FILES / "backup.gz").open("rb") as file:
        await restore(store, file)
    return store


async def contents(store):
    found = [await store.table("keys")]
    for name, record in await store.records("", 10):
        view = View(name, record.revision, START)
        state = await state_of(store, view)
        found += [name, record, state[1:], await read_all(store, view), await marks_of(store, view, *KEYS)]
        found += [await store.load_checkpoint(view, kind) for kind in sorted(state.checkpoints)]
    return found


async def test_workers_that_start_together_migrate_everything(store, other, truth):
    await asyncio.gather(store.check(), other.check())
    await store.scrub()
    assert await contents(store) == await contents(truth)
    assert sorted((await store.sync("learner", {}, 10, 1000)).names) == NAMES
    view = View("hero", "r-hero", START)
    assert (await read_all(store, view))[0].payload == b"entry 101"
    for each in (store, truth):
        await trim_all(each, view)
    assert (await state_of(store, view)).trimmed == 1099
    assert await contents(store) == await contents(truth)
    assert (await add(store, view)).seq == 1201


@pytest.mark.parametrize("backend", ["plain_redis"], indirect=True)
async def test_a_migration_goes_on_after_an_interruption_at_any_step(store, truth, monkeypatch):
    call, allowed = Client.call, 0

    async def failing(*arguments):
        nonlocal allowed
        if (allowed := allowed - 1) < 0:
            raise InterruptedError
        return await call(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Client, "call", failing)
        for attempt in range(1, 100):
            allowed = attempt
            with suppress(InterruptedError):
                await store.check()
                break
    assert attempt > 5
    assert await contents(store) == await contents(truth)


async def test_the_last_release_cannot_use_a_migrated_store(store, backend, tmp_path):
    await store.check()
    if not backend[1]:
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, pytest.raises(sqlite3.OperationalError):
            db.execute("SELECT * FROM logs")
    else:
        old_parts = {b"meta", b"names", b"log", b"marks", b"kept", b"chunks", b"visits"}
        left = {
            server.command("GET", key)
            for server in backend[1]
            for key in server.command("KEYS", "*")
            if key.rpartition(b":")[2] in old_parts
        }
        assert left == {b"moved to format 2"}


async def test_a_backup_leaves_the_old_store_as_it_is(backend, truth, connect, tmp_path):
    url, file = backend[0], tmp_path / "new.gz"
    where = ["--redis-url", url] if url else ["--data-dir", str(tmp_path)]
    done = await asyncio.to_thread(CliRunner().invoke, app, ["backup", str(file), *where])
    if url:
        assert (done.exit_code, "Back it up with 0.2.0" in " ".join(done.stderr.split())) == (1, True)
        return
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    copy = connect(None, tmp_path / "copy")
    await restore(copy, io.BytesIO(file.read_bytes()))
    assert await contents(copy) == await contents(truth)
