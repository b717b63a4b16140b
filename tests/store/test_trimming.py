"""Trimming the start of a log, on every kind of store."""

import asyncio

from pullarm.store.base import (
    START,
    Mark,
    MarkWrite,
    Position,
    Retention,
)
from pullarm.store.rules import STEP_ENTRIES
from tests.support.stores import (
    EVERYTHING,
    HOUR,
    add,
    create,
    marks_of,
    read_all,
    state_of,
    trim_all,
)


async def test_trim_obeys_each_bound(store):
    view = await create(store)
    positions = []
    for n in range(6):
        positions.append(await add(store, view, b"x" * 10, hold_ms=HOUR if n == 4 else 0))
        await asyncio.sleep(0.002)
    size = (await read_all(store, view))[0].size
    for retention, trimmed in [
        (Retention(6, 0, 0), 0),
        (Retention(6, positions[1].time, 0), 1),
        (Retention(6, 0, size + 1), 2),
        (Retention(3, 2**45, 2**40), 3),
        (EVERYTHING, 4),
    ]:
        assert await trim_all(store, view, retention) == positions[trimmed].time
        state = await state_of(store, view)
        assert state[1:5] == (positions[-1], trimmed, trimmed * size, (6 - trimmed) * size)


async def test_trim_works_in_steps(store):
    view = await create(store)
    await asyncio.gather(*(add(store, view, writer=str(n)) for n in range(STEP_ENTRIES + 5)))
    assert await store.trim(view, EVERYTHING) == 0
    assert await store.trim(view, EVERYTHING) is None
    assert (await add(store, view)).seq == STEP_ENTRIES + 6


async def test_numbers_stay_exact_far_into_a_log(store):
    view = await create(store)
    await store.start_at(view, Position(10**11 - 2, 1), 10**15, START)
    positions = [await add(store, view, b"x", MarkWrite(b"a", b"", None)) for _ in range(3)]
    await trim_all(store, view, EVERYTHING._replace(limit=10**11 - 1))
    entries = await read_all(store, view._replace(position=positions[1]))
    assert [entry.position for entry in entries] == positions[1:]
    assert await marks_of(store, view, b"a") == [Mark(10**11 + 1, b"")]
    assert (await state_of(store, view)).trimmed_bytes == 10**15 + entries[0].size
