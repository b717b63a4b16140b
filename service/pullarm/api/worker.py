"""One worker process: its engine, from first contact with the store to shutdown."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from uvicorn import Server

from pullarm.api.metrics import Latency
from pullarm.api.settings import Settings
from pullarm.core.errors import Problem
from pullarm.engine.admin.startup import make_first_contact, read_config
from pullarm.engine.engine import Engine
from pullarm.store.base import StoreRefused, StoreUnavailable
from pullarm.store.opening import open_store

_RETRY_SECONDS = 0.5
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = Engine(open_store(settings.redis_url, settings.data_dir), settings.admin_keys)
        self.latency = Latency()
        self.ready = False
        self.draining = False
        self._last_failure = ""

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncIterator[None]:
        self._notice_shutdown()
        await self._connect()
        tasks = [
            asyncio.create_task(self._keep_connecting()),
            asyncio.create_task(self.latency.keep_flushing()),
        ]
        # What is loaded by now lives for good, and requests leave almost no cycles, so collect seldom.
        gc.collect()
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        yield
        for task in tasks:
            task.cancel()
        await self.engine.stop()

    async def first_contact(self) -> list[str]:
        config = read_config(self.settings.config) if self.settings.config else {}
        return await make_first_contact(self.engine, config)

    async def _connect(self) -> None:
        try:
            await self.first_contact()
        except (StoreUnavailable, StoreRefused, Problem) as error:
            if str(error) != self._last_failure:
                log.error("not ready: %s", error)
            self._last_failure = str(error)
        else:
            self.engine.start()
            self.ready = True

    async def _keep_connecting(self) -> None:
        while not self.ready:
            await asyncio.sleep(_RETRY_SECONDS)
            await self._connect()

    def _notice_shutdown(self) -> None:
        """Takes SIGTERM over from uvicorn, which would not tell the app and closes its listener too late."""
        server: Server = signal.getsignal(signal.SIGTERM).__self__  # type: ignore[union-attr]

        def stop_listening() -> None:
            for listener in server.servers:
                listener.close()
            # Uvicorn's lame duck then serves the open connections, and closes each after its answer.
            server.should_exit = True

        def begin_draining() -> None:
            self.draining = True
            loop.call_later(self.settings.drain_seconds, stop_listening)

        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(begin_draining))
