"""Runs a worker's learner in a child process, so that no choice shares an interpreter with a fold or a fit.

The two exchange pickled messages over a socket pair that no other process has. Nothing pickled is stored.
"""

import asyncio
import itertools
import logging
import os
import pickle
import socket
import sys
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pullarm.core.errors import Problem
from pullarm.engine.supervision import supervise

_STOP_SECONDS = 5.0


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def of(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_unix_connection(sock=end))

    def send(self, *message: Any) -> None:
        data = pickle.dumps(message)
        if not self._writer.is_closing():
            self._writer.write(len(data).to_bytes(4) + data)

    async def receive(self) -> tuple[Any, ...] | None:
        """None once the other side has gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            message: tuple[Any, ...] = pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        return message

    def close(self) -> None:
        self._writer.close()


class LearnerProcess:
    """The worker's end. The child stops when the socket closes, so it never outlives its worker."""

    def __init__(self, redis_url: str | None, data_dir: Path | None) -> None:
        self._store_settings = redis_url, data_dir
        self._channel: Channel | None = None
        self._ready = asyncio.Event()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._numbers = itertools.count()
        self._unsent: dict[str, int] = {}
        self._task: asyncio.Task[None] | None = None

    async def start(self, on_published: Callable[[str], None]) -> None:
        self._task = supervise("learner", lambda: self._run_child(on_published))
        await self._ready.wait()

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    def notify(self, written: Mapping[str, int], urgent: Collection[str], load: float) -> None:
        if self._channel:
            self._channel.send("notify", written, urgent, load)
        else:
            self._unsent.update(written)

    async def learn_now(self, name: str) -> None:
        await self._call("learn_now", name)

    async def read(
        self, name: str, reader: Callable[..., Awaitable[Any]], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return await self._call("read", name, reader, args, kwargs)

    async def _call(self, method: str, *args: Any) -> Any:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ready.wait(), _STOP_SECONDS)
        if self._channel is None:
            raise _restarting()
        number = next(self._numbers)
        answer = self._calls[number] = asyncio.get_running_loop().create_future()
        self._channel.send("call", number, method, args)
        try:
            return await answer
        finally:
            del self._calls[number]

    async def _run_child(self, on_published: Callable[[str], None]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = sys.executable, "-P", "-m", "pullarm.engine.learning", str(theirs.fileno())
            # Otherwise glibc lets each thread keep the memory of the largest fit that it has run.
            variables = {"MALLOC_ARENA_MAX": "1", **os.environ}
            child = await asyncio.create_subprocess_exec(*command, pass_fds=[theirs.fileno()], env=variables)
        channel = await Channel.of(ours)
        # The store's address may hold a password, which a command line would show to everyone.
        channel.send(*self._store_settings)
        try:
            while message := await channel.receive():
                self._take(channel, on_published, *message)
        finally:
            self._ready.clear()
            self._channel = None
            channel.close()
            for answer in self._calls.values():
                if not answer.done():
                    answer.set_exception(_restarting())
            try:
                await asyncio.wait_for(child.wait(), _STOP_SECONDS)
            except TimeoutError:
                child.kill()
        raise ChildProcessError(f"the learner process ended with status {child.returncode}")

    def _take(self, channel: Channel, on_published: Callable[[str], None], kind: str, *content: Any) -> None:
        if kind == "published":
            on_published(*content)
        elif kind == "log":
            logging.getLogger(content[0].name).handle(content[0])
        elif kind == "ready":
            self._channel = channel
            self.notify(self._unsent, set(self._unsent), 0.0)
            self._unsent = {}
            self._ready.set()
        elif (answer := self._calls.get(content[0])) and not answer.done():
            if kind == "result":
                answer.set_result(content[1])
            else:
                answer.set_exception(Problem(*content[1:]) if kind == "problem" else content[1])


def _restarting() -> Problem:
    return Problem("overloaded", "this worker's learner is restarting; retry shortly")
