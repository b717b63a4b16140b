"""The hot routes, as plain functions that run in front of FastAPI."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from pullarm.api import problems
from pullarm.api.access import require
from pullarm.api.bodies import Batch, parse, parse_batch
from pullarm.core.errors import Problem
from pullarm.engine.admin.keys import Grant
from pullarm.engine.deciding.requests import ChooseRequest, ExposeRequest, RewardRequest
from pullarm.engine.desk import Desk
from pullarm.engine.engine import Engine
from pullarm.engine.lane import Lane

Shapes = type[ChooseRequest] | type[ExposeRequest]
LaneOf = Callable[[Desk], Lane[Any, Any]]
encode = msgspec.json.Encoder().encode


class Reply(Struct, gc=False):
    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"
    headers: Sequence[tuple[bytes, bytes]] = ()


Handler = Callable[[Engine, Grant, str, bytes], Awaitable[Reply]]
"""Takes the caller, the path and the body. It may raise Problem."""


def problem_reply(problem: Problem) -> Reply:
    headers = problems.raw_headers(problem)
    return Reply(encode(problems.details(problem)), problem.status, problems.MEDIA_TYPE.encode(), headers)


def _single(shape: Shapes, lane_of: LaneOf) -> Handler:
    async def handle(engine: Engine, grant: Grant, _path: str, body: bytes) -> Reply:
        request: Any = parse(shape, body)
        require(grant, "decide", request.bandit)
        (answer,) = await lane_of(engine.desk(request.bandit)).submit([request])
        return problem_reply(answer) if isinstance(answer, Problem) else Reply(encode(answer))

    return handle


def _batch(shape: Shapes, lane_of: LaneOf) -> Handler:
    batch = Batch[shape]  # type: ignore[valid-type]

    async def handle(engine: Engine, grant: Grant, _path: str, body: bytes) -> Reply:
        require(grant, "decide")
        results: list[Any] = parse_batch(batch, shape, body)
        by_bandit: dict[str, list[int]] = {}
        for position, request in enumerate(results):
            if not isinstance(request, Problem):
                by_bandit.setdefault(request.bandit, []).append(position)

        async def answer(bandit: str, positions: list[int]) -> None:
            try:
                require(grant, "decide", bandit)
                answers = await lane_of(engine.desk(bandit)).submit([results[at] for at in positions])
            except Problem as problem:
                answers = [problem] * len(positions)
            for position, each in zip(positions, answers, strict=True):
                results[position] = each

        await asyncio.gather(*(answer(*group) for group in by_bandit.items()))
        results = [problems.details(each) if isinstance(each, Problem) else each for each in results]
        return Reply(encode({"results": results}))

    return handle


_ROUTES: dict[str, tuple[Shapes, LaneOf]] = {
    "/choose": (ChooseRequest, attrgetter("choices")),
    "/reward": (RewardRequest, attrgetter("reports")),
    "/expose": (ExposeRequest, attrgetter("reports")),
}
HANDLERS: dict[str, Handler] = {
    **{path: _single(*route) for path, route in _ROUTES.items()},
    **{f"{path}/batch": _batch(*route) for path, route in _ROUTES.items()},
}
