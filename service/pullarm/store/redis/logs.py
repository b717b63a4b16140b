"""Typed calls of the scripts on a bandit's log, marks and checkpoints."""

from collections.abc import Awaitable, Hashable, Iterable, Mapping, Sequence
from itertools import chain, compress, count, starmap
from struct import Struct
from typing import Any

from pullarm.store.base import (
    Append,
    Appended,
    Archived,
    Entry,
    KeptMark,
    LogState,
    Marks,
    MarkWrite,
    Position,
    Retention,
    View,
    new_tuple,
)
from pullarm.store.chunks import ChunkedCheckpoints, Upload
from pullarm.store.redis import encoding, keys, scripts
from pullarm.store.redis.client import Call, Client
from pullarm.store.redis.encoding import (
    pack_writes,
    unpack_entries,
    unpack_kept_mark,
    unpack_mark,
    unpack_state,
)
from pullarm.store.redis.scripts import MAX_LIST, Script
from pullarm.store.rules import STEP_ENTRIES, pieces
from pullarm.store.segments import PackedLogs, Segment, Stored, unpack_after

NO_DEADLINE = 1 << 53
LAST_SEQ = (1 << 48) - 1
_APPEND, _MARKS = scripts.APPEND.digest, scripts.MARKS.digest
_pack_numbers = Struct(">QQQqQ").pack
_unpack_appended = Struct(">QQQQ").unpack
_pack_archived = Struct(">QQQQ").pack


def _append_call(view: View, append: Append) -> Call:
    # Every request comes this way, so the command is built by hand, in the order of lua/append.lua.
    name, revision, (seq, time) = view
    slot, (key, expiring, _) = keys.bandit(name)
    deadline = NO_DEADLINE if append.deadline is None else append.deadline
    numbers = _pack_numbers(seq, time, append.turn, deadline, append.hold_ms)
    writes = pack_writes(append.marks, append.increments)
    command = (
        b"EVALSHA",
        _APPEND,
        b"2",
        key,
        expiring,
        revision,
        append.writer,
        numbers,
        append.payload,
        writes,
    )
    return slot, command, key


def _appended(reply: bytes) -> Appended:
    numbers = _unpack_appended(reply)
    return Appended(new_tuple(Position, numbers[:2]), new_tuple(Position, numbers[2:]))


def _marks_call(view: View, wanted: Sequence[bytes]) -> Call:
    """By hand too, in the order of lua/view.lua and lua/marks.lua."""
    name, revision, position = view
    slot, (key, _, _) = keys.bandit(name)
    return slot, (b"EVALSHA", _MARKS, b"1", key, revision, *position, *map(b"M".__add__, wanted)), key


def _marks(reply: list[Any]) -> Marks:
    return reply[0], [unpack_mark(stored) if stored else None for stored in reply[1]]


