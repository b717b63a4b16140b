"""Batching without a timer: what arrives while one batch is at the store becomes the next."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from pullarm.core.errors import Problem, internal_error

Request = TypeVar("Request")
Answer = TypeVar("Answer")
_MAX_BATCH = 2_000
_ENOUGH = 128
_MAX_GATHERING_ROUNDS = 4
_MAX_WAITING = 50_000
_MAX_WAIT_SECONDS = 5.0
_QUIET_SECONDS = 0.05
log = logging.getLogger(__name__)


class Lane(Generic[Request, Answer]):
    """One kind of request for one bandit. It runs in its own task, so a caller who leaves harms no one."""

    def __init__(self, work: Callable[[list[Request], bool], Awaitable[list[Answer | Problem]]]) -> None:
        """`work` is also told whether the lane is quiet: callers have been coming one at a time."""
        self._work, self._loop = work, asyncio.get_running_loop()
        self._jobs: deque[tuple[list[Request], asyncio.Future[list[Answer | Problem]], float]] = deque()
        self._waiting = 0
        self._crowded_at = -_QUIET_SECONDS
        self._task: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        return self._task is None

    def submit(self, requests: list[Request]) -> asyncio.Future[list[Answer | Problem]]:
        future: asyncio.Future[list[Answer | Problem]] = self._loop.create_future()
        if self._waiting >= _MAX_WAITING:
            future.set_result([_overloaded()] * len(requests))
            return future
        self._jobs.append((requests, future, time.monotonic()))
        self._waiting += len(requests)
        if self._task is None:
            self._task = self._loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        alone = len(self._jobs) == 1
        try:
            while self._jobs:
                if not alone:
                    await self._gather()
                    self._crowded_at = time.monotonic()
                await self._run_batch()
                alone = False
        finally:
            self._task = None

    async def _gather(self) -> None:
        """A batch has a fixed cost, so a busy lane lets in the requests that are already at the door."""
        for _ in range(_MAX_GATHERING_ROUNDS):
            waiting = self._waiting
            # One turn of the loop reads the sockets, and the next runs their handlers.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if not waiting < self._waiting < _ENOUGH:
                return

    async def _run_batch(self) -> None:
        batch: list[Request] = []
        callers: list[tuple[asyncio.Future[list[Answer | Problem]], int]] = []
        now, jobs = time.monotonic(), self._jobs
        too_old, quiet = now - _MAX_WAIT_SECONDS, now > self._crowded_at + _QUIET_SECONDS
        while jobs and len(batch) < _MAX_BATCH:
            requests, future, since = jobs.popleft()
            self._waiting -= len(requests)
            if since >= too_old:
                batch += requests
                callers.append((future, len(batch)))
            elif not future.done():
                future.set_result([_overloaded()] * len(requests))
        try:
            answers = await self._work(batch, quiet) if batch else []
        except Problem as problem:
            answers = [problem] * len(batch)
        except Exception:
            log.exception("a batch failed")
            answers = [internal_error()] * len(batch)
        start = 0
        for future, end in callers:
            if not future.done():
                future.set_result(answers[start:end])
            start = end


def _overloaded() -> Problem:
    return Problem(
        "overloaded", "too many requests are waiting for this bandit; retry shortly, or add replicas"
    )
