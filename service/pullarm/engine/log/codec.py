"""Events as the payloads of a log's entries.

Action sets and arm features are large and come again and again. So their content is stored once, in a
mark, and payloads hold the mark's key. A page's context is stored with its first slot only, and a
subset of a bandit's arms as their positions.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import cast

import msgspec
from cachetools import FIFOCache
from msgspec import Struct
from msgspec.structs import replace

from pullarm.core.events import ActionSet, Decisions, Event, Feedback, FeedbackBatch, History
from pullarm.core.subsets import Subset, spelled_out
from pullarm.engine.log.marks import digest_key, encode
from pullarm.numerics.features import NO_FEATURES
from pullarm.store.base import Entry, LogTruncated, Mark, MarkWrite, Position

_KEY = b"#"
"""No action set and no packed features start with this."""
_SUBSET = b"@"
"""Nor with this."""
_SHORT = 32
_KEEP_MS = 86_400_000
"""A writer relies on a mark for half of this time, and then stores its content again."""
_MAX_REMEMBERED = 30_000
_MAX_REMEMBERED_BYTES = 96 * 2**20
"""More than a bandit's arms may have in features, so that its own action set is always remembered."""


class _Payload(Struct, array_like=True, gc=False):
    nonce: int
    event: Event | None
    """None in an entry that only writes marks."""
    action_sets: list[bytes]


class Decoded(Struct, gc=False):
    position: Position
    nonce: int
    event: Event | None
    size: int


read_payload = msgspec.msgpack.Decoder(_Payload).decode
_read_action_set = msgspec.msgpack.Decoder(ActionSet).decode
_read_subset = msgspec.msgpack.Decoder(tuple[bytes, bytes]).decode
# Keys are digests of their content, so every bandit can share these.
_contents = FIFOCache[bytes, bytes](_MAX_REMEMBERED_BYTES, lambda content: len(content) + 200)
_action_sets = FIFOCache[bytes, ActionSet](
    _MAX_REMEMBERED_BYTES, lambda each: 400 * (len(each.ids) + 10) + sum(map(len, each.features))
)


def plain_payload(event: Event) -> bytes:
    """For an event that has no action sets and no features."""
    return encode(_Payload(0, event, []))


class Draft:
    """One event's payload, and the contents that must be stored before it or with it."""

    def __init__(self, encoder: "Encoder") -> None:
        self.known, self._seen = encoder.keys, encoder.seen
        self.contents: dict[bytes, bytes] = {}
        self.action_sets: dict[ActionSet, bytes] = {}

    @property
    def marks(self) -> list[MarkWrite]:
        return [MarkWrite(key, content, None, _KEEP_MS) for content, key in self.contents.items()]

    def shorten(self, content: bytes, lasting: bool = False) -> bytes:
        """Returns the content's key. Content that may never come again is returned whole the first time."""
        if len(content) <= _SHORT:
            return content
        if key := self.known.get(content) or self.contents.get(content):
            return key
        if not lasting and hash(content) not in self._seen:
            self._seen.add(hash(content))
            return content
        return self.contents.setdefault(content, digest_key(_KEY, content))

    def shorten_action_set(self, action_set: ActionSet) -> bytes:
        lasting = not action_set.listed
        features = cast(tuple[bytes, ...], tuple(map(self.known.get, action_set.features)))
        if not all(features):
            features = tuple([self.shorten(each, lasting) for each in action_set.features])
        bare = ActionSet(action_set.ids, features, action_set.values, action_set.listed)
        short = self.shorten(encode(bare), lasting)
        if len(short) <= _SHORT:
            self.action_sets[action_set] = short
        return short

    def shorten_rows(self, rows: list[Feedback]) -> list[Feedback]:
        return [replace(row, arm_features=self.shorten(row.arm_features)) for row in rows]


