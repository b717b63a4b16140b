"""Batching without a timer: what arrives while one batch is at the store becomes the next."""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Awaitable, Callable
from itertools import accumulate
from time import monotonic
from typing import Any, Generic, TypeVar

from pullarm.core.errors import Problem, internal_error
from pullarm.engine.deciding.planned import Step

Request = TypeVar("Request")
Answer = TypeVar("Answer")
_MAX_BATCH = 2_000
_MAX_WAITING = 50_000
_MAX_WAIT_SECONDS = 5.0
_LONG_SECONDS = 0.04
"""A batch that holds the event loop for longer then leaves other bandits as much time again."""
_ENOUGH_ARRIVALS = 256
_MAX_GATHERING_ROUNDS = 4
_WAVE = 12
"""So many batches share the cost of a write well enough."""
log = logging.getLogger(__name__)


class Gate:
    """Starts a worker's batches together, so that their appends share a write to the store.

    A batch has a fixed cost, so under load the gate first waits for the requests that the sockets already
    hold. A lone request goes at once. Many batches go in waves, so that the store works on one wave while the
    worker plans the next.
    """

    def __init__(self, start: Callable[[list[Any]], None]) -> None:
        """`start` is given the batchers that have requests, and must see that each one finishes a batch."""
        self._start = start
        self._batchers: list[Batcher[Any, Any]] = []
        self.arrivals = 0
        self._counted = self._rounds = self._last_crowd = 0

    def enter(self, batcher: "Batcher[Any, Any]") -> None:
        if not self._batchers:
            self._counted = self._rounds = 0
            asyncio.get_running_loop().call_soon(self._gather)
        self._batchers.append(batcher)

    def _gather(self) -> None:
        crowded = max(self.arrivals, self._last_crowd) > 2
        still_coming = self._counted < self.arrivals < _ENOUGH_ARRIVALS
        if crowded and still_coming and self._rounds < _MAX_GATHERING_ROUNDS:
            self._counted, self._rounds = self.arrivals, self._rounds + 1
            _after_sockets(self._gather)
        else:
            self._start_wave()

    def _start_wave(self) -> None:
        size = _WAVE if len(self._batchers) > 1.5 * _WAVE else len(self._batchers)
        wave, self._batchers = self._batchers[:size], self._batchers[size:]
        if self._batchers:
            _after_sockets(self._start_wave)
        else:
            self._last_crowd, self.arrivals = self.arrivals, 0
        self._start(wave)


def _after_sockets(callback: Callable[[], None]) -> None:
    """One turn of the event loop reads the sockets, and the next runs their handlers."""
    loop = asyncio.get_running_loop()
    loop.call_soon(loop.call_soon, callback)


class Batcher(Generic[Request, Answer]):
    """One kind of request for one bandit. A batch does not run in a caller's task, so a caller may leave."""

    def __init__(
        self,
        gate: Gate,
        plan: Callable[[list[Request]], Step],
        work: Callable[[list[Request], Exception | None], Awaitable[list[Answer | Problem]]],
    ) -> None:
        """`plan` gives a batch's first step. `work` is for a batch that needs a task of its own.

        It is given the requests, and any failure that their steps met. It answers the first of them, and is
        called again for the others.
        """
        self._gate, self._plan, self._work = gate, plan, work
        self._requests: list[Request] = []
        self._callers: list[tuple[Callable[[list[Answer | Problem]], None], int, float]] = []
        """Each with the number of its requests, and when it came."""
        self.batch, self._batch_callers = self._requests[:], self._callers[:]
        self._task: asyncio.Task[None] | None = None
        self.idle = True

    def submit(self, requests: list[Request], respond: Callable[[list[Answer | Problem]], None]) -> None:
        """`respond` is called once, with an answer or a Problem for each request."""
        if len(self._requests) >= _MAX_WAITING:
            return respond([_overloaded()] * len(requests))
        self._requests += requests
        self._callers.append((respond, len(requests), monotonic()))
        self._gate.arrivals += 1
        if self.idle:
            self.idle = False
            self._gate.enter(self)
        return None

    def ask(self, requests: list[Request]) -> asyncio.Future[list[Answer | Problem]]:
        """Like `submit`, for a caller that can wait. The future never fails."""
        future: asyncio.Future[list[Answer | Problem]] = asyncio.get_running_loop().create_future()

        def respond(answers: list[Answer | Problem]) -> None:
            if not future.done():
                future.set_result(answers)

        self.submit(requests, respond)
        return future

    def begin(self) -> None:
        """Makes the waiting requests the `batch`. The caller must then see that it is finished, or `run`."""
        batch, callers, self._requests, self._callers = self._requests, self._callers, [], []
        if len(batch) > _MAX_BATCH:
            # The callers past the first so many requests wait for the next batch.
            ends = list(accumulate([count for _, count, _ in callers]))
            kept = bisect_left(ends, _MAX_BATCH) + 1
            batch, self._requests = batch[: ends[kept - 1]], batch[ends[kept - 1] :]
            callers, self._callers = callers[:kept], callers[kept:]
        self.batch, self._batch_callers = batch, callers

    def first_step(self) -> Step:
        has_waited_too_long = self._batch_callers[0][2] < monotonic() - _MAX_WAIT_SECONDS
        return None if has_waited_too_long else self._plan(self.batch)

    def run(self, failure: Exception | None) -> None:
        """Finishes the batch in a task of its own."""
        self._task = asyncio.create_task(self._run(failure))

    def finish(self, answers: list[Answer | Problem]) -> None:
        start = 0
        for respond, count, _ in self._batch_callers:
            try:
                respond(answers[start : start + count])
            except Exception:
                log.exception("an answer could not be sent")
            start += count
        self.batch.clear()
        self._batch_callers.clear()
        if self._callers:
            self._gate.enter(self)
        else:
            self.idle = True

    async def _run(self, failure: Exception | None) -> None:
        batch, started = self.batch, monotonic()
        too_old = [count for _, count, since in self._batch_callers if since < started - _MAX_WAIT_SECONDS]
        answers: list[Answer | Problem] = [_overloaded()] * sum(too_old) if too_old else []
        try:
            while (done := len(answers)) < len(batch):
                if done:
                    await asyncio.sleep(spent if (spent := monotonic() - started) > _LONG_SECONDS else 0)
                    started = monotonic()
                answers += await self._work(batch[done:], failure)
                failure = None
        except Problem as problem:
            answers += [problem] * (len(batch) - len(answers))
        except Exception:
            answers += failed(len(batch) - len(answers))
        self._task = None
        self.finish(answers)


def failed(count: int) -> list[Any]:
    """The answers to so many requests, after an exception that nobody expected."""
    log.exception("a batch failed")
    return [internal_error()] * count


def _overloaded() -> Problem:
    return Problem(
        "overloaded", "too many requests are waiting for this bandit; retry shortly, or add replicas"
    )
