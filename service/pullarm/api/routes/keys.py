"""API keys, for an admin of all bandits."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path

from pullarm.api.dependencies import TheEngine, admin_of_all
from pullarm.api.problems import responses
from pullarm.core.fields import Shape
from pullarm.engine.admin.keys import Grant, KeyInfo, NewKey

router = APIRouter(prefix="/keys", tags=["keys"], dependencies=[Depends(admin_of_all)])


class KeyList(Shape):
    keys: list[KeyInfo]


@router.post("", status_code=201, responses=responses(409))
async def create_key(engine: TheEngine, grant: Grant) -> NewKey:
    """The key is in this answer only: the store keeps a hash."""
    return await engine.keys.create(grant)


@router.get("")
async def list_keys(engine: TheEngine) -> KeyList:
    return KeyList(keys=await engine.keys.all())


@router.delete("/{id}", status_code=204, responses=responses(404))
async def delete_key(engine: TheEngine, key_id: Annotated[str, Path(alias="id", max_length=256)]) -> None:
    """Takes effect on every replica within 5 seconds."""
    await engine.keys.delete(key_id)
