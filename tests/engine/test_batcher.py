"""Batching, and what a batcher does when it cannot keep up."""

import asyncio

from pullarm.engine import batcher as batchers
from pullarm.engine.batcher import Batcher, Gate


def start(batchers):
    for batcher in batchers:
        batcher.begin()
        batcher.run(None)


async def held_batcher(at_a_time=100_000):
    """One whose first batch is under way, and stays so until the event is set."""
    release, batches = asyncio.Event(), []

    async def work(requests, _failure):
        batches.append(requests[:at_a_time])
        await release.wait()
        if "poison" in batches[-1]:
            raise RuntimeError
        return [f"answer {request}" for request in batches[-1]]

    batcher = Batcher(Gate(start), lambda _requests: None, work)
    first = batcher.ask([1])
    while not batches:
        await asyncio.sleep(0)
    return batcher, release, batches, first


async def test_requests_that_arrive_during_a_batch_share_the_next():
    batcher, release, batches, first = await held_batcher()
    leaver, second = batcher.ask([2]), batcher.ask([3, 4])
    leaver.cancel()
    release.set()
    assert (await first, await second) == (["answer 1"], ["answer 3", "answer 4"])
    assert batches == [[1], [2, 3, 4]]


async def test_a_full_batcher_sheds_at_once_and_a_slow_one_after_its_wait(monkeypatch):
    batcher, release, batches, first = await held_batcher()
    waiting = batcher.ask([2] * 50_000)
    assert batcher.ask([3]).result()[0].code == "overloaded"
    monkeypatch.setattr(batchers, "_MAX_WAIT_SECONDS", -1)
    release.set()
    assert await first == ["answer 1"]
    assert {problem.code for problem in await waiting} == {"overloaded"}
    assert batches == [[1]]


async def test_a_failure_keeps_the_answers_before_it_and_does_not_stop_the_batcher():
    batcher, release, _, _ = await held_batcher(at_a_time=1)
    release.set()
    stored, *failed = await batcher.ask([2, "poison", 3])
    assert (stored, [problem.code for problem in failed]) == ("answer 2", ["internal_error"] * 2)
    assert await batcher.ask([1]) == ["answer 1"]


async def test_many_batches_start_in_waves_in_their_order_of_arrival():
    waves = []

    def start_and_note(wave):
        waves.append(wave)
        start(wave)

    async def echo(requests, _failure):
        return requests

    gate = Gate(start_and_note)
    many = [Batcher(gate, lambda _requests: None, echo) for _ in range(40)]
    answers = await asyncio.gather(*[batcher.ask([number]) for number, batcher in enumerate(many)])
    assert answers == [[number] for number in range(40)]
    assert waves == [many[:12], many[12:24], many[24:]]
