"""Appends to a bandit's log and reads of it, each inside a transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from sqlite3 import Connection
from typing import Any, NamedTuple, TypeVar

from pullarm.store import rules
from pullarm.store.base import (
    SERVING,
    START,
    Append,
    Appended,
    Entry,
    LogState,
    LogTruncated,
    Mark,
    MarkWrite,
    Position,
    StaleRevision,
    View,
    WriteConflict,
    new_tuple,
)
from pullarm.store.rules import STEP_BYTES, STEP_ENTRIES
from pullarm.store.segments import Stored
from pullarm.store.sqlite.database import clock

T = TypeVar("T")
SEQ_BITS = 38


class Log(NamedTuple):
    id: int
    head: int
    head_time: int
    appended_bytes: int
    trimmed: int
    trimmed_bytes: int
    kept_bytes: int
    hold_seq: int
    hold_time: int
    packed: int
    unmarked: int
    edition: int
    saved_bytes: int
    unmarked_bytes: int

    def row(self, seq: int) -> int:
        return (self.id << SEQ_BITS) + seq

    def now(self) -> int:
        return max(clock(), self.head_time)


_SELECT_LOG = f"SELECT {', '.join(Log._fields)} FROM bandits WHERE name = ? AND revision = ?"


def checked(db: Connection, view: View) -> Log:
    found = db.execute(_SELECT_LOG, (view.name, view.revision)).fetchone()
    if found is None:
        raise StaleRevision
    log = Log(*found)
    seq, time = view.position
    if seq >= log.head:
        if (seq, time) != (log.head, log.head_time):
            raise LogTruncated
    elif seq > max(log.trimmed, log.packed):
        (held,) = db.execute("SELECT time FROM entries WHERE id = ?", (log.row(seq),)).fetchone()
        if held != time:
            raise LogTruncated
    return log


def append(db: Connection, view: View, append: Append) -> Appended:
    log = checked(db, view)
    query = "SELECT seq, time FROM uploads WHERE log = ? AND kind = ? AND whole = 1"
    published = Position(*(db.execute(query, (log.id, SERVING)).fetchone() or START))
    query = "SELECT turn, seq, time FROM writers WHERE log = ? AND writer = ?"
    last = db.execute(query, (log.id, append.writer)).fetchone()
    if last and append.turn == last[0]:
        return Appended(Position(*last[1:]), published)
    position = Position(log.head + 1, log.now())
    if (last and append.turn < last[0]) or (append.deadline is not None and position.time >= append.deadline):
        raise WriteConflict
    writes = _checked_writes(db, log, append)
    write_entry(
        db, log, Entry(position, append.payload, _size(append.payload, writes)), append.hold_ms, writes
    )
    db.execute("REPLACE INTO writers VALUES (?, ?, ?, ?, ?)", (log.id, append.writer, append.turn, *position))
    return Appended(position, published)


def for_each(
    db: Connection, operation: Callable[..., T], calls: Sequence[tuple[View, Any]]
) -> list[T | Exception]:
    results: list[T | Exception] = []
    for view, argument in calls:
        try:
            results.append(operation(db, view, argument))
        except (StaleRevision, LogTruncated, WriteConflict) as refusal:
            results.append(refusal)
    return results


def append_edit(db: Connection, name: str, revision: str, payload: bytes) -> None:
    log = checked(db, View(name, revision, START))
    write_entry(db, log, Entry(Position(log.head + 1, log.now()), payload, _size(payload, [])), 0, [])
    db.execute("UPDATE bandits SET edits = edits + 1 WHERE id = ?", (log.id,))


def read(db: Connection, view: View, after: int, max_bytes: int) -> Stored:
    log = checked(db, view)
    if max_bytes > 0 and max(after, log.trimmed) < log.packed:
        return Stored([segment_of(db, log, after + 1)[1]], [], state_of(db, log))
    entries = []
    if max_bytes > 0:
        for entry, _ in scan(db, log, after):
            entries.append(entry)
            max_bytes -= len(entry.payload)
            if max_bytes <= 0:
                break
    return Stored([], entries, state_of(db, log))


def fetch(db: Connection, view: View, seqs: Sequence[int]) -> Stored:
    log = checked(db, view)
    segments, entries, covered = [], [], log.trimmed
    for seq in seqs:
        if covered < seq <= log.packed:
            covered, data = segment_of(db, log, seq)
            segments.append(data)
        elif covered < seq <= log.head:
            query = "SELECT time, payload, size FROM entries WHERE id = ?"
            time, payload, size = db.execute(query, (log.row(seq),)).fetchone()
            entries.append(Entry(Position(seq, time), payload, size))
    return Stored(segments, entries, state_of(db, log))


def segment_of(db: Connection, log: Log, seq: int) -> tuple[int, bytes]:
    """The number of the last entry of the segment that has this one, and the segment's data."""
    query = "SELECT id, data FROM segments WHERE id >= ? ORDER BY id LIMIT 1"
    row, data = db.execute(query, (log.row(seq),)).fetchone()
    return row - log.row(0), data


