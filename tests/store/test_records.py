"""Saving, listing and deleting bandits' records, and the tables beside them, on every kind of store."""

import asyncio
import random

from pullarm.store.base import (
    DRAFT,
    START,
    Checkpoint,
    Finished,
    MarkWrite,
    Record,
    View,
)
from tests.support.stores import (
    HOUR,
    add,
    create,
    marks_of,
    new_record,
    read_all,
    state_of,
    trim_all,
)


async def test_a_fresh_store_passes_its_check_twice(store, other):
    assert await asyncio.gather(store.check(), other.check()) == [[], []]


async def test_save_compares_the_revision_and_can_be_repeated(store):
    first = new_record(b"\x00\xff")
    second = new_record(b"two", first.generation)
    assert await store.load("hero") is None
    assert not await store.save("hero", first, "never")
    assert await store.save("hero", first, None)
    assert await store.save("hero", first, None)
    assert not await store.save("hero", new_record(), None)
    assert not await store.save("hero", second, "stale")
    assert await store.load("hero") == first
    assert await store.save("hero", second, first.revision)
    assert await store.records("", 10) == [("hero", second)]


async def test_an_update_keeps_the_log_and_a_new_generation_clears_it(store):
    view = await create(store)
    position = await add(store, view, b"x", MarkWrite(b"a", b"1", 0), MarkWrite(b"b", b"2", 0, HOUR))
    await store.save_checkpoint(view, "model", Checkpoint(position, b"state"))
    update = new_record(generation=(await store.load("hero")).generation)
    assert not await store.save("hero", update, view.revision, if_unused=True)
    assert await store.save("hero", update, view.revision)
    assert len(await read_all(store, View("hero", update.revision, position))) == 1

    reset = new_record()
    assert await store.save("hero", reset, update.revision)
    view = View("hero", reset.revision, START)
    assert (await state_of(store, view))[1:] == (START, 0, 0, 0, {}, START, 0, 0, 0)
    assert await marks_of(store, view, b"a", b"b") == [None, None]
    assert await store.load_checkpoint(view, "model") is None
    assert await store.save("hero", new_record(), reset.revision, if_unused=True)


async def test_a_record_is_saved_together_with_its_entry_once(store):
    first = new_record()
    second = new_record(generation=first.generation)
    assert await store.save("hero", first, None, entry=b"created")
    assert not await store.save("hero", second, "stale", entry=b"refused")
    for _ in range(2):
        assert await store.save("hero", second, first.revision, if_unused=True, entry=b"edited")
    view = View("hero", second.revision, START)
    await add(store, view, b"decided")
    assert [entry.payload for entry in await read_all(store, view)] == [b"created", b"edited", b"decided"]
    assert not await store.save("hero", new_record(), second.revision, if_unused=True)


async def test_records_come_in_pages_by_name(store):
    names = ["A", "a", "a-b", "a.b", "a0", "a_b", "ab", "b"]
    for name in reversed(names):
        await create(store, name)
    assert [name for name, _ in await store.records("", 3)] == names[:3]
    assert [name for name, _ in await store.records("a", 100)] == names[2:]
    assert await store.records("b", 3) == []
    assert await store.names() == names


async def test_a_draft_is_hidden_and_gives_way(store):
    draft = Record("g", DRAFT + "1", b"d")
    assert await store.save("hero", draft, None)
    await add(store, View("hero", draft.revision, START))
    assert await store.load("hero") is None
    assert await store.records("", 5) == []
    assert await store.save("hero", Record("g", "r", b"d"), None)
    assert await read_all(store, View("hero", "r", START)) == []


async def test_delete_leaves_nothing(store, backend):
    view = await create(store)
    position = await add(store, view, b"x", MarkWrite(b"a", b"1", 0, HOUR))
    await store.save_checkpoint(view, "model", Checkpoint(position, b"state"))
    await trim_all(store, view)
    await store.sync("one", {"hero": 1}, 5, HOUR)
    await store.finish("one", [Finished("hero", b"summary", 0, False)])
    assert not await store.delete("hero", "stale")
    assert await store.delete("hero", view.revision)
    assert await store.delete("hero", view.revision)
    await store.schedule(["hero"])
    await store.resign("one")
    assert await store.records("", 5) == []
    assert await store.summaries() == ({}, {})
    assert [key for server in backend[1] for key in server.command("KEYS", "*")] == []


async def test_racing_creates_resets_and_deletes_keep_the_list_true(store, other, backend):
    async def meddle(through, rng):
        for _ in range(40):
            record = await through.load("hero")
            if record and rng.random() < 0.6:
                await through.delete("hero", record.revision)
            else:
                await through.save("hero", new_record(), record and record.revision)

    await asyncio.gather(*(meddle(each, random.Random(seed)) for seed, each in enumerate([store, other] * 2)))
    await store.save("hero", new_record(), None)
    record = await store.load("hero")
    assert await store.records("", 5) == [("hero", record)]
    await store.delete("hero", record.revision)
    assert [key for server in backend[1] for key in server.command("KEYS", "*")] == []


async def test_a_table_is_listed_while_it_has_rows(store):
    await store.put("keys", "é {a}", b"\x00")
    await store.put("keys", "b", b"1")
    await store.put("config", "b", b"2")
    assert await store.table("keys") == {"é {a}": b"\x00", "b": b"1"}
    assert await store.tables() == ["config", "keys"]
    assert [await store.remove("config", "b"), await store.remove("config", "b")] == [True, False]
    assert (await store.table("config"), await store.tables()) == ({}, ["keys"])
