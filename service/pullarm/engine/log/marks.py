"""The marks beside a log, by which each thing happens once: their keys and their values."""

import struct
from hashlib import blake2b

import msgspec
from msgspec import Struct

from pullarm.engine.log.ids import Place
from pullarm.store.base import Mark

_PLACE = struct.Struct("<cIHI")


class Claim(Struct, array_like=True, omit_defaults=True, gc=False):
    """What has been reported of a decision. One with no reward is an exposure."""

    reward: float | None = None
    """As sent, before any clipping. Under `sum`, the total."""
    arm_rewards: dict[str, float] | None = None


class Assignment(Struct, array_like=True, gc=False):
    """The decision that a caller's id or a unit names."""

    seq: int
    """0 while the decision is in the entry that writes this mark."""
    row: int
    nonce: int
    arm: str
    probability: float
    closes_at: int
    seen_at: int
    caller_id: str | None
    needs_exposure: bool

    @property
    def place(self) -> Place:
        return Place(self.seq, self.row, self.nonce)


encode = msgspec.msgpack.Encoder().encode
read_claim = msgspec.msgpack.Decoder(Claim).decode
read_amount = msgspec.msgpack.Decoder(float).decode
_read_assignment = msgspec.msgpack.Decoder(Assignment).decode


def read_assignment(mark: Mark) -> Assignment:
    assignment = _read_assignment(mark.value)
    assignment.seq = assignment.seq or mark.version
    return assignment


def claim_key(seq: int, row: int) -> bytes:
    return _PLACE.pack(b"r", seq & 0xFFFF_FFFF, seq >> 32, row)


def caller_key(decision_id: str) -> bytes:
    return digest_key(b"i", decision_id.encode())


def unit_key(unit: str) -> bytes:
    return digest_key(b"u", unit.encode())


def order_key(owner: bytes, reward_id: str) -> bytes:
    """One report under `sum`. `owner` is the key of its decision's claim, or of its unit."""
    return digest_key(b"o", owner + reward_id.encode())


def digest_key(kind: bytes, content: bytes) -> bytes:
    return kind + blake2b(content, digest_size=13).digest()
