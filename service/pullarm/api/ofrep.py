"""The OpenFeature Remote Evaluation Protocol: a bandit read as a flag."""

import asyncio
import re
from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, Field, ValidationError
from typing_extensions import TypedDict

from pullarm.api import problems
from pullarm.api.access import require
from pullarm.api.bodies import MAX_BATCH_ITEMS, parse
from pullarm.api.fast import Reply, encode, problem_reply
from pullarm.core.errors import Problem, explain, invalid
from pullarm.core.fields import NAME_PATTERN, Shape
from pullarm.engine.admin.keys import Grant
from pullarm.engine.deciding.answers import Choice
from pullarm.engine.deciding.requests import ChooseRequest, UnshownChoice
from pullarm.engine.desk import Desk
from pullarm.engine.engine import Engine
from pullarm.engine.record import not_found

FLAGS = "/ofrep/v1/evaluate/flags"
BLIND_REWARDS = 20
"""After this many rewards and no exposure, an app is taken not to report exposure."""
_NAME = re.compile(NAME_PATTERN)


class FlagRequest(Shape):
    # The protocol may grow, and its providers cannot be told to leave a field out.
    model_config = ConfigDict(
        extra="ignore", json_schema_extra={"examples": [{"context": {"targetingKey": "u1", "device": "ios"}}]}
    )

    context: dict[str, Any] | None = Field(None, description="`targetingKey` is the unit.")


class Flag(TypedDict):
    key: str
    value: Any
    variant: str
    reason: Literal["SPLIT"]
    metadata: dict[str, str | float | bool]


class FlagFailure(TypedDict):
    key: NotRequired[str]
    errorCode: Literal["PARSE_ERROR", "INVALID_CONTEXT", "FLAG_NOT_FOUND", "GENERAL"]
    errorDetails: str


async def evaluate(engine: Engine, grant: Grant, path: str, body: bytes) -> Reply:
    """One flag. The app is about to use it, so it counts as /choose does."""
    name = path.rpartition("/")[2]
    require(grant, "decide", name)
    if not _NAME.fullmatch(name):
        raise not_found(name[:128])
    (answer,) = await engine.desk(name).choices.submit([_request(ChooseRequest, name, body)])
    return failure_reply(answer, path) if isinstance(answer, Problem) else Reply(encode(_flag(name, answer)))


async def evaluate_all(engine: Engine, grant: Grant, body: bytes) -> list[Flag | FlagFailure]:
    """Every flag that the key covers. The app may show none of them, so they wait for exposure."""
    require(grant, "decide")
    request = _request(UnshownChoice, "any", body)
    names = sorted(set(grant.bandits)) if grant.bandits else await _all_names(engine)

    async def choose(name: str) -> Choice | Problem:
        desk = engine.desk(name)
        own = request.model_copy(update={"bandit": name, "counts": await _never_exposes(desk)})
        return (await desk.choices.submit([own]))[0]

    answers = await asyncio.gather(*map(choose, names))
    return [
        _failure(answer, name) if isinstance(answer, Problem) else _flag(name, answer)
        for name, answer in zip(names, answers, strict=True)
        if not (isinstance(answer, Problem) and answer.code == "bandit_not_found")
    ]


def failure_reply(problem: Problem, path: str) -> Reply:
    """The problem in the shape that the path's callers read."""
    if not path.startswith(FLAGS):
        return problem_reply(problem)
    headers = problems.raw_headers(problem)
    status = 400 if problem.status == 422 else problem.status
    return Reply(encode(_failure(problem, path[len(FLAGS) + 1 :])), status, headers=headers)


def _request(shape: type[ChooseRequest], name: str, body: bytes) -> ChooseRequest:
    context = parse(FlagRequest, body or b"{}").context or {}
    unit = context.pop("targetingKey", None)
    try:
        return shape(bandit=name, unit=None if unit == "" else unit, context=context or None)
    except ValidationError as error:
        raise invalid(explain(error).replace("unit:", "context.targetingKey:")) from None


async def _all_names(engine: Engine) -> list[str]:
    records = await engine.store.records("", MAX_BATCH_ITEMS + 1)
    if len(records) > MAX_BATCH_ITEMS:
        limit = f"bulk evaluation's limit is {MAX_BATCH_ITEMS:,} flags"
        raise Problem("too_large", f"Authorization: {limit}; use a key that lists its bandits")
    return [name for name, _ in records]


async def _never_exposes(desk: Desk) -> bool:
    """If only rewards made such an app's decisions count, every arm's mean would be a click."""
    if (bandit := desk.bandit) is None:
        return False
    async with bandit.follower.lock:
        tally = bandit.follower.model.learner.tallies.overall()
    return tally.exposures == 0 and tally.blind_rewards >= BLIND_REWARDS


def _flag(name: str, choice: Choice) -> Flag:
    arm, payload, decision_id = choice["arm"], choice["payload"], choice["decision_id"]
    # The protocol has no null, in values or in metadata.
    metadata: dict[str, str | float | bool] = (
        {"decision_id": decision_id} if decision_id else {"degraded": True}
    )
    metadata["probability"] = choice["probability"]
    value = arm if payload is None else payload
    return {"key": name, "value": value, "variant": arm, "reason": "SPLIT", "metadata": metadata}


def _failure(problem: Problem, name: str) -> FlagFailure:
    failure: FlagFailure = {"errorCode": "GENERAL", "errorDetails": problems.details(problem)["detail"]}
    if problem.code == "bandit_not_found":
        failure["errorCode"] = "FLAG_NOT_FOUND"
    elif problem.code == "invalid_request":
        failure["errorCode"] = (
            "PARSE_ERROR" if problem.detail.startswith("Invalid JSON") else "INVALID_CONTEXT"
        )
    if name:
        failure["key"] = name
    return failure
