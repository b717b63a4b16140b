"""One worker's way into one generation of a bandit's log: events in, events out."""

import random
import secrets
import time
from collections.abc import Collection, Sequence
from functools import partial

from cachetools import FIFOCache

from pullarm.core.events import Decisions, Event
from pullarm.engine.log.codec import Decoded, Encoder, decode
from pullarm.store.base import START, Append, LogState, Mark, MarkWrite, Position, Store, View

_MARKS_A_CALL = 5_000
_RECENT_BYTES = 2**22
_recent = FIFOCache[tuple[object, int], Decoded](_RECENT_BYTES, lambda entry: entry.size)
"""This worker's latest decisions, so that a quick reward needs no read. Entries never change."""


def new_nonce() -> int:
    return random.getrandbits(32)


class Journal:
    """Each call names the revision of the record that the caller acts on, and the store checks it."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.furthest = START
        """The last entry that this worker knows of. If the store loses it, all that it knows is suspect."""
        self._identity = object()
        self._encoder = Encoder()
        self._idle_writers: list[tuple[str, int]] = []
        self._clock_offset = 0.0

    def view(self, revision: str) -> View:
        return View(self.name, revision, self.furthest)

    @property
    def now(self) -> int:
        """The store's time, as near as this worker knows it."""
        return int(time.monotonic() * 1000 + self._clock_offset)

    async def append(
        self,
        revision: str,
        event: Event | None,
        marks: Sequence[MarkWrite] = (),
        deadline: int | None = None,
        nonce: int = 0,
    ) -> Position:
        draft = self._encoder.draft(event, nonce, self.now)
        if draft.deadline is not None:
            deadline = min(deadline or draft.deadline, draft.deadline)
        hold_ms = event.window_ms if isinstance(event, Decisions) else 0
        writer, turn = self._idle_writers.pop() if self._idle_writers else (secrets.token_hex(6), 0)
        try:
            position = await self.store.append(
                self.view(revision),
                Append(writer, turn + 1, draft.payload, [*marks, *draft.marks], deadline, hold_ms),
            )
        finally:
            self._idle_writers.append((writer, turn + 1))
        self._encoder.stored(draft, position.time)
        self._saw(position, position.time)
        if isinstance(event, Decisions) and (size := len(draft.payload) + 500) < _RECENT_BYTES:
            _recent[self._identity, position.seq] = Decoded(position, nonce, event, size)
        return position

    async def read(self, revision: str, after: int, max_bytes: int) -> tuple[list[Decoded], LogState]:
        entries, state = await self.store.read(self.view(revision), after, max_bytes)
        self._saw(state.head, state.now)
        return await decode(entries, partial(self._values, revision)) if entries else [], state

    async def state(self, revision: str) -> LogState:
        return (await self.read(revision, 0, 0))[1]

    async def fetch(self, revision: str, seqs: Collection[int]) -> tuple[dict[int, Decoded], int]:
        """The entries that are still held, and a number up to which the others were trimmed."""
        found = {seq: entry for seq in seqs if (entry := _recent.get((self._identity, seq)))}
        if len(found) == len(seqs):
            return found, 0
        entries, state = await self.store.fetch(
            self.view(revision), [seq for seq in seqs if seq not in found]
        )
        self._saw(state.head, state.now)
        decoded = await decode(entries, partial(self._values, revision))
        return found | {entry.position.seq: entry for entry in decoded}, state.trimmed

    async def marks(self, revision: str, keys: Sequence[bytes]) -> tuple[int, list[Mark | None]]:
        """The store's time, and each key's mark as of then or later."""
        now, marks = await self.store.marks(self.view(revision), keys[:_MARKS_A_CALL])
        self._saw(START, now)
        for start in range(_MARKS_A_CALL, len(keys), _MARKS_A_CALL):
            marks += (await self.store.marks(self.view(revision), keys[start : start + _MARKS_A_CALL]))[1]
        return now, marks

    async def _values(self, revision: str, keys: Sequence[bytes]) -> list[Mark | None]:
        return (await self.marks(revision, keys))[1]

    def _saw(self, position: Position, now: int) -> None:
        self.furthest = max(self.furthest, position)
        self._clock_offset = now - time.monotonic() * 1000
