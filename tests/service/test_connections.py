"""Keep-alive and pipelining, on the service's own HTTP protocol."""

import asyncio
import re
from contextlib import asynccontextmanager

import uvicorn

from pullarm.api.protocol import LeanProtocol

KEEP_ALIVE = 0.1


@asynccontextmanager
async def connection():
    """To an app that answers with the path, after sleeping for as many keep-alive periods as that names."""

    async def app(scope, _receive, send):
        await asyncio.sleep(int(scope["path"][1:]) * KEEP_ALIVE)
        body = b"<%s>" % scope["raw_path"]
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, timeout_keep_alive=KEEP_ALIVE)
    state = uvicorn.server.ServerState()
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: LeanProtocol(config, state, {}), "127.0.0.1") as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        yield reader, writer
        writer.close()


async def test_slow_and_pipelined_requests_are_answered_in_order_and_then_the_connection_closes():
    async with connection() as (reader, writer):
        writer.write(b"".join(b"GET /%d HTTP/1.1\r\nHost: x\r\n\r\n" % periods for periods in (4, 0, 3)))
        assert re.findall(rb"<(.*?)>", await reader.read()) == [b"/4", b"/0", b"/3"]


async def test_a_connection_that_never_finishes_a_request_is_closed():
    async with connection() as (reader, writer):
        writer.write(b"GET /0 HT")
        assert await reader.read() == b""