class RedisLogs(PackedLogs, ChunkedCheckpoints):
    _client: Client

    async def append(self, view: View, append: Append) -> Appended:
        return _appended(await self._client.call(*_append_call(view, append)))

    def shard_of(self, name: str) -> Hashable:
        return self._client.address(keys.bandit(name)[0])

    async def append_all(self, appends: Sequence[tuple[View, Append]]) -> list[Appended | Exception]:
        replies = await self._client.call_all([*starmap(_append_call, appends)])
        return [_appended(reply) if type(reply) is bytes else reply for reply in replies]

    async def marks(self, view: View, keys: Sequence[bytes]) -> Marks:
        now, marks = _marks(await self._client.call(*_marks_call(view, keys[:STEP_ENTRIES])))
        for some in pieces(keys[STEP_ENTRIES:], STEP_ENTRIES):
            marks += _marks(await self._client.call(*_marks_call(view, some)))[1]
        return now, marks

    async def marks_of_all(self, reads: Sequence[tuple[View, Sequence[bytes]]]) -> list[Marks | Exception]:
        replies = await self._client.call_all([*starmap(_marks_call, reads)])
        return [_marks(reply) if type(reply) is list else reply for reply in replies]

    async def trim(self, view: View, retention: Retention) -> int | None:
        oldest: int | None = await self._run(scripts.TRIM, view, **retention._asdict())
        return oldest

    async def drop_marks(self, view: View, keys: Sequence[bytes], up_to: int) -> None:
        for some in pieces(keys, STEP_ENTRIES):
            await self._run(scripts.DROP_MARKS, view, up_to=up_to, keys=some)

    async def scrub(self) -> None:
        """Redis rewrites its AOF and snapshots on its own schedule."""

    async def drop_checkpoint(self, view: View, kind: str) -> None:
        await self._run(scripts.DROP_CHECKPOINT, view, kind=kind)

    async def export(self, view: View, after: int) -> tuple[list[Archived], LogState]:
        reply, segments, found, marks, held_until = await self._run(scripts.EXPORT, view, after=after)
        state = unpack_state(reply)
        entries = unpack_entries(count(max(after, state.trimmed) + 1), found)
        holds = [encoding.ENTRY.unpack_from(stored)[3] for stored in found]
        if segments:
            entries = unpack_after(segments[0], after)
            holds = [max(1, held_until - entry.position.time) for entry in entries]
        archived = {
            entry.position.seq: Archived(entry, hold, []) for entry, hold in zip(entries, holds, strict=True)
        }
        for key, (version, value), until, expires in starmap(unpack_kept_mark, marks):
            entry, _, writes = archived[version]
            writes.append(MarkWrite(key, value, None, until and until - entry.position.time, expires))
        return list(archived.values()), state

    async def kept_marks(self, view: View, cursor: bytes) -> tuple[list[KeptMark], bytes]:
        cursor, flat = await self._run(scripts.KEPT_MARKS, view, cursor=cursor or b"0")
        found = zip(flat[::2], flat[1::2], strict=True)
        marks = [unpack_kept_mark(field[1:], stored) for field, stored in found]
        return [mark for mark in marks if mark.until], b"" if cursor == b"0" else cursor

    async def start_at(
        self, view: View, trimmed: Position, trimmed_bytes: int, trimmed_hold: Position
    ) -> None:
        await self._run(
            scripts.START_AT,
            view,
            **trimmed._asdict(),
            trimmed_bytes=trimmed_bytes,
            trimmed_hold=trimmed_hold,
        )

    async def replay(self, view: View, entries: Sequence[Archived]) -> None:
        for some in pieces(entries, MAX_LIST // 3):
            flat: list[bytes] = []
            for (position, payload, size), hold_ms, marks in some:
                flat += _pack_archived(*position, size, hold_ms), payload, pack_writes(marks)
            await self._run(scripts.REPLAY, view, entries=flat)

    async def put_kept_marks(self, view: View, marks: Sequence[KeptMark]) -> None:
        for some in pieces(marks, MAX_LIST // 2):
            flat = [part for kept in some for part in (kept.key, encoding.pack_kept_mark(kept))]
            await self._run(scripts.PUT_KEPT_MARKS, view, marks=flat)

    async def _read(self, view: View, after: int, max_bytes: int) -> Stored:
        reply, segments, found = await self._run(scripts.READ, view, after=after, max_bytes=max_bytes)
        state = unpack_state(reply)
        first = max(after, state.trimmed) + 1
        if not await self._get_large(view, count(first), found):
            return await self._read(view, after, max_bytes)
        return Stored(segments, unpack_entries(count(first), found), state)

    async def _fetch(self, view: View, seqs: Sequence[int]) -> Stored:
        wanted = [seq for seq in seqs if seq <= LAST_SEQ]
        segments: dict[bytes, None] = {}
        entries: list[Entry] = []
        while True:
            state, packed, found = await self._run(scripts.FETCH, view, seqs=wanted[:STEP_ENTRIES])
            if not await self._get_large(view, wanted, found):
                continue
            segments |= dict.fromkeys(packed)
            entries += unpack_entries(compress(wanted, found), list(filter(None, found)))
            del wanted[: len(found)]
            if not wanted:
                return Stored(list(segments), entries, unpack_state(state))

    async def _get_large(self, view: View, seqs: Iterable[int], found: list[Any]) -> bool:
        """Puts each large entry in the place of its length. False if one has been packed or removed since."""
        if int not in map(type, found):
            return True
        slot, (key, _, _) = keys.bandit(view.name)
        for index, (seq, length) in enumerate(zip(seqs, found, strict=False)):
            if isinstance(length, int):
                command = ("HMGET", key, "revision", encoding.entry_field(seq))
                revision, found[index] = await self._client.call(slot, command, reply_bytes=length)
                if found[index] is None or revision != view.revision.encode():
                    return False
        return True

    async def _put_segment(self, view: View, edition: int, segment: Segment) -> bool:
        (first, first_time), (last, last_time), size, data = segment
        span: dict[str, Any] = {
            "first": first,
            "first_time": first_time,
            "last": last,
            "last_time": last_time,
        }
        return bool(await self._run(scripts.PUT_SEGMENT, view, edition=edition, size=size, data=data, **span))

    async def _rewrite(
        self, view: View, edition: int, payloads: Mapping[int, bytes], segments: Sequence[Segment]
    ) -> None:
        changes = [*payloads.items(), *((segment.last.seq, segment.data) for segment in segments)]
        await self._run(scripts.REWRITE, view, edition=edition, changes=chain.from_iterable(changes))

    async def _put_chunk(
        self, view: View, kind: str, upload: Upload, index: int, data: bytes, replace: bool
    ) -> bool:
        token, (seq, time), chunks, size = upload
        header: dict[str, Any] = {"token": token, "seq": seq, "time": time, "chunks": chunks, "size": size}
        reply = await self._run(
            scripts.PUT_CHUNK, view, kind=kind, replace=int(replace), index=index, data=data, **header
        )
        return bool(reply)

    async def _get_chunk(
        self, view: View, kind: str, index: int, newer_than: Position
    ) -> tuple[Upload, bytes] | None:
        found = await self._run(scripts.GET_CHUNK, view, kind=kind, index=index, **newer_than._asdict())
        if found is None:
            return None
        (token, seq, time, chunks, size), data = found
        return Upload(token.decode(), Position(seq, time), chunks, size), data

    def _run(self, script: Script, view: View, **named: Any) -> Awaitable[Any]:
        name, revision, (seq, time) = view
        slot, bandit = keys.bandit(name)
        command = script.command(bandit, revision=revision, seen_seq=seq, seen_time=time, **named)
        return self._client.call(slot, command)