def marks(db: Connection, view: View, keys: Sequence[bytes]) -> tuple[int, list[Mark | None]]:
    log = checked(db, view)
    return log.now(), _marks(db, log, keys)


def _checked_writes(db: Connection, log: Log, append: Append) -> list[MarkWrite]:
    """The marks that an append sets, its counters among them. Raises WriteConflict."""
    olds = _marks(db, log, [write.key for write in append.marks])
    for write, old in zip(append.marks, olds, strict=True):
        if write.expected not in (None, old.version if old else 0):
            raise WriteConflict
    writes = [write for write in append.marks if write.value is not None]
    olds = _marks(db, log, [increment.key for increment in append.increments])
    for (key, amount, limit, keep_ms), old in zip(append.increments, olds, strict=True):
        total = amount + (int(old.value) if old else 0)
        if total > limit:
            raise WriteConflict
        writes.append(MarkWrite(key, b"%d" % total, None, keep_ms, expires=True))
    return writes


def _size(payload: bytes, writes: Sequence[MarkWrite]) -> int:
    """The same sum as in redis/lua/writing.lua."""
    size = rules.ENTRY_OVERHEAD + len(payload)
    for key, value, _, keep_ms, _ in writes:
        size += len(key) + (1 if keep_ms else rules.MARK_OVERHEAD + len(key) + len(value or b""))
    return size


def write_entry(db: Connection, log: Log, entry: Entry, hold_ms: int, writes: Sequence[MarkWrite]) -> None:
    (seq, time), payload, size = entry
    db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (log.row(seq), time, size, hold_ms, payload))
    query = "UPDATE bandits SET head = ?, head_time = ?, appended_bytes = appended_bytes + ? WHERE id = ?"
    db.execute(query, (seq, time, size, log.id))
    put_marks(
        db,
        [
            (log.id, key, seq, time + keep if keep else None, value, expires and keep > 0)
            for key, value, _, keep, expires in writes
        ],
    )


def put_marks(db: Connection, rows: Sequence[tuple[int, bytes, int, int | None, bytes | None, bool]]) -> None:
    # One statement for many rows: each statement has to win the GIL back from the event loop.
    for some in rules.pieces(rows, STEP_ENTRIES):
        query = f"REPLACE INTO marks VALUES {', '.join(['(?, ?, ?, ?, ?, ?)'] * len(some))}"
        db.execute(query, [value for row in some for value in row])


def _marks(db: Connection, log: Log, keys: Sequence[bytes]) -> list[Mark | None]:
    found: dict[bytes, Mark] = {}
    for some in rules.pieces(keys, STEP_ENTRIES):
        query = (
            f"SELECT key, version, value FROM marks WHERE log = ? AND key IN ({','.join('?' * len(some))})"
        )
        found |= {key: Mark(version, value) for key, version, value in db.execute(query, (log.id, *some))}
    return [found.get(key) for key in keys]


def scan(db: Connection, log: Log, after: int) -> Iterator[tuple[Entry, int]]:
    """One step's worth of entries, each with its hold."""
    if after >= log.head:
        return
    room, base = STEP_BYTES, log.row(0)
    query = (
        "SELECT id, time, payload, size, hold_ms FROM entries WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
    )
    with closing(db.execute(query, (log.row(after), log.row(log.head), STEP_ENTRIES))) as rows:
        for row, time, payload, size, hold_ms in rows:
            yield new_tuple(Entry, (new_tuple(Position, (row - base, time)), payload, size)), hold_ms
            room -= size
            if room <= 0:
                return


def state_of(db: Connection, log: Log) -> LogState:
    query = "SELECT kind, seq, time, size FROM uploads WHERE log = ? AND whole"
    saved = db.execute(query, (log.id,)).fetchall()
    stored = log.appended_bytes - log.trimmed_bytes + log.kept_bytes - log.saved_bytes
    stored += sum(size for *_, size in saved)
    reached = {kind: Position(seq, time) for kind, seq, time, _ in saved}
    return LogState(
        log.now(),
        Position(log.head, log.head_time),
        log.trimmed,
        log.trimmed_bytes,
        stored,
        reached,
        Position(log.hold_seq, log.hold_time),
        log.packed,
        log.unmarked,
        log.edition,
    )
