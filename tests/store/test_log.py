"""Appending to a bandit's log and reading it, on every kind of store."""

import asyncio
import time

import pytest

from pullarm.store.base import (
    Append,
    Appended,
    Checkpoint,
    LogTruncated,
    Mark,
    MarkWrite,
    Position,
    StaleRevision,
    WriteConflict,
)
from tests.support.stores import (
    EVERYTHING,
    add,
    create,
    marks_of,
    read_all,
    state_of,
    trim_all,
)


async def test_every_operation_checks_the_view(store):
    view = await create(store)
    first, second = await add(store, view), await add(store, view)
    operations = [
        lambda view: add(store, view),
        lambda view: store.read(view, 0, 10),
        lambda view: store.fetch(view, [1]),
        lambda view: store.marks(view, [b"a"]),
        lambda view: store.load_checkpoint(view, "model"),
        lambda view: store.save_checkpoint(view, "model", Checkpoint(first, b"")),
        lambda view: store.trim(view, EVERYTHING),
        lambda view: store.export(view, 0),
    ]
    for operation in operations:
        for wrong in (view._replace(revision="stale"), view._replace(name="unknown")):
            with pytest.raises(StaleRevision):
                await operation(wrong)
        for lost in (Position(1, first.time - 1), Position(2, second.time + 1), Position(3, second.time)):
            with pytest.raises(LogTruncated):
                await operation(view._replace(position=lost))
    await trim_all(store, view)
    assert (await add(store, view._replace(position=first))).seq == 3


async def test_entries_are_numbered_without_gaps_across_workers(store, other):
    view = await create(store)
    before = time.time() * 1000
    payloads = [bytes([n]) * n for n in range(200)]
    positions = await asyncio.gather(
        *(add((store, other)[n % 2], view, payload, writer=str(n)) for n, payload in enumerate(payloads))
    )
    entries = await read_all(store, view)
    assert [entry[:2] for entry in entries] == sorted(zip(positions, payloads, strict=True))
    assert [entry.position.seq for entry in entries] == list(range(1, 201))
    times = [entry.position.time for entry in entries]
    state = await state_of(store, view)
    assert times == sorted(times)
    assert before - 1 <= times[0] <= times[-1] <= state.now <= time.time() * 1000
    assert state.stored_bytes == sum(entry.size for entry in entries)


async def test_a_repeated_turn_counts_once_and_an_earlier_one_never(store, other):
    view = await create(store)
    append = Append("w", 5, b"x", [MarkWrite(b"claim", b"", 0)])
    position = await store.append(view, append)
    await add(store, view, writer="another")
    assert await other.append(view, append) == position
    with pytest.raises(WriteConflict):
        await store.append(view, Append("w", 4, b"late"))
    assert len(await read_all(store, view)) == 2


async def test_a_failed_comparison_or_deadline_writes_nothing(store):
    view = await create(store)
    position = await add(store, view, b"x", MarkWrite(b"a", b"1", 0), deadline=2**45)
    fresh = MarkWrite(b"b", b"2", 0)
    for wrong in (MarkWrite(b"a", b"", 0), MarkWrite(b"a", b"", 2), MarkWrite(b"c", b"", 1)):
        with pytest.raises(WriteConflict):
            await add(store, view, b"y", fresh, wrong)
    with pytest.raises(WriteConflict):
        await add(store, view, b"y", fresh, deadline=position.time)
    assert await marks_of(store, view, b"a", b"b") == [Mark(1, b"1"), None]
    await add(store, view, b"y", MarkWrite(b"a", b"", 1))
    await add(store, view, b"z", MarkWrite(b"\xff" * 255, b"\x00", None))
    assert await marks_of(store, view, b"a", b"\xff" * 255) == [Mark(2, b""), Mark(3, b"\x00")]
    assert await marks_of(store, view) == []


async def test_appends_that_go_together_succeed_or_fail_each_by_itself(store):
    """On a Cluster, these names are on several shards."""
    views = [await create(store, f"b{number}") for number in range(6)]
    taken = MarkWrite(b"unit", b"1", 0)
    await add(store, views[1], b"x", taken)
    views[2] = views[2]._replace(revision="stale")
    views[3] = views[3]._replace(position=Position(5, 5))
    appends = [(view, Append("v", 1, view.name.encode(), [taken])) for view in views]
    results = await store.append_all(appends)
    kinds = [Appended, WriteConflict, StaleRevision, LogTruncated, Appended, Appended]
    assert list(map(type, results)) == kinds
    again = await store.append_all(appends)
    marks = await store.marks_of_all([(view, [b"other", b"unit"]) for view in views])
    assert list(map(type, marks[2:4])) == [StaleRevision, LogTruncated]
    for at in (0, 4, 5):
        assert marks[at][1] == [None, Mark(1, b"1")]
        assert again[at] == results[at]
        (entry,) = await read_all(store, views[at])
        assert (entry.position, entry.payload) == (results[at].position, views[at].name.encode())


async def test_read_and_fetch_return_what_is_asked_and_held(store):
    view = await create(store)
    for n in range(6):
        await add(store, view, bytes([n]) * 600_000)

    def seqs(page):
        return [entry.position.seq for entry in page.entries]

    assert seqs(await store.read(view, 0, 0)) == []
    assert seqs(await store.read(view, 1, 1)) == [2]
    assert seqs(await store.read(view, 1, 600_001)) == [2, 3]
    assert seqs(await store.read(view, 6, 1)) == seqs(await store.read(view, 2**48, 1)) == []
    await trim_all(store, view, EVERYTHING._replace(limit=2))
    assert seqs(await store.read(view, 0, 1)) == [3]
    fetched = await store.fetch(view, [6, 0, 2, 3, 4, 3, 5, 7, 2**48])
    assert fetched.entries == await read_all(store, view)
    assert seqs(await store.fetch(view, [])) == []
