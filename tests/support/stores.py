"""Shorthand for tests that talk to a store directly."""

import asyncio
import itertools
import secrets
import subprocess
from pathlib import Path

from pullarm.store.base import START, Append, Record, Retention, View
from pullarm.store.opening import open_store

HOUR = 3_600_000
EVERYTHING = Retention(limit=2**40, older_than=2**45, until_trimmed_bytes=0)
_turns = itertools.count(1)


def new_record(data=b"definition", generation=None):
    return Record(generation or secrets.token_hex(4), secrets.token_hex(4), data)


async def create(store, name="hero"):
    record = new_record()
    assert await store.save(name, record, None)
    return View(name, record.revision, START)


async def add(store, view, payload=b"x", *marks, writer="w", **options):
    return (await store.append(view, Append(writer, next(_turns), payload, marks, **options))).position


async def read_all(store, view, after=0):
    entries = []
    while page := (await store.read(view, after, 1 << 30)).entries:
        entries += page
        after = page[-1].position.seq
    return entries


async def state_of(store, view):
    return (await store.read(view, 0, 0)).state


async def marks_of(store, view, *keys):
    return (await store.marks(view, keys))[1]


async def trim_all(store, view, retention=EVERYTHING):
    while (oldest := await store.trim(view, retention)) == 0:
        pass
    return oldest


def raw_bytes(servers, directory):
    """A fresh, uncompressed snapshot of each Redis or, if there is none, all of SQLite's files."""
    for server in servers:
        server.command("CONFIG", "SET", "rdbcompression", "no")
        server.command("SAVE")
    files = [server.directory / "dump.rdb" for server in servers] or Path(directory).glob("pullarm.db*")
    # Another process reads them, since closing a file drops this one's SQLite locks on it.
    return subprocess.check_output(["cat", *files])


def _behind(service, read):
    """Reads from the store behind a running service."""

    async def run():
        store = open_store(service.redis_url, service.data_dir)
        try:
            return await read(store)
        finally:
            await store.close()

    return asyncio.run(run())


async def _view_of(store, name):
    return View(name, (await store.load(name)).revision, START)


def state_in(service, name):
    async def read(store):
        return await state_of(store, await _view_of(store, name))

    return _behind(service, read)


def unpacked_bytes(service, name):
    async def read(store):
        view = await _view_of(store, name)
        return sum(entry.size for entry in await read_all(store, view, (await state_of(store, view)).packed))

    return _behind(service, read)


def waiting_bandits(service):
    """Those that a learner has yet to finish."""
    return list(_behind(service, lambda store: store.summaries())[1])
