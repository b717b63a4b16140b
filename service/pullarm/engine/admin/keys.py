"""API keys. The store has only their hashes, and each worker a copy that is at most seconds old."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from pullarm.core.errors import Problem
from pullarm.core.fields import BanditName, Shape
from pullarm.store.base import Store, StoreUnavailable

_TABLE = "keys"
_REFRESH_SECONDS = 2.0
_MIN_REFRESH_GAP_SECONDS = 0.05
Role = Literal["decide", "read", "admin"]


class Grant(Shape):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "web shop", "role": "decide", "bandits": ["hero"]}]}
    )

    name: Annotated[str, Field(min_length=1, max_length=256)]
    role: Role
    bandits: list[BanditName] | None = Field(
        None, min_length=1, max_length=1_000, fail_fast=True, description="Leave it out for all bandits."
    )

    def covers(self, bandit: str) -> bool:
        return self.bandits is None or bandit in self.bandits


class KeyInfo(Grant):
    id: str
    created: str


class NewKey(KeyInfo):
    key: str = Field(description="Shown only now.")


class _StoredKey(KeyInfo):
    sha256: str


FULL_ACCESS = Grant(name="PULLARM_ADMIN_KEY", role="admin")


def _hash(key: bytes) -> str:
    # Keys are long and random, so a slow hash would add nothing.
    return hashlib.sha256(key).hexdigest()


class Keys:
    def __init__(self, store: Store, admin_keys: Sequence[str]) -> None:
        self._store = store
        self._admins: dict[str, Grant] = {_hash(key.encode()): FULL_ACCESS for key in admin_keys}
        self._by_hash = self._admins
        self._checked: dict[bytes, Grant] = {}
        self._table: dict[str, bytes] = {}
        self._refreshing = asyncio.Lock()
        self._refreshed_at = -_REFRESH_SECONDS
        self._loaded = False

    @property
    def none_exist(self) -> bool:
        return self._loaded and not self._by_hash

    def grant(self, key: bytes) -> Grant | None:
        grant = self._checked.get(key)
        if grant is None and (grant := self._by_hash.get(_hash(key))):
            self._checked[key] = grant
        return grant

    async def refresh(self, *, paced: bool = False) -> None:
        """Takes in all changes made before the call. `paced` is for strangers, who may call it in a flood."""
        asked_at = time.monotonic()
        async with self._refreshing:
            if self._refreshed_at >= asked_at:
                return
            if paced:
                await asyncio.sleep(self._refreshed_at + _MIN_REFRESH_GAP_SECONDS - time.monotonic())
            self._refreshed_at = time.monotonic()
            table = await self._store.table(_TABLE)
            if table != self._table:
                stored = map(_StoredKey.model_validate_json, table.values())
                self._by_hash = {key.sha256: key for key in stored} | self._admins
                self._table, self._checked = table, {}
            self._loaded = True

    async def watch(self) -> None:
        while True:
            with suppress(StoreUnavailable):
                await self.refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    async def create(self, grant: Grant) -> NewKey:
        await self.refresh()
        if self.none_exist and (grant.role != "admin" or grant.bandits):
            raise Problem(
                "conflict",
                "role: the first key ends open access, so it must be an admin of all bandits; "
                "make that one first, or set PULLARM_ADMIN_KEY",
            )
        key = f"pa_{secrets.token_urlsafe(32)}"
        info = {
            **dict(grant),
            "id": secrets.token_hex(8),
            "created": datetime.now(UTC).isoformat("T", "seconds"),
        }
        stored = _StoredKey(**info, sha256=_hash(key.encode()))
        await self._store.put(_TABLE, stored.id, stored.model_dump_json().encode())
        await self.refresh()
        return NewKey(**info, key=key)

    async def all(self) -> list[KeyInfo]:
        await self.refresh()
        stored = (key for key in self._by_hash.values() if isinstance(key, _StoredKey))
        infos = (KeyInfo(**key.model_dump(exclude={"sha256"})) for key in stored)
        return sorted(infos, key=lambda key: (key.created, key.id))

    async def delete(self, key_id: str) -> None:
        if not await self._store.remove(_TABLE, key_id):
            raise Problem("key_not_found", "id: there is no such key; GET /keys lists them")
        await self.refresh()
