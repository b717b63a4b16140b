"""Batching, and what a lane does when it cannot keep up."""

import asyncio

from pullarm.engine import lane as lanes
from pullarm.engine.lane import Lane


def gated_lane():
    gate, batches = asyncio.Event(), []

    async def work(requests, _quiet):
        batches.append(list(requests))
        await gate.wait()
        if "poison" in requests:
            raise RuntimeError
        return [f"answer {request}" for request in requests]

    return Lane(work), gate, batches


async def test_requests_that_arrive_during_a_batch_share_the_next():
    lane, gate, batches = gated_lane()
    first = lane.submit([1])
    await asyncio.sleep(0)
    leaver, second = lane.submit([2]), lane.submit([3, 4])
    leaver.cancel()
    gate.set()
    assert (await first, await second) == (["answer 1"], ["answer 3", "answer 4"])
    assert batches == [[1], [2, 3, 4]]


async def test_a_full_lane_sheds_at_once_and_a_slow_one_after_its_wait(monkeypatch):
    lane, gate, batches = gated_lane()
    first = lane.submit([1])
    await asyncio.sleep(0)
    waiting = lane.submit([2] * 50_000)
    assert lane.submit([3]).result()[0].code == "overloaded"
    monkeypatch.setattr(lanes, "_MAX_WAIT_SECONDS", -1)
    gate.set()
    assert await first == ["answer 1"]
    assert {problem.code for problem in await waiting} == {"overloaded"}
    assert batches == [[1]]


async def test_a_batch_that_fails_does_not_stop_the_lane():
    lane, gate, _ = gated_lane()
    gate.set()
    assert (await lane.submit(["poison"]))[0].code == "internal_error"
    assert await lane.submit([1]) == ["answer 1"]
