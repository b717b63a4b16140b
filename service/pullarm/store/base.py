"""The types and errors of the store's contract. The operations are in protocols.py.

Each bandit has a record (its definition), a log of entries, marks and checkpoints. A mark is a small
versioned value that is checked and written together with an entry, such as a unit's arm. Times are the
store's own, in milliseconds since the epoch, and never run backwards within a log.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

FORMAT_VERSION = 2
SERVING = "serving"
"""The kind of checkpoint that workers draw from. Every append reports its position."""
OUTCOME = "r"
"""A mark whose key starts so is part of the log's rows. Packed entries shed other marks, but never these."""
DRAFT = "draft:"
"""A record whose revision starts so is being restored. It is not loaded or listed, and `save` takes it for
no record unless it expects that very revision."""


class StoreUnavailable(Exception):
    """The store is down, hung or refusing. A write may have happened. The message holds no credentials."""


class StoreRefused(Exception):
    """The store must not be used: it evicts keys, is too old, or holds a newer format."""


class StoreFault(Exception):
    """The store is up, but an operation on one bandit's data failed. Other bandits are not affected."""


class StaleRevision(Exception):
    """The bandit's record is gone, or its revision is no longer the view's."""


class LogTruncated(Exception):
    """The log does not hold the view's position, and did not trim it: a failover lost its end."""


class WriteConflict(Exception):
    """Nothing was written: a deadline has passed, a mark has another version, or a counter is full."""


new_tuple = tuple.__new__
"""Makes a NamedTuple from a tuple of its fields, in a third of its own constructor's time."""


class Position(NamedTuple):
    """Entries are numbered from 1 without gaps. The time tells an entry from a lost one of that number."""

    seq: int
    time: int


START = Position(0, 0)


class Record(NamedTuple):
    generation: str
    """New at create and reset. The log, marks and checkpoints belong to one generation."""
    revision: str
    """New at every save."""
    data: bytes


class View(NamedTuple):
    """What the caller believes. Each operation checks it, and raises StaleRevision or LogTruncated."""

    name: str
    revision: str
    position: Position


class Entry(NamedTuple):
    position: Position
    payload: bytes
    size: int
    """About what the entry and the marks that live with it took in the store when it was appended."""


class Mark(NamedTuple):
    version: int
    """The number of the entry that last wrote it."""
    value: bytes


Marks = tuple[int, list[Mark | None]]
"""The store's time, and the mark of each key that was asked for, as of then or later."""


class MarkWrite(NamedTuple):
    key: bytes
    """At most 255 bytes. A key appears at most once in an append, counting its increments."""
    value: bytes | None
    """None checks `expected` and writes nothing."""
    expected: int | None
    """The version that it must have: 0 for absent, None for any."""
    keep_ms: int = 0
    """With 0, the mark is trimmed with the entry that last wrote it. Otherwise it is a *kept* mark. That
    stays until the oldest entry in the log (or the clock, if the log is empty) is this much later than the
    write, because entries from that time may still need it."""
    expires: bool = False
    """With `keep_ms`, the mark goes once the clock is that much later, whatever the log holds."""


class Increment(NamedTuple):
    """Adds to a counter, which is a mark that expires and whose value is decimal text. It starts at 0."""

    key: bytes
    amount: int
    limit: int
    """The append raises WriteConflict if the counter would become greater than this."""
    keep_ms: int


class Append(Struct, gc=False):
    writer: str
    turn: int
    """Numbers this writer's appends, of which only one is in flight at a time. A repeat of the latest
    returns its first position, and an earlier one raises WriteConflict."""
    payload: bytes
    marks: Sequence[MarkWrite] = ()
    deadline: int | None = None
    """The append happens only while the store's time is below this."""
    hold_ms: int = 0
    """Trim stops at this entry until it is this old."""
    increments: Sequence[Increment] = ()


class Appended(Struct, gc=False):
    position: Position
    published: Position
    """The position of the SERVING checkpoint, or START if there is none."""


class LogState(NamedTuple):
    now: int
    head: Position
    """The last entry ever appended, even if trimmed."""
    trimmed: int
    """The number of the last entry that was trimmed."""
    trimmed_bytes: int
    """The sizes of all trimmed entries."""
    stored_bytes: int
    """The log, marks and checkpoints now held."""
    checkpoints: Mapping[str, Position]
    """How far each kind of checkpoint has got."""
    trimmed_hold: Position = START
    """The last entry with a `hold_ms`, as those with decisions have, that was trimmed."""
    packed: int = 0
    """The number of the last entry that was packed."""
    unmarked: int = 0
    """The number of the last packed entry that has shed its marks."""
    edition: int = 0
    """Rises whenever entries are packed or rewritten."""


class Page(NamedTuple):
    entries: list[Entry]
    state: LogState


class Checkpoint(NamedTuple):
    position: Position
    """Checkpoints are ordered by seq, then by time. The time need not be an entry's."""
    data: bytes


class Retention(NamedTuple):
    """Trim removes the oldest entries, up to `limit` and to the first that is held, while either applies.

    A segment of packed entries goes as a whole, once its last entry may.
    """

    limit: int
    older_than: int
    until_trimmed_bytes: int
    until_unmarked_bytes: int = 0
    """Packed entries up to `limit` shed their marks, until the log's first so many bytes have none."""


class Packing(NamedTuple):
    """A segment takes entries up to `limit` and `older_than`, until it has `max_bytes` or `max_span_ms`."""

    limit: int
    max_bytes: int = 1 << 17
    max_span_ms: int = 86_400_000
    min_entries: int | None = None
    """With this, a segment may also end at those bounds, if it has so many."""
    older_than: int = 1 << 53


class Work(NamedTuple):
    """What a learner is told when it syncs."""

    names: list[str]
    """Bandits that it holds the lease on and should now catch up with."""
    lost: list[str]
    """Bandits whose leases were taken from it since its last call."""
    holds_any: bool
    shared: list[str]
    """Those of the names that its worker wrote to, and that have something from another worker too."""


class Finished(NamedTuple):
    """A learner has caught up with a bandit."""

    name: str
    summary: bytes | None
    """None leaves the stored summary as it is."""
    delay_ms: int
    """When the bandit is due again, if nothing is written to it."""
    release: bool
    """Whether the learner gives up the lease."""


class Loss(NamedTuple):
    """Data that the store should hold, and does not."""

    time: int
    """When it was noticed."""
    bandit: str | None
    """None if it is not one bandit's, as when Redis comes back empty."""
    description: str


class Archived(NamedTuple):
    """An entry for a backup, with those of its marks that no later entry has written."""

    entry: Entry
    hold_ms: int
    marks: list[MarkWrite]


class KeptMark(NamedTuple):
    key: bytes
    mark: Mark
    until: int
    expires: bool = False
