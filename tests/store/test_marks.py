"""Marks and counters: their compare-and-set, and how long they live, on every kind of store."""

import asyncio

import pytest

from pullarm.store.base import (
    Archived,
    Entry,
    Increment,
    Mark,
    MarkWrite,
    Position,
    WriteConflict,
)
from tests.support.stores import (
    EVERYTHING,
    HOUR,
    add,
    create,
    marks_of,
    state_of,
    trim_all,
)


async def test_one_of_many_racing_claims_wins(store, other):
    view = await create(store)
    claims = [
        add((store, other)[n % 2], view, b"x", MarkWrite(b"a", b"", 0), writer=str(n)) for n in range(20)
    ]
    outcomes = await asyncio.gather(*claims, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Position"] + ["WriteConflict"] * 19


async def test_a_mark_without_a_value_is_only_checked(store):
    view = await create(store)
    await add(store, view, b"x", MarkWrite(b"a", b"1", 0))
    await add(store, view, b"x", MarkWrite(b"a", None, 1), MarkWrite(b"b", None, 0), MarkWrite(b"c", b"3", 0))
    with pytest.raises(WriteConflict):
        await add(store, view, b"x", MarkWrite(b"a", None, 0))
    assert await marks_of(store, view, b"a", b"b", b"c") == [Mark(1, b"1"), None, Mark(2, b"3")]


async def test_counters_never_pass_their_limits(store, other):
    view = await create(store)
    counters = [Increment(b"free", 10**14, 10**16, HOUR), Increment(b"capped", 2, 7, HOUR)]
    tries = [add((store, other)[n % 2], view, writer=str(n), increments=counters) for n in range(8)]
    outcomes = await asyncio.gather(*tries, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Position"] * 3 + ["WriteConflict"] * 5
    await add(store, view, increments=[Increment(b"capped", 1, 7, HOUR)])
    await trim_all(store, view)
    assert await marks_of(store, view, b"free", b"capped") == [Mark(3, b"3" + b"0" * 14), Mark(4, b"7")]


async def test_very_many_marks_in_one_append(store):
    view = await create(store)
    keys = [b"%d" % n for n in range(9000)]
    await add(store, view, b"x", *(MarkWrite(key, key, 0, n % 2) for n, key in enumerate(keys)))
    assert await marks_of(store, view, *keys) == [Mark(1, key) for key in keys]
    await asyncio.sleep(0.002)
    assert await trim_all(store, view) is None
    assert await marks_of(store, view, *keys) == [None] * len(keys)
    assert (await state_of(store, view)).stored_bytes == 0


async def test_marks_live_with_their_last_entry_or_for_their_own_time(store):
    view = await create(store)
    keys = [b"once", b"rewritten", b"kept", b"brief", b"demoted", b"promoted"]
    keeps = [0, 0, HOUR, 1, HOUR, 0]
    await add(store, view, b"x", *(MarkWrite(key, b"1", 0, ms) for key, ms in zip(keys, keeps, strict=True)))
    await asyncio.sleep(0.003)
    again = [MarkWrite(b"rewritten", b"2", 1), MarkWrite(b"demoted", b"2", 1)]
    await add(store, view, b"y", *again, MarkWrite(b"promoted", b"2", 1, HOUR))

    async def left():
        return [key for key, mark in zip(keys, await marks_of(store, view, *keys), strict=True) if mark]

    await trim_all(store, view, EVERYTHING._replace(limit=0))
    assert await left() == keys
    await trim_all(store, view, EVERYTHING._replace(limit=1))
    assert await left() == [b"rewritten", b"kept", b"demoted", b"promoted"]
    await trim_all(store, view)
    assert await left() == [b"kept", b"promoted"]
    await add(store, view, b"z", MarkWrite(b"kept", b"", None), MarkWrite(b"promoted", b"", None))
    await trim_all(store, view)
    assert (await state_of(store, view)).stored_bytes == 0


async def test_a_mark_that_expires_does_not_wait_for_its_entry(store):
    view = await create(store)
    keys = [b"brief", b"long", b"waits", b"renewed", b"counter"]
    writes = [MarkWrite(key, b"", 0, HOUR if key == b"long" else 1, key != b"waits") for key in keys[:4]]
    await add(store, view, b"x", *writes, increments=[Increment(b"counter", 1, 1, 1)])
    await add(store, view, b"x", MarkWrite(b"renewed", b"", 1, 2))
    await asyncio.sleep(0.005)
    await trim_all(store, view, EVERYTHING._replace(limit=0))
    assert await marks_of(store, view, *keys) == [None, (1, b""), (1, b""), (2, b""), None]
    await add(store, view)
    await trim_all(store, view, EVERYTHING._replace(limit=2))
    assert await marks_of(store, view, *keys) == [None, (1, b""), None, None, None]


async def test_a_kept_mark_stays_for_the_entries_that_may_refer_to_it(store):
    view = await create(store)
    await store.replay(view, [Archived(Entry(Position(1, 10), b"", 1), 0, [MarkWrite(b"set", b"", None, 5)])])
    await store.replay(view, [Archived(Entry(Position(seq, 12 + seq), b"", 1), 0, []) for seq in (2, 3)])
    for limit, mark in [(1, (1, b"")), (2, None)]:
        await trim_all(store, view, EVERYTHING._replace(limit=limit))
        assert await marks_of(store, view, b"set") == [mark]
