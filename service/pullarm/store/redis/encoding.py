"""The packed bytes that Python and the Lua scripts exchange. lua/bandit.lua has the same layouts."""

from collections.abc import Iterable, Sequence
from struct import Struct
from typing import Any

from pullarm.store.base import Entry, Increment, KeptMark, LogState, Mark, MarkWrite, Position, new_tuple

CHECK, SET, SET_EXPIRING, ADD = range(4)
"""What a write does. From SET_EXPIRING on, the mark expires by the clock alone."""
ANY_VERSION = -1

ENTRY = Struct(">QIIQ")
"""Time, size, where the payload starts, and hold_ms."""
_pack_write = Struct(">BqQBI").pack
"""The action, the expected version or the counter's limit, keep_ms, and the lengths of key and value."""


def pack_writes(marks: Sequence[MarkWrite], increments: Sequence[Increment] = ()) -> bytes:
    """All in one argument, because Redis pays for each and some hosts limit their number."""
    parts: list[bytes] = []
    for key, value, expected, keep_ms, expires in marks:
        version = ANY_VERSION if expected is None else expected
        if value is None:
            parts += _pack_write(CHECK, version, 0, len(key), 0), key
        else:
            action = SET_EXPIRING if expires and keep_ms else SET
            parts += _pack_write(action, version, keep_ms, len(key), len(value)), key, value
    for key, amount, limit, keep_ms in increments:
        digits = b"%d" % amount
        parts += _pack_write(ADD, limit, keep_ms, len(key), len(digits)), key, digits
    return b"".join(parts)


def entry_field(seq: int) -> bytes:
    return b"E" + seq.to_bytes(6)


def unpack_entries(seqs: Iterable[int], stored: Sequence[bytes]) -> list[Entry]:
    headers = map(ENTRY.unpack_from, stored)
    return [
        new_tuple(Entry, (new_tuple(Position, (seq, time)), entry[start:], size))
        for seq, entry, (time, size, start, _) in zip(seqs, stored, headers, strict=False)
    ]


def pack_kept_mark(kept: KeptMark) -> bytes:
    _, (version, value), until, expires = kept
    return version.to_bytes(6) + until.to_bytes(6) + bytes([expires]) + value


def unpack_mark(stored: bytes) -> Mark:
    return Mark(int.from_bytes(stored[:6]), stored[13:])


def unpack_kept_mark(key: bytes, stored: bytes) -> KeptMark:
    """Its `until` is 0 if it is not kept."""
    return KeptMark(key, unpack_mark(stored), int.from_bytes(stored[6:12]), bool(stored[12]))


def unpack_state(reply: list[Any]) -> LogState:
    now, seq, time, reached, trimmed, trimmed_bytes, stored_bytes, hold, *rest = reply
    checkpoints = {kind.decode(): Position(*position) for kind, *position in reached}
    return LogState(
        now, Position(seq, time), trimmed, trimmed_bytes, stored_bytes, checkpoints, Position(*hold), *rest
    )


def as_dict(flat: list[bytes]) -> dict[str, bytes]:
    return dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))


def parse_info(reply: bytes) -> dict[str, str]:
    return dict(line.split(":", 1) for line in reply.decode(errors="replace").splitlines() if ":" in line)
