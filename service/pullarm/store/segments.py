"""Packs runs of entries into compressed segments, and reads and rewrites entries wherever they are.

The packed entries are always the oldest in the log. They keep their numbers and times, so ids and cursors
stay valid. The stores only hold segments: all packing and unpacking happens here.
"""

import asyncio
import zlib
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, count, pairwise
from typing import NamedTuple

import msgspec

from pullarm.store.base import Entry, LogState, Packing, Page, Position, View, new_tuple
from pullarm.store.rules import STEP_ENTRIES


class Segment(NamedTuple):
    first: Position
    last: Position
    size: int
    """The sizes of its entries."""
    data: bytes


class Stored(NamedTuple):
    """A page as a store holds it."""

    segments: list[bytes]
    entries: list[Entry]
    state: LogState


class _Columns(msgspec.Struct, array_like=True):
    """Small, repeating numbers compress better than times and sizes do."""

    first: Position
    time_steps: list[int]
    overheads: list[int]
    payloads: list[bytes]


_decode = msgspec.msgpack.Decoder(_Columns).decode


def pack(entries: Sequence[Entry]) -> Segment:
    positions, payloads, sizes = zip(*entries, strict=True)
    steps = [later.time - earlier.time for earlier, later in pairwise(positions)]
    overheads = [size - len(payload) for size, payload in zip(sizes, payloads, strict=True)]
    data = zlib.compress(msgspec.msgpack.encode(_Columns(positions[0], steps, overheads, list(payloads))))
    return Segment(positions[0], positions[-1], sum(sizes), data)


def unpack(data: bytes) -> list[Entry]:
    columns = _decode(zlib.decompress(data))
    positions = zip(count(columns.first.seq), accumulate(columns.time_steps, initial=columns.first.time))
    return [
        new_tuple(Entry, (new_tuple(Position, position), payload, len(payload) + overhead))
        for position, payload, overhead in zip(positions, columns.payloads, columns.overheads, strict=True)
    ]


def unpack_after(data: bytes, after: int) -> list[Entry]:
    entries = unpack(data)
    return entries[max(0, after + 1 - entries[0].position.seq) :]


class PackedLogs(ABC):
    @abstractmethod
    async def _read(self, view: View, after: int, max_bytes: int) -> Stored:
        """The one segment that has the next entry, or else entries."""

    @abstractmethod
    async def _fetch(self, view: View, seqs: Sequence[int]) -> Stored:
        """The segments that have these entries, each once, and the others. `seqs` is sorted and positive."""

    @abstractmethod
    async def _put_segment(self, view: View, edition: int, segment: Segment) -> bool:
        """Replaces the oldest entries that are not packed. False if they have changed."""

    @abstractmethod
    async def _rewrite(
        self, view: View, edition: int, payloads: Mapping[int, bytes], segments: Sequence[Segment]
    ) -> None:
        """Replaces payloads and segments, skipping those that were trimmed. Raises WriteConflict."""

    async def read(self, view: View, after: int, max_bytes: int) -> Page:
        segments, entries, state = await self._read(view, after, max_bytes)
        if segments:
            entries = list(_up_to(unpack_after(segments[0], after), max_bytes))
        return Page(entries, state)

    async def fetch(self, view: View, seqs: Sequence[int]) -> Page:
        ordered = sorted({seq for seq in seqs if seq > 0})
        segments, entries, state = await self._fetch(view, ordered)
        found = {entry.position.seq: entry for entry in entries}
        for data in segments:
            found |= {entry.position.seq: entry for entry in _pick(data, ordered)}
            await asyncio.sleep(0)  # Requests get their turns.
        return Page([found[seq] for seq in sorted(found)], state)

    async def pack(self, view: View, packing: Packing) -> bool:
        state = (await self._read(view, 0, 0)).state
        after = max(state.packed, state.trimmed)
        if after >= packing.limit:
            return False
        _, entries, state = await self._read(view, after, packing.max_bytes)
        run: list[Entry] = []
        size, is_full = 0, False
        for entry in entries:
            seq, time = entry.position
            if seq > packing.limit or time >= packing.older_than:
                break
            if is_full := bool(run) and time - run[0].position.time > packing.max_span_ms:
                break
            run.append(entry)
            size += entry.size
            if is_full := size >= packing.max_bytes or len(run) == STEP_ENTRIES:
                break
        if not is_full and (packing.min_entries is None or len(run) < packing.min_entries):
            return False
        return await self._put_segment(view, state.edition, await asyncio.to_thread(pack, run))

    async def rewrite(self, view: View, edition: int, payloads: Mapping[int, bytes]) -> None:
        stored, entries, _ = await self._fetch(view, sorted(payloads))
        segments = [await asyncio.to_thread(_repack, data, payloads) for data in stored]
        await self._rewrite(view, edition, {seq: payloads[seq] for (seq, _), _, _ in entries}, segments)


def _pick(data: bytes, ordered: list[int]) -> Iterator[Entry]:
    columns = _decode(zlib.decompress(data))
    (first, start), payloads = columns.first, columns.payloads
    times = list(accumulate(columns.time_steps, initial=start))
    for seq in ordered[bisect_left(ordered, first) : bisect_left(ordered, first + len(payloads))]:
        at = seq - first
        yield Entry(Position(seq, times[at]), payloads[at], len(payloads[at]) + columns.overheads[at])


def _repack(data: bytes, payloads: Mapping[int, bytes]) -> Segment:
    return pack(
        [Entry(position, payloads.get(position.seq, old), size) for position, old, size in unpack(data)]
    )


def _up_to(entries: list[Entry], max_bytes: int) -> Iterator[Entry]:
    for entry in entries:
        yield entry
        max_bytes -= len(entry.payload)
        if max_bytes <= 0:
            return
