"""Random histories give the same answers on Redis as on SQLite."""

import random

import pytest

from pullarm.store.base import Checkpoint, Increment, MarkWrite, Position, Retention, WriteConflict
from tests.support.stores import HOUR, add, create, marks_of, read_all, state_of, trim_all

KEYS = [bytes([n]) * n for n in range(1, 9)]


async def history(store, seed):
    """All that a caller sees, but for times."""
    rng, view, seen = random.Random(seed), await create(store, f"seed-{seed}"), []
    for _ in range(80):
        state, marks = await state_of(store, view), await marks_of(store, view, *KEYS, b"counter")
        entries = [(entry.position.seq, *entry[1:]) for entry in await read_all(store, view)]
        seen.append((state.head.seq, state._replace(now=0, head=0, trimmed_hold=0), marks, entries))
        seq, step = rng.randint(0, state.head.seq), rng.random()
        if step < 0.15:
            await trim_all(store, view, Retention(seq, rng.choice([0, 2**45]), rng.randrange(5000)))
        elif step < 0.3:
            checkpoint = Checkpoint(Position(seq, 0), rng.randbytes(seq))
            seen.append(await store.save_checkpoint(view, rng.choice("ab"), checkpoint))
        else:
            writes = [
                MarkWrite(
                    key,
                    rng.randbytes(rng.randrange(80)) if rng.random() < 0.8 else None,
                    rng.choice([None, 0, *[mark.version if mark else 0] * 4]),
                    rng.choice([0, 0, HOUR]),
                )
                for key, mark in rng.sample(list(zip(KEYS, marks, strict=False)), rng.randrange(4))
            ]
            counters = [Increment(b"counter", rng.randrange(-2, 9), 40, HOUR)] * rng.randrange(2)
            try:
                await add(store, view, rng.randbytes(rng.randrange(200)), *writes, increments=counters)
            except WriteConflict:
                seen.append("contended")
    return seen


@pytest.mark.parametrize("seed", range(4))
async def test_both_stores_answer_alike(seed, plain_redis, connect, tmp_path):
    on_redis = await history(connect(plain_redis.url), seed)
    assert on_redis == await history(connect(None, tmp_path), seed)
    assert "contended" in on_redis
