"""Saving and loading checkpoints, on every kind of store."""

import asyncio
import random

from pullarm.store.base import (
    SERVING,
    START,
    Append,
    Appended,
    Checkpoint,
    Position,
)
from pullarm.store.chunks import CHUNK_BYTES
from tests.support.stores import (
    add,
    create,
    state_of,
)


async def test_checkpoints_only_move_forward(store):
    view = await create(store)
    first, second = await add(store, view), await add(store, view)
    log_bytes = (await state_of(store, view)).stored_bytes
    large = Checkpoint(first, random.Random(1).randbytes(2 * CHUNK_BYTES + 1))
    assert await store.save_checkpoint(view, "model", large)
    assert not await store.save_checkpoint(view, "model", Checkpoint(first, b"again"))
    assert await store.load_checkpoint(view, "model") == large
    assert await store.save_checkpoint(view, "model", Checkpoint(second, b"small"))
    assert await store.save_checkpoint(view, "report", Checkpoint(first, b""))
    assert await store.load_checkpoint(view, "report") == (first, b"")
    state = await state_of(store, view)
    assert (state.checkpoints, state.stored_bytes) == ({"model": second, "report": first}, log_bytes + 5)


async def test_checkpoints_are_ordered_by_seq_and_then_by_time(store):
    view = await create(store)

    async def save(seq, time, data, **options):
        return await store.save_checkpoint(view, "model", Checkpoint(Position(seq, time), data), **options)

    assert await save(0, 0, b"empty")
    assert await store.load_checkpoint(view, "model") == (START, b"empty")
    assert [await save(2, 5, b"a"), await save(2, 6, b"b"), await save(1, 9, b"c")] == [True, True, False]
    assert [await save(2, 5, b"d", replace=True), await save(2, 6, b"e", replace=True)] == [False, True]
    for known, expected in [
        ((2, 5), ((2, 6), b"e")),
        ((1, 9), ((2, 6), b"e")),
        ((2, 6), None),
        ((3, 0), None),
    ]:
        assert await store.load_checkpoint(view, "model", Position(*known)) == expected


async def test_a_checkpoint_is_never_a_mix_of_two(store, other):
    view = await create(store)
    positions = [await add(store, view) for _ in range(6)]

    def checkpoint(position):
        return Checkpoint(position, bytes([position.seq]) * (2 * CHUNK_BYTES + position.seq))

    async def save(through, some):
        for position in some:
            await through.save_checkpoint(view, "model", checkpoint(position))

    await save(store, positions[:1])
    saving = asyncio.gather(save(store, positions[1::2]), save(other, positions[2::2]))
    while True:
        loaded = await other.load_checkpoint(view, "model")
        assert loaded == checkpoint(loaded.position)
        if saving.done():
            break
    await saving


async def test_an_append_reports_the_serving_checkpoint(store):
    view = await create(store)
    first = await store.append(view, Append("w", 1, b"x"))
    assert first.published == START
    await store.save_checkpoint(view, "model", Checkpoint(Position(1, 9), b""))
    await store.save_checkpoint(view, SERVING, Checkpoint(Position(1, 7), b""))
    assert await store.append(view, Append("w", 1, b"x")) == Appended(first.position, Position(1, 7))
    assert (await store.append(view, Append("w", 2, b"x"))).published == (1, 7)
    await store.drop_checkpoint(view, SERVING)
    await store.drop_checkpoint(view, SERVING)
    assert (await store.append(view, Append("w", 3, b"x"))).published == START
    assert await store.load_checkpoint(view, SERVING) is None
    assert list((await state_of(store, view)).checkpoints) == ["model"]
