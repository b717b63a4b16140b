"""Appends events to one generation of a bandit's log, and reads them back, for one process."""

import secrets
from collections import deque
from collections.abc import Collection, Sequence
from functools import partial
from time import monotonic

from msgspec import Struct

from pullarm.core.events import Decisions, Event
from pullarm.engine.log.codec import Decoded, Draft, Encoder, decode
from pullarm.store.base import (
    START,
    Append,
    Appended,
    Increment,
    LogState,
    Mark,
    MarkWrite,
    Position,
    View,
    new_tuple,
)
from pullarm.store.protocols import Store

PAGE_BYTES = 2**18
_MARKS_A_CALL = 5_000
_CONTENTS_A_CALL = 250
CONTENT_BYTES = 2**20
"""About the most new content that one append takes."""
_RECENT_BYTES, _OBJECT_BYTES = 2**22, 1_500
RECENT_MS = 10_000
"""How long a worker trusts its own copy of an entry, which an erasure may have changed in the store."""

# The latest decisions of all this worker's bandits, so that a quick reward needs no read.
_recent: deque[tuple["Journal", Decoded, Sequence[str | None]]] = deque()
_recent_bytes = 0


class Outgoing(Struct, gc=False):
    """An entry that is ready for the store."""

    journal: "Journal"
    view: View
    append: Append
    event: Event | None
    nonce: int
    draft: Draft | None
    """The contents that the payload relies on, and that the store may not have."""


async def append_all(store: Store, entries: Sequence[Outgoing]) -> list[Appended | Exception]:
    """For entries of one shard. Each takes its new contents along, and may have `CONTENT_BYTES` of them."""
    for entry in entries:
        if entry.draft is not None:
            entry.append.marks = [*entry.append.marks, *entry.draft.marks]
    results = await store.append_all([(entry.view, entry.append) for entry in entries])
    for entry, result in zip(entries, results, strict=True):
        entry.journal.note_sent(entry, result if type(result) is Appended else None)
    return results


