"""Definitions and their arms."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Response
from pydantic import Field
from starlette.convertors import PathConvertor, register_url_convertor

from pullarm.api.access import require
from pullarm.api.dependencies import Caller, EditableName, ReadableName, TheEngine
from pullarm.api.problems import responses
from pullarm.core.definition import Arm, Definition
from pullarm.core.errors import invalid
from pullarm.core.fields import BanditName, Id, Shape
from pullarm.engine.reading.stats import Stats, read_stats
from pullarm.engine.record import BanditRecord


class _AnyText(PathConvertor):
    regex = "(?s:.+)"


register_url_convertor("text", _AnyText())
router = APIRouter(prefix="/bandits", tags=["bandits"], responses=responses(404))
IfMatch = Annotated[str | None, Header(description="The ETag that the definition must still have.")]
ArmId = Annotated[str, Path(alias="id", min_length=1, max_length=256, examples=["sale"])]
_EDIT_FAILURES = responses(409, 412)


class Bandit(Definition):
    name: BanditName | None = Field(None, description="In a request, it must match the path if it is given.")


class ArmEdit(Arm):
    id: Id = Field(default="", description="If it is given, it must match the path.")


class BanditPage(Shape):
    bandits: list[Bandit]
    next: str | None = Field(description="Pass it as `after` for the next page. Null on the last.")


_CREATED: dict[int | str, dict[str, Any]] = {201: {"model": Bandit, "description": "Created"}}


def _named(name: str, record: BanditRecord) -> Bandit:
    return Bandit.model_construct(name=name, **record.definition.fields())


def _reply(name: str, record: BanditRecord, created: bool = False) -> Response:
    content = _named(name, record).model_dump_json()
    return Response(content, 201 if created else 200, {"ETag": record.etag}, "application/json")


@router.get("")
async def list_bandits(
    engine: TheEngine,
    grant: Caller,
    after: Annotated[str, Query(pattern=r"^[A-Za-z0-9_.-]{0,128}$")] = "",
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
) -> BanditPage:
    """The bandits that the key covers, in order of name."""
    require(grant, "read")
    found, more = await engine.catalogue.page(after, limit, grant.bandits)
    return BanditPage.model_construct(bandits=[_named(*each) for each in found], next=more)


@router.get("/{name}", response_model=Bandit)
async def get_bandit(engine: TheEngine, name: ReadableName) -> Response:
    return _reply(name, await engine.catalogue.get(name))


@router.put("/{name}", response_model=Bandit, responses=_CREATED | _EDIT_FAILURES)
async def put_bandit(
    engine: TheEngine, name: EditableName, bandit: Bandit, if_match: IfMatch = None
) -> Response:
    """Creates the bandit, or updates it and keeps all that it has learned."""
    if bandit.name not in (None, name):
        raise invalid(f"name: the body says {bandit.name!r} and the path {name!r}; leave it out of the body")
    record, created = await engine.catalogue.put(
        name, Definition.model_construct(**bandit.fields()), if_match
    )
    return _reply(name, record, created)


@router.delete("/{name}", status_code=204, responses=responses(412))
async def delete_bandit(engine: TheEngine, name: EditableName, if_match: IfMatch = None) -> None:
    await engine.catalogue.delete(name, if_match)


@router.post("/{name}/reset", response_model=Bandit, responses=responses(412))
async def reset_bandit(engine: TheEngine, name: EditableName, if_match: IfMatch = None) -> Response:
    """Keeps the definition, and drops all decisions and all that was learned."""
    return _reply(name, await engine.catalogue.reset(name, if_match))


@router.put("/{name}/arms/{id:text}", response_model=Bandit, responses=_CREATED | _EDIT_FAILURES)
async def put_arm(
    engine: TheEngine, name: EditableName, arm_id: ArmId, arm: ArmEdit | None = None, if_match: IfMatch = None
) -> Response:
    """Adds the arm, or replaces its definition. A field that is left out takes its default."""
    arm = arm or ArmEdit()
    if arm.id not in ("", arm_id):
        raise invalid("id: the body and the path name different arms; leave it out of the body")
    record, created = await engine.catalogue.put_arm(
        name, Arm.model_validate(dict(arm) | {"id": arm_id}), if_match
    )
    return _reply(name, record, created)


@router.delete("/{name}/arms/{id:text}", status_code=204, responses=_EDIT_FAILURES)
async def delete_arm(engine: TheEngine, name: EditableName, arm_id: ArmId, if_match: IfMatch = None) -> None:
    """Stops serving the arm. Its statistics stay, and its open decisions can still be rewarded."""
    record = await engine.catalogue.delete_arm(name, arm_id, if_match)
    if record.definition.open_arms:
        await engine.run(name, lambda bandit: bandit.withdraw(arm_id))


@router.get("/{name}/stats")
async def get_stats(engine: TheEngine, name: ReadableName) -> Stats:
    """Includes everything that was acknowledged before the call, on any replica."""
    return await engine.run(name, read_stats)
