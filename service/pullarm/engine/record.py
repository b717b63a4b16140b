"""What the store keeps as a bandit's record: its definition, and what the service has settled about it."""

import hashlib
import secrets
from functools import cached_property
from typing import Any, Self

import xxhash
from pydantic import BaseModel, Field

from pullarm.core.definition import Definition
from pullarm.core.errors import Problem
from pullarm.store.base import Record


class BanditRecord(BaseModel):
    definition: Definition
    secret: str = Field(default_factory=lambda: secrets.token_hex(16), repr=False)
    """Encrypts decision ids. It is new with each generation, so old ids mean nothing after a reset."""
    context_length: int = 0
    arm_feature_length: int = 0
    """The lengths of the first vectors that a contextual policy was given; 0 until then."""
    once_valued: list[str] = []
    """Arms whose `value` an edit set back to 1. The report must not rank them by their past values."""
    winner: str = ""
    """Under `best_arm`, the report's winner at the last visit since the definition was edited."""

    @classmethod
    def read(cls, record: Record) -> Self:
        return cls.model_validate_json(record.data)

    def write(self) -> Record:
        generation = hashlib.sha256(self.secret.encode()).hexdigest()[:16]
        return Record(generation, secrets.token_hex(6), self.model_dump_json().encode())

    @cached_property
    def etag(self) -> str:
        return f'"{xxhash.xxh3_128_hexdigest(self.definition.model_dump_json().encode())}"'

    @cached_property
    def capacity(self) -> int:
        """How many live arms the policy's model has room for."""
        return self.definition.policy.arm_capacity(self.context_length, self.arm_feature_length)

    @cached_property
    def payloads(self) -> dict[str, Any]:
        return {arm.id: arm.payload for arm in self.definition.arms}

    def changed(self, **fields: object) -> Self:
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | fields)

    def check_capacity(self, field: str, live_arms: int) -> None:
        if live_arms > self.capacity:
            width = self.context_length + self.arm_feature_length
            at_width = f" at {width:,} features" if width else ""
            raise Problem(
                "invalid_request",
                f"{field}: {live_arms:,} live arms pass the limit of {self.capacity:,} on the size of the "
                f"{self.definition.policy.type} model{at_width}; use fewer arms or features",
            )


def not_found(name: str) -> Problem:
    return Problem(
        "bandit_not_found", f"bandit: there is none named {name!r}; create it with PUT /bandits/{name}"
    )