class Journal:
    """Each call names the revision of the record that the caller acts on, and the store checks it."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.furthest = START
        """The last entry that this process knows of. If the store loses it, all that it knows is suspect."""
        self._encoder = Encoder()
        self._own: dict[int, Decoded] = {}
        self._own_by_unit: dict[str | None, Decoded] = {}
        self._idle_writers: list[tuple[str, int]] = []
        self._clock_offset = 0.0

    def view(self, revision: str) -> View:
        return new_tuple(View, (self.name, revision, self.furthest))

    @property
    def now(self) -> int:
        """The store's time, as near as this process knows it."""
        return int(monotonic() * 1000 + self._clock_offset)

    async def append(
        self,
        revision: str,
        event: Event | None,
        marks: Sequence[MarkWrite] = (),
        deadline: int | None = None,
        nonce: int = 0,
        increments: Sequence[Increment] = (),
    ) -> Appended:
        return await self.send(self.prepare(revision, event, marks, deadline, nonce, increments))

    def prepare(
        self,
        revision: str,
        event: Event | None,
        marks: Sequence[MarkWrite] = (),
        deadline: int | None = None,
        nonce: int = 0,
        increments: Sequence[Increment] = (),
    ) -> Outgoing:
        """The first half of `append`. The second is `send`, or `append_all` for several journals at once."""
        encoder = self._encoder
        payload, draft = encoder.encode(event, nonce, self.now)
        if encoder.deadline is not None and (deadline is None or encoder.deadline < deadline):
            deadline = encoder.deadline
        hold_ms = event.window_ms if type(event) is Decisions else 0
        writer, turn = self._idle_writers.pop() if self._idle_writers else (secrets.token_hex(6), 0)
        append = Append(writer, turn + 1, payload, marks, deadline, hold_ms, increments)
        return Outgoing(
            self, new_tuple(View, (self.name, revision, self.furthest)), append, event, nonce, draft
        )

    async def send(self, entry: Outgoing) -> Appended:
        result: Appended | None = None
        try:
            if entry.draft is not None:
                contents = await self._store_most_of(entry.view.revision, entry.draft.marks)
                entry.append.marks = [*entry.append.marks, *contents]
            result = await self.store.append(entry.view, entry.append)
            return result
        finally:
            self.note_sent(entry, result)

    def note_sent(self, entry: Outgoing, appended: Appended | None) -> None:
        """`appended` is None if the append failed."""
        append, event = entry.append, entry.event
        self._idle_writers.append((append.writer, append.turn))
        if appended is None:
            return
        position = appended.position
        self._saw(position, position.time)
        if entry.draft is not None:
            self._encoder.stored(entry.draft, position.time)
        if type(event) is Decisions:
            self._remember(
                Decoded(position, entry.nonce, event, len(append.payload) + _OBJECT_BYTES), event.unit
            )

    async def read(self, revision: str, after: int, max_bytes: int) -> tuple[list[Decoded], LogState]:
        entries, state = await self.store.read(self.view(revision), after, max_bytes)
        self._saw(state.head, state.now)
        return await decode(entries, partial(self._contents, revision)) if entries else [], state

    async def state(self, revision: str) -> LogState:
        return (await self.read(revision, 0, 0))[1]

    async def fetch(self, revision: str, seqs: Collection[int]) -> tuple[dict[int, Decoded], int]:
        """The entries that are still held, and a number up to which the others were trimmed."""
        found = {seq: entry for seq in seqs if (entry := self.recent_entry(seq))}
        if len(found) == len(seqs):
            return found, 0
        entries, state = await self.store.fetch(
            self.view(revision), [seq for seq in seqs if seq not in found]
        )
        self._saw(state.head, state.now)
        decoded = await decode(entries, partial(self._contents, revision))
        return found | {entry.position.seq: entry for entry in decoded}, state.trimmed

    def recent_entry(self, seq: int) -> Decoded | None:
        """This worker's own copy of an entry with decisions that it has just appended."""
        entry = self._own.get(seq)
        return entry if entry and entry.position.time > self.now - RECENT_MS else None

    def recent_entry_of(self, unit: str) -> Decoded | None:
        """This worker's latest entry with a decision for the unit. Another may have made a later one."""
        entry = self._own_by_unit.get(unit)
        return entry if entry and entry.position.time > self.now - RECENT_MS else None

    def forget_recent_units(self) -> None:
        self._own_by_unit.clear()

    async def marks(self, revision: str, keys: Sequence[bytes]) -> tuple[int, list[Mark | None]]:
        """The store's time, and each key's mark as of then or later."""
        now, marks = await self.store.marks(self.view(revision), keys[:_MARKS_A_CALL])
        self.note_time(now)
        for start in range(_MARKS_A_CALL, len(keys), _MARKS_A_CALL):
            marks += (await self.store.marks(self.view(revision), keys[start : start + _MARKS_A_CALL]))[1]
        return now, marks

    async def _store_most_of(self, revision: str, contents: list[MarkWrite]) -> list[MarkWrite]:
        """Sends large contents ahead, in entries of their own, so that no call holds the store for long."""
        waiting: list[MarkWrite] = []
        size = 0
        for mark in contents:
            waiting.append(mark)
            size += len(mark.value or b"")
            if size > CONTENT_BYTES:
                await self.append(revision, None, waiting)
                waiting, size = [], 0
        return waiting

    async def _contents(self, revision: str, keys: Sequence[bytes]) -> list[Mark | None]:
        marks: list[Mark | None] = []
        for start in range(0, len(keys), _CONTENTS_A_CALL):
            marks += (await self.marks(revision, keys[start : start + _CONTENTS_A_CALL]))[1]
        return marks

    def _remember(self, entry: Decoded, units: Sequence[str | None]) -> None:
        global _recent_bytes
        self._own[entry.position.seq] = entry
        for unit in units:
            self._own_by_unit[unit] = entry
        _recent.append((self, entry, units))
        _recent_bytes += entry.size
        while _recent_bytes > _RECENT_BYTES:
            journal, entry, units = _recent.popleft()
            journal._own.pop(entry.position.seq, None)
            for unit in units:
                journal._own_by_unit.pop(unit, None)
            _recent_bytes -= entry.size

    def _saw(self, position: Position, now: int) -> None:
        if position > self.furthest:
            self.furthest = position
        self.note_time(now)

    def note_time(self, now: int) -> None:
        self._clock_offset = now - monotonic() * 1000