class Encoder:
    """Remembers what this worker has stored lately for one bandit."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self.keys: dict[bytes, bytes] = {}
        self.seen: set[int] = set()
        self._action_sets: dict[ActionSet, bytes] = {}
        self._bytes = 0
        self._whole: ActionSet | None = None
        self._arms_by_id = 0
        """How many arms of that action set's subsets have been stored by their ids."""
        self.deadline: int | None = None
        """When the marks that payloads rely on may be gone."""

    def encode(self, event: Event | None, nonce: int, now: int) -> tuple[bytes, Draft | None]:
        """The draft is None where the payload needs no new content."""
        if self.deadline is not None and now > self.deadline - _KEEP_MS // 2:
            self._forget()
        draft: Draft | None = None
        shorts: list[bytes] = []
        if type(event) is Decisions:
            for own in event.action_sets:
                action_set = own.whole if type(own) is Subset and self._pays_off(own) else own
                if (short := self._action_sets.get(action_set)) is None:
                    draft = draft or Draft(self)
                    short = draft.action_sets.get(action_set) or draft.shorten_action_set(action_set)
                if action_set is not own:
                    short = _SUBSET + encode((short, cast(Subset, own).positions))
                shorts.append(short)
            event = replace(event, action_sets=[])
            if event.slot and event.context:
                pairs = zip(event.slot, event.context, strict=True)
                event.context = [NO_FEATURES if slot else context for slot, context in pairs]
            if event.replacements:
                draft = draft or Draft(self)
                event.replacements = [
                    replace(each, features=draft.shorten(each.features)) for each in event.replacements
                ]
        elif isinstance(event, FeedbackBatch | History) and any(row.arm_features for row in event.rows):
            draft = Draft(self)
            event = replace(event, rows=draft.shorten_rows(event.rows))
        return encode(_Payload(nonce, event, shorts)), draft

    def _pays_off(self, subset: Subset) -> bool:
        """The whole is stored only once its subsets have taken as much room, since it may soon change."""
        if subset.whole is not self._whole:
            self._arms_by_id *= subset.whole == self._whole
            self._whole = subset.whole
            # Each new serving model brings an equal copy, and a key is slow to find by a copy.
            if short := self._action_sets.pop(subset.whole, None):
                self._action_sets[subset.whole] = short
        self._arms_by_id += len(subset.ids)
        return self._arms_by_id > len(subset.whole.ids) > _SHORT

    def stored(self, draft: Draft, time: int) -> None:
        """`time` is that of the first append that carried the draft's contents."""
        # A draft from before the last forgetting may rely on marks whose time has run out.
        if draft.known is not self.keys:
            return
        if draft.contents or draft.action_sets:
            self.deadline = min(self.deadline or time + _KEEP_MS, time + _KEEP_MS)
            self.keys.update(draft.contents)
            self._action_sets.update(draft.action_sets)
            self._bytes += sum(map(len, draft.contents)) + sum(
                60 * len(each.ids) for each in draft.action_sets
            )
        if len(self.seen) > _MAX_REMEMBERED:
            self.seen.clear()
        if len(self.keys) + len(self._action_sets) > _MAX_REMEMBERED or self._bytes > _MAX_REMEMBERED_BYTES:
            self._forget()


ReadMarks = Callable[[Sequence[bytes]], Awaitable[Sequence[Mark | None]]]


async def decode(entries: Sequence[Entry], read_marks: ReadMarks) -> list[Decoded]:
    payloads = [read_payload(entry.payload) for entry in entries]
    shorts = {short for payload in payloads for short in payload.action_sets}
    subsets = {short: _read_subset(short[1:]) for short in shorts if short.startswith(_SUBSET)}
    wholes = {whole for whole, _ in subsets.values()}
    action_sets = await _whole_action_sets(shorts.difference(subsets) | wholes, read_marks)
    for short, (whole, positions) in subsets.items():
        action_sets[short] = spelled_out(action_sets[whole], positions)
    batches: list[Decisions] = []
    rows: list[Feedback] = []
    for payload in payloads:
        event = payload.event
        if type(event) is Decisions:
            event.action_sets = list(map(action_sets.__getitem__, payload.action_sets))
            if event.slot and event.context:
                event.context = [event.context[row - slot] for row, slot in enumerate(event.slot)]
            if event.replacements:
                batches.append(event)
        elif isinstance(event, FeedbackBatch | History):
            rows += [row for row in event.rows if row.arm_features]
    if batches or rows:
        replacements = [each for batch in batches for each in batch.replacements]
        wanted = {each.features for each in replacements} | {row.arm_features for row in rows}
        features = await _expand(wanted, read_marks)
        for each in replacements:
            each.features = features[each.features]
        for row in rows:
            row.arm_features = features[row.arm_features]
    return [
        Decoded(entry.position, payload.nonce, payload.event, entry.size)
        for entry, payload in zip(entries, payloads, strict=True)
    ]


async def _whole_action_sets(shorts: set[bytes], read_marks: ReadMarks) -> dict[bytes, ActionSet]:
    whole = {short: _action_sets[short] for short in shorts if short in _action_sets}
    if len(whole) < len(shorts):
        contents = await _expand(shorts - whole.keys(), read_marks)
        bare = {short: _read_action_set(content) for short, content in contents.items()}
        features = await _expand(set().union(*[one.features for one in bare.values()]), read_marks)
        for short, one in bare.items():
            whole[short] = replace(one, features=tuple(map(features.__getitem__, one.features)))
            # There can be as many listed sets as requests, and they would push the others out.
            if not one.listed and _action_sets.getsizeof(whole[short]) < _action_sets.maxsize:
                _action_sets[short] = whole[short]
    return whole


async def _expand(shorts: Iterable[bytes], read_marks: ReadMarks) -> dict[bytes, bytes]:
    contents = {short: _contents.get(short, short) if short.startswith(_KEY) else short for short in shorts}
    if missing := [short for short, content in contents.items() if content.startswith(_KEY)]:
        for key, mark in zip(missing, await read_marks(missing), strict=True):
            if mark is None:
                # Its entry was trimmed since it was read, so this reader is behind the checkpoint.
                raise LogTruncated
            contents[key] = _contents[key] = mark.value
    return contents
