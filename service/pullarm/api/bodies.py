"""Request bodies: JSON whatever the Content-Type says, within the limits."""

import json
from typing import Generic, TypeVar

from pydantic import Field, ValidationError
from starlette.types import Receive

from pullarm.core.errors import Problem, explain, invalid
from pullarm.core.fields import Shape

MAX_BODY_BYTES = 8 * 2**20
MAX_BATCH_ITEMS = 1_000
Item = TypeVar("Item", bound=Shape)


class Batch(Shape, Generic[Item]):
    requests: list[Item] = Field(max_length=MAX_BATCH_ITEMS, fail_fast=True)


async def read_body(receive: Receive, declared: bytes | None) -> bytes:
    if declared is not None and int(declared) > MAX_BODY_BYTES:
        raise _too_large()
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise invalid("the connection closed before the body ended")
        chunk: bytes = message.get("body", b"")
        if len(body) + len(chunk) > MAX_BODY_BYTES:
            raise _too_large()
        if not message.get("more_body"):
            return bytes(body + chunk) if body else chunk
        body += chunk


def _too_large() -> Problem:
    return Problem(
        "too_large", f"the body is past the limit of {MAX_BODY_BYTES >> 20} MiB; send less at a time"
    )


def parse(shape: type[Item], body: bytes | str) -> Item:
    try:
        item: Item = shape.__pydantic_validator__.validate_json(body)
    except ValidationError as error:
        raise invalid(explain(error)) from None
    return item


def parse_batch(batch: type[Batch[Item]], shape: type[Item], body: bytes) -> list[Item | Problem]:
    try:
        return [*parse(batch, body).requests]
    except Problem as problem:
        items = _split(body, problem)
    parsed: list[Item | Problem] = []
    for item in items:
        try:
            parsed.append(parse(shape, item))
        except Problem as problem:
            parsed.append(problem)
    return parsed


def _split(body: bytes, problem: Problem) -> list[str]:
    """Each item's JSON. This parser lets NaN and lone surrogates by, so they fail only their own items."""
    try:
        outer = json.loads(body)
        if not isinstance(outer, dict) or not isinstance(outer.get("requests"), list):
            raise problem
        if len(outer["requests"]) > MAX_BATCH_ITEMS:
            raise Problem(
                "too_large", f"requests: a batch's limit is {MAX_BATCH_ITEMS:,} items; send several"
            )
        parse(Batch[Shape], json.dumps(outer | {"requests": []}))
        return [json.dumps(item) for item in outer["requests"]]
    except (ValueError, RecursionError):
        raise problem from None
